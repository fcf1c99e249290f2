"""ctypes and cffi functions and capsules in captures, and addresses of functions that the program keeps as integers.

Stored code takes the address of such a function from the process that loads it, so only the function's type shapes the
code. A capture therefore holds a stand-in of the same type, which is never called.
"""

from __future__ import annotations

import ctypes
import datetime
import importlib
import sys
from types import BuiltinFunctionType

from jitwarm.core import addresses

_STAND_IN_ADDRESS = 1 << 12
_FIRST_STAND_IN_INTEGER = (1 << 47) + 1  # large enough to count as an address, and above all real x86-64 addresses
_POINTER, _FUNCTION = ctypes._Pointer, ctypes._CFuncPtr  # type: ignore[attr-defined]
_CAPSULE = type(datetime.datetime_CAPI)
_capsule_names: dict[bytes | None, bytes | None] = {}  # a capsule only borrows its name


def _api(name: str) -> tuple[str, ctypes.PyDLL]:
    return name, ctypes.pythonapi


def reduce(value: object) -> tuple[object, ...] | None:
    """The `__reduce__` value that pickles `value`, or None if it is no C function, capsule or ctypes pointer type."""
    if isinstance(value, _FUNCTION):
        return make_ctypes_function, (value.restype, value.argtypes, value._flags_)
    if isinstance(value, type) and issubclass(value, _POINTER):
        return ctypes.POINTER, (value._type_,)
    if type(value) is _CAPSULE:
        return make_capsule, (ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(_api("PyCapsule_GetName"))(value),)
    backend = sys.modules.get("_cffi_backend")
    is_compiled = isinstance(value, BuiltinFunctionType) and type(value.__self__).__module__ == "_cffi_backend"
    if backend is not None and (is_compiled or isinstance(value, backend.FFI.CData)):
        kind = backend.FFI().typeof(value)
        return (make_cffi_function, (kind.cname,)) if kind.kind == "function" else None
    return None


def is_address(value: object) -> bool:
    return type(value) is int and addresses.of_code(value) is not None


def stand_in_address(number: int) -> int:
    """An integer that the key treats as a function's address. Each `number` gives a different integer."""
    return addresses.add(_FIRST_STAND_IN_INTEGER + number).value


def make_ctypes_function(restype: object, argtypes: tuple[object, ...] | None, flags: int) -> object:
    attributes = {"_restype_": restype, "_flags_": flags} | ({} if argtypes is None else {"_argtypes_": argtypes})
    return type("CFunctionType", (_FUNCTION,), attributes)(_STAND_IN_ADDRESS)


def make_capsule(name: bytes | None) -> object:
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(_api("PyCapsule_New"))
    return new(_STAND_IN_ADDRESS, _capsule_names.setdefault(name, name), None)


def make_cffi_function(declaration: str) -> object:
    return importlib.import_module("cffi").FFI().cast(declaration, _STAND_IN_ADDRESS)
