"""Predict, precompile, log and refuse Numba compiles.

Importing this package patches nothing and imports nothing else: each name loads its module on first use.

PYTEST_DONT_REWRITE: pytest would warn where the environment has turned jitwarm on before pytest loads its plugin.
"""

import sys

__version__ = "0.2.0"

TYPE_CHECKING = False  # spares every start the import of `typing`
if TYPE_CHECKING:
    from jitwarm.build.results import WarmReport as WarmReport
    from jitwarm.core.errors import JitwarmError as JitwarmError
    from jitwarm.core.errors import ManifestError as ManifestError
    from jitwarm.core.errors import SignatureError as SignatureError
    from jitwarm.core.errors import StoreError as StoreError
    from jitwarm.core.errors import UnplannedCompileError as UnplannedCompileError
    from jitwarm.core.errors import UnsupportedNumbaError as UnsupportedNumbaError
    from jitwarm.core.errors import WarmError as WarmError
    from jitwarm.covering.calling import cover as cover
    from jitwarm.covering.results import CoverReport as CoverReport
    from jitwarm.monitor.scopes import allow as allow
    from jitwarm.monitor.scopes import strict as strict
    from jitwarm.monitor.statistics import stats as stats
    from jitwarm.monitor.watching import watch as watch
    from jitwarm.recording.recorder import record as record
    from jitwarm.resolver import Prediction as Prediction
    from jitwarm.resolver import explain as explain
    from jitwarm.resolver import will_compile as will_compile
    from jitwarm.runtime.session import disable as disable
    from jitwarm.runtime.session import enable as enable
    from jitwarm.runtime.session import warm as warm

_HOMES = {
    "CoverReport": "covering.results",
    "JitwarmError": "core.errors",
    "ManifestError": "core.errors",
    "Prediction": "resolver",
    "SignatureError": "core.errors",
    "StoreError": "core.errors",
    "UnplannedCompileError": "core.errors",
    "UnsupportedNumbaError": "core.errors",
    "WarmError": "core.errors",
    "WarmReport": "build.results",
    "allow": "monitor.scopes",
    "cover": "covering.calling",
    "disable": "runtime.session",
    "enable": "runtime.session",
    "explain": "resolver",
    "record": "recording.recorder",
    "stats": "monitor.statistics",
    "strict": "monitor.scopes",
    "warm": "runtime.session",
    "watch": "monitor.watching",
    "will_compile": "resolver",
}
__all__ = list(_HOMES)
_HOMES |= dict.fromkeys(("load_ipython_extension", "unload_ipython_extension"), "integrations.notebook")


def _keep_imports_eager() -> None:
    if sys.version_info >= (3, 15) and sys.get_lazy_imports() == "all":
        from jitwarm.core.lazy_imports import exempt_jitwarm

        exempt_jitwarm()


_keep_imports_eager()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'jitwarm' has no attribute {name!r}")
    _keep_imports_eager()  # the program may have set a filter of its own since
    from jitwarm.core.state import process

    with process.collector_paused():
        value = globals()[name] = getattr(__import__(f"jitwarm.{_HOMES[name]}", fromlist=[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if "_jitwarm_start" in sys.modules:  # what the environment asks for comes before anything that the program does here
    sys.modules["_jitwarm_start"].stop_waiting()
