"""What Numba imports as it first compiles. A program may count on that, and a load imports none of it ahead of need."""

from __future__ import annotations

import functools
import importlib
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numba.core import types
from numba.core.ccallback import CFunc
from numba.core.typing.typeof import typeof_impl

from jitwarm.core.faults import tolerate
from jitwarm.core.patches import Patches

_FUNCTION_TYPES = "numba.experimental.function_type"
_NO_MASKED_ARRAYS = SimpleNamespace(MaskedArray=())
# By package: the modules that are its attributes from the first compile on, with no import in the program.
_MODULES = {
    "numba.core": "boxing inline_closurecall optional",
    "numba.core.typing": "arraydecl bufproto cffi_utils ctypes_utils",
    "numba.core.unsafe": "bytes",
    "numba.cpython": """charseq cmathimpl enumimpl hashing heapq iterators listobj mathimpl numbers printimpl randomimpl
        rangeobj setobj slicing tupleobj unicode unicode_support""",
    "numba.cpython.unsafe": "numbers",
    "numba.experimental": "function_type",
    "numba.misc": "cffiimpl literal mergesort quicksort",
    "numba.np": "arraymath arrayobj linalg npdatetime npyfuncs npyimpl polynomial random unsafe",
    "numba.np.unsafe": "ndarray",
}


def hook(patches: Patches) -> None:
    for name in _MODULES:
        _supply_modules(patches, sys.modules.get(name))
    for cls in (CFunc, types.WrapperAddressProtocol):
        if cls not in typeof_impl.registry:
            typeof_impl.register(cls, _typeof_function)
    patches.set(sys.modules[typeof_impl.__module__], "np", _NumPyForTypeof())


class _NumPyForTypeof:
    """Numba asks of each array whether it is masked. That imports `numpy.ma`, which takes longer than a load."""

    def __getattr__(self, name: str) -> object:
        return _NO_MASKED_ARRAYS if name == "ma" and "numpy.ma" not in sys.modules else getattr(np, name)


def _supply_modules(patches: Patches, package: ModuleType | None) -> None:
    if package is not None and package.__name__ in _MODULES and "__getattr__" not in vars(package):
        vars(package)["__getattr__"] = functools.partial(_module, patches, package.__name__)
        patches.on_restore(lambda: vars(package).pop("__getattr__"))


def _module(patches: Patches, package: str, name: str) -> ModuleType:
    if name in _MODULES[package].split():
        with tolerate(ModuleNotFoundError):
            module = importlib.import_module(f"{package}.{name}")
            _supply_modules(patches, module)
            return module
    raise AttributeError(f"module {package!r} has no attribute {name!r}")


def _typeof_function(value: Any, context: Any) -> Any:
    """The import puts Numba's own rule in the place of this one."""
    return importlib.import_module(_FUNCTION_TYPES).typeof_function_type(value, context)
