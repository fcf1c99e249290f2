"""Compiler flags as plain data. A callee takes some of them from whichever caller compiles it first."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from numba.core import compiler, cpu_options
from numba.core.targetconfig import ConfigStack

from jitwarm.core.request import Flags

_INHERITED = ("error_model", "fastmath", "forceinline", "nrt")
_PLAIN = (bool, str, type(None))


def effective(target: Any, options: Mapping[str, Any]) -> Flags:
    """The inheritable flags that a function with these options would be compiled with at this moment."""
    if ConfigStack.top_or_none() is None and all(type(value) in _PLAIN for value in options.values()):
        return _with_no_caller(target, **options)
    return _parsed(target, options)


@functools.lru_cache(maxsize=256, typed=True)
def _with_no_caller(target: Any, /, **options: object) -> Flags:
    return _parsed(target, options)


def _parsed(target: Any, options: Mapping[str, Any]) -> Flags:
    flags = compiler.Flags()
    try:
        # Numba empties a dict of `parallel` options as it reads it, and the compile has yet to.
        target.options.parse_as_flags(flags, {name: copy.copy(value) for name, value in options.items()})
    except (KeyError, ValueError, TypeError):
        return ()  # the compile raises the same error, in Numba's own place
    values = {name: getattr(flags, name) for name in _INHERITED} | {"fastmath": tuple(sorted(flags.fastmath.flags))}
    return tuple(values.items())


def declared_locals(types_by_name: Mapping[str, Any]) -> dict[str, Any]:
    """The `locals` option as the user gave it. Each compile adds to it the versions of a variable, such as "x.1"."""
    return {name: kind for name, kind in types_by_name.items() if name.isidentifier()}


def inheriting(plain: Flags) -> AbstractContextManager[Any]:
    """Act as if a function with these flags were being compiled."""
    flags = compiler.Flags()
    for name, value in plain:
        if name in _INHERITED:
            setattr(flags, name, cpu_options.FastMathOptions(set(value)) if name == "fastmath" else value)
    return ConfigStack().enter(flags)  # type: ignore[no-any-return]


def fastmath_of(context: Any) -> tuple[str, ...]:
    return tuple(sorted(context.fastmath.flags)) if context.fastmath else ()
