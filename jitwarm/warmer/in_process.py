"""Make a manifest's signatures ready in this process: fetch what is stored, and have the rest built."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.core import events, faults
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event, Subscriber
from jitwarm.manifest.model import Entry, Manifest, Named, Signature
from jitwarm.manifest.resolve import listing
from jitwarm.monitor import statistics
from jitwarm.monitor.planned import PlannedCompiles
from jitwarm.monitor.strictness import warming
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store
from jitwarm.targets.gpu import devices
from jitwarm.warmer.causes import Lack, lack_of, short_cause
from jitwarm.warmer.results import Result, result_for
from jitwarm.warmer.workers.protocol import Choices, Item, Reply

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from jitwarm.core.request import Request
    from jitwarm.fingerprint.keys import Reader
    from jitwarm.warmer.building import Build
    from jitwarm.warmer.workloads import Seen

logger = logging.getLogger("jitwarm")


class _Collector(Subscriber):
    def __init__(self) -> None:
        self.events: list[Event] = []

    def finished(self, event: Event, request: Request) -> None:
        self.events.append(event)

    def __enter__(self) -> list[Event]:
        events.subscribe(self)
        return self.events

    def __exit__(self, *exception: object) -> None:
        events.unsubscribe(self)


class _Missing(NamedTuple):
    lack: Lack
    storable: bool


class Warmer:
    """Without `compiles`, what the store lacks is a failure."""

    def __init__(
        self, roster: PlannedCompiles, *, compiles: bool, jobs: int | None, executor: Executor | None = None
    ) -> None:
        self.roster, self.manifest = roster, roster.manifest
        self.compiles, self._jobs, self._executor = compiles, jobs, executor
        self._choices: dict[Item, Choices] = {}
        self._compiled_at_import: set[tuple[str, str]] = set()
        if compiles and not stores.readable():
            need_writable_store()

    def build(self, items: list[Item], *, imports: Iterable[Named] = (), workloads: Iterable[Named] = ()) -> Build:
        """The workers' share of the work, not yet started."""
        from jitwarm.manifest.resolve.naming import main_script
        from jitwarm.warmer.building import Build, order_for

        need_writable_store()
        # A worker has another `__main__`, and rebuilds this one's functions from its file.
        entries = [
            replace(entry, script=main_script()) if "__main__" in needs and not entry.script else entry
            for entry, needs in zip(self.manifest.entries, self.roster.needs, strict=True)
        ]
        order = order_for(replace(self.manifest, entries=tuple(entries)), stores.main, stores.scratch)
        build = Build(
            order,
            items,
            imports=imports,
            workloads=workloads,
            jobs=self._jobs,
            executor=self._executor,
            on_result=_announce,
        )
        build.choices.update(self._choices)
        return build

    def import_modules(self) -> list[Result]:
        results = []
        for named in self.manifest.imports:
            with _Collector() as seen, warming():
                try:
                    self.roster.finder.import_module(named.name)
                except JitwarmError as error:
                    no_gpu = devices.as_lack_of_gpu(error)
                    outcome = "skipped" if no_gpu else "failed"
                    results.append(Result(named.name, "", outcome, named.where, str(no_gpu or error)))
            results += [self._imported(event, named) for event in seen if event.outcome != "failed"]
        return results

    def _imported(self, event: Event, named: Named) -> Result:
        result = Result(event.function, event.signature, "loaded", named.where, "", event.seconds, event.unstored)
        if event.outcome == "load":
            return result
        if self.compiles:
            return result._replace(outcome="compiled")
        return result._replace(outcome="failed", reason=str(lack_of(event.reasons, event.unstored)))

    def warm(self, items: list[Item], build: Build | None = None) -> list[Result]:
        """`build` is one that has already run for these items."""
        with warming():
            results, missing = self._fetch_all(items)
            if missing and self.compiles:
                build = build or self._build_storable(missing)
                made, missing = self._fetch_all(list(missing))
                results |= made
            replies = build.replies if build else {}
            for item, each in missing.items():
                if self.compiles:
                    results[item] = self._compile_here(item, replies.get(item, {}))
                else:
                    results[item] = result_for(self.manifest, item, "failed", str(each.lack))
        # What this process's workers compiled counts as compiled. What they found another process had, does not.
        for item in replies.keys() & results.keys():
            if build and results[item].outcome == "loaded" and (built := build.result(item)).outcome == "compiled":
                results[item] = built
        return [results[item] for item in items]

    def _build_storable(self, missing: dict[Item, _Missing]) -> Build | None:
        if not (storable := [item for item, each in missing.items() if each.storable]):
            return None
        build = self.build(storable, imports=[each for each in self.manifest.imports if each.name in sys.modules])
        build.run()
        return build

    def _fetch_all(self, items: list[Item]) -> tuple[dict[Item, Result], dict[Item, _Missing]]:
        """The results of the items that need no compile, and the others."""
        results: dict[Item, Result] = {}
        missing: dict[Item, _Missing] = {}
        if not items:
            return results, missing
        # Importing runs the user's code, so all of it comes before any is fingerprinted.
        with _Collector() as seen:
            for item in items:
                try:
                    self._requests(item)
                except Exception as error:
                    faults.expected(error)
                    results[item] = self._failure(item, error)
        self._compiled_at_import |= {(each.function, each.signature) for each in seen if each.outcome == "compile"}
        from jitwarm.cache import prefetch

        reader = prefetch.reader()
        for item in [item for item in items if item not in results]:
            started = time.perf_counter()
            try:
                if (absent := self._fetch(item, reader)) is not None:
                    missing[item] = absent
                else:
                    results[item] = self._fetched(item, time.perf_counter() - started)
            except Exception as error:
                faults.expected(error)
                results[item] = self._failure(item, error)
        return results, missing

    def _requests(self, item: Item) -> list[Request]:
        return self.roster.requests(self.manifest.entries[item[0]], item[1])

    def _fetched(self, item: Item, seconds: float) -> Result:
        if self._compiled_at_import.isdisjoint((each.label, each.signature) for each in self._requests(item)):
            return result_for(self.manifest, item, "loaded", "", seconds)
        if self.compiles:
            return result_for(self.manifest, item, "compiled", "", seconds)
        return result_for(self.manifest, item, "failed", str(Lack()), seconds)

    def _failure(self, item: Item, error: Exception) -> Result:
        from jitwarm.core.errors import Skipped

        error = devices.as_lack_of_gpu(error) or error
        if isinstance(error, Skipped):
            return result_for(self.manifest, item, "skipped", str(error))
        return result_for(self.manifest, item, "failed", short_cause(error))

    def _fetch(self, item: Item, reader: Reader | None) -> _Missing | None:
        """Fetch all that the store has of an item, and tell of the first request that it lacks."""
        from jitwarm.cache import loading, prefetch
        from jitwarm.cache.plan import look_up

        entry, requests, missing = self.manifest.entries[item[0]], self._requests(item), None
        for request in requests:
            if (result := request.existing()) is not None:
                returned = loading.returned(request, result)
            else:
                started = time.perf_counter()
                prefetch.check_open(request)
                found = look_up(request, reader)
                if found.step is None:
                    storable = not prefetch.is_known_unstorable(found)
                    if missing is None and (storable or not request.optional):
                        missing = _Missing(lack_of(found.reasons, found.unstorable), storable)
                    continue
                returned = prefetch.fetch(request, found, copy=entry.is_copy)
                self.roster.add_callees(request, found)
                self._choices.setdefault(item, {}).update(prefetch.choices_of_plan(found))
                if found.step.held is None:
                    statistics.note_warmed(request, time.perf_counter() - started)
            if request is requests[0]:
                listing.check_return_type(self.roster.finder, entry, item[1], returned)
        return missing

    def _compile_here(self, item: Item, reply: Reply) -> Result:
        """For what cannot be stored, and what a worker cannot see as this process does."""
        from jitwarm.cache import prefetch
        from jitwarm.cache.plan import look_up

        requests, started = self._requests(item), time.perf_counter()
        if "crash" in reply:
            return result_for(self.manifest, item, "failed", reply["crash"])
        if reply.get("outcome") == "failed" and any(look_up(each).key in reply["keys"] for each in requests):
            return result_for(self.manifest, item, "failed", reply["reason"])
        try:
            unstored = prefetch.compile_missing(requests)
            self._fetch(item, None)
        except Exception as error:
            faults.expected(error)
            return self._failure(item, error)
        return result_for(self.manifest, item, "compiled", "", time.perf_counter() - started, unstored)

    def plan_workloads(self) -> dict[Named, list[Seen] | None]:
        """Plan what each workload compiled when it last ran, if the store knows."""
        if not self.manifest.workloads:
            return {}
        from jitwarm.warmer.workloads import recall

        path = [*self.manifest.paths, *sys.path]
        known = {named: recall(stores.readable(), named.name, path) for named in self.manifest.workloads}
        self.roster.by_workloads.update(
            (each.function, each.signature) for seen in known.values() for each in seen or ()
        )
        return known

    def run_workloads(self, *, again: bool, fetch: bool = True, done: Build | None = None) -> list[Result]:
        """They run in workers: `again`, or if the store does not know them."""
        results: list[Result] = []
        due = [named for named, seen in self.plan_workloads().items() if again or seen is None]
        if due and self.compiles and done is None:
            build = self.build([], workloads=due)
            build.run()
            results = build.others()
        for named, seen in self.plan_workloads().items():
            if seen and fetch:
                self._fetch_seen(seen)
            elif seen is None and not self.compiles:
                results.append(Result(named.name, "", "failed", named.where, "the store has no run of this workload"))
        return results

    def _fetch_seen(self, seen: list[Seen]) -> None:
        entries = tuple(Entry(each.name[0], (Signature(each.name[1]),)) for each in seen if each.name)
        roster = PlannedCompiles(Manifest(entries=entries))
        other = Warmer(roster, compiles=self.compiles, jobs=self._jobs)
        other.warm([(number, entry.signatures[0].text) for number, entry in enumerate(entries)])


def _announce(result: Result) -> None:
    if result.outcome == "compiled":
        logger.info("compiled %s in %.3g s, in a worker", result, result.seconds)


def need_writable_store() -> None:
    """Open a scratch store if there is no other to write to."""
    if stores.writable() is not None:
        return
    import shutil
    import tempfile

    owner, folder = os.getpid(), tempfile.mkdtemp(prefix="jitwarm-")
    stores.scratch = Store(folder)
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
