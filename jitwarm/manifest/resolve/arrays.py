"""Arrays in captures. Pickle loses strides, alignment and the read-only flag, and each of them shapes the code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

# Numba copies a contiguous array up to this size into the code (`BaseContext.make_constant_array`), and no larger one.
_LARGEST_COPIED = 10**6


class _ShapeOnly:
    __slots__ = ("get",)

    def __init__(self, array: Array) -> None:
        self.get: Callable[[], Array] = lambda: array  # hidden, so that it does not count as data in the capture


class ShapesOnly:
    """Marks large arrays whose contents a capture can leave out. An array that occurs twice stays one array."""

    def __init__(self) -> None:
        self._marked: dict[int, _ShapeOnly] = {}

    def replace(self, value: object) -> object:
        if isinstance(value, np.ndarray) and _is_plain(value) and value.nbytes > _LARGEST_COPIED:
            return self._marked.setdefault(id(value), _ShapeOnly(value))
        return value


def _is_plain(array: Array) -> bool:
    return type(array) in (np.ndarray, np.memmap, np.recarray, np.matrix) and not array.dtype.hasobject


def reduce(value: object) -> tuple[object, ...] | None:
    """The `__reduce__` value that pickles `value`, or None if it is not a plain array."""
    array = value.get() if isinstance(value, _ShapeOnly) else value
    if not isinstance(array, np.ndarray) or not _is_plain(array):
        return None
    content = array.tobytes() if array is value else None
    flags = array.flags.aligned, array.flags.writeable
    return make_array, (type(array), array.dtype, array.shape, array.strides, *flags, content)


def make_array(
    cls: type[Array],
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    aligned: bool,
    writeable: bool,
    content: bytes | None,
) -> Array:
    """Without `content` the array is all zeros. Pages that are never written take no memory."""
    spans = [stride * max(size - 1, 0) for size, stride in zip(shape, strides, strict=True)]
    start = -sum(span for span in spans if span < 0) + (not aligned)
    memory = np.zeros(start + sum(span for span in spans if span > 0) + dtype.itemsize, np.uint8)
    array: Array = np.ndarray(shape, dtype, memory, start, strides)
    if content:
        raw = np.dtype((np.void, dtype.itemsize))  # assigning records would skip their padding
        array.view(raw)[...] = np.frombuffer(content, raw).reshape(shape)
    array = array if cls is np.ndarray else array.view(cls)
    array.flags.writeable = writeable
    return array
