"""The messages between a pool and its worker processes.

A worker gets one `Order`, and then any number of `Job`s. It answers each step of a job with one `Reply`, and ends the
job with `JobEnded`. In between it may send a `WorkerEvent`, or a `Query` to which it awaits the answer.
"""

from __future__ import annotations

import base64
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jitwarm.core import events
from jitwarm.core.entry import Pair
from jitwarm.core.faults import tolerate
from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve.find import Finder
from jitwarm.warmer.causes import Lack
from jitwarm.warmer.items import Choices, Item
from jitwarm.warmer.results import Outcome
from jitwarm.warmer.timings import Name, Timings

Mode = Literal["compile", "stored", "resolve"]
"""What to do with each signature: compile it into the store, only check that it loads, or only find its function."""

_MARK = b"jitwarm:"

# Steps. They are dataclasses because two tuples with equal fields would be equal, whatever their classes.


@dataclass(frozen=True)
class ImportModule:
    name: str


@dataclass(frozen=True)
class DefineFunction:
    """Rebuild a script's function, which compiles if it has explicit signatures."""

    entry: int


@dataclass(frozen=True, eq=False)
class StartGuessing:
    """Become a worker for `Guess`. It comes before the imports, whose explicit signatures are then left to guesses."""

    timings: Timings


@dataclass(frozen=True)
class Guess:
    name: Name


@dataclass(frozen=True)
class Workload:
    """Run a workload, or in the mode "resolve" only find it."""

    name: str


@dataclass(frozen=True)
class MakeReady:
    item: Item
    replays: bool = True  # first make ready what the entry's `after` names, as the program calls those first
    only_loads: bool = False


@dataclass(frozen=True, eq=False)
class Call:
    """Call a function of the caller's. It and its result travel by pickle."""

    task: Callable[[Finder], object]


Step = ImportModule | DefineFunction | StartGuessing | Guess | Workload | MakeReady | Call


class Order(NamedTuple):
    """All that a worker needs to know as it starts."""

    manifest: Manifest
    sys_path: list[str]
    store: str | None
    scratch: str | None = None
    mode: Mode = "compile"
    setup: tuple[Step, ...] = ()  # done once in each worker, before it forks for each job
    cpu: tuple[str, str] | None = None  # the values of NUMBA_CPU_NAME and NUMBA_CPU_FEATURES
    cuda_arch: str | None = None
    target: str | None = None  # skip the functions of any other
    broken: tuple[tuple[Step, str], ...] = ()  # steps of the setup that killed an earlier worker, and how
    numba_settings: dict[str, str] | None = None  # variables that replace all of the worker's NUMBA_*
    sources: int = 0  # how many the pool's process has
    asks_at_miss: bool = False  # with a `MissQuery`
    clone_pipes: tuple[tuple[int, int], ...] = ()  # for each copy to fork after the setup: its input and its output


class Job(NamedTuple):
    """Steps that run in order, by default in a fresh fork of a worker."""

    steps: tuple[Step, ...]
    alone: bool = False  # in a worker of its own with no setup, since it runs the user's program
    lasting: bool = False  # in the worker itself, which keeps what they compile
    was_deferred: bool = False


# Replies


class Done(NamedTuple):
    """The reply to any step but `MakeReady` and `Call`."""

    error: str = ""  # what the user's code raised


@dataclass
class ItemReply:
    """The reply to `MakeReady`."""

    outcome: Outcome = "loaded"
    reason: str = ""  # why it failed or was skipped
    seconds: float = 0.0
    target: str = "cpu"
    unstored: str = ""  # why the store cannot keep it
    lack: Lack | None = None  # set if it failed only because the store does not serve it
    keys: list[str] = field(default_factory=list)  # of all that the step compiled, loaded or tried to
    choices: Choices = field(default_factory=dict)
    write_error: str = ""  # why the store's folder did not take it
    crashed: bool = False
    refused: bool = False  # it was only to load, and it or an entry in its `after` would have compiled something


class Returned(NamedTuple):
    """The reply to `Call`."""

    value: object


class Crashed(NamedTuple):
    """Stands in for the reply to a step that ended its worker."""

    cause: str


class Deferred(NamedTuple):
    """The reply to each step of a job that a `BlockedQuery` has left for later."""


Reply = Done | ItemReply | Returned | Crashed | Deferred

# What else a worker sends


class WorkerEvent(NamedTuple):
    """A top-level compile or load is over."""

    function: str
    signature: str
    target: str
    outcome: events.Outcome
    seconds: float
    key: str
    unstored: str
    write_error: str
    lack: Lack
    compiled_keys: list[str]  # its own and its callees'
    used_entries: list[Pair]  # those that the worker has loaded or written since its last event
    is_result: bool  # an import or a workload caused it, so the report lists it by itself
    listing: tuple[str, str] | None  # its function and signature as a manifest would list them, if one could


class SourceQuery(NamedTuple):
    """Asks for what one of the pool's sources has under these keys. The answer is a list of records."""

    source: int
    keys: list[str]


class MissQuery(NamedTuple):
    """The store lacks a signature. The answer comes once any guess at it is over, and says whether there was one."""

    function: str
    signature: str
    at_import: bool


class BlockedQuery(NamedTuple):
    """Another process is compiling what this job needs. The answer says whether to leave the job for later."""


Query = SourceQuery | MissQuery | BlockedQuery


class Faulted(NamedTuple):
    """With JITWARM_DEBUG=raise, a fault of jitwarm's is ending the worker. The pool's process then raises too."""

    traceback: str


class JobEnded(NamedTuple):
    status: int  # of the process that ran the job
    reusable: bool  # the worker is still as its setup left it


Message = Reply | WorkerEvent | Query | Faulted | JobEnded


def encode(message: Message) -> bytes:
    """One line, which also starts with a line break in case a crashed process left half of one."""
    return b"".join((b"\n", _MARK, base64.b64encode(pickle.dumps(message)), b"\n"))


def decode(line: bytes) -> Message | None:
    """None for a line that a crash cut short, or that something printed as Python started."""
    if line.startswith(_MARK):
        with tolerate(ValueError, EOFError, pickle.UnpicklingError):
            message: Message = pickle.loads(base64.b64decode(line.removeprefix(_MARK)))
            return message
    return None
