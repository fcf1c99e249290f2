"""Recognise the small functions that Numba generates so that Python can use a jitclass or a StructRef."""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import TYPE_CHECKING

from numba.core import types
from numba.core.registry import cpu_target
from numba.experimental.jitclass.base import JitClassType

from jitwarm.core import origins
from jitwarm.core.request import Types

if TYPE_CHECKING:
    from numba.experimental.structref import StructRefProxy

_SELF = "__numba_self_"


def member_of_class(function: FunctionType, args: Types) -> tuple[str, Types] | None:
    """For a function that Numba generated: the name that the user knows, and the user's arguments."""
    code = function.__code__
    if code.co_name == "ctor" and (cls := constructed_class(function)) is not None:
        shown = tuple(args[0].types) if code.co_flags & inspect.CO_VARARGS and args else args
        return origins.label(cls.__base__ if isinstance(cls, JitClassType) else cls), shown
    if code.co_varnames[:1] == (_SELF,) and args and isinstance(args[0], types.ClassInstanceType):
        shown = tuple(args[1].types) if code.co_name == "method" else args[1:]
        return f"{_class_label(args[0].class_type)}.{code.co_names[0]}", shown
    return None


def constructed_class(function: FunctionType) -> JitClassType | type[StructRefProxy] | None:
    if origins.home(function) == "numba.experimental.structref" and function.__closure__:
        return function.__closure__[0].cell_contents
    return function.__globals__.get("__numba_cls_")


def _class_label(class_type: types.ClassType) -> str:
    # Numba keeps the class only as a key of its typing context.
    for reference, kind in cpu_target.typing_context._globals.copy().items():  # a collection may remove some
        if kind is class_type and isinstance(cls := reference(), JitClassType):
            return origins.label(cls.__base__)
    return f"<generated>:{class_type.class_name}"
