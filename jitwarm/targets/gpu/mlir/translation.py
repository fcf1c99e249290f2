"""Convert between numba-cuda-mlir's types and Numba's, in which jitwarm spells, compares and keys all signatures."""

from __future__ import annotations

from typing import Any

from numba.core import types
from numba_cuda_mlir.numba_cuda import types as own_types

from jitwarm.core.request import Types


class Foreign(types.Type):  # type: ignore[misc]
    """A type that Numba has no counterpart for."""

    def __init__(self, own: Any) -> None:
        self.own = own
        super().__init__(str(own))

    @property
    def key(self) -> Any:
        return self.own


def is_annotated(dispatcher: Any) -> bool:
    """Whether annotations on its parameters take a part in deciding a kernel's types."""
    return bool(dispatcher.py_func.__annotations__.keys() - {"return"})


def translated(own: Types) -> Types:
    """numba-cuda-mlir's types as Numba's."""
    return tuple(map(to_numba, own))


def to_numba(own: Any) -> Any:
    found = _convert(own, own_types, types)
    return Foreign(own) if found is None else found


def from_numba(numba_type: Any) -> Any:
    """A type with no counterpart is passed on, and the compiler says what it makes of it."""
    if isinstance(numba_type, Foreign):
        return numba_type.own
    found = _convert(numba_type, types, own_types)
    return numba_type if found is None else found


def _convert(t: Any, source: Any, target: Any) -> Any:
    name = type(t).__name__
    cls = getattr(target, name, None)
    if cls is None or getattr(source, name, None) is not type(t):
        return None
    inner = to_numba if target is types else from_numba
    match name:
        case "Integer" | "Float" | "Complex" | "Boolean" | "NoneType" | "UnicodeType":
            return getattr(target, {"bool": "boolean"}.get(t.name, t.name), None)
        case "IntegerLiteral" | "BooleanLiteral" | "StringLiteral":
            return cls(t.literal_value)
        case "NPDatetime" | "NPTimedelta":
            return cls(t.unit)
        case "CharSeq" | "UnicodeCharSeq":
            return cls(t.count)
        case "CPointer":
            return cls(inner(t.dtype))
        case "Array":
            return cls(inner(t.dtype), t.ndim, t.layout, readonly=not t.mutable, aligned=t.aligned)
        case "NestedArray":
            return cls(inner(t.dtype), t.shape)
        case "Record":
            fields = [(key, field._asdict() | {"type": inner(field.type)}) for key, field in t.fields.items()]
            return cls(fields, t.size, t.aligned)
        case "Tuple" | "UniTuple" | "NamedTuple" | "NamedUniTuple":
            return target.BaseTuple.from_types(list(map(inner, t.types)), getattr(t, "instance_class", None))
        case "EnumMember" | "IntEnumMember":
            return cls(t.instance_class, inner(t.dtype))
        case "List":
            return cls(inner(t.dtype), reflected=t.reflected)
        case "Omitted":
            return cls(t.value)
    return None
