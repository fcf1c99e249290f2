"""Copies and variations of NumPy arrays and of numbers."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitwarm.covering.forms import FORMS, Form, Layout
from jitwarm.covering.parts import Change, Piece

PYTHON_NUMBERS: dict[type, str] = {int: "int64", float: "float64", complex: "complex128"}


class ArrayType(NamedTuple):
    """What Numba tells apart in arrays of one shape."""

    dtype: np.dtype[np.generic]
    layout: Layout
    writable: bool


def type_of(array: NDArray[np.generic]) -> ArrayType:
    flags = array.flags
    layout: Layout = "C order" if flags.c_contiguous else "Fortran order" if flags.f_contiguous else "strided"
    return ArrayType(array.dtype, layout, flags.writeable)


def copied(array: NDArray[np.generic], wanted: ArrayType | None = None) -> NDArray[np.generic]:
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


def array_piece(name: str, array: NDArray[np.generic]) -> Piece:
    own, changes = type_of(array), {}
    for form_name, form in FORMS.items():
        if (wanted := _type_in(form, array)) != own:
            changes[form_name] = Change(_difference(own, wanted, array.ndim), functools.partial(copied, array, wanted))
    return Piece(name, lambda: copied(array), changes)


def number_piece(name: str, number: Any) -> Piece:
    plain = number.item() if isinstance(number, np.number) else number
    changes: dict[str, Change] = {}
    for dtype, forms in _dtypes_for_number(PYTHON_NUMBERS.get(type(number)) or number.dtype.name).items():
        if (other := _number_as(dtype, plain)) is not None:
            changes |= dict.fromkeys(forms, Change(dtype, functools.partial(copy.copy, other)))
    return Piece(name, lambda: number, changes, is_number=True)


@functools.cache
def _dtypes_for_number(own: str) -> dict[str, list[str]]:
    """The dtypes that a number of dtype `own` can take, each with the names of the forms that give it."""
    found: dict[str, list[str]] = {}
    for name, form in FORMS.items():
        if form.applies_to_numbers and own in form.dtypes:
            found.setdefault(form.dtypes[own], []).append(name)
    return found


def _number_as(dtype: str, number: Any) -> object:
    """None if `number` does not fit. For int64, float64 and complex128, a Python number, as callers pass those."""
    lowest, highest = _range_of(dtype)
    if isinstance(number, int) and number.bit_length() > 64:
        return None
    if "int" in dtype:
        if not lowest <= number <= highest:
            return None
        number = round(number) or (number > 0) - (number < 0)  # as in `_whole_array`, only zero becomes zero
    elif highest < abs(number) < math.inf:
        return None
    value = np.dtype(dtype).type(number)
    return value.item() if dtype in PYTHON_NUMBERS.values() else value


@functools.cache
def _range_of(dtype: str) -> tuple[float, float]:
    if "int" in dtype:
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return float(np.finfo(dtype).min), float(np.finfo(dtype).max)


def _type_in(form: Form, array: NDArray[np.generic]) -> ArrayType:
    dtype, layout, writable = type_of(array)
    if (other := form.dtypes.get(dtype.name)) and _fits(np.asarray(array), other):
        dtype = np.dtype(other)
    if form.layout and array.size > 1:
        is_a_line = array.size in array.shape  # a single row or column is both C- and Fortran-contiguous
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


def _fits(values: NDArray[np.number], dtype: str) -> bool:
    """Numbers that wrapped around could send compiled code out of bounds, and no real call would have them."""
    finite = values[np.isfinite(values)]
    finite = np.abs(finite) if finite.dtype.kind == "c" else finite
    lowest, highest = _range_of(dtype)
    return bool(lowest <= finite.min(initial=0).item() and finite.max(initial=0).item() <= highest)


def _whole_array(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Round, but only zero becomes zero: a step or a tolerance of zero could make a loop endless."""
    values = np.where(np.isfinite(values), values, 0)
    largest = np.abs(values).max(initial=0)
    if largest < 1.5 and (values != np.rint(values)).any():
        values = values / largest * 10  # or all would round to 1, and functions take short cuts for constant data
    return np.asarray(np.copysign(np.maximum(np.rint(np.abs(values)), values != 0), values))
