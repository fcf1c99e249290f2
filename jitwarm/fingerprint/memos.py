"""Warming and predicting run extension code earlier than the program would. They must not leave its caches filled.

A value that `lru_cache` or `cached_property` kept from that time would miss what the program sets before its call.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

from jitwarm.core import origins
from jitwarm.core.compiling import thread
from jitwarm.core.patches import swapped
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.values import CachedFunction
from jitwarm.fingerprint.walk import cell_contents

_FARTHEST_CALL = 3


@contextmanager
def emptied_afterwards(reader: Reader, code: Iterable[object]) -> Iterator[None]:
    """Add to `reader.undo` the steps that empty the caches which `code` fills in this block. Not during an attempt."""
    if thread.open:
        yield
        return
    plain_get, ours = functools.cached_property.__get__, threading.get_ident()

    def get(descriptor: Any, instance: object, owner: type | None = None) -> object:
        if instance is not None and threading.get_ident() == ours and not origins.is_toolchain(type(instance)):
            reader.undo.append(lambda: vars(instance).pop(descriptor.attrname, None))
        return plain_get(descriptor, instance, owner)

    empty = [each for each in _cached_functions(code) if not each.cache_info().currsize]
    try:
        with swapped(functools.cached_property, "__get__", get):
            yield
    finally:
        reader.undo += [each.cache_clear for each in empty]


def _cached_functions(code: Iterable[object]) -> set[CachedFunction[object]]:
    found: set[CachedFunction[object]] = set()
    for _ in range(_FARTHEST_CALL):
        functions = {each for each in code if type(each) is FunctionType}
        named = [value for function in functions for value in _named_by(function)]
        found.update(cached := [each for each in named if type(each) is CachedFunction])
        code = [*named, *(each.__wrapped__ for each in cached)]
    return found


def _named_by(function: FunctionType) -> Iterator[object]:
    yield from map(cell_contents, function.__closure__ or ())
    for name, *attributes in () if origins.is_toolchain(function) else reads(function.__code__).globals:
        value = function.__globals__.get(name)
        for attribute in attributes:
            if issubclass(type(value), ModuleType):
                value = origins.namespace(value).get(attribute)
        yield value
