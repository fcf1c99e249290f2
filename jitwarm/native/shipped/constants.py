"""The Python objects that compiled code needs: dtypes, exceptions, classes and large tables.

The build has pickled them again, in a form that needs no Numba and suits any NumPy.
"""

from __future__ import annotations

import collections
import functools
import importlib
import io
import marshal
import operator
import pickle
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from . import originals, package

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .index import Pickle

in_code: dict[bytes, Pickle] = {}
"""For each pickle in the code that is ready to run, by its SHA-1: the pickle that replaces it."""

_RUN_TIME_VALUE = object()
_WRAPPERS: dict[str, Any] = {each.__name__: each for each in (property, staticmethod, classmethod)}
_WRAPPERS["function"] = lambda function: function
_classes: dict[tuple[str, str], type] = {}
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
            case "array", dtype, shape, data:
                return np.ndarray(shape, dtype, bytearray(data))
            case "class", module, name, recipe:
                return _classes.get((module, name)) or _classes.setdefault((module, name), _class(module, name, recipe))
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


def _class(module: str, name: str, recipe: tuple[Any, ...]) -> type:
    """The user's own class if its module imports. Otherwise one with the same name and fields, members or bases."""
    if isinstance(own := originals.find(module, name), type):
        return own
    kind, title, doc, attributes, *parts = recipe
    made: type
    if kind == "named tuple":
        made = functools.partial(collections.namedtuple, rename=True)(title, parts[0], defaults=parts[1])
    elif kind == "enum":
        made = parts[0](title, parts[1], type=parts[2])
    else:
        made = type(title, parts[0], {})
    made.__module__, made.__qualname__, made.__doc__ = f"{package.NAME}.{module}", name, doc
    for attribute, (wrapper, value) in attributes.items():
        setattr(made, attribute, value if wrapper is None else _WRAPPERS[wrapper](_method(made, *value)))
    for each in made.__members__.values() if kind == "enum" and "__init__" in attributes else ():  # type: ignore[attr-defined]
        each.__init__(*each.value if isinstance(each.value, tuple) else [each.value])
    return made


def _method(
    cls: type,
    marshalled: bytes,
    defaults: tuple[object, ...] | None,
    keyword_defaults: dict[str, object],
    constants: dict[str, object],
    modules: dict[str, str],
    names_for_the_class: list[str],
) -> FunctionType:
    names = constants | {name: importlib.import_module(each) for name, each in modules.items()}
    code = marshal.loads(marshalled)
    cells = tuple(CellType(cls) for _ in code.co_freevars)  # for `super()`
    function = FunctionType(code, names | dict.fromkeys(names_for_the_class, cls), None, defaults, cells)
    function.__kwdefaults__ = keyword_defaults
    return function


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
