"""Find the back end for a callable."""

from __future__ import annotations

import functools
import importlib
import sys
from types import MethodType
from typing import Any

from jitwarm.backends.base import Backend
from jitwarm.backends.hooks import BACKENDS


@functools.cache
def _load(triggers: tuple[str, ...]) -> tuple[Backend, ...]:
    # The later ones first: another target's dispatcher may be a subclass of the CPU's.
    names = [name for trigger in reversed(triggers) for name in BACKENDS[trigger]]
    return tuple(importlib.import_module(f"{__package__}.{name}").BACKEND for name in names)


def backends() -> tuple[Backend, ...]:
    return _load(tuple(trigger for trigger in BACKENDS if trigger in sys.modules))


def backend_for(thing: Any) -> Backend | None:
    return next((backend for backend in backends() if backend.owns(thing)), None)


def unwrap(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Backend | None, Any, tuple[Any, ...], dict[str, Any]]:
    """See through bound methods and `functools.partial` to the call that reaches Numba."""
    while (backend := backend_for(function)) is None:
        if isinstance(function, functools.partial):
            function, args, kwargs = function.func, (*function.args, *args), {**function.keywords, **kwargs}
        elif isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        else:
            break
    return backend, function, args, kwargs
