"""The verdict on every top-level compile or load: planned, a miss, or refused."""

from __future__ import annotations

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jitwarm.core.errors import JitwarmError, UnplannedCompileError, UnsupportedNumbaError
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import Reason, printable
from jitwarm.monitor import hub
from jitwarm.numba_api import hooks

if TYPE_CHECKING:
    from jitwarm.core.request import Request
    from jitwarm.monitor.planned import PlannedCompiles

# Inside `allow`, the only guards that count are those entered since. None is outside any.
rearmed: contextvars.ContextVar[tuple[Guard, ...] | None] = contextvars.ContextVar("jitwarm_allow", default=None)
_warming = contextvars.ContextVar("jitwarm_warming", default=False)


class Guard(Subscriber):
    """Marks what no roster plans as a miss, and refuses it if `raises`. It holds in every thread."""

    def __init__(self, rosters: list[PlannedCompiles], *, raises: bool, ignore: tuple[str, ...] = ()) -> None:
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
        armed = rearmed.get()
        raises = self.raises and (armed is None or self in armed)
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
            if listed and event.reasons and event.reasons[0].name == "first-call":
                event.reasons[:1] = dict.fromkeys(listed)
            messages.advise_listing(event, request, self.rosters[-1].file if self.rosters else "")
        if raises:
            text = printable(messages.refusal(event))
            error = UnplannedCompileError(text, event.function, event.signature, event.call_site, event.reasons)
            del self.refused[1:]
            self.refused.append(error)
            raise error

    def _ignores(self, function: str) -> bool:
        if not self.ignore:
            return False
        from jitwarm.monitor import patterns

        return patterns.matches(function, self.ignore)

    def raise_swallowed(self, error: BaseException | None) -> None:
        """Raise the first refusal again, unless a refusal is already on its way out."""
        if self.raises and (fault := hooks.blind_spot()) and not isinstance(error, JitwarmError | KeyboardInterrupt):
            raise UnsupportedNumbaError(fault)
        if self.refused and not isinstance(error, UnplannedCompileError | KeyboardInterrupt):
            first = self.refused[0]
            text = f"{first}\nThis was raised earlier, and something caught it."
            raise UnplannedCompileError(
                text, first.function, first.signature, first.call_site, first.reasons
            ) from first


@contextmanager
def warming() -> Iterator[None]:
    """Whatever compiles here does so because a manifest asks for it."""
    token = _warming.set(True)
    try:
        yield
    finally:
        _warming.reset(token)
