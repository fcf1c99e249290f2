"""Hold each value as its Numba type says. Numbers are NumPy's, which wrap and round as machine code does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype

Run = Callable[..., Any]

SCALARS = types.Boolean, types.Integer, types.Float, types.Complex
# Values of these types are only passed around, or handed to an operation that has accepted their type.
_UNCHANGED = (
    *(types.NoneType, types.UnicodeType, types.RangeType, types.SliceType, types.IteratorType, types.Module),
    *(types.Dispatcher, types.NamedTupleClass, types.ExceptionClass, types.ExceptionInstance),
)


class Obstacle(BaseException):
    """Why some code cannot run as Python. Older releases of Numba would turn an `Exception` into a typing error."""


class Function(types.Opaque):  # type: ignore[misc]
    """The type of a function. For a method, `this` holds the type of the array that the method is bound to."""

    def __init__(self, value: object, *this: types.Type) -> None:
        self.value, self.this = value, this
        super().__init__(f"function {id(value)}{this}")


def element(numba_type: types.Type) -> types.Type:
    return numba_type.dtype if isinstance(numba_type, types.Array) else numba_type


def describe(numba_type: types.Type) -> str:
    """A type's name for messages. It leaves out a literal's value, which may be a secret."""
    is_plain = isinstance(element(numba_type), SCALARS)
    return str(types.unliteral(numba_type)) if is_plain else type(numba_type).__name__


def converter(numba_type: types.Type) -> Run:
    """The function that casts a value to this type. It passes None, as in an optional value, through."""
    numba_type = types.unliteral(numba_type.type if isinstance(numba_type, types.Optional) else numba_type)
    if isinstance(numba_type, SCALARS):
        return functools.partial(_scalar, as_dtype(numba_type).type)
    if type(numba_type) is types.Array and numba_type.ndim and isinstance(numba_type.dtype, SCALARS):
        return functools.partial(_array, as_dtype(numba_type.dtype), numba_type.layout, numba_type.mutable)
    if isinstance(numba_type, types.BaseTuple):
        make = numba_type.instance_class._make if isinstance(numba_type, types.BaseNamedTuple) else tuple
        items = list(map(converter, numba_type))
        return lambda value: value and make([convert(each) for convert, each in zip(items, value, strict=True)])
    if isinstance(numba_type, types.NumberClass | types.DType):
        return lambda _: as_dtype(numba_type.dtype)
    if isinstance(numba_type, (Function, *_UNCHANGED)):
        return lambda value: value
    raise Obstacle(f"it handles a value of type {describe(numba_type)}")


def _scalar(kind: type[np.generic], value: Any) -> object:
    try:
        return value if type(value) is kind or value is None else kind(value)
    except (OverflowError, ValueError):  # a cast in machine code never raises
        return np.array(value).astype(kind)[()]


def _array(dtype: np.dtype[np.generic], layout: Literal["A", "C", "F"], is_writable: bool, value: Any) -> object:
    if value is not None:
        value = np.asarray(value, dtype, order=None if layout == "A" else layout)
        if value.flags.writeable and not is_writable:
            (value := value.view()).flags.writeable = False
    return value


def boxed(result: object) -> object:
    """Compiled code returns Python's numbers, never NumPy's."""
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(map(boxed, result))
    return result.item() if isinstance(result, np.generic) else result
