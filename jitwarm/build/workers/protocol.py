"""The messages between a pool and its worker processes.

A worker gets one `WorkerConfig`, then any number of steps, and at last None. It answers each step with one `Reply`.
Before that it may send a `WorkerEvent`, or a `Query` to which it awaits the answer.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jitwarm.build.causes import Lack
from jitwarm.build.items import Choices, Item
from jitwarm.build.results import Outcome
from jitwarm.build.timings import Name, Timings
from jitwarm.core import events
from jitwarm.core.entry import Pair
from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve.find import Finder
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store
from jitwarm.store.ready import Ready

Mode = Literal["compile", "stored", "resolve"]
"""What to do with each signature: compile it into the store, only check that it loads, or only find its function."""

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
class RunWorkload:
    """Run a workload, or in the mode "resolve" only find it."""

    number: int  # in the manifest's list


@dataclass(frozen=True)
class MakeReady:
    item: Item
    replays: bool = True  # first make ready what the entry's `after` names, as the program calls those first
    only_loads: bool = False
    is_guessed: bool = False  # so it will most likely load
    other_keys: frozenset[str] = frozenset()  # for one that is made at run time: entries that are not its own


@dataclass(frozen=True, eq=False)
class Call:
    """Call a function of the caller's. It and its result travel by pickle."""

    task: Callable[[Finder], object]


@dataclass(frozen=True)
class Fork:
    """The descriptors of the fork's connection and standard error follow it. It returns the fork's id, or None."""

    prepares: Literal["nothing", "loading", "compiling"]  # what to get ready for, once for all later forks


@dataclass(frozen=True)
class Reap:
    """It returns the exit status of a fork."""

    pid: int


Step = ImportModule | DefineFunction | StartGuessing | Guess | RunWorkload | MakeReady | Call | Fork | Reap


class WorkerConfig(NamedTuple):
    """All that a worker needs to know as it starts."""

    manifest: Manifest
    sys_path: list[str]
    store: str | None
    scratch: str | None = None
    mode: Mode = "compile"
    setup: tuple[Step, ...] = ()  # done once, before the worker forks for each job
    cpu: tuple[str, str] | None = None  # the values of NUMBA_CPU_NAME and NUMBA_CPU_FEATURES
    cuda_arch: str | None = None
    target: str | None = None  # skip the functions of any other
    broken: tuple[tuple[Step, str], ...] = ()  # steps of the setup that killed an earlier worker, and how
    numba_settings: dict[str, str] | None = None  # variables that replace all of the worker's NUMBA_*
    sources: int = 0  # how many the pool's process has
    timeout: float | None = None  # by default JITWARM_TIMEOUT

    def stores(self) -> list[Store]:
        """They evict nothing, as only the end of a build knows all the entries that have to stay."""
        return [Store(path, evicts=False) for path in (self.store, self.scratch) if path]


def config_for(manifest: Manifest, store: Store | None, scratch: Store | None = None) -> WorkerConfig:
    path = [os.path.abspath(each) for each in sys.path if isinstance(each, str)]
    paths = store.path if store else None, scratch.path if scratch else None
    return WorkerConfig(manifest, path, *paths, sources=len(stores.sources))


# Replies


class Done(NamedTuple):
    """The reply to a step that has no other."""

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
    used_entries: list[Pair] = field(default_factory=list)  # found by name, and so reported in no event
    choices: Choices = field(default_factory=dict)
    ready: Ready | None = None  # for a later start, if it was made ready
    write_error: str = ""  # why the store's folder did not take it
    crashed: bool = False
    is_rejected: bool = False  # it is a neighbour that cannot be compiled, which no report shows
    refused: bool = False  # it was only to load, and it or an entry in its `after` would have compiled something


class Returned(NamedTuple):
    """The reply to `Call`, `Fork` and `Reap`."""

    value: object


class Crashed(NamedTuple):
    """Stands in for the reply to a step that ended its worker."""

    cause: str


class Deferred(NamedTuple):
    """The reply to a step that a `BlockedQuery` has left for later, with the rest of its job."""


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
    callees: tuple[tuple[str, str], ...]  # the function and the signature of each, if it `is_result`


class SourceQuery(NamedTuple):
    """Asks for what one of the pool's sources has under these keys. The answer is a list of records."""

    source: int
    keys: list[str]


class MissQuery(NamedTuple):
    """An import needs what the store lacks. The answer comes once any guess at it is over: whether there was one."""

    function: str
    signature: str


class BlockedQuery(NamedTuple):
    """Another process is compiling what this job needs. The answer says whether to leave the job for later."""


Query = SourceQuery | MissQuery | BlockedQuery


class Faulted(NamedTuple):
    """With JITWARM_DEBUG=raise, a fault of jitwarm's is ending the worker. The pool's process then raises too."""

    traceback: str


Message = Reply | WorkerEvent | Query | Faulted
