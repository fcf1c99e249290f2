"""Attach subscribers. While there is one, Numba is hooked, and the `jitwarm` logger and `stats` get each event."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from jitwarm.core import events, faults
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import printable, root_cause
from jitwarm.core.state import Part, process
from jitwarm.monitor import statistics
from jitwarm.numba_api import hooks

if TYPE_CHECKING:
    from jitwarm.core.request import Request

logger = logging.getLogger("jitwarm")


class _Announcer(Subscriber, Part):
    def __init__(self) -> None:
        self.listeners = 0  # how many subscribers are attached
        self._said: set[tuple[str, ...]] = set()  # the subjects that have had their single warning

    def reset(self) -> None:
        self._said.clear()

    def finished(self, event: Event, request: Request) -> None:
        statistics.note(event)
        # Code that cannot be stored has a warning of its own, and no warm-up would have helped.
        event.unwarmed &= event.compiled and not (event.unstored or event.wants_literals)
        if event.outcome == "interpreted":  # a loop may make thousands of calls before the code is ready
            level = logging.WARNING if self._is_new("interpreted", event.function, event.signature) else logging.DEBUG
        elif event.miss or event.unwarmed:
            level = logging.WARNING
        else:
            level = logging.DEBUG if event.outcome == "load" else logging.INFO
        if logger.isEnabledFor(level):
            _log(level, _describe(event), event)
        if event.compiled:
            self._warn_of_unstored(event)

    def _warn_of_unstored(self, top: Event) -> None:
        # A helper of Numba's is stored as a part of its caller, and a fault in jitwarm has had its own warning.
        for event in top.walk():
            if event.unstored and event.compiled and (event is top or not event.helper):
                cause = root_cause(event.unstored)
                if not cause.startswith(faults.FAILED_ON) and self._is_new("unstored", cause):
                    _log(logging.WARNING, f"{event.function} cannot be stored: {event.unstored} [not-stored]", top)

    def _is_new(self, *subject: str) -> bool:
        known = subject in self._said
        self._said.add(subject)
        return not known


def _describe(event: Event) -> str:
    from jitwarm.monitor import messages

    if event.outcome != "refused":
        return messages.happened(event) + " [not-warmed]" * event.unwarmed
    text = f"refused: {messages.refusal(event)}"
    # With no handler the record goes to standard error, where the traceback is about to say the rest.
    return text if logger.hasHandlers() else text.partition("\n")[0]


def _log(level: int, text: str, event: Event) -> None:
    logger.log(level, "%s", printable(text), extra={"jitwarm_event": event})


_announcer = process.add(_Announcer())


def attach(subscriber: Subscriber) -> None:
    with process.lock:
        _announcer.listeners += 1
        if _announcer.listeners == 1:
            events.subscribe(_announcer)
        events.subscribe(subscriber)
    try:
        hooks.acquire("events")
    except BaseException:
        detach(subscriber)
        raise


def detach(subscriber: Subscriber) -> None:
    with process.lock:
        events.unsubscribe(subscriber)
        _announcer.listeners -= 1
        if not _announcer.listeners:
            events.unsubscribe(_announcer)
    hooks.release("events")
