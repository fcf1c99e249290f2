"""What runs as Python starts, through jitwarm.pth or jitwarm.start. It imports nothing that `site` has not.

Most programs never import Numba. So jitwarm is turned on only when a compiler is imported, or jitwarm itself, or a
module that a manifest may name. This file lies outside the package so that it can tell when that is.

PYTEST_DONT_REWRITE: pytest would warn that this file was imported before its plugins.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from _typeshed.importlib import MetaPathFinderProtocol

_COMPILERS = "numba", "llvmlite", "numba_cuda_mlir"
# These act on the program's own imports, which may come before Numba's.
_AT_ONCE = "JITWARM_RECORD", "JITWARM_WORKLOAD"
_LATER = "JITWARM_ENABLE", "JITWARM_MANIFEST", "JITWARM_ON_MISS", "JITWARM_STRICT"
_PATHS = {"JITWARM_STORE": "", "JITWARM_LOG": "", "JITWARM_MANIFEST": os.pathsep, "JITWARM_SOURCES": ","}  # separators
_REMEMBERED = "JITWARM_", "HOME", "XDG_CACHE_HOME"
_LONGEST_SCANNED = 2**20  # bytes of a manifest

variables: dict[str, str] = {}
"""The variables that matter to jitwarm as Python started, if jitwarm's own start has been put off."""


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
    has_lazy_imports = "PYTHON_LAZY_IMPORTS" in os.environ or "lazy_imports" in sys._xoptions
    is_late = any(map(sys.modules.get, ("jitwarm", *_COMPILERS)))  # as when a program calls `site.addsitedir`
    if any(map(os.environ.get, _AT_ONCE)) or has_lazy_imports or is_late or not (_pin_paths() and _scan_manifests()):
        __import__("jitwarm.activation", fromlist=["_"]).from_environment()  # a statement could be a lazy import
    elif _Waiting not in sys.meta_path:  # a .pth file may be run twice
        variables.update((name, value) for name, value in os.environ.items() if name.startswith(_REMEMBERED))
        sys.meta_path.insert(0, _Waiting)
        after_site(lambda: sys.meta_path.sort(key=lambda each: each is not _Waiting))  # before later files' finders


def _pin_paths() -> bool:
    """Make them absolute before the program can change its folder. False for a list, which jitwarm has to split."""
    for name, separator in _PATHS.items():
        value = os.environ.get(name, "")
        parts = value.split(separator) if separator else [value]
        if any(not (each.strip().lower() in ("", "off") or os.path.isabs(each) or "://" in each) for each in parts):
            if len(parts) > 1 or value != value.strip():
                return False
            try:
                os.environ[name] = os.path.abspath(os.path.expanduser(value))
            except FileNotFoundError:  # the working folder has been deleted
                return False
    return True


def _scan_manifests() -> bool:
    """Wait for any word in them as for a compiler. False if only a manifest's full reading can tell what to do."""
    folders = []
    for path in filter(None, os.environ.get("JITWARM_MANIFEST", "").split(os.pathsep)):
        if not (os.path.isfile(path) and os.access(path, os.R_OK)) or os.path.getsize(path) > _LONGEST_SCANNED:
            return False
        with open(path, "rb") as file:
            text = file.read()
        only_words = bytes(code if chr(code).isidentifier() or chr(code).isdigit() else 32 for code in range(256))
        words = set(text.translate(only_words).decode("latin-1").split())
        folders.append(os.path.realpath(os.path.dirname(path)))
        is_plain = text.isascii() and b"\0" not in text and b"\\" not in text and words.isdisjoint(("include", "paths"))
        if not is_plain or os.path.isfile(os.path.join(folders[-1], "__init__.py")):
            return False
        _Waiting.names |= words - {"jitwarm"}  # its import ends the wait by itself
    if folders:  # where a manifest's modules are by default; last, so that they hide nothing
        after_site(lambda: sys.path.extend(each for each in folders if each not in sys.path))
    return True


def after_site(action: "Callable[[], object]") -> None:
    """Run it once all site folders are on `sys.path`."""
    import site

    if not getattr(site.__spec__, "_initializing", False):  # the program is running
        action()
        return
    customize = site.execsitecustomize

    def customize_and_act() -> None:
        site.execsitecustomize = customize
        customize()
        action()

    site.execsitecustomize = customize_and_act


def stop_waiting() -> None:
    """Turn jitwarm on now, if that has been put off."""
    if _Waiting in sys.meta_path:
        __import__("jitwarm.late_start")


def remove_finder() -> None:
    sys.meta_path = [each for each in sys.meta_path if each is not _Waiting]  # an import may be walking the old list


class _Waiting:
    """A finder runs under Python's global import lock, where an import could deadlock. So its loader does the work."""

    names = frozenset(_COMPILERS)  # of the packages that it waits for

    @staticmethod
    def find_spec(name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        if name.partition(".")[0] not in _Waiting.names or _Waiting not in (finders := list(sys.meta_path)):
            return None
        spec = _spec(finders[finders.index(_Waiting) + 1 :], name, path)
        if spec is None or spec.loader is None or not hasattr(spec.loader, "exec_module") or _is_pythons_own(spec):
            return None
        spec.loader = _Loader(spec.loader, path)  # type: ignore[assignment]
        return spec


def _spec(finders: "Sequence[MetaPathFinderProtocol]", name: str, path: "Sequence[str] | None") -> "ModuleSpec | None":
    return next(filter(None, (each.find_spec(name, path) for each in finders if hasattr(each, "find_spec"))), None)


def _is_pythons_own(spec: "ModuleSpec") -> bool:
    """A user's statistics.py is not the standard one."""
    is_users_file = str(spec.origin).endswith(".py") and not str(spec.origin).startswith(os.path.dirname(os.__file__))
    return spec.name.partition(".")[0] in sys.stdlib_module_names and not is_users_file


class _Loader:
    """Stands in for a module's loader until the module starts to run."""

    def __init__(self, loader: "Loader", path: "Sequence[str] | None") -> None:
        self._loader, self._path = loader, path
        self._has_run = False

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: "ModuleSpec") -> "ModuleType | None":
        before = sys.modules.get(spec.name)
        stop_waiting()
        if (module := sys.modules.get(spec.name)) is not before:  # jitwarm has needed it too, as it may PyYAML
            self._has_run = True
            return module
        # Find it again, as jitwarm has just added finders of its own.
        if _Waiting not in sys.meta_path and (found := _spec(sys.meta_path, spec.name, self._path)):
            self._loader = found.loader or self._loader
        return self._loader.create_module(spec)

    def exec_module(self, module: "ModuleType") -> None:
        if module.__spec__ is not None:
            module.__loader__ = module.__spec__.loader = self._loader
        if not self._has_run:
            self._loader.exec_module(module)
