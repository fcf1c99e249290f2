"""The state of an instance of one of the program's classes, read without running any of that class's code."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

import numpy as np

from jitwarm.core import origins

_HEAP_TYPE, _NOT_INSTANTIABLE = 1 << 9, 1 << 7  # flags of a class, from CPython's object.h

_HOOKS = frozenset({"__getattr__", "__getattribute__", "__class__"})
# How to get at the contents that each of these base classes keeps in C.
_CONTENTS: dict[type, Callable[[Any], object]] = {
    defaultdict: lambda value: (dict(dict.items(value)), vars(defaultdict)["default_factory"].__get__(value)),
    dict: lambda value: dict(dict.items(value)),
    list: list.copy,
    deque: lambda value: list(deque.__iter__(value)),
    set: lambda value: set(set.__iter__(value)),
    frozenset: lambda value: set(frozenset.__iter__(value)),
    int: int.__repr__,
    float: float.hex,
    complex: complex.__repr__,
    str: str.__repr__,
    bytes: bytes.hex,
    property: lambda value: [vars(property)[name].__get__(value) for name in ("fget", "fset")],
    BaseException: lambda value: vars(BaseException)["args"].__get__(value),
    np.ndarray: lambda value: np.ndarray.view(value, np.ndarray),
}


def state(value: object) -> list[object] | None:
    """The instance's state without its `cached_properties`. None if a part lives in C, where it cannot be read."""
    kind = type(value)
    cached = cached_properties(kind)
    lasting = {name: each for name, each in attributes(value).items() if name not in cached}
    native = next(cls for cls in kind.__mro__ if _is_written_in_c(cls))
    if native is object:
        return [lasting]
    if origins.is_toolchain(native) and (base := next((cls for cls in _CONTENTS if issubclass(native, cls)), None)):
        return [_CONTENTS[base](value), lasting]
    return None


def attributes(value: object) -> dict[str, object]:
    """What is in the instance's `__dict__` and slots."""
    found: dict[str, object] = {}
    for cls in type(value).__mro__:
        for name, member in () if _is_written_in_c(cls) else list(vars(cls).items()):
            if name == "__dict__" and type(member) is GetSetDescriptorType:
                found.update(member.__get__(value))
            elif type(member) is MemberDescriptorType:
                try:
                    found[name] = member.__get__(value)
                except AttributeError:  # an empty slot
                    continue
    return found


def initial_attributes(value: object) -> dict[str, object]:
    """The attributes that the program's own `__init__` methods name."""
    constructors = (vars(cls).get("__init__") for cls in type(value).__mro__ if not origins.is_toolchain(cls))
    names = {name for each in constructors if type(each) is FunctionType for name in each.__code__.co_names}
    return {name: each for name, each in attributes(value).items() if name in names}


def cached_properties(kind: type) -> list[str]:
    """The attributes that an instance may compute at their first use, and then keep."""
    members = {name: value for cls in reversed(kind.__mro__[:-1]) for name, value in vars(cls).items()}
    return [name for name, value in members.items() if type(value) is not FunctionType and _may_cache(type(value))]


def _may_cache(descriptor: type) -> bool:
    """Only a descriptor with no `__set__` is overridden by an instance attribute of the same name."""
    gives_way = hasattr(descriptor, "__get__") and not hasattr(descriptor, "__set__")
    return gives_way and (issubclass(descriptor, functools.cached_property) or not origins.is_toolchain(descriptor))


def intercepts_attributes(kind: type) -> bool:
    """Whether `getattr` or `isinstance` on an instance could run the program's code, as on a lazy proxy."""
    return any(not vars(cls).keys().isdisjoint(_HOOKS) and not origins.is_toolchain(cls) for cls in kind.__mro__[:-1])


def _is_written_in_c(cls: type) -> bool:
    flags = cls.__flags__
    return (
        not flags & _HEAP_TYPE
        or bool(flags & _NOT_INSTANTIABLE)
        or type(vars(cls).get("__new__")) is BuiltinFunctionType
    )
