"""Events: each compile or load is an event, which subscribers hear of before it starts and after it ends."""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Literal, NamedTuple

from jitwarm.core import faults, origins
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


class Caller(NamedTuple):
    """Where a compile was asked for, as `file:line`."""

    site: str = ""
    outer_site: str = ""  # if `site` is in a library: the program's own line that led there
    is_library: bool = False  # then the arguments are the library's, and the user cannot change them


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
        self.raises = ""  # the name of the error class with which Numba rejects the signature, even from the store
        self.function = request.label
        self.signature = request.signature
        self.kind = request.kind
        self.helper = request.is_numbas_own
        self.outcome: Outcome = "compile"
        self.source: Source = ""  # of a load
        self.time = time.time()
        self.started = time.perf_counter()
        self.seconds = 0.0
        self.saved = 0.0  # for a load: the seconds that the compile took
        self.miss = False
        self.unwarmed = False  # a manifest plans the signature, yet the store did not have it
        self.copy = 0  # how many identical functions, with objects of their own, have taken an entry before it
        self.unstored = ""  # why the store could not keep the code
        self.assumed: list[str] = []  # the names that `assume_stable` exempted from the checks
        self.caller: Caller = parent.caller if parent else _caller(request)
        self.reasons: list[Reason] = []
        self.passes: list[tuple[str, float, float]] = []  # name, start and duration
        self.children: list[Event] = []
        self.manifest_lines = ""  # for a miss: the entry that would cover it
        self.manifest_paths: list[str] = []  # the folders of that entry's modules, relative to the manifest
        self.no_entry = ""  # for a miss with no such entry: why not
        self.advice = ""  # for a miss: what to do about it, as the end of a sentence
        self.details: dict[str, object] = {}  # for an integration's own marks

    @property
    def call_site(self) -> str:
        return self.caller.site

    @property
    def compiled(self) -> bool:
        """Whether the compiler has run to the end, and either made code or rejected the signature."""
        return self.outcome == "compile" or (self.outcome == "failed" and bool(self.raises))

    @property
    def is_answered(self) -> bool:
        """Whether the signature has its code or its error, from a compile or a load."""
        return (self.compiled or self.outcome == "load") and not self.wants_literals

    def walk(self) -> Iterator[Event]:
        yield self
        for child in self.children:
            yield from child.walk()

    def drop_unusable_cures(self) -> None:
        """The advice to change an argument is of no use if a library has passed that argument."""
        if self.caller.is_library:
            self.reasons[:] = [Reason(each, each.name, each.parameter) for each in self.reasons]

    def callee_names(self) -> tuple[tuple[str, str], ...]:
        """The function and the signature of each callee that was compiled or loaded, other than Numba's own."""
        callees = (each for child in self.children for each in child.walk() if each.is_answered and not each.helper)
        return tuple((each.function, each.signature) for each in callees)

    def all_assumed(self) -> list[str]:
        """The `assumed` names of this event and of all its descendants."""
        return list(dict.fromkeys(name for event in self.walk() for name in event.assumed))

    def __getstate__(self) -> dict[str, object]:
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
    """Let each subscriber refuse a top-level event that is about to start. With `announcing`, announce a refusal."""
    event.drop_unusable_cures()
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
    """The request's options as plain data, which keeps no function alive."""
    plain = bool, int, float, str, set
    return {name: value if isinstance(value, plain) else str(value) for name, value in request.options().items()}


def _caller(request: Request) -> Caller:
    frames = _frames()
    if (first := next(frames, None)) is None:
        return Caller()
    if _is_users(first.f_globals):
        return Caller(_site(first))
    # An application may itself be installed. Then no frame is the project's, and the next package is the best guess.
    others = [each for each in frames if not origins.is_toolchain_module(each.f_globals.get("__name__"))]
    installed = (each for each in others if origins.is_installed(each.f_globals) and _package(each) != _package(first))
    outer = next((each for each in others if _is_users(each.f_globals)), None) or next(installed, None)
    # Python's own modules, such as a pool of threads, call the user's function with the user's arguments.
    passes_on = origins.is_toolchain_module(_package(first)) and _is_users(getattr(request.function, "__globals__", {}))
    return Caller(_site(first), _site(outer) if outer else "", not passes_on)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if _package(frame) not in _MACHINERY:
            yield frame
        frame = frame.f_back


def _is_users(names: origins.Namespace) -> bool:
    """A notebook has no file. A script beside the interpreter, such as `gunicorn`, only starts a library."""
    if not (file := origins.file_of(names)):
        return names.get("__name__") == "__main__"
    is_launcher = not file.endswith((".py", ".pyc")) and os.path.dirname(file) == os.path.dirname(sys.executable)
    return origins.is_of_the_project(names) and not is_launcher


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _site(frame: FrameType) -> str:
    return f"{shortened(frame.f_code.co_filename)}:{frame.f_lineno}"


def described_site(site: str, outer_site: str) -> str:
    return f"{site} from {outer_site}" if outer_site else site
