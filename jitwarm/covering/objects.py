"""Copies of the values that `cover` does not vary."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jitwarm.core import faults, origins
from jitwarm.covering import arrays

if TYPE_CHECKING:
    from numba.typed import Dict, List


def copier(name: str, value: object) -> Callable[[], Any]:
    """A function that gives a new copy each time. One copy is made here, so that a failure comes before any call."""
    if _is_known_by_identity(value):
        return lambda: value
    reached: dict[int, Any] = {}
    try:
        if (typed := sys.modules.get("numba.typed")) and isinstance(value, typed.List | typed.Dict):
            _copy_typed(value, keys := list(value) if isinstance(value, typed.Dict) else list(range(len(value))))
            return functools.partial(_copy_typed, value, keys)
        copy.deepcopy(value, reached)
    except Exception as error:
        faults.expected(error)
        raise TypeError(
            f"cover cannot copy {name}, a {type(value).__qualname__} ({error}). Make it inside the function that you "
            "cover, or bind it with functools.partial if all the calls may share it"
        ) from error
    originals = reached.get(id(reached), ())  # `deepcopy` lists the objects that it copied in its memo
    held_arrays = [each for each in originals if isinstance(each, np.ndarray) and not each.dtype.hasobject]
    shared = {id(each): each for each in originals if _is_known_by_identity(each)}
    # Left to itself, `deepcopy` makes each array writable and contiguous, and so of another type to Numba.
    return lambda: copy.deepcopy(value, shared | {id(each): arrays.copied(each) for each in held_arrays})


def _is_known_by_identity(value: object) -> bool:
    """A copy of a sentinel is no sentinel, and a copy of a jitted function would compile all over again."""
    is_jitted = callable(value) and origins.is_numbas_object(value) and hasattr(value, "__wrapped__")
    return is_jitted or type(value) is object or isinstance(value, ModuleType)


def _copy_typed(container: List | Dict, keys: Sequence[object]) -> List | Dict:
    """`deepcopy` cannot copy a typed List or Dict, and their own `copy` shares the items."""
    result = container.copy()
    for key in keys:
        item = container[key]
        if not np.isscalar(item):
            result[key] = arrays.copied(item) if isinstance(item, np.ndarray) else copier("an item", item)()
    return result
