"""Python 3.15's `PYTHON_LAZY_IMPORTS=all`, under which an import waits until the name that it binds is first used."""

from __future__ import annotations

import importlib
import sys


def are_all_lazy() -> bool:
    return sys.version_info >= (3, 15) and sys.get_lazy_imports() == "all"


def is_waiting(module: str) -> bool:
    """Whether the program has passed a lazy `import` statement for `module`, and the import has yet to run."""
    return sys.version_info >= (3, 15) and module in sys.lazy_modules


class _Filter:
    """Python has only one filter for lazy imports. This leaves imports unrelated to jitwarm to the program's filter."""

    def __init__(self, programs_filter: object) -> None:
        self._programs_filter = programs_filter

    def __call__(self, importer: object, imported: str, names: tuple[str, ...] | None) -> bool:
        if imported.partition(".")[0] == "jitwarm":
            return False
        if str(importer).partition(".")[0] == "jitwarm":
            _resolve_namesakes(imported)
            return False
        return not callable(self._programs_filter) or bool(self._programs_filter(importer, imported, names))


def _resolve_namesakes(module: str) -> None:
    """Importing a submodule overwrites a lazy name of its package, such as the decorator `experimental.jitclass`."""
    package, _, name = module.rpartition(".")
    if package:
        _resolve_namesakes(package)
        if name in vars(owner := importlib.import_module(package)):
            getattr(owner, name)


def exempt_jitwarm() -> None:
    """Make jitwarm's imports, and imports of jitwarm, eager. Call this again if the program may have set a filter.

    jitwarm imports a back end to learn whether a compiler has all that it needs, `import jitwarm.auto` binds no name
    that is ever used, and a delayed import could run inside a hook or under a lock.
    """
    if sys.version_info >= (3, 15) and not isinstance(present := sys.get_lazy_imports_filter(), _Filter):
        sys.set_lazy_imports_filter(_Filter(present))
