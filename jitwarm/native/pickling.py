"""Pickle a value, with a description in place of each object that the package has to make in another way."""

from __future__ import annotations

import functools
import io
import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitwarm.core import faults
from jitwarm.native.errors import Refused

if TYPE_CHECKING:
    from jitwarm.native.shipped.index import Pickle

Description = tuple[object, ...]
Describe = Callable[[Any], Description | None]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, describe: Describe) -> None:
        super().__init__(file, protocol=4)
        self._describe = describe

    def persistent_id(self, thing: Any) -> Description | None:
        return self._describe(thing)

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is property:
            return property, (thing.fget, thing.fset, thing.fdel)
        if type(thing) in (staticmethod, classmethod):
            return type(thing), (thing.__func__,)
        return (type(thing), (thing.func,)) if type(thing) is functools.cached_property else NotImplemented


def pickled(value: object, describe: Describe) -> Pickle:
    try:
        _Pickler(file := io.BytesIO(), describe).dump(value)
    except Refused:
        raise
    except Exception as error:  # an object's `__reduce__` may raise anything
        faults.expected(error)
        raise Refused(f"it holds a value that cannot be shipped: {error}") from None
    return file.getvalue()
