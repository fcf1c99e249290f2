"""Make a manifest's signatures ready in this process: fetch what is stored, and have the rest built."""

from __future__ import annotations

import functools
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.build.causes import Lack, lack_of, short_cause
from jitwarm.build.items import Choices, Item, describe
from jitwarm.build.results import Outcome, Result, result_for
from jitwarm.core import events, faults
from jitwarm.core.digests import digest
from jitwarm.core.errors import JitwarmError, Skipped
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.state import process
from jitwarm.manifest.model import Entry, Manifest, Named, Signature, Workload
from jitwarm.manifest.resolve import find, listing
from jitwarm.monitor import statistics
from jitwarm.monitor.planned import PlannedCompiles
from jitwarm.monitor.strictness import warming
from jitwarm.store import last_build
from jitwarm.store.chain import stores
from jitwarm.targets.gpu import devices

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from jitwarm.build.building import Build
    from jitwarm.build.ledger import Ledger
    from jitwarm.build.workers.protocol import ItemReply
    from jitwarm.build.workloads import Seen
    from jitwarm.core.request import Request
    from jitwarm.fingerprint.keys import Reader
    from jitwarm.store.ready import Ready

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
    keys: list[str]  # of all the item's requests that the stores lack


class _Turn(NamedTuple):
    jobs: int | None  # None leaves the number of workers to the build
    waited: bool  # another rank had the turn, and may have done the work


