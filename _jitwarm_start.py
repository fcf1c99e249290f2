"""What runs as Python starts, through jitwarm.pth or jitwarm.start. It imports nothing that `site` has not.

Most programs never import Numba. So the store is turned on only when a compiler, or jitwarm, is imported.
This file lies outside the package so that it can tell when that is.

PYTEST_DONT_REWRITE: pytest would warn that this file was imported before its plugins.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_COMPILERS = "numba", "llvmlite", "numba_cuda_mlir"
# These act on the program's own imports, which may come before Numba's.
_AT_ONCE = "JITWARM_MANIFEST", "JITWARM_RECORD", "JITWARM_WORKLOAD"
_PATHS = "JITWARM_STORE", "JITWARM_LOG", "JITWARM_SOURCES"
_LATER = "JITWARM_ENABLE", "JITWARM_ON_MISS", "JITWARM_STRICT"


# `jitwarm on` leaves one of these two files. jitwarm.pth names them too. Without jitwarm, nothing reads them.


def environments_switch() -> str:
    """Its presence turns jitwarm on for every user of this environment."""
    return os.path.join(sys.prefix, "jitwarm.on")


def users_switches() -> str:
    """It lists the environments that this user has turned on, and cannot write to."""
    return os.path.expanduser("~/.config/jitwarm/on")


def users_environments() -> list[str]:
    """The first line of the file is its version."""
    try:
        with open(users_switches(), "rb") as file:
            return os.fsdecode(file.read()).splitlines()[1:]
    except OSError:
        return []


def switch() -> str | None:
    """The file by which `jitwarm on` holds for this environment, if it does."""
    if os.path.exists(environments_switch()):
        return environments_switch()
    listed = users_environments()
    return users_switches() if listed and os.path.realpath(sys.prefix) in listed else None


def main() -> None:
    has_variable = any(map(os.environ.get, _LATER))
    if not (has_variable or any(map(os.environ.get, _AT_ONCE)) or switch()):
        return
    # A relative path has to be made absolute before the program can change its folder, or start a child in another.
    paths = (part for name in _PATHS for part in os.environ.get(name, "").split(",") if part not in ("", "off"))
    is_relative = not all(os.path.isabs(each) or "://" in each for each in paths)
    has_lazy_imports = "PYTHON_LAZY_IMPORTS" in os.environ or "lazy_imports" in sys._xoptions
    is_late = any(map(sys.modules.get, ("jitwarm", *_COMPILERS)))  # as when a program calls `site.addsitedir`
    if any(map(os.environ.get, _AT_ONCE)) or is_relative or has_lazy_imports or is_late:
        _activate()
    elif _BeforeACompiler not in sys.meta_path:  # a .pth file may be run twice
        sys.meta_path.insert(0, _BeforeACompiler)


def stop_waiting() -> None:
    """Turn jitwarm on now, if that has been put off."""
    if _BeforeACompiler in sys.meta_path:
        # Not in place: an import may be walking the list.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not _BeforeACompiler]
        _activate()


def _activate() -> None:
    __import__("jitwarm.activation", fromlist=["_"]).from_environment()  # a statement could be a lazy import


class _BeforeACompiler:
    """A finder runs under Python's global import lock, where an import could deadlock. So its loader does the work."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in _COMPILERS or (spec := _usual_spec(name)) is None:
            return None
        spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
        return spec


def _usual_spec(name: str) -> "ModuleSpec | None":
    finders = (each for each in sys.meta_path if each is not _BeforeACompiler and hasattr(each, "find_spec"))
    return next(filter(None, (each.find_spec(name, None) for each in finders)), None)


class _Loader:
    """Stands in for a compiler's loader until the module starts to run."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: "ModuleSpec") -> object:
        stop_waiting()
        if found := _usual_spec(spec.name):  # again, as jitwarm has just added the finders that hook the compiler
            self._loader = found.loader
        return self._loader.create_module(spec)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
