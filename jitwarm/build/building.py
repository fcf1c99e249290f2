"""One build of a manifest's signatures, for one machine: probe what is stored, and have workers make the rest.

This process runs none of the user's code.
"""

from __future__ import annotations

import functools
import logging
import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from jitwarm.build import jobs, neighbours, timings, workloads
from jitwarm.build.guesses import Guesses
from jitwarm.build.items import Item
from jitwarm.build.ledger import Ledger
from jitwarm.build.results import Result
from jitwarm.build.scheduler import SLICE, Scheduler, Task
from jitwarm.build.workers.pool import Pool
from jitwarm.build.workers.protocol import (
    Crashed,
    Deferred,
    DefineFunction,
    Done,
    Guess,
    ImportModule,
    ItemReply,
    MakeReady,
    Reply,
    RunWorkload,
    StartGuessing,
    Step,
    WorkerConfig,
    WorkerEvent,
)
from jitwarm.core.reasons import printable
from jitwarm.manifest.model import Named, Workload
from jitwarm.manifest.resolve import find
from jitwarm.store import upkeep
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from jitwarm.build.workers.remote import RemoteWorkers

_REMOTE_SLOTS = 1 / 256  # a job on an executor costs this machine only a thread
_DEFERRED = -math.inf  # the priority of a job that had to wait for another's callee


