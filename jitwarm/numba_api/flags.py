"""Compiler flags as plain data. A callee takes some of them from whichever caller compiles it first."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from numba.core import compiler, cpu_options
from numba.core.targetconfig import ConfigStack

from jitwarm.core.request import Flags

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.descriptors import TargetDescriptor

_INHERITED = ("error_model", "fastmath", "forceinline", "nrt")
_PLAIN = (bool, str, type(None))


def effective(target: TargetDescriptor, options: Mapping[str, object]) -> Flags:
    """The inheritable flags that a function with these options would be compiled with at this moment."""
    if ConfigStack.top_or_none() is None and all(type(value) in _PLAIN for value in options.values()):
        return _with_no_caller(target, **options)
    return _parsed(target, options)


@functools.lru_cache(maxsize=256, typed=True)
def _with_no_caller(target: TargetDescriptor, /, **options: object) -> Flags:
    return _parsed(target, options)


def _parsed(target: TargetDescriptor, options: Mapping[str, object]) -> Flags:
    flags = compiler.Flags()
    try:
        # Copy: Numba empties a dict of `parallel` options as it reads it, and the compile still needs the dict.
        target.options.parse_as_flags(flags, {name: copy.copy(value) for name, value in options.items()})
    except (KeyError, ValueError, TypeError):
        return ()  # the compile will raise the same error, from Numba's own code
    values = {name: getattr(flags, name) for name in _INHERITED} | {"fastmath": tuple(sorted(flags.fastmath.flags))}
    return tuple(values.items())


def declared_locals(types_by_name: Mapping[str, object]) -> dict[str, object]:
    """The `locals` option as the user gave it. Each compile adds to it the versions of a variable, such as "x.1"."""
    return {name: kind for name, kind in types_by_name.items() if name.isidentifier()}


def inheriting(plain: Flags) -> AbstractContextManager[object]:
    """Act as if a function with these flags were being compiled."""
    flags = compiler.Flags()
    for name, value in plain:
        if name in _INHERITED:
            setattr(flags, name, cpu_options.FastMathOptions(set(value)) if name == "fastmath" else value)
    return ConfigStack().enter(flags)  # type: ignore[no-any-return]


def fastmath_of(context: BaseContext) -> tuple[str, ...]:
    return tuple(sorted(context.fastmath.flags)) if context.fastmath else ()
