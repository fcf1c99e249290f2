"""The pytest entry point. Every pytest run imports it, so the rest of jitwarm is imported only on request."""

from __future__ import annotations

import pytest

_RUN, _VERDICTS = "jitwarm-run", "jitwarm-verdicts"

# Each is the option --jitwarm-NAME and the ini setting jitwarm_NAME.
_VALUES = (
    ("record", "MANIFEST", "merge what the tests compile or load into this manifest"),
    ("store", "DIR", "the store, or \"off\" (default: JITWARM_STORE, the manifest's, or the user's cache)"),
    ("durations", "N", "show the N slowest compiles (default: 10; 0 for all)"),
)
_LISTS = (
    ("manifest", "MANIFEST", "warm this manifest, and report what it misses"),
    ("ignore", "PATTERN", "functions that strict mode lets compile"),
    ("only", "PATTERN", "record, and be strict about, only these functions"),
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("jitwarm", "Numba compiles")
    for name, text in (
        ("jitwarm", "turn the store on, and show the slowest compiles"),
        ("jitwarm_strict", "fail each test that causes an unplanned compile"),
        ("jitwarm_verify", "compile at every hit, and fail the run if the stored code differs"),
    ):
        group.addoption(f"--{name.replace('_', '-')}", action="store_true", help=text)
        parser.addini(name, text, type="bool", default=False)
    for name, metavar, text in _VALUES:
        group.addoption(f"--jitwarm-{name}", metavar=metavar, help=text)
        parser.addini(f"jitwarm_{name}", text, default="")
    for name, metavar, text in _LISTS:
        group.addoption(f"--jitwarm-{name}", metavar=metavar, action="append", help=f"{text}; may be repeated")
        parser.addini(f"jitwarm_{name}", text, type="args", default=[])


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may import code that compiles, and `pytest_configure` comes after that."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_compile(ignore=()): fail if the body of the test causes a Numba compile")
    _start(config, config.option)  # for a plugin that a conftest.py has loaded


def _start(config: pytest.Config, options: object) -> None:
    switches = "jitwarm", "jitwarm_record", "jitwarm_manifest", "jitwarm_strict", "jitwarm_verify"
    try:
        asked = any(getattr(options, name, None) or config.getini(name) for name in switches)
    except (ValueError, TypeError) as error:
        raise pytest.UsageError(f"jitwarm: a setting in {config.inipath or '-o'} is wrong: {error}") from None
    if asked and not config.pluginmanager.has_plugin(_RUN):
        from jitwarm.integrations.pytest_run import Run, read_settings
        from jitwarm.integrations.pytest_verdicts import Verdicts

        verdicts = Verdicts()
        config.pluginmanager.register(Run(config, read_settings(config, options), verdicts), _RUN)
        config.pluginmanager.register(verdicts, _VERDICTS)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("no_compile") and not item.config.pluginmanager.has_plugin(_VERDICTS):
        from jitwarm.integrations.pytest_verdicts import Verdicts

        item.config.pluginmanager.register(Verdicts(), _VERDICTS)
