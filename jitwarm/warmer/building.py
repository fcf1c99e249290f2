"""One run of worker processes over a manifest, for one machine. This process runs none of the user's code."""

from __future__ import annotations

import importlib
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.core.entry import Pair
from jitwarm.manifest.model import Manifest, Named
from jitwarm.manifest.resolve import find
from jitwarm.store import upkeep
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store
from jitwarm.warmer import scheduling, timings, workloads
from jitwarm.warmer.causes import Lack
from jitwarm.warmer.guesses import Guesses
from jitwarm.warmer.items import Choices, Item
from jitwarm.warmer.results import Result, result_for
from jitwarm.warmer.survey import Survey, has_loaded
from jitwarm.warmer.workers import mpi
from jitwarm.warmer.workers.pool import Pool
from jitwarm.warmer.workers.protocol import (
    Crashed,
    DefineFunction,
    Done,
    ImportModule,
    ItemReply,
    Job,
    MakeReady,
    Order,
    Reply,
    StartGuessing,
    Step,
    WorkerEvent,
    Workload,
)
from jitwarm.warmer.workers.resources import default_jobs

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_GUESSING_WORKERS = 64  # each takes four file descriptors, and long before that the longest chain sets the pace

_OtherId = tuple[str, str, str]  # the key, function and signature of a result that is no item


def order_for(manifest: Manifest, store: Store | None, scratch: Store | None = None) -> Order:
    path = [os.path.abspath(each) for each in sys.path if isinstance(each, str)]
    paths = store.path if store else None, scratch.path if scratch else None
    return Order(manifest, path, *paths, sources=len(stores.sources))


def with_main_script(manifest: Manifest) -> Manifest:
    """Another process has another `__main__`, so tell it which file to rebuild this one's functions from."""
    entries = [
        replace(entry, script=_main_script()) if "__main__" in find.modules(entry) and not entry.script else entry
        for entry in manifest.entries
    ]
    return replace(manifest, entries=tuple(entries))


def _main_script() -> str | None:
    importlib.import_module("numba")  # first, as hooking it imports some of what the next line does
    from jitwarm.manifest.resolve.naming import main_script

    return main_script()


class BuildState(NamedTuple):
    """What a build's results are made from. A forked copy of the build can `adopt` them."""

    replies: dict[Item, ItemReply]
    choices: dict[Item, Choices]
    compiled_keys: set[str]
    others: dict[_OtherId, Result]


