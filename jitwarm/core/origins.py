"""Whose code is it? Python's, NumPy's and Numba's is covered by their versions; all other code is read."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

TOOLCHAIN = frozenset({"numba", "numpy", "llvmlite", "numba_cuda_mlir", "jitwarm"})
_STANDARD_FOLDER = os.path.dirname(os.__file__)

Namespace = Mapping[str, Any]
"""The globals of a module, which need not be in `sys.modules`."""

lazy_modules: set[str] = set()
"""Modules that a compiler imports into its package only when it first runs. A key holds just their names."""

_is_standard: dict[str, bool] = {}
_of_the_toolchain: dict[int, object] = {}  # by id: the globals of the toolchain's modules, and their classes


def is_toolchain_module(name: object) -> bool:
    if not isinstance(name, str):
        return False
    root = name.partition(".")[0]
    if root not in _is_standard:
        if root not in sys.stdlib_module_names:
            return root in TOOLCHAIN
        if root not in sys.modules:
            return True
        # A user's statistics.py is not the standard one.
        file = getattr(sys.modules[root], "__file__", None)
        _is_standard[root] = not file or file.startswith(_STANDARD_FOLDER) or not file.endswith((".py", ".pyc"))
    return _is_standard[root]


def home(thing: object) -> str | None:
    """The module that a function, class or module comes from."""
    if issubclass(type(thing), ModuleType):
        return namespace(thing).get("__name__")
    if isinstance(thing, FunctionType):
        # Not `__module__`, which decorators copy. Code made by `exec` has no home.
        name = thing.__globals__.get("__name__")
        return name if getattr(sys.modules.get(name), "__dict__", None) is thing.__globals__ else None  # type: ignore[arg-type]
    name = getattr(thing, "__module__", None)
    if isinstance(thing, type):
        name = claimed_module(thing)
        # Classes made by `type()` or by a metaclass claim the module of their maker.
        if is_toolchain_module(name) and name in sys.modules and not _is_attribute(thing, name):
            return None if name in ("abc", "types", "enum", "collections") else name
        return name
    if name is None and (own_name := getattr(thing, "__name__", None)):
        if getattr(sys.modules.get("numpy"), "__dict__", {}).get(own_name) is thing:
            return "numpy"
        owner = getattr(thing, "__objclass__", None) or type(getattr(thing, "__self__", None))
        return None if owner is type(None) else home(owner)
    return name if isinstance(name, str) else None


def claimed_module(cls: type) -> str:
    """`cls.__module__`, if it is text. A metaclass such as Cython's has a descriptor under that name instead."""
    return name if isinstance(name := cls.__module__, str) else "<generated>"


def _is_attribute(cls: type, module: str) -> bool:
    return vars(sys.modules[module]).get(cls.__name__) is cls


def is_toolchain(thing: Any) -> bool:
    kind = type(thing)
    lasting = thing.__globals__ if kind is FunctionType else thing
    if id(lasting) in _of_the_toolchain:
        return True
    if not is_toolchain_module(name := home(thing)):
        return False
    if issubclass(kind, ModuleType) and sys.modules.get(name or "") is not thing:
        return False  # a file that was loaded under a borrowed name
    if kind is FunctionType or (issubclass(kind, type) and name in sys.modules and _is_attribute(thing, name)):
        _of_the_toolchain[id(lasting)] = lasting
    return True


def is_numbas_object(thing: object) -> bool:
    """Such as a type or a jitted function."""
    return any(claimed_module(cls).startswith("numba.") for cls in type(thing).__mro__)


def namespace(module: object) -> dict[str, Any]:
    """A module's attributes, read past `__getattribute__`, with which a lazy module would load itself."""
    names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return names


def namespace_of(module: str) -> Namespace:
    found = sys.modules.get(module)
    return namespace(found) if issubclass(type(found), ModuleType) else {}


def file_of(names: Namespace) -> str:
    return file if isinstance(file := names.get("__file__"), str) else ""


def is_installed(names: Namespace) -> bool:
    """Whether a module belongs to an installed library or to Python."""
    file = file_of(names)
    in_site = not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))
    return in_site or file.startswith(_STANDARD_FOLDER + os.sep)


def is_of_the_project(names: Namespace) -> bool:
    """A package that runs with `python -m` is the project, although it may be installed."""
    package = str(names.get("__name__")).partition(".")[0]
    is_running = package == str(namespace_of("__main__").get("__package__")).partition(".")[0]
    return bool(file_of(names)) and (is_running or not is_installed(names))


def module_name(name: str | None) -> str:
    """A spawned child calls its script `__mp_main__`."""
    return "__main__" if name == "__mp_main__" else name or "<generated>"


def label(thing: object) -> str:
    """The name by which people know a function or class."""
    if issubclass(type(thing), ModuleType):
        return module_name(home(thing))
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None) or type(thing).__qualname__
    module = getattr(thing, "__module__", None)
    return f"{module_name(module if isinstance(module, str) else home(thing))}:{name}"
