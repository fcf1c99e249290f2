"""`strict` and `allow`, and the verdict on every top-level compile or load: planned, a miss, or refused."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypeVar, cast

from jitwarm.backends import hooks
from jitwarm.backends.events import Event, Subscriber
from jitwarm.errors import UnplannedCompileError
from jitwarm.monitor import hub
from jitwarm.reasons import Reason, printable

if TYPE_CHECKING:
    from jitwarm.backends.base import Request
    from jitwarm.manifest.loader import Source
    from jitwarm.monitor.roster import Roster

_F = TypeVar("_F", bound=Callable[..., Any])

# Inside `allow`, the only guards that count are those entered since. None is outside any.
_rearmed: contextvars.ContextVar[tuple[Guard, ...] | None] = contextvars.ContextVar("jitwarm_allow", default=None)
_warming = contextvars.ContextVar("jitwarm_warming", default=False)


class Guard(Subscriber):
    """Marks what no roster plans as a miss, and refuses it if `raises`. It holds in every thread."""

    def __init__(self, rosters: list[Roster], *, raises: bool, ignore: tuple[str, ...] = ()) -> None:
        self.rosters = rosters
        self.raises = raises
        self.compiles = True  # whether a planned signature may compile
        self.ignore = ignore
        self.refused: list[UnplannedCompileError] = []

    def start(self) -> None:
        hub.attach(self)
        if self.raises:
            try:
                hooks.demand(True)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        if self.raises:
            hooks.demand(False)
        hub.detach(self)

    def admit(self, event: Event, request: Request) -> None:
        if self._ignores(event.function) or (_warming.get() and (self.compiles or event.outcome == "load")):
            return
        rearmed = _rearmed.get()
        raises = self.raises and (rearmed is None or self in rearmed)
        if not self.rosters and not (raises and event.outcome != "load"):
            return
        planned = _warming.get() or any(roster.plans(request) for roster in self.rosters)
        if planned and (self.compiles or event.outcome == "load"):
            return
        from jitwarm.monitor import messages

        event.miss = True
        if planned:
            event.reasons.append(Reason("it is listed, but not in the store, and compiling is off", "no-compile"))
            event.details["advice"] = "run `jitwarm warm` on the manifest"
        else:
            # A script's function, or a closure, has no signature in memory before its first call.
            listed = [reason for roster in self.rosters for reason in roster.differences(request)]
            if listed and event.reasons[0].name == "first-call":
                event.reasons[:1] = dict.fromkeys(listed)
            messages.advise_listing(event, request, self.rosters[-1].file if self.rosters else "")
        if raises:
            text = printable(messages.refusal(event))
            error = UnplannedCompileError(text, event.function, event.signature, event.call_site, event.reasons)
            del self.refused[1:]
            self.refused.append(error)
            raise error

    def _ignores(self, function: str) -> bool:
        names = function, function.replace(":", "."), function.partition(":")[2]
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.ignore)

    def raise_swallowed(self, error: BaseException | None) -> None:
        """Raise the first refusal again, unless a refusal is already on its way out."""
        if self.refused and not isinstance(error, UnplannedCompileError | KeyboardInterrupt):
            first = self.refused[0]
            text = f"{first}\nThis was raised earlier, and something caught it."
            raise UnplannedCompileError(
                text, first.function, first.signature, first.call_site, first.reasons
            ) from first


class Strict:
    def __init__(self, rosters: list[Roster], ignore: tuple[str, ...]) -> None:
        self._rosters, self._ignore = rosters, ignore
        self._entered: contextvars.ContextVar[tuple[Guard, ...]] = contextvars.ContextVar("jitwarm_strict", default=())

    def __enter__(self) -> None:
        guard = Guard(self._rosters, raises=True, ignore=self._ignore)
        guard.start()
        self._entered.set((*self._entered.get(), guard))
        if (rearmed := _rearmed.get()) is not None:
            _rearmed.set((*rearmed, guard))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        *outer, guard = self._entered.get()
        self._entered.set(tuple(outer))
        guard.stop()
        guard.raise_swallowed(error)

    def __call__(self, function: _F) -> _F:
        # The body of a coroutine or a generator runs after the call has returned.
        if inspect.iscoroutinefunction(function):

            async def guarded(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return await function(*args, **kwargs)

        elif inspect.isgeneratorfunction(function):

            def guarded(*args: Any, **kwargs: Any) -> Any:  # type: ignore[misc]
                with self:
                    return (yield from function(*args, **kwargs))

        else:

            def guarded(*args: Any, **kwargs: Any) -> Any:  # type: ignore[misc]
                with self:
                    return function(*args, **kwargs)

        return cast("_F", functools.wraps(function)(guarded))


def strict(manifest: Source | None = None, *, ignore: Iterable[str] = ()) -> Strict:
    """A context manager and decorator under which an unplanned compile, in any thread, raises `UnplannedCompileError`.

    With no manifest every compile is unplanned, and loads are fine. With one, what it does not list is refused even if
    the store has it. `ignore` takes patterns such as "numba.typed.*" or "geo.distance:pairwise".
    """
    patterns = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    if callable(manifest):  # used as `@strict`
        return Strict([], patterns)(manifest)
    if manifest is None:
        return Strict([], patterns)
    from jitwarm.manifest.loader import load
    from jitwarm.monitor.roster import Roster

    return Strict([Roster(load(manifest))], patterns)


@contextmanager
def allow() -> Iterator[None]:
    """Lift strict mode for this thread or task."""
    token = _rearmed.set(())
    try:
        yield
    finally:
        _rearmed.reset(token)


@contextmanager
def warming() -> Iterator[None]:
    """Whatever compiles here does so because a manifest asks for it."""
    token = _warming.set(True)
    try:
        yield
    finally:
        _warming.reset(token)
