"""Whose code is it? Python's, NumPy's and Numba's is covered by their versions; all other code is read."""

from __future__ import annotations

import os
import sys
from types import FunctionType, ModuleType
from typing import Any

_TOOLCHAIN = frozenset({"numba", "numpy", "llvmlite", "numba_cuda_mlir", "jitwarm"})
_STANDARD_FOLDER = os.path.dirname(os.__file__)

# Standard modules whose functions give the same result for the same arguments, or give none that matters.
_PURE = frozenset(
    """abc ast bisect builtins cmath collections contextlib copy copyreg dataclasses decimal enum fractions functools
    future hashlib heapq itertools json keyword logging math numbers operator pickle pprint random re statistics string
    struct textwrap thread threading types typing warnings weakref weakrefset collections_abc sre""".split()  # noqa: SIM905
)
_IMPURE_NAMES = frozenset(
    {f"builtins.{name}" for name in ("__import__", "eval", "globals", "id", "input")}
    | {f"numpy.{name}" for name in ("fromfile", "fromregex", "genfromtxt", "load", "loadtxt", "memmap")}
    | {"llvmlite.address_of_symbol", "numba.get_cython_function_address"}
)
_PURE_NAMES = frozenset({"inspect.signature", "inspect.isclass", "inspect.isfunction", "ctypes.sizeof"})

late_modules: set[str] = set()
"""Modules that a compiler imports into its package only as it first runs. Their name and its version say all."""

_versioned: dict[str, bool] = {}


def is_toolchain_module(name: object) -> bool:
    if not isinstance(name, str):
        return False
    root = name.partition(".")[0]
    if root not in _versioned:
        if root not in sys.stdlib_module_names:
            return root in _TOOLCHAIN
        if root not in sys.modules:
            return True
        # A user's statistics.py is not the standard one.
        file = getattr(sys.modules[root], "__file__", None)
        _versioned[root] = not file or file.startswith(_STANDARD_FOLDER) or not file.endswith((".py", ".pyc"))
    return _versioned[root]


def home(thing: Any) -> str | None:
    """The module that a function, class or module comes from."""
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, FunctionType):
        # Not `__module__`, which decorators copy. Code made by `exec` has no home.
        name = thing.__globals__.get("__name__")
        return name if getattr(sys.modules.get(name), "__dict__", None) is thing.__globals__ else None  # type: ignore[arg-type]
    name = getattr(thing, "__module__", None)
    if isinstance(thing, type):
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


def _is_attribute(cls: type, module: str) -> bool:
    return vars(sys.modules[module]).get(cls.__name__) is cls


def is_toolchain(thing: Any) -> bool:
    return is_toolchain_module(home(thing))


def module_name(name: str | None) -> str:
    """A spawned child calls its script `__mp_main__`."""
    return "__main__" if name == "__mp_main__" else name or "<generated>"


def label(thing: Any) -> str:
    """The name by which people know a function or class."""
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None) or type(thing).__qualname__
    return f"{module_name(getattr(thing, '__module__', None) or home(thing))}:{name}"


def sees_outside(module: str, name: str = "") -> bool:
    """Whether a versioned function or class can bring in the environment, files, the time or an address."""
    root = module.partition(".")[0].strip("_")
    if (full := f"{root}.{name}") in _IMPURE_NAMES:
        return True
    return root not in _PURE and root not in _TOOLCHAIN and full not in _PURE_NAMES
