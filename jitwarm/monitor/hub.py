"""Attach subscribers. While there is one, Numba is hooked, and the `jitwarm` logger and `stats` get each event."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from jitwarm.core import events
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import printable
from jitwarm.core.state import Part, process
from jitwarm.monitor import statistics
from jitwarm.numba_api import hooks

if TYPE_CHECKING:
    from jitwarm.core.request import Request

logger = logging.getLogger("jitwarm")


class _Announcer(Subscriber, Part):
    listeners = 0  # how many subscribers are attached

    def finished(self, event: Event, request: Request) -> None:
        statistics.note(event)
        level = logging.WARNING if event.miss else logging.DEBUG if event.outcome == "load" else logging.INFO
        # A refusal is raised, and says the same.
        if event.outcome != "refused" and logger.isEnabledFor(level):
            from jitwarm.monitor import messages

            logger.log(level, "%s", printable(messages.happened(event)), extra={"jitwarm_event": event})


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
