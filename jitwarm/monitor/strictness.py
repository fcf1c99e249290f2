"""Decide whether a top-level compile or load is planned, is a miss, or is refused."""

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

# Inside `allow`, only the guards that were entered after it may refuse. These are they; outside `allow` it is None.
since_allow: contextvars.ContextVar[tuple[Guard, ...] | None] = contextvars.ContextVar("jitwarm_allow", default=None)
_warming = contextvars.ContextVar("jitwarm_warming", default=False)


class Guard(Subscriber):
    """Marks as a miss what none of `manifests` plans, and with `raises` refuses it. It applies to every thread."""

    def __init__(self, manifests: list[PlannedCompiles], *, raises: bool, ignore: tuple[str, ...] = ()) -> None:
        self.manifests = manifests
        self.raises = raises
        self.compiles = True  # whether a planned signature may compile
        self.ignore = ignore
        self.refused: list[UnplannedCompileError] = []  # the first and the latest

    @property
    def rosters(self) -> list[PlannedCompiles]:
        return self.manifests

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
        in_force = since_allow.get()
        raises = self.raises and (in_force is None or self in in_force)
        if not self.manifests and not (raises and event.outcome != "load"):
            return
        planned = _warming.get() or any(each.plans(request) for each in self.manifests)
        if planned and (self.compiles or event.outcome == "load"):
            return
        from jitwarm.monitor import messages

        event.miss = True
        if planned:
            event.reasons.append(Reason("it is listed, but not in the store, and compiling is off", "no-compile"))
            event.advice = "run `jitwarm warm` on the manifest"
        else:
            # A script's function, or a closure, has no signature in memory before its first call.
            listed = [reason for each in self.manifests for reason in each.differences(request)]
            if listed and event.reasons and event.reasons[0].name == "first-call":
                event.reasons[:1] = dict.fromkeys(listed)
            messages.advise_listing(event, request, self.manifests[-1].file if self.manifests else "")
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
    """Treat every compile in this block as planned, since it warms a manifest."""
    token = _warming.set(True)
    try:
        yield
    finally:
        _warming.reset(token)
