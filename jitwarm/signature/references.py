"""The type that `ref(module:name, ...)` stands for, given the object that it names."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from jitwarm.core.errors import SignatureError

Members = Sequence[tuple[str | None, types.Type]]


def is_jitclass(obj: object) -> bool:
    return isinstance(obj, type) and isinstance(getattr(obj, "class_type", None), types.ClassType)


def instance_type(name: str, obj: object, members: Members) -> types.Type:
    """A class or a dtype stands for its instances; anything else stands for itself."""
    if isinstance(obj, type) and issubclass(obj, tuple) and hasattr(obj, "_fields"):
        return _named_tuple(name, obj, members)
    if isinstance(obj, type) and issubclass(obj, types.StructRef):
        if not members or any(field is None for field, _ in members):
            raise SignatureError(f"{name} is a StructRef type; give its fields, as in ref({name}, count=int64)")
        return obj(list(members))
    if members:
        raise SignatureError(f"{name} is neither a named tuple nor a StructRef type, so it takes no member types")
    if isinstance(obj, types.Type):
        return obj
    if isinstance(obj, np.dtype) or (isinstance(obj, type) and issubclass(obj, np.generic)):
        return numba.from_dtype(np.dtype(obj))
    if not isinstance(obj, type):
        return value_type(name, obj)
    if is_jitclass(obj):
        return obj.class_type.instance_type  # type: ignore[attr-defined]
    if issubclass(obj, enum.Enum):
        return numba.typeof(obj).member_type
    if issubclass(obj, types.Type):
        return obj()
    raise SignatureError(f"Numba has no type for instances of {name}; name its Numba type, or one instance, instead")


def value_type(name: str, obj: Any) -> types.Type:
    """The type of `obj` when it is itself the argument."""
    if is_jitclass(obj):
        return obj.class_type
    try:
        return numba.typeof(obj)
    except ValueError:
        pass
    if callable(obj):
        # Ufuncs and overloaded functions have a type only inside jitted code, where the typing context gives it.
        context = getattr(numba.njit(lambda: None), "typingctx", None)
        if context is not None:
            context.refresh()
            try:
                return context.resolve_value_type(obj)
            except ValueError:
                pass
    advice = "; is it jitted?" if callable(obj) else ""
    raise SignatureError(f"Numba has no type for {name}, which is a {type(obj).__name__}{advice}")


def _named_tuple(name: str, cls: Any, members: Members) -> types.Type:
    fields = list(cls._fields)
    given = {field or position: member for (field, member), position in zip(members, fields, strict=False)}
    if not members:
        given = _annotated(cls)
    if len(members) > len(fields) or set(given) != set(fields):
        example = ", ".join([name, *(f"{field}=float64" for field in fields)])
        raise SignatureError(f"{name} is a named tuple; give the type of each member, as in ref({example})")
    return types.BaseTuple.from_types([given[field] for field in fields], cls)


def _annotated(cls: type) -> dict[str, types.Type]:
    """The Numba types of the members that are annotated as int, float, complex, bool or str, also in quotes."""
    plain = {"int": types.intp, "float": types.float64, "complex": types.complex128, "bool": types.boolean}
    plain["str"] = types.unicode_type
    names = {
        field: getattr(note, "__forward_arg__", None) or getattr(note, "__name__", None)
        for field, note in getattr(cls, "__annotations__", {}).items()
    }
    return {field: plain[note] for field, note in names.items() if note in plain}
