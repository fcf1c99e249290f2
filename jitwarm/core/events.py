"""The one stream of compiles and loads."""

from __future__ import annotations

import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any, Literal

from jitwarm.core.notes import Provenance
from jitwarm.core.paths import shortened
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process

Outcome = Literal["compile", "load", "failed", "refused"]
Source = Literal["", "store", "numba-cache", "memory"]

_MACHINERY = ("numba", "numba_cuda_mlir", "numba_dpex", "jitwarm", "contextlib", "functools", "runpy", "importlib")


class Event:
    """One signature being compiled or loaded.

    `outcome` is "compile", "load", "failed" (the compiler raised) or "refused" (by strict mode). `seconds` includes
    the `children`, which are the compiles and loads that this one needed.
    """

    def __init__(self, request: Request, parent: Event | None) -> None:
        self.provenance: Provenance | None = (
            None  # only while subscribers are told, so that events keep no function alive
        )
        self.parent = parent
        self.owner = weakref.ref(request.owner)
        self.options = options_of(request)
        self.key = ""  # in the store, if that is on
        self.wants_literals = False  # the compiler answered that it needs the values of some arguments
        self.function = request.label
        self.signature = request.signature
        self.kind = request.kind
        self.helper = request.is_numbas_own
        self.outcome: Outcome = "compile"
        self.source: Source = ""  # of a load
        self.time = time.time()
        self.started = time.perf_counter()
        self.seconds = 0.0
        self.saved = 0.0  # what a load would have cost as a compile
        self.miss = False
        self.unstored = ""  # why the store could not keep it
        self.call_site: str = parent.call_site if parent else _call_site()
        self.reasons: list[Reason] = []
        self.passes: list[tuple[str, float, float]] = []  # name, start and duration
        self.children: list[Event] = []
        self.details: dict[str, Any] = {}  # what subscribers add for the log

    def walk(self) -> Iterator[Event]:
        yield self
        for child in self.children:
            yield from child.walk()

    def __getstate__(self) -> dict[str, Any]:
        """A log record holds its event, and handlers send records to other processes."""
        return vars(self) | {
            "owner": type(None),
            "provenance": None,
        }  # as a dead reference does, it gives None if called

    def __repr__(self) -> str:
        return f"<{self.outcome} {self.function}{self.signature} at {self.call_site}, {self.seconds:.3f} s>"


class Subscriber:
    def admit(self, event: Event, request: Request) -> None:
        """A top-level compile or load is about to start. Raising refuses it."""

    def finished(self, event: Event, request: Request) -> None:
        """A top-level event is over, and so are its children."""


class _Stream(Part):
    subscribers: tuple[Subscriber, ...] = ()


stream = process.add(_Stream())


def subscribe(subscriber: Subscriber) -> None:
    with process.lock:
        stream.subscribers = (*stream.subscribers, subscriber)


def unsubscribe(subscriber: Subscriber) -> None:
    with process.lock:
        stream.subscribers = tuple(other for other in stream.subscribers if other is not subscriber)


def options_of(request: Request) -> dict[str, Any]:
    """As plain data, which keeps no function alive."""
    plain = bool, int, float, str, set
    return {name: value if isinstance(value, plain) else str(value) for name, value in request.options().items()}


def _call_site() -> str:
    frame: Any = sys._getframe(1)
    while frame:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _MACHINERY:
            return f"{shortened(frame.f_code.co_filename)}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
