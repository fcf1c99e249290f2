"""Copies and variations of NumPy arrays and of numbers."""

from __future__ import annotations

import copy
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitwarm.covering.forms import FORMS, Form, Layout
from jitwarm.covering.parts import Change, Piece

PYTHON_NUMBERS: dict[type, str] = {int: "int64", float: "float64", complex: "complex128"}


class ArrayType(NamedTuple):
    """What Numba tells apart in arrays of one shape."""

    dtype: np.dtype[Any]
    layout: Layout
    writable: bool


def type_of(array: NDArray[Any]) -> ArrayType:
    flags = array.flags
    layout: Layout = "C order" if flags.c_contiguous else "Fortran order" if flags.f_contiguous else "strided"
    return ArrayType(array.dtype, layout, flags.writeable)


def copied(array: NDArray[Any], wanted: ArrayType | None = None) -> NDArray[Any]:
    """Unlike `array.copy()`, this keeps the array's type, unless another is `wanted`."""
    dtype, layout, writable = wanted or type_of(array)
    result = copy.deepcopy(array) if array.dtype.hasobject else array
    with np.errstate(all="ignore"):
        result = result.astype(dtype, order="F" if layout == "Fortran order" else "C")
    if array.dtype.kind == "f" and dtype.kind == "i":
        np.asarray(result)[...] = _whole_array(np.asarray(array))
    if layout == "strided":
        result = result.repeat(2, axis=-1)[..., ::2]
    result.flags.writeable = writable
    return result


def array_piece(name: str, array: NDArray[Any]) -> Piece:
    own, changes = type_of(array), {}
    for form_name, form in FORMS.items():
        if (wanted := _type_in(form, array)) != own:
            changes[form_name] = Change(_difference(own, wanted, array.ndim), functools.partial(copied, array, wanted))
    return Piece(name, lambda: copied(array), changes)


def number_piece(name: str, number: Any) -> Piece:
    """A number becomes one of Python's where there is one of the wanted dtype, since callers write those."""
    own = PYTHON_NUMBERS.get(type(number)) or number.dtype.name
    changes = {}
    for form_name, form in FORMS.items():
        if (dtype := form.dtypes.get(own)) and (other := _number_as(dtype, number)) is not None:
            changes[form_name] = Change(dtype, functools.partial(copy.copy, other))
    return Piece(name, lambda: number, changes, is_number=True)


def _number_as(dtype: str, number: Any) -> Any:
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        return None
    value = np.asarray(number)
    if not (np.isfinite(value) or np.dtype(dtype).kind in "fc") or not _fits(value, np.dtype(dtype)):
        return None
    value = (_whole(value) if np.dtype(dtype).kind == "i" and value.dtype.kind == "f" else value).astype(dtype)
    return value.item() if dtype in PYTHON_NUMBERS.values() else value[()]


def _type_in(form: Form, array: NDArray[Any]) -> ArrayType:
    dtype, layout, writable = type_of(array)
    if (other := form.dtypes.get(dtype.name)) and _fits(np.asarray(array), np.dtype(other)):
        dtype = np.dtype(other)
    if form.layout and array.size > 1:
        is_a_line = array.size in array.shape  # which is in both orders at once
        layout = "C order" if form.layout == "Fortran order" and is_a_line else form.layout
    return ArrayType(dtype, layout, writable if form.writable is None else form.writable)


def _difference(own: ArrayType, wanted: ArrayType, dimensions: int) -> str:
    words = []
    if wanted.writable != own.writable:
        words.append("writable" if wanted.writable else "read-only")
    if wanted.layout != own.layout:
        words.append("contiguous" if dimensions == 1 and wanted.layout == "C order" else wanted.layout)
    if wanted.dtype != own.dtype:
        words.append(wanted.dtype.name)
    return " ".join(words)


def _fits(values: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    """Numbers that wrapped around could send compiled code out of bounds, and no real call would have them."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return True
    if dtype.kind in "iu":
        return bool(np.iinfo(dtype).min <= int(finite.min()) and int(finite.max()) <= np.iinfo(dtype).max)
    return float(np.abs(finite).max()) <= float(np.finfo(dtype).max)


def _whole(values: NDArray[Any]) -> NDArray[Any]:
    """Only zero becomes zero: a step or a tolerance of zero could make a loop endless."""
    return np.asarray(np.copysign(np.maximum(np.rint(np.abs(values)), values != 0), values))


def _whole_array(values: NDArray[Any]) -> NDArray[Any]:
    """Fractions are spread over 1 to 10, as they would otherwise all be 1, and constant data takes short cuts."""
    values = np.where(np.isfinite(values), values, 0)
    largest = np.abs(values).max(initial=0)
    are_fractions = largest < 1.5 and bool((values != np.rint(values)).any())
    return _whole(values / largest * 10 if are_fractions else values)
