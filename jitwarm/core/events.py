"""Events: each compile or load is one, and subscribers hear of it before it starts and after it ends."""

from __future__ import annotations

import sys
import time
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, Literal

from jitwarm.core import faults
from jitwarm.core.errors import JitwarmError
from jitwarm.core.notes import Provenance
from jitwarm.core.paths import shortened
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process

Outcome = Literal["compile", "load", "failed", "refused", "interpreted"]
Source = Literal["", "store", "numba-cache", "memory"]
Options = dict[str, bool | int | float | str | set[str]]

LONGEST_LINE = 32 * 2**20
"""The most bytes that one event, with its children, takes in a log."""

# A call site is the innermost frame outside these packages.
_MACHINERY = ("numba", "numba_cuda_mlir", "numba_dpex", "jitwarm", "contextlib", "functools", "runpy", "importlib")


class Event:
    """One signature being compiled or loaded.

    `outcome` is "compile", "load", "failed" (the compiler raised), "refused" (by strict mode) or "interpreted" (the
    call ran as Python). `seconds` includes the `children`, which are the compiles and loads that this one needed.
    """

    def __init__(self, request: Request, parent: Event | None) -> None:
        # Set only while subscribers are being told, so that an event that is kept holds no function alive.
        self.provenance: Provenance | None = None
        self.parent = parent
        self.owner = weakref.ref(request.owner)
        self.options = options_of(request)
        self.key = ""  # in the store, if that is on
        self.wants_literals = False  # the compiler answered that it needs the values of some arguments
        self.raises = ""  # the class of the error with which Numba rejects it, in a compile or from the store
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
        self.unwarmed = False  # a manifest plans it, yet it was not in the store
        self.unstored = ""  # why the store could not keep it
        self.assumed: list[str] = []  # the names whose state was taken on the author's word, and not read
        self.call_site: str = parent.call_site if parent else _call_site()
        self.reasons: list[Reason] = []
        self.passes: list[tuple[str, float, float]] = []  # name, start and duration
        self.children: list[Event] = []
        self.manifest_lines = ""  # for a miss: the entry that would cover it
        self.advice = ""  # for a miss: what to do about it, as the end of a sentence
        self.details: dict[str, object] = {}  # for an integration's own marks

    @property
    def compiled(self) -> bool:
        """Whether the compiler has run to its verdict, which may be an error."""
        return self.outcome == "compile" or (self.outcome == "failed" and bool(self.raises))

    @property
    def is_answered(self) -> bool:
        """Whether the signature has its code or its error, from a compile or a load."""
        return (self.compiled or self.outcome == "load") and not self.wants_literals

    def walk(self) -> Iterator[Event]:
        yield self
        for child in self.children:
            yield from child.walk()

    def all_assumed(self) -> list[str]:
        """With those of the children."""
        return list(dict.fromkeys(name for event in self.walk() for name in event.assumed))

    def __getstate__(self) -> dict[str, Any]:
        """A log record holds its event, and handlers send records to other processes."""
        # Calling NoneType gives None, as calling a dead weak reference does.
        return vars(self) | {"owner": type(None), "provenance": None}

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


def admit(event: Event, request: Request, *, announcing: bool) -> None:
    """Let each subscriber refuse a top-level event that is about to start. `announcing` tells them all of a refusal."""
    try:
        for subscriber in stream.subscribers:
            subscriber.admit(event, request)
    except JitwarmError:
        event.outcome = "refused"
        if announcing:
            announce(event, request)
        raise


def announce(event: Event, request: Request) -> None:
    """Tell each subscriber that a top-level event is over."""
    for subscriber in stream.subscribers:
        try:
            subscriber.finished(event, request)
        except Exception as fault:
            faults.contain(fault, request.label)


def options_of(request: Request) -> Options:
    """As plain data, which keeps no function alive."""
    plain = bool, int, float, str, set
    return {name: value if isinstance(value, plain) else str(value) for name, value in request.options().items()}


def _call_site() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _MACHINERY:
            return f"{shortened(frame.f_code.co_filename)}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
