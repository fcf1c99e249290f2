"""Decide whether a top-level compile or load is planned, is a miss, or is refused."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from jitwarm.core import events, patterns, settings
from jitwarm.core.errors import JitwarmError, UnplannedCompileError, UnsupportedNumbaError
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import Reason, printable
from jitwarm.core.request import Request
from jitwarm.monitor import hub
from jitwarm.numba_api import hooks

if TYPE_CHECKING:
    from jitwarm.monitor.planned import PlannedCompiles

_T = TypeVar("_T")


class _PerTask(Generic[_T]):
    """A context variable that a new thread does not inherit, as it would on free-threaded Python 3.14, and for good."""

    def __init__(self, name: str, default: _T) -> None:
        self._default = default
        self._variable = contextvars.ContextVar(name, default=(0, default))

    def get(self) -> _T:
        thread, value = self._variable.get()
        is_inherited = getattr(sys.flags, "thread_inherit_context", False) and thread != threading.get_ident()
        return self._default if is_inherited else value

    def set(self, value: _T) -> Callable[[], None]:
        """Returns the function that takes this back."""
        return functools.partial(self._variable.reset, self._variable.set((threading.get_ident(), value)))


# The guards that were entered inside the innermost `allow`. Only these may refuse there. None outside any `allow`.
since_allow: _PerTask[tuple[Guard, ...] | None] = _PerTask("jitwarm_allow", None)
_warming = _PerTask("jitwarm_warming", False)


class Planner(Protocol):
    """A manifest whose entries may not have been read yet, as start-up can put that off."""

    def plans_key(self, key: str) -> bool:
        """True if a load of this key is known to be planned, without reading the manifest's entries."""

    def whole(self) -> PlannedCompiles: ...


class Guard(Subscriber):
    """Marks as a miss whatever `manifests` do not plan, and with `raises` refuses it. Applies to every thread."""

    def __init__(self, manifests: Sequence[Planner], *, raises: bool, ignore: tuple[str, ...] = ()) -> None:
        self.manifests = manifests
        self.raises = raises
        self.compiles = True  # whether a planned signature may compile
        self.ignore = ignore
        self.reports_to_pytest = True  # through JITWARM_REFUSALS; a `strict` block re-raises by itself
        self.refused: list[UnplannedCompileError] = []  # the first and the latest

    def start(self) -> None:
        hub.attach(self)
        if self.raises:
            try:
                hooks.count_strict_scope(True)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        if self.raises:
            hooks.count_strict_scope(False)
        hub.detach(self)

    def admit(self, event: Event, request: Request) -> None:
        loads, in_force = event.outcome == "load", since_allow.get()
        raises = self.raises and (in_force is None or self in in_force)
        if patterns.matches(event.function, self.ignore) or (_warming.get() and (self.compiles or loads)):
            return
        if not self.manifests and (loads or not raises):
            return
        if loads and any(each.plans_key(event.key) for each in self.manifests):
            return
        # A guard with no manifest refuses every compile. The other guards' manifests then only shape the advice.
        planners = self.manifests or [each for guard in _guards() for each in guard.manifests]
        manifests = [each.whole() for each in planners]
        planner = next((each for each in manifests if _warming.get() or each.plans(request, is_stored=loads)), None)
        if planner is not None and loads:
            return
        from jitwarm.monitor import cures

        if planner is None:
            _compare_with_listed(event, request, manifests)
            cures.for_unlisted(event, request, manifests[-1] if manifests else None)
        elif self.manifests and self.compiles:
            if hooks.store_is_on() and not event.unwarmed:
                event.unwarmed = True
                event.reasons.append(Reason("it is planned, but the store does not have it", "not-warmed"))
                cures.for_unwarmed(event, request, planner)
            return
        else:
            event.reasons.append(Reason("it is listed, but not in the store, and compiling is off", "no-compile"))
            cures.for_unwarmed(event, request, planner)
        event.miss = True
        if raises:
            self._refuse(event)

    def _refuse(self, event: Event) -> None:
        from jitwarm.monitor import logfile, messages

        text = printable(messages.refusal(event))
        error = UnplannedCompileError(text, event.function, event.signature, event.call_site, event.reasons)
        del self.refused[1:]
        self.refused.append(error)
        if self.reports_to_pytest and (path := settings.text("REFUSALS")):
            logfile.LogFile(path).write({"pid": os.getpid(), "text": text})
        raise error

    def raise_swallowed(self, error: BaseException | None) -> None:
        """Raise the first refusal again, unless `error`, the exception that is propagating, is a refusal already."""
        if self.raises and (fault := hooks.blind_spot()) and not isinstance(error, JitwarmError | KeyboardInterrupt):
            raise UnsupportedNumbaError(fault)
        if self.refused and not isinstance(error, UnplannedCompileError | KeyboardInterrupt):
            first = self.refused[0]
            text = f"{first}\nThis was raised earlier, and something caught it."
            again = UnplannedCompileError(text, first.function, first.signature, first.call_site, first.reasons)
            raise again from first


def compiles_on_purpose() -> bool:
    """True under `allow`, and while a manifest is being warmed."""
    return since_allow.get() is not None or _warming.get()


def _guards() -> list[Guard]:
    return [each for each in events.stream.subscribers if isinstance(each, Guard)]


def _compare_with_listed(event: Event, request: Request, manifests: list[PlannedCompiles]) -> None:
    """Replace the reason "first-call" with the differences from the nearest listed signature.

    A script's function, or a closure, has no signature in memory to compare with before its first call.
    """
    listed = [reason for each in manifests for reason in each.differences(request)]
    if listed and event.reasons and event.reasons[0].name == "first-call":
        event.reasons[:1] = dict.fromkeys(listed)
        event.drop_unusable_cures()


@contextmanager
def warming() -> Iterator[None]:
    """Treat every compile in this block as planned, since it warms a manifest."""
    undo = _warming.set(True)
    try:
        yield
    finally:
        undo()
