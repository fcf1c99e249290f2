"""Turn the stream of events on while anything listens, and tell the `jitwarm` logger and `stats` about each."""

from __future__ import annotations

import logging
import os
import threading
from typing import TYPE_CHECKING

from jitwarm.backends import events, hooks
from jitwarm.backends.events import Event, Subscriber
from jitwarm.monitor import statistics
from jitwarm.reasons import printable

if TYPE_CHECKING:
    from jitwarm.backends.base import Request

logger = logging.getLogger("jitwarm")

_guard = threading.RLock()
_listeners = 0


class _Announcer(Subscriber):
    def finished(self, event: Event, request: Request) -> None:
        statistics.note(event)
        level = logging.WARNING if event.miss else logging.DEBUG if event.outcome == "load" else logging.INFO
        # A refusal is raised, and says the same.
        if event.outcome != "refused" and logger.isEnabledFor(level):
            from jitwarm.monitor import messages

            logger.log(level, "%s", printable(messages.happened(event)), extra={"jitwarm_event": event})


_announcer = _Announcer()


def attach(subscriber: Subscriber) -> None:
    global _listeners
    with _guard:
        _listeners += 1
        if _listeners == 1:
            events.subscribe(_announcer)
        events.subscribe(subscriber)
    try:
        hooks.acquire("events")
    except BaseException:
        detach(subscriber)
        raise


def detach(subscriber: Subscriber) -> None:
    global _listeners
    with _guard:
        events.unsubscribe(subscriber)
        _listeners -= 1
        if not _listeners:
            events.unsubscribe(_announcer)
    hooks.release("events")


def _after_fork() -> None:
    global _guard
    _guard = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
