"""Run a callback once the program itself has imported a module."""

from __future__ import annotations

import itertools
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class ImportWatch:
    """Calls `callback` after a watched module's import, or after the outermost one where they import each other.

    The callback waits for the outermost import because a half-imported package lacks some of its globals.
    """

    def __init__(
        self, names: Iterable[str], callback: Callable[[], None], also: Callable[[str], bool] = lambda name: False
    ) -> None:
        """`also` picks further modules to watch."""
        self._also = also
        self._names = frozenset(names)
        self._callback = callback
        self._thread = threading.local()
        self._active = False

    def start(self) -> None:
        self._active = True
        sys.meta_path.insert(0, self)

    def stop(self) -> None:
        if self._active:
            self._active = False
            # Not in place: an import in another thread may be walking the list.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name in self._names or self._also(name)) or self not in (finders := list(sys.meta_path)):
            return None
        for finder in finders[finders.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def execute(self, loader: Loader, module: ModuleType) -> None:
        depth = getattr(self._thread, "depth", 0)
        self._thread.depth = depth + 1
        try:
            loader.exec_module(module)
        finally:
            self._thread.depth = depth
        if not depth and self._active:
            self._callback()


class _Loader:
    """Stands in for a loader until the module starts to run, so the module only ever sees its real loader."""

    def __init__(self, loader: Any, watch: ImportWatch) -> None:
        self._loader, self._watch = loader, watch

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._watch.execute(self._loader, module)


def is_importing(modules: set[str], scripts: set[str]) -> bool:
    """Whether this thread is importing one of `modules`. A script that the import runs does not count as part of it."""
    return not modules.isdisjoint(itertools.takewhile(lambda name: name not in scripts, modules_being_imported()))


def modules_being_imported() -> list[str]:
    """The modules whose bodies this thread is running, innermost first."""
    names = []
    frame: Any = sys._getframe(1)
    while frame:
        if frame.f_code.co_name == "<module>":
            name = frame.f_globals.get("__name__")
            if getattr(sys.modules.get(name), "__dict__", None) is frame.f_globals:
                names.append(name)
        frame = frame.f_back
    return [name for name in names if name not in ("__main__", "__mp_main__")]