class WarmClient:
    """Warms one manifest. If `compiles` is false, a signature that the store lacks is a failure."""

    def __init__(
        self, planned: PlannedCompiles, *, compiles: bool, jobs: int | None, executor: Executor | None = None
    ) -> None:
        self.planned, self.manifest = planned, planned.manifest
        self.compiles, self._jobs, self._executor = compiles, jobs, executor
        # Set while the program imports, when what extension code reads may not yet be as it will be at the call.
        self.is_importing = False
        self._choices: dict[Item, Choices] = {}
        self._compiled_at_import: set[tuple[str, str]] = set()
        if compiles and not stores.readable():
            stores.ensure_writable()

    def build(
        self,
        items: list[Item],
        *,
        imports: Iterable[Named] = (),
        workloads: Iterable[Workload] = (),
        jobs: int | None = None,
        varies: bool = False,
    ) -> Build:
        """A build by worker processes, not yet started. It runs no command, which may be this very program."""
        from jitwarm.build.building import Build
        from jitwarm.build.scheduler import Scheduler
        from jitwarm.build.workers import mpi, protocol, resources

        stores.ensure_writable()
        build = Build(
            protocol.config_for(with_main_script(self.manifest), stores.main, stores.scratch),
            items,
            Scheduler(self._jobs or jobs or max(1, resources.default_jobs() // mpi.ranks_on_host())),
            imports=imports,
            workloads=[each for each in workloads if not each.command],
            executor=self._executor,
            on_result=_announce,
            varies=varies,
        )
        build.ledger.choices.update(self._choices)
        return build

    def import_modules(self) -> list[Result]:
        results = []
        for named in self.manifest.imports:
            with _Collector() as seen, warming():
                try:
                    self.planned.finder.import_module(named.name)
                except (JitwarmError, Skipped) as error:
                    cause = devices.as_lack_of_gpu(error) or error
                    outcome: Outcome = "skipped" if isinstance(cause, Skipped) else "failed"
                    results.append(Result(named.name, "", outcome, named.where, short_cause(cause)))
            results += [self._imported(event, named) for event in seen if event.is_answered]
        return results

    def _imported(self, event: Event, named: Named) -> Result:
        result = Result(event.function, event.signature, "loaded", named.where, "", event.seconds, event.unstored)
        if event.outcome == "load":
            return result
        if self.compiles:
            return result._replace(outcome="compiled")
        return result._replace(outcome="failed", reason=_why(lack_of(event.reasons, event.unstored), *result[:2]))

    def warm(self, items: list[Item], build: Ledger | None = None) -> list[Result]:
        """`build` is the ledger of one that has already run for these items."""
        with warming():
            results, missing = self._fetch_all(items)
            if missing and self.compiles:
                build = build or self._build_storable(missing)
                made, missing = self._fetch_all(list(missing))
                results |= made
            replies = build.replies if build else {}
            for item, each in missing.items():
                if self.compiles:
                    results[item] = self._compile_here(item, replies.get(item))
                else:
                    cause = _why(each.lack, self.manifest.entries[item[0]].function, item[1])
                    results[item] = result_for(self.manifest, item, "failed", cause)
        # This process has loaded what its workers compiled, but the report counts that as compiled.
        for item in replies.keys() & results.keys():
            if build and results[item].outcome == "loaded" and (built := build.result(item)).outcome == "compiled":
                results[item] = built
        return [results[item] for item in items]

    def fetch(self, items: list[Item]) -> None:
        """Bring into memory what the stores have of these. It compiles nothing, and reports nothing."""
        with warming():
            self._fetch_all(items)

    def describe(self, numbers: Iterable[int]) -> dict[int, Ready]:
        """For a later start, those of the manifest's entries that can be described. They have just been warmed."""
        from jitwarm.cache import readiness

        inspector, found = readiness.inspector(), {}
        for number in numbers:
            entry = self.manifest.entries[number]
            requests = [each for text in listing.texts(entry) for each in self._requests((number, text))]
            if ready := describe(inspector, entry, self.planned.finder.find(entry), requests):
                found[number] = ready
        return found

    def _build_storable(self, missing: dict[Item, _Missing]) -> Ledger | None:
        """Have workers compile the missing items, other than those that no store could keep."""
        from jitwarm.core import interpreter

        if not interpreter.command() or not any(each.storable for each in missing.values()):
            return None
        with self._turn() as turn:
            if turn.waited:
                missing = self._fetch_all(list(missing))[1]
            if not (storable := [item for item, each in missing.items() if each.storable]):
                return None
            imports = [each for each in self.manifest.imports if each.name in sys.modules]
            build = self.build(storable, imports=imports, jobs=turn.jobs)
            build.run(all_missing=True)
        return build.ledger

    @contextmanager
    def _turn(self) -> Iterator[_Turn]:
        """The MPI ranks of one host take turns. The first runs a whole pool, and the rest find its work done."""
        from jitwarm.build.workers import mpi, resources

        if mpi.ranks_on_host() == 1 or stores.main is None or not stores.main.writable:
            yield _Turn(None, waited=False)
            return
        import platform

        with stores.main.lock(digest("pool of", platform.node())) as waited:
            yield _Turn(resources.default_jobs(), waited)

    def _fetch_all(self, items: list[Item]) -> tuple[dict[Item, Result], dict[Item, _Missing]]:
        """Bring stored items into memory. Return their results, and the items that are still missing."""
        results: dict[Item, Result] = {}
        if not items:
            return results, {}
        # An import can change any global, so do all the imports before making any key.
        with _Collector() as seen:
            for item in items:
                try:
                    self._requests(item)
                except Exception as error:
                    faults.expected(error)
                    results[item] = self._failure(item, error)
        self._compiled_at_import |= {(each.function, each.signature) for each in seen if each.compiled}
        from jitwarm.cache import prefetch

        reader, pending = prefetch.reader(), [item for item in items if item not in results]
        while True:
            with stores.offline(), process.collector_paused():
                missing = self._fetch_each(pending, reader, results)
            if not stores.fetch(key for each in missing.values() for key in each.keys):  # in one batch
                return results, missing
            pending = list(missing)

    def _fetch_each(
        self, items: list[Item], reader: Reader | None, results: dict[Item, Result]
    ) -> dict[Item, _Missing]:
        """Add to `results`, and return the items that the stores lack."""
        missing = {}
        for item in items:
            started = time.perf_counter()
            try:
                if (absent := self._fetch(item, reader)) is not None:
                    missing[item] = absent
                else:
                    results[item] = self._fetched(item, time.perf_counter() - started)
            except Exception as error:
                faults.expected(error)
                results[item] = self._failure(item, error)
        return missing

    def _requests(self, item: Item) -> list[Request]:
        return self.planned.requests(self.manifest.entries[item[0]], item[1])

    def _fetched(self, item: Item, seconds: float) -> Result:
        if self._compiled_at_import.isdisjoint((each.label, each.signature) for each in self._requests(item)):
            return result_for(self.manifest, item, "loaded", "", seconds)
        if self.compiles:
            return result_for(self.manifest, item, "compiled", "", seconds)
        return result_for(self.manifest, item, "failed", str(Lack()), seconds)

    def _failure(self, item: Item, error: Exception) -> Result:
        error = devices.as_lack_of_gpu(error) or error
        if isinstance(error, Skipped | find.UnusableCapture):  # the program has the function itself, and may load it
            return result_for(self.manifest, item, "skipped", str(error))
        return result_for(self.manifest, item, "failed", short_cause(error))

    def _fetch(self, item: Item, reader: Reader | None) -> _Missing | None:
        """Bring into memory all that the stores have of an item. If they lack a part, say why for the first."""
        from jitwarm.cache import loading, prefetch
        from jitwarm.cache.plan import look_up

        entry, requests, missing = self.manifest.entries[item[0]], self._requests(item), None
        keys: list[str] = []
        for request in requests:
            if (result := request.existing()) is not None:
                returned = loading.returned(request, result)
            elif entry.capture and self.is_importing and prefetch.fetch_by_key(request, reader):
                continue
            else:
                started = time.perf_counter()
                prefetch.check_open(request)
                found = look_up(request, reader)
                if found.step is None:
                    keys += [found.key] if found.key else []
                    storable = not prefetch.is_known_unstorable(found)
                    if missing is None and (storable or not request.optional):
                        missing = _Missing(lack_of(found.reasons, found.unstorable), storable, keys)
                    continue
                returned = prefetch.fetch(request, found, prepares=not self.is_importing)
                self.planned.add_callees(request, found)
                self._choices.setdefault(item, {}).update(prefetch.choices_of_plan(found))
                if found.step.held is None:
                    statistics.note_warmed(request, time.perf_counter() - started, found.assumed)
            if request is requests[0]:
                listing.check_return_type(self.planned.finder, entry, item[1], returned)
        return missing

    def _compile_here(self, item: Item, reply: ItemReply | None) -> Result:
        """Compile in this process what cannot be stored, or what has another key here than in a worker."""
        from jitwarm.cache import prefetch
        from jitwarm.cache.plan import look_up

        requests, started = self._requests(item), time.perf_counter()
        if self.manifest.entries[item[0]].fails:  # Numba would remember the error, though the program may yet mend it
            return result_for(self.manifest, item, "skipped", "it is meant to fail, and the store lacks its error")
        # What crashed a worker could crash the program, and what failed under the same key would fail again.
        failed = reply is not None and reply.outcome == "failed"
        if reply and failed and (reply.crashed or any(look_up(each).key in reply.keys for each in requests)):
            return result_for(self.manifest, item, "failed", reply.reason)
        try:
            unstored = prefetch.compile_missing(requests)
            self._fetch(item, None)
        except Exception as error:
            faults.expected(error)
            return self._failure(item, error)
        return result_for(self.manifest, item, "compiled", "", time.perf_counter() - started, unstored)

    def plan_workloads(self, *, from_sources: bool = False) -> dict[Workload, list[Seen] | None]:
        """Count as planned what each workload compiled when it last ran. None stands for one that has not run."""
        if not self.manifest.workloads:
            return {}
        from jitwarm.build.workloads import recall

        path = [*self.manifest.paths, *sys.path]
        asked = stores.readable()[:: -1 if from_sources else 1]
        # The local store may remember the run of an earlier release.
        is_due = stores.sources and not from_sources
        self.planned.ask_sources = functools.partial(self.plan_workloads, from_sources=True) if is_due else None
        known = {named: recall(asked, named, path) for named in self.manifest.workloads}
        compiles = [each for seen in known.values() for each in seen or ()]
        self.planned.add_names((each.function, each.signature) for each in compiles)
        self.planned.add_names((function, signature) for each in compiles for function, signature in each.callees)
        return known

    def run_workloads(self, *, again: bool, fetch: bool = True, has_run: bool = False) -> list[Result]:
        """Run in workers the workloads that the store has no record of, or with `again` all of them.

        With `fetch`, then bring their signatures into memory. `has_run` says that a build has just run them.
        """
        results: list[Result] = []
        due = [named for named, seen in self.plan_workloads().items() if (again or seen is None) and not named.command]
        if due and self.compiles and not has_run:
            with self._turn() as turn:
                due = [named for named, seen in self.plan_workloads().items() if seen is None] if turn.waited else due
                build = self.build([], workloads=due, jobs=turn.jobs)
                build.run()
            results = build.ledger.others()
        for named, seen in self.plan_workloads().items():
            if seen and fetch:
                self._fetch_seen(seen)
            elif seen is None and (named.command or not self.compiles):
                cause = "the store has no run of this workload; run `jitwarm warm`"
                results.append(Result(named.name, "", "failed", named.where, cause))
        return results

    def _fetch_seen(self, seen: list[Seen]) -> None:
        entries = tuple(Entry(each.listing[0], (Signature(each.listing[1]),)) for each in seen if each.listing)
        planned = PlannedCompiles(Manifest(entries=entries))
        other = WarmClient(planned, compiles=self.compiles, jobs=self._jobs)
        other.warm([(number, entry.signatures[0].text) for number, entry in enumerate(entries)])


def with_main_script(manifest: Manifest) -> Manifest:
    """Another process has another `__main__`, so tell it which file to rebuild this one's functions from."""
    entries = [
        replace(entry, script=find.main_script()) if "__main__" in find.modules(entry) and not entry.script else entry
        for entry in manifest.entries
    ]
    return replace(manifest, entries=tuple(entries))


def _why(lack: Lack, function: str, signature: str) -> str:
    return str(lack._replace(last_build=last_build.recall(function, signature)))


def _announce(result: Result) -> None:
    if result.outcome == "compiled":
        logger.info("compiled %s in %.3g s, in a worker", result, result.seconds)
