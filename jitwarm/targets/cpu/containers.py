"""The helpers that Numba compiles so that Python code can fill and read a typed container."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numba
from numba.core import types

from jitwarm.core.request import Request, Types
from jitwarm.targets.cpu.jit_request import JitRequest


def helpers_for(args: Types) -> list[Request]:
    """What building values of these types from Python compiles, and the same for the types inside them."""
    found = [helper for arg in args for helper in _helpers(arg)]
    for helper in found:
        helper.optional = True
    return found


def _helpers(numba_type: Any) -> Iterator[Request]:
    if isinstance(numba_type, types.ListType):
        yield from _list(numba_type)
        yield from _helpers(numba_type.item_type)
    elif isinstance(numba_type, types.DictType):
        yield from _dict(numba_type)
        yield from _helpers(numba_type.value_type)
    elif isinstance(numba_type, types.BaseTuple):
        for member in dict.fromkeys(numba_type.types):
            yield from _helpers(member)


def _from_python(item: Any) -> list[Any]:
    """The types under which an item arrives: as it is, and as the Python number or plain array that converts to it."""
    if isinstance(item, types.Array) and item.layout == "A":
        return [item, item.copy(layout="C")]
    plain = {types.Integer: types.intp, types.Float: types.float64, types.Complex: types.complex128}
    return list(dict.fromkeys([item, plain.get(type(item), item)]))


def _list(kind: Any) -> Iterator[Request]:
    from numba.typed import typedlist

    yield JitRequest(typedlist._make_list, (numba.typeof(kind.item_type), types.intp))
    yield JitRequest(typedlist._length, (kind,))
    yield JitRequest(typedlist._getitem, (kind, types.intp))
    for item in _from_python(kind.item_type):
        yield JitRequest(typedlist._append, (kind, item))


def _dict(kind: Any) -> Iterator[Request]:
    from numba.typed import typeddict

    yield JitRequest(typeddict._make_dict, (numba.typeof(kind.key_type), numba.typeof(kind.value_type), types.intp))
    yield JitRequest(typeddict._length, (kind,))
    for key in _from_python(kind.key_type):
        yield JitRequest(typeddict._getitem, (kind, key))
        for value in _from_python(kind.value_type):
            yield JitRequest(typeddict._setitem, (kind, key, value))
