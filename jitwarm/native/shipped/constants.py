"""The Python objects that compiled code needs: dtypes, exceptions, classes and large tables.

The build has pickled them again, in a form that needs no Numba and suits any NumPy.
"""

from __future__ import annotations

import importlib
import io
import operator
import pickle
from typing import TYPE_CHECKING, Any

import numpy as np

from . import classes, package

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .index import Pickle

in_code: dict[bytes, Pickle] = {}
"""For each pickle in the code that is ready to run, by its SHA-1: the pickle that replaces it."""

_RUN_TIME_VALUE = object()
_tables: dict[tuple[str, Pickle], NDArray[Any]] = {}


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, description: Any) -> object:
        match description:
            case "dtype", fields:
                return np.dtype(fields)
            case "scalar class", dtype:
                return dtype.type
            case "scalar", dtype, data:
                return np.ndarray((), dtype, bytearray(data))[()]
            case "array", dtype, shape, order, data:
                return np.ndarray(shape, dtype, bytearray(data), order=order)
            case "read-only array", data:
                (array := loads(data)).flags.writeable = False
                return array
            case "class", module, name:
                return classes.find(module, name, loads)
            case "Python function", module, *parts:
                return classes.function(classes.globals_of(module, loads), parts)
            case "Python's wrapper", module, *parts:
                return classes.function(vars(importlib.import_module(module)), parts)
            case "module", name:
                return importlib.import_module(name, package.NAME)
            case "pickle", data:
                return loads(data)
            case "global", module, name:
                return classes.globals_of(module, loads)[name]
            case "globals", module:
                return classes.ModuleStandIn(classes.globals_of(module, loads))
            case "function", module, name:
                return member(module, name)
        return _RUN_TIME_VALUE


def member(module: str, name: str) -> Any:
    """A function of this package."""
    return operator.attrgetter(name)(importlib.import_module(f"{package.NAME}.{module}"))


def loads(data: Pickle) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


def load_from_code(sha1: bytes) -> object:
    return loads(in_code[sha1])


def exception_with_arguments(pickled: bytes, values: tuple[object, ...]) -> tuple[object, ...]:
    """Fill in those arguments of a `raise` that were not known when it was compiled."""
    import hashlib

    kind, arguments, place = loads(in_code[hashlib.sha1(pickled, usedforsecurity=False).digest()])
    remaining = iter(values)
    return kind, tuple(next(remaining) if each is _RUN_TIME_VALUE else each for each in arguments), place


def table(file: str, form: Pickle) -> NDArray[Any]:
    """A global array that was too large, or too scattered, for Numba to put into the code."""
    if (file, form) not in _tables:
        dtype, shape, strides, order, is_writable = loads(form)
        array = np.ndarray(shape, dtype, package.tables[file], order=order)
        if array.strides != strides:  # the code has the strides built in
            reaches = [stride * (length - 1) for stride, length in zip(strides, shape, strict=True)]
            memory = np.zeros(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
            values, array = array, np.ndarray(shape, dtype, memory, -sum(min(each, 0) for each in reaches), strides)
            array[...] = values
        array.flags.writeable = is_writable
        _tables.setdefault((file, form), array)
    return _tables[file, form]