class Build:
    def __init__(
        self,
        order: Order,
        items: list[Item],
        *,
        imports: Iterable[Named] = (),
        workloads: Iterable[Named] = (),
        jobs: int | None = None,
        limit: float | None = None,
        executor: Executor | None = None,
        on_result: Callable[[Result], None] = lambda result: None,
        slots: threading.Semaphore | None = None,
        made: set[str] | None = None,
    ) -> None:
        """Builds that run side by side share `slots`, a limit on busy workers, and `made`, the CPU keys compiled."""
        self.manifest, self.items = order.manifest, items
        self.replies: dict[Item, ItemReply] = {}
        self.choices: dict[Item, Choices] = {}  # may also be given for items that are stored already
        self.used_entries: set[Pair] = set()  # all that any worker loaded or wrote
        self._workload_events: dict[str, list[WorkerEvent]] = {}
        self._listed_steps: dict[Step, Named] = {ImportModule(each.name): each for each in imports}
        self._listed_steps |= {Workload(each.name): each for each in workloads}
        self._order = order._replace(setup=self._setup())
        # It evicts only at the end, when it is known what has to stay.
        self._store = next((Store(path, evicts=False) for path in (order.store, order.scratch) if path), None)
        self._size = jobs or max(1, default_jobs() // mpi.ranks_on_host())
        self._on_result = on_result
        # Functions with explicit signatures compile as they are defined. They are announced later, as items.
        self._listed_whole = {self.manifest.entries[number].function for number, text in items if not text}
        self._compiled_keys: set[str] = set()
        self._durations: dict[str, float] = {}  # of the top-level compiles, by key
        self._import_compiled = False  # or a workload did, in a worker other than those that guess
        self._shared_keys = set() if made is None else made  # no kernel's, which is the same for every architecture
        self._others: dict[_OtherId, Result] = {}
        self._expedited: set[Step] = set()
        self._progress = threading.Condition()
        self._over = False
        self._expediting: list[threading.Thread] = []
        self._pool = Pool(self._order, self._size, self._on_reply, self._on_event, limit, slots)
        if executor is not None:
            from jitwarm.warmer.workers.remote import RemotePool

            self._pool = RemotePool(self._order, self._size, executor, self._on_reply, self._on_event, limit)
        self._is_local = executor is None
        self._guesses = self._plan_guesses(limit, slots) if self._is_local else None
        self._survey = Survey(self._pool, self._guesses)
        self._overruled: set[Item] = set()  # they loaded in the survey's first round, but not as the first

    def _setup(self) -> tuple[Step, ...]:
        entries = {number: self.manifest.entries[number] for number, _ in self.items}
        modules = [step.name for step in self._listed_steps if isinstance(step, ImportModule)]
        modules += [name for entry in entries.values() for name in find.modules(entry) if name != "__main__"]
        steps: list[Step] = [ImportModule(name) for name in dict.fromkeys(modules)]
        steps += [DefineFunction(number) for number, entry in entries.items() if entry.script and not entry.capture]
        return tuple(steps)

    def _plan_guesses(self, limit: float | None, slots: threading.Semaphore | None) -> Guesses | None:
        if self._order.mode != "compile" or self._order.target == "cuda" or self._size == 1:
            return None
        modules = [step.name for step in self._listed_steps if isinstance(step, ImportModule)]
        entries = [self.manifest.entries[number] for number in {number for number, _ in self.items}]
        if not (known := timings.of_manifest(self.manifest).needed_by(modules, entries)).compiles:
            return None
        order = self._order._replace(setup=(StartGuessing(known), *self._order.setup))
        size = min(self._size, len(known.compiles), _MOST_GUESSING_WORKERS)
        return Guesses(known, Pool(order, size, lambda step, reply: None, self._note_keys, limit, slots))

    def run(self, *, all_missing: bool = False) -> None:
        """`all_missing` says that the caller has looked for the items already."""
        try:
            if self._is_local and self._order.mode != "resolve":
                self._load_and_guess(all_missing or self._has_no_entries())
            alone = [Job((step,), alone=True) for step in self._listed_steps if isinstance(step, Workload)]
            self._pool.run([*alone, *self._jobs()], wanted=lambda step: step not in self._expedited)
            for thread in self._expediting:
                thread.join()
            if self._order.mode == "compile":
                self._pool.run(itertools.filterfalse(self._survey.needs_nothing, scheduling.both_orders(self.choices)))
            self._prune()
        finally:
            self.stop()
            with self._progress:
                self._over = True
                self._progress.notify_all()

    def _has_no_entries(self) -> bool:
        return not self._order.sources and not (self._store and os.path.isdir(self._store.folder.entries))

    def _load_and_guess(self, all_missing: bool) -> None:
        if all_missing and self._guesses:
            self._guesses.start_all()
        if (self._guesses or not all_missing) and (self.items or self._order.setup):
            self._survey.run(self.items)
            self._overruled = self.replies.keys() - self._survey.stored

    def is_proved(self, item: Item | None = None) -> bool:
        """Whether a process that compiled nothing has loaded this item, or with None what the imports need."""
        return not self._import_compiled and (item is None or item in self._survey.stored)

    def _prune(self) -> None:
        """Workers evict nothing, since none of them knows all that has to stay."""
        if self._store and self._store.writable and self._order.mode == "compile":
            self._store.protect(self.used_entries)
            if self._compiled_keys:
                upkeep.prune(self._store)

    def stop(self) -> None:
        if self._guesses:
            self._guesses.stop()
        self._pool.close()

    def state(self) -> BuildState:
        return BuildState(self.replies, self.choices, self._compiled_keys, self._others)

    def adopt(self, state: BuildState) -> None:
        self.replies, self.choices, self._compiled_keys, self._others = state

    def _jobs(self) -> list[Job]:
        mode = self._order.mode
        if not self.items:
            return [scheduling.ONLY_SETUP] if self._order.setup else []
        if mode == "resolve":
            return [scheduling.in_order(self.items)]
        left = [item for item in self.items if item not in self._survey.stored]
        return scheduling.jobs(self.manifest, left, self._size, self._store if mode == "compile" else None)

    def expedite(self, item: Item) -> None:
        """Return once `item` is done, without waiting for any other."""
        with self._progress:
            if item in self.replies or self._over:
                return
        # If a worker is on it already, the store's lock makes this one wait for that, and load.
        thread = threading.Thread(target=self._pool.run_now, args=(scheduling.in_order([item]),), daemon=True)
        thread.start()
        self._expediting.append(thread)
        # Last, or the pool could drop the item and close before it knows of the thread.
        self._expedited.add(MakeReady(item))
        with self._progress:
            while item not in self.replies and thread.is_alive():
                self._progress.wait(0.2)

    def _note_keys(self, step: Step, event: WorkerEvent) -> None:
        self._compiled_keys.update(event.compiled_keys)
        if event.target == "cpu":
            self._shared_keys.update(event.compiled_keys)
        if event.outcome == "compile":
            self._durations[event.key] = event.seconds
        self.used_entries.update(event.used_entries)

    def _on_event(self, step: Step, event: WorkerEvent) -> None:
        self._note_keys(step, event)
        if not event.is_result:
            return
        self._import_compiled |= event.outcome == "compile"
        where = self._listed_steps[step].where if step in self._listed_steps else ""
        result = Result(event.function, event.signature, "loaded", where, "", event.seconds, event.unstored)
        if isinstance(step, Workload):
            self._workload_events.setdefault(step.name, []).append(event)
        elif event.target == "cuda":
            result = result._replace(machine=self._order.cuda_arch or "")
        if event.outcome == "compile":
            result = self._compiled(result, event.lack, event.write_error)
        elif event.key in self._durations and self._order.mode == "compile":
            result = result._replace(outcome="compiled", seconds=self._durations[event.key])
        known = self._others.get(name := (event.key, result.function, result.signature))
        if known is None or (known.outcome == "loaded" and result.outcome != "loaded"):
            self._others[name] = result
            is_news = result.outcome != "loaded" and result.function not in self._listed_whole
            if is_news and self._order.mode != "resolve":
                self._on_result(result)

    def _on_reply(self, step: Step, reply: Reply) -> None:
        if isinstance(step, MakeReady):
            is_open = step.item not in self.replies or step.item in self._overruled
            if is_open and step.replays and (has_loaded(reply) or not step.only_loads):
                self._note_item(step.item, reply)
        elif step in self._listed_steps:
            self._note_listed_step(step, reply)

    def _note_item(self, item: Item, reply: Reply) -> None:
        if isinstance(reply, Crashed):
            reply = ItemReply("failed", reply.cause, crashed=True)
        assert isinstance(reply, ItemReply)
        with self._progress:
            self.replies[item] = reply
            self._progress.notify_all()
        self.choices[item] = reply.choices
        if self._store and reply.outcome == "compiled":
            scheduling.remember_duration(self._store, self.manifest, item, reply.seconds)
        self._on_result(self.result(item))

    def _note_listed_step(self, step: Step, reply: Reply) -> None:
        """Every worker repeats the imports, and each failure is reported once."""
        assert isinstance(reply, Done | Crashed)
        named = self._listed_steps[step]
        cause = reply.error if isinstance(reply, Done) else reply.cause
        if cause and (name := ("", named.name, "")) not in self._others:
            self._others[name] = Result(named.name, "", "failed", named.where, cause)
            self._on_result(self._others[name])
        elif not cause and isinstance(step, Workload) and self._store and self._order.mode == "compile":
            workloads.remember(self._order, step.name, self._workload_events.get(step.name, []))

    def result(self, item: Item) -> Result:
        reply = self.replies[item]
        result = result_for(self.manifest, item, reply.outcome, reply.reason, reply.seconds, reply.unstored)
        # Another job may have compiled it as a callee, or another worker while it imported.
        made_elsewhere = result.outcome == "loaded" and any(map(self._was_compiled, reply.keys))
        if result.outcome == "compiled" or (made_elsewhere and self._order.mode != "resolve"):
            seconds = max(reply.seconds, sum(self._durations.get(key, 0) for key in set(reply.keys)))
            result = self._compiled(result._replace(seconds=seconds), Lack("", reply.unstored), reply.write_error)
        else:
            result = result._replace(lack=reply.lack)
        return result._replace(machine=self._order.cuda_arch or "") if reply.target == "cuda" else result

    def _was_compiled(self, key: str) -> bool:
        return bool(key) and (key in self._compiled_keys or key in self._shared_keys)

    def target(self, item: Item) -> str:
        """The target of a finished item's function, such as "cpu" or "cuda"."""
        return self.replies[item].target

    def _compiled(self, result: Result, lack: Lack, write_error: str = "") -> Result:
        """A compile is a failure if the store was meant to have it already, or if writing its entry failed."""
        if self._order.mode == "stored":
            return result._replace(outcome="failed", reason=str(lack), lack=lack)
        if write_error:
            return result._replace(outcome="failed", reason=f"cannot write to the store: {write_error}")
        return result._replace(outcome="compiled")

    def others(self) -> list[Result]:
        """What imports and workloads compiled or loaded beyond the items, and their failures."""
        listed = {key for reply in list(self.replies.values()) for key in reply.keys} - {""}
        found = [
            self._compiled(result, Lack()) if result.outcome == "loaded" and self._was_compiled(key) else result
            for (key, _, _), result in list(self._others.items())
            if key not in listed
        ]
        return [result for result in found if self._order.mode != "resolve" or not result.signature]

    def results(self) -> list[Result]:
        return [*self.others(), *(self.result(item) for item in self.items if item in self.replies)]
