"""Find the back end for a callable."""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any

from jitwarm.backends.base import Backend
from jitwarm.backends.hooks import BACKENDS, imported

quick_tests: dict[int, Callable[..., Any]] = {}
"""`Backend.quick_test` by the callable's id, the fastest key. Whoever removes a signature removes the test."""


def keep_quick_test(thing: Any, test: Callable[..., Any]) -> None:
    if id(thing) not in quick_tests:
        weakref.finalize(thing, quick_tests.pop, id(thing), None).atexit = False
    quick_tests[id(thing)] = test


@functools.cache
def _load(triggers: tuple[str, ...]) -> tuple[Backend, ...]:
    # The later ones first: another target's dispatcher may be a subclass of the CPU's.
    return tuple(backend for trigger in reversed(triggers) for backend in backends_of(trigger))


def backends_of(trigger: str) -> list[Backend]:
    return [importlib.import_module(f"{__package__}.{name}").BACKEND for name in BACKENDS[trigger]]


def backends() -> tuple[Backend, ...]:
    return _load(tuple(trigger for trigger in BACKENDS if imported(trigger)))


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


def not_jitted(thing: Any) -> TypeError:
    from jitwarm.store.origins import label

    name = label(thing) if callable(thing) else f"a value of type {type(thing).__name__}"
    return TypeError(f"{name} is not jitted: pass the function that a Numba decorator returned")
