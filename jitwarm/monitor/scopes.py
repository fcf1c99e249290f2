"""`strict` and `allow`, as context managers and as decorators."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar, cast

from jitwarm.core import patterns
from jitwarm.monitor.strictness import Guard, since_allow

if TYPE_CHECKING:
    from jitwarm.manifest.loader import Source
    from jitwarm.monitor.planned import PlannedCompiles

_F = TypeVar("_F", bound=Callable[..., Any])


class Strict:
    def __init__(self, manifests: list[PlannedCompiles], ignore: tuple[str, ...]) -> None:
        self._manifests, self._ignore = manifests, ignore
        self._entered: dict[Guard, int] = {}  # with the thread that entered it

    def __enter__(self) -> None:
        guard = Guard(self._manifests, raises=True, ignore=self._ignore)
        guard.reports_to_pytest = False
        guard.start()
        self._entered[guard] = threading.get_ident()
        if (in_force := since_allow.get()) is not None:
            since_allow.set((*in_force, guard))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        entered = self._entered.copy()
        # A generator or a fixture may be finished by another thread than the one that began it.
        in_this_thread = [each for each, thread in entered.items() if thread == threading.get_ident()]
        guard = (in_this_thread or list(entered))[-1]
        del self._entered[guard]
        guard.stop()
        guard.raise_swallowed(error)

    def __call__(self, function: _F) -> _F:
        return _within(lambda: Strict(self._manifests, self._ignore), function, "strict")


class Allow:
    def __init__(self) -> None:
        self._undo: list[Callable[[], None]] = []

    def __enter__(self) -> None:
        self._undo.append(since_allow.set(()))

    def __exit__(self, *exception: object) -> None:
        self._undo.pop()()

    def __call__(self, function: _F) -> _F:
        if inspect.isgeneratorfunction(function):  # it would also lift strict mode for whoever takes its items
            raise TypeError("allow cannot decorate a generator: put `with jitwarm.allow():` around the calls in it")
        return _within(Allow, function, "allow")


def _within(scope: Callable[[], AbstractContextManager[None]], function: _F, name: str) -> _F:
    if inspect.isclass(function):
        raise TypeError(f"{name} cannot decorate the class {function.__name__}: decorate its methods")
    if inspect.isasyncgenfunction(function):
        raise TypeError(f"{name} cannot decorate an async generator: put `with jitwarm.{name}():` in its body")

    # The body of a coroutine or a generator runs after the call has returned.
    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return (yield from function(*args, **kwargs))

    def plain(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return function(*args, **kwargs)

    if inspect.iscoroutinefunction(function):
        return cast("_F", functools.wraps(function)(coroutine))
    return cast("_F", functools.wraps(function)(generator if inspect.isgeneratorfunction(function) else plain))


def strict(manifest: Source | None = None, *, ignore: Iterable[str] = ()) -> Strict:
    """A context manager and decorator under which an unplanned compile, in any thread, raises `UnplannedCompileError`.

    With no manifest every compile is unplanned, and loads are fine. With one, what it does not list is refused even if
    the store has it. `ignore` takes patterns such as "numba.typed" or "geo.distance:pair*".
    """
    ignored = patterns.checked(ignore, "ignore")
    if callable(manifest):  # used as `@strict`
        return Strict([], ignored)(manifest)
    if manifest is None:
        return Strict([], ignored)
    from jitwarm.manifest.loader import load
    from jitwarm.monitor.planned import PlannedCompiles

    return Strict([PlannedCompiles(load(manifest))], ignored)


def allow() -> Allow:
    """A context manager and decorator that lifts strict mode for this thread or task."""
    return Allow()