class Build:
    def __init__(
        self,
        config: WorkerConfig,
        items: list[Item],
        scheduler: Scheduler,
        *,
        imports: Iterable[Named] = (),
        workloads: Iterable[Workload] = (),
        executor: Executor | None = None,
        on_result: Callable[[Result], None] = lambda result: None,
        cpu_keys: set[str] | None = None,
        varies: bool = True,
    ) -> None:
        """Builds that run side by side share `scheduler`, and `cpu_keys`: the keys of the CPU code they compiled."""
        added = neighbours.of_items(config.manifest, items) if varies and config.mode != "resolve" else []
        self.ledger = Ledger(config, [*items, *added], set() if cpu_keys is None else cpu_keys)
        self._scheduler, self._on_result = scheduler, on_result
        self._listed: dict[Step, Named] = {ImportModule(each.name): each for each in imports}
        self._listed |= {RunWorkload(config.manifest.workloads.index(each)): each for each in workloads}
        self._config = config._replace(setup=self._setup())
        self._workload_events: dict[Step, list[WorkerEvent]] = {}
        # Keys that this build's pool compiled. Loading them in the same pool does not verify them.
        self._compiled_here: set[str] = set()
        self._import_compiled = False  # an import or a workload has compiled something
        self._is_stopped = False
        self._expedited: dict[Item, Task] = {}
        self._noted = threading.Condition()
        self._guesses = None if executor else self._plan_guesses()
        self._pool = Pool(self._config, self._note, on_import_miss=self._guesses.wait_for if self._guesses else None)
        self._remote: RemoteWorkers | None = None
        if executor is not None:
            from jitwarm.build.workers import remote

            self._remote = remote.RemoteWorkers(self._config, executor, self._note)

    @functools.cached_property
    def _store(self) -> Store | None:
        return next(iter(self._config.stores()), None)

    def _setup(self) -> tuple[Step, ...]:
        entries = {number: self.ledger.config.manifest.entries[number] for number, _ in self.ledger.items}
        scripts = self.ledger.config.manifest.scripts
        modules = [step.name for step in self._listed if isinstance(step, ImportModule)]
        modules += [name for entry in entries.values() for name in find.modules(entry) if name != "__main__"]
        steps: list[Step] = [ImportModule(name) for name in dict.fromkeys(modules)]
        rebuilt = {n for n, each in entries.items() if each.script or not scripts.keys().isdisjoint(find.modules(each))}
        return *steps, *(DefineFunction(number) for number in sorted(rebuilt) if not entries[number].capture)

    def _plan_guesses(self) -> Guesses | None:
        config = self._config
        if config.mode != "compile" or config.target == "cuda" or self._scheduler.size == 1:
            return None
        modules = [step.name for step in self._listed if isinstance(step, ImportModule)]
        entries = [config.manifest.entries[number] for number in {number for number, _ in self.ledger.items}]
        if not (known := timings.of_manifest(config.manifest).needed_by(modules, entries)).compiles:
            return None
        pool = Pool(config._replace(setup=(StartGuessing(known), *config.setup)), self._note_guess)
        return Guesses(known, self._scheduler, pool)

    # The stages

    def run(self, *, all_missing: bool = False) -> None:
        """With `all_missing` the probe is skipped, as the caller already knows that the store lacks the items."""
        try:
            entries = self._config.manifest.entries
            by_name = [item for item in self.ledger.items if entries[item[0]].made_at_run_time]
            missing = [item for item in self.ledger.items if not entries[item[0]].made_at_run_time]
            is_empty = not self._config.sources and not (self._store and os.path.isdir(self._store.folder.entries))
            if probes := not (all_missing or is_empty or self._remote or self._config.mode == "resolve"):
                self._scheduler.wait([self._scheduler.add(functools.partial(self._probe, missing), priority=math.inf)])
                missing = [item for item in missing if item not in self.ledger.replies]
            self._scheduler.wait(self._add_tasks(missing, has_imported=probes))
            self._scheduler.wait(list(self._expedited.values()))
            self.ledger.items += (
                more := neighbours.narrowed(self._config.manifest, self.ledger.items, self.ledger.rejected())
            )
            self._scheduler.wait([self._add_job([MakeReady(item)], 0) for item in more])
            if by_name:  # last, since a workload may have compiled these functions
                others = frozenset(
                    () if self._config.manifest.workloads else (key for key, _ in self.ledger.used_entries)
                )
                self._scheduler.wait([self._add_job([MakeReady(item, other_keys=others) for item in by_name], 0)])
            if self._config.mode == "compile" and not self._is_stopped:
                self._build_both_orders()
                self._finish()
        finally:
            self.stop()

    def _probe(self, left: list[Item]) -> None:
        """Record a reply for each item that loads without an earlier item's help. Only imports may compile."""

        def loading(items: list[Item]) -> set[Item]:
            replies = self._pool.run([MakeReady(item, only_loads=True) for item in items])
            return {item for item, reply in zip(items, replies, strict=False) if _has_loaded(reply)}

        if self._config.setup:
            self._pool.start()
        # An earlier item may have given a callee other flags than a later one needs, so the rest get a new round.
        while loaded := loading(left):
            left = [item for item in left if item not in loaded]
        # Conversely, an item may have loaded only because an earlier item set a callee's flags, so retry it alone.
        for item in jobs.in_conflict({item: reply.choices for item, reply in self.ledger.replies.items()}):
            if not loading([item]):
                del self.ledger.replies[item]

    def _add_tasks(self, items: list[Item], *, has_imported: bool) -> list[Task]:
        """Each job waits for the imports and for the guesses at its items. After right guesses it only has to load."""
        config, guesses, add = self._config, self._guesses, self._scheduler.add
        tasks = [self._add_job([step], math.inf) for step in self._listed if isinstance(step, RunWorkload)]
        setup: list[Task] = []
        if self._remote:
            tasks += [self._add_job([], 0)] if config.setup and not items else []
        elif config.setup and not has_imported:
            setup = [add(self._pool.start, priority=math.inf)]  # an import that misses the store waits for a guess
            setup += guesses.start(guesses.at_import) if guesses else []
        hints = self._store if config.mode == "compile" else None
        groups = jobs.split(config.manifest, items, self._scheduler.size, hints)
        for rank, group in enumerate([items] if config.mode == "resolve" and items else groups):
            listed = [(config.manifest.entries[number], text) for number, text in group]
            after = guesses.start(guesses.timings.names_for(listed)) if guesses else []
            steps = [MakeReady(item, is_guessed=bool(after)) for item in group]
            tasks.append(self._add_job(steps, -rank, [*setup, *after]))
        return [*setup, *tasks]

    def _build_both_orders(self) -> None:
        """Compile the items that want different flags for a shared callee twice: in order, and in reverse order."""
        if items := jobs.in_conflict(self.ledger.choices):
            steps = [MakeReady(item, replays=False) for item in items]
            self._scheduler.wait([self._add_job(steps, 0), self._add_job(steps[::-1], 0)])

    def _finish(self) -> None:
        # Workers evict nothing, since no single worker knows all the entries that have to stay.
        if self._store and self._store.writable:
            self._store.protect(self.ledger.used_entries)
            if self.ledger.compiled:
                upkeep.prune(self._store)
        if self._guesses and (failures := self._guesses.failures):
            more = f", and {len(failures) - 1} more" * (len(failures) > 1)
            text = f"the build was slower, as it could not follow all of the timings: {failures[0]}{more}"
            logging.getLogger("jitwarm").warning("%s [guess-failed]", printable(text))

    def is_verified(self, item: Item | None = None) -> bool:
        """Whether `item` (with None: the imports' code) has loaded in a process that did not compile it."""
        reply = self.ledger.replies[item] if item else ItemReply()
        return not (self._import_compiled or self._remote) and self._compiled_here.isdisjoint(reply.keys)

    def expedite(self, item: Item) -> None:
        """Start `item` at once, ahead of the queue, and return when it is done."""
        with self._noted:
            if item not in self.ledger.replies and item not in self._expedited:
                # If another worker is already compiling the item, the store's lock makes this worker wait and load.
                self._expedited[item] = self._scheduler.add(lambda: self._pool.run([MakeReady(item)]), slots=0)
            while item not in self.ledger.replies and not self._expedited[item].done:
                self._noted.wait(SLICE)

    def stop(self) -> None:
        self._is_stopped = True
        for workers in (self._guesses and self._guesses.pool, self._remote, self._pool):
            if workers:
                workers.close()

    # Jobs: steps that run in order, in one worker

    def _add_job(self, steps: Sequence[Step], priority: float, after: Iterable[Task] = ()) -> Task:
        run, slots = (self._run_remotely, _REMOTE_SLOTS) if self._remote else (self._run_here, 1)
        return self._scheduler.add(lambda: run(steps, priority), priority=priority, after=after, slots=slots)

    def _run_here(self, steps: Sequence[Step], priority: float) -> None:
        if not steps:
            self._pool.start()
        steps = [s for s in steps if not (isinstance(s, MakeReady) and s.replays and s.item in self._expedited)]
        replies = self._pool.run(
            steps, should_defer=lambda: priority != _DEFERRED and self._scheduler.has_ready(_DEFERRED)
        )
        if replies and isinstance(replies[-1], Deferred):
            self._run_later(steps[len(replies) - 1 :], _DEFERRED)

    def _run_remotely(self, steps: Sequence[Step], priority: float) -> None:
        if self._remote and not self._remote.run(steps):
            self._run_later(steps, priority)

    def _run_later(self, steps: Sequence[Step], priority: float) -> None:
        self._scheduler.wait([self._scheduler.add(lambda: self._run_here(steps, priority), priority=priority)])

    # What the workers report

    def _note(self, step: Step, message: Reply | WorkerEvent) -> None:
        with self._noted:
            if isinstance(message, WorkerEvent):
                result = self._note_event(step, message)
            else:
                result = (
                    self._note_item(step, message) if isinstance(step, MakeReady) else self._note_end(step, message)
                )
            if result is not None:
                self._on_result(result)
            self._noted.notify_all()

    def _note_guess(self, step: Step, message: Reply | WorkerEvent) -> None:
        if isinstance(message, WorkerEvent):
            with self._noted:
                self.ledger.note_keys(message)
        elif isinstance(message, Crashed) and not isinstance(step, Guess) and self._guesses:
            self._guesses.give_up(message.cause)

    def _note_event(self, step: Step, event: WorkerEvent) -> Result | None:
        self.ledger.note_keys(event)
        self._compiled_here.update(event.compiled_keys)
        if is_workload := isinstance(step, RunWorkload):
            self._workload_events.setdefault(step, []).append(event)
        if not event.is_result:
            return None
        self._import_compiled |= event.outcome == "compile"
        machine = self._config.cuda_arch if event.target == "cuda" and not is_workload else ""
        result = self.ledger.note_unlisted(
            event, self._listed[step].where if step in self._listed else "", machine or ""
        )
        # A function with explicit signatures compiles as it is defined. If it is listed, it is announced as an item.
        entries = self._config.manifest.entries
        names = (event.function, ""), (event.function, event.signature)
        is_item = result and any((entries[number].function, text) in names for number, text in self.ledger.items)
        return None if is_item else result

    def _note_item(self, step: MakeReady, reply: Reply) -> Result | None:
        if isinstance(reply, Crashed):
            reply = ItemReply("failed", reply.cause, crashed=True)
        if step.item in self.ledger.replies or not step.replays or not isinstance(reply, ItemReply):
            return None
        if step.only_loads and not _has_loaded(reply):
            return None
        self.ledger.replies[step.item], self.ledger.choices[step.item] = reply, reply.choices
        self.ledger.used_entries.update(reply.used_entries)
        if self._store and reply.outcome == "compiled":
            jobs.remember_duration(self._store, self._config.manifest, step.item, reply.seconds)
        return None if reply.is_rejected else self.ledger.result(step.item)

    def _note_end(self, step: Step, reply: Reply) -> Result | None:
        """Note the end of an import or a workload. Returns a result only for a new failure."""
        cause = reply.error if isinstance(reply, Done) else reply.cause if isinstance(reply, Crashed) else ""
        if not cause and isinstance(step, RunWorkload) and self._config.mode == "compile":
            config, events = self._config, self._workload_events.get(step, [])
            seen = (workloads.Seen(e.function, e.signature, e.listing, e.key, e.callees) for e in events)
            path = [*config.manifest.paths, *config.sys_path]
            workloads.remember(config.stores(), config.manifest.workloads[step.number], path, seen)
        return self.ledger.note_failure(self._listed[step], cause) if cause and step in self._listed else None


def _has_loaded(reply: Reply) -> bool:
    """Also true for an item that is skipped on this machine."""
    return isinstance(reply, ItemReply) and reply.outcome in ("loaded", "skipped") and not reply.refused
