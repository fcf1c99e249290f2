"""Make a manifest's signatures ready in this process: fetch what is stored, and have the rest built."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jitwarm.backends import devices, events, stores
from jitwarm.backends.events import Event, Subscriber
from jitwarm.errors import JitwarmError
from jitwarm.manifest import listing
from jitwarm.manifest.model import Entry, Manifest, Named, Signature
from jitwarm.monitor.roster import Roster
from jitwarm.monitor.strictness import warming
from jitwarm.store.disk import Store
from jitwarm.warmer.orders import Item, Reply
from jitwarm.warmer.results import Result, result_for, short_cause, why_missing

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from jitwarm.backends.base import Request
    from jitwarm.backends.keys import Reader
    from jitwarm.warmer.building import Build, Choices
    from jitwarm.warmer.workloads import Seen

logger = logging.getLogger("jitwarm")


class _Collector(Subscriber):
    def __init__(self) -> None:
        self.events: list[Event] = []

    def finished(self, event: Event, request: Request) -> None:
        self.events.append(event)


class Warmer:
    """With `link`, fetched code is linked at once and shows in `f.signatures`. Without, the first call links it."""

    def __init__(
        self, roster: Roster, *, compiles: bool, link: bool, jobs: int | None, executor: Executor | None
    ) -> None:
        self.roster, self.manifest = roster, roster.manifest
        self.compiles, self._link, self._jobs, self._executor = compiles, link, jobs, executor
        self._choices: dict[Item, Choices] = {}
        self._compiled_here: set[tuple[str, str]] = set()
        if compiles and not stores.readable():
            need_writable_store()

    def build(self, items: list[Item], *, imports: Iterable[Named] = (), workloads: Iterable[Named] = ()) -> Build:
        """The workers' share of the work, not yet started."""
        from jitwarm.monitor.naming import main_script
        from jitwarm.warmer.building import Build, order_for

        need_writable_store()
        # A worker has another `__main__`, and rebuilds this one's functions from its file.
        entries = [
            replace(entry, script=main_script()) if "__main__" in needs and not entry.script else entry
            for entry, needs in zip(self.manifest.entries, self.roster.needs, strict=True)
        ]
        order = order_for(replace(self.manifest, entries=tuple(entries)), stores.main, stores.scratch)
        options = {"jobs": self._jobs, "executor": self._executor, "on_result": _announce}
        build = Build(order, items, imports=imports, workloads=workloads, **options)  # type: ignore[arg-type]
        build.choices.update(self._choices)
        return build

    def import_modules(self) -> list[Result]:
        results = []
        for named in self.manifest.imports:
            collector = _Collector()
            events.subscribe(collector)
            try:
                with warming():
                    self.roster.finder.import_module(named.name)
            except JitwarmError as error:
                lack = devices.as_lack_of_gpu(error)
                results.append(Result(named.name, "", "skipped" if lack else "failed", named.where, str(lack or error)))
            finally:
                events.unsubscribe(collector)
            results += [self._imported(event, named) for event in collector.events if event.outcome != "failed"]
        return results

    def _imported(self, event: Event, named: Named) -> Result:
        result = Result(event.function, event.signature, "loaded", named.where, "", event.seconds, event.unstored)
        if event.outcome == "load":
            return result
        if self.compiles:
            return result._replace(outcome="compiled")
        return result._replace(outcome="failed", reason=why_missing(event.reasons, event.unstored))

    def warm(self, items: list[Item], done: Build | None = None) -> list[Result]:
        """`done` is a build that has already run for these items."""
        with warming():
            results, missing = self._fetch_all(items)
            if missing and not self.compiles:
                results |= {item: result_for(self.manifest, item, "failed", why) for item, (why, _) in missing.items()}
            elif missing:
                results |= self._make(missing, done)
        for item, result in results.items() if done else ():
            if result.outcome == "loaded" and item in done.replies and done.result(item).outcome == "compiled":  # type: ignore[union-attr]
                results[item] = done.result(item)  # type: ignore[union-attr]
        return [results[item] for item in items]

    def _make(self, missing: dict[Item, tuple[str, bool]], build: Build | None) -> dict[Item, Result]:
        storable = [item for item, (_, can_be_stored) in missing.items() if can_be_stored]
        if build is None and storable:
            build = self.build(storable, imports=[each for each in self.manifest.imports if each.name in sys.modules])
            build.run()
        results, still = self._fetch_all(list(missing))
        replies = build.replies if build else {}
        for item, result in results.items():
            if build and result.outcome == "loaded" and replies.get(item, {}).get("outcome") in ("compiled", "loaded"):
                results[item] = build.result(item)._replace(outcome="compiled")
        for item in still:
            results[item] = self._compile_here(item, replies.get(item, {}))
        return results

    def _fetch_all(self, items: list[Item]) -> tuple[dict[Item, Result], dict[Item, tuple[str, bool]]]:
        """The results of the items that need no compile. For each other: why it is missing, and if it can be stored."""
        results: dict[Item, Result] = {}
        missing: dict[Item, tuple[str, bool]] = {}
        if not items:
            return results, missing
        collector = _Collector()
        events.subscribe(collector)
        try:
            # Importing runs the user's code, so all of it comes before any is fingerprinted.
            requests = {item: self._attempt(item, results, self._requests, item) for item in items}
        finally:
            events.unsubscribe(collector)
        self._compiled_here |= {(e.function, e.signature) for e in collector.events if e.outcome == "compile"}
        from jitwarm.backends import ahead

        reader = ahead.reader()
        for item in items:
            if item not in results:
                started = time.perf_counter()
                if lack := self._attempt(item, results, self._fetch, item, requests[item], reader):
                    missing[item] = lack
                elif item not in results:
                    eager = any((each.label, each.signature) in self._compiled_here for each in requests[item])
                    outcome = "loaded" if not eager else "compiled" if self.compiles else "failed"
                    reason = why_missing([], "") if outcome == "failed" else ""
                    results[item] = result_for(self.manifest, item, outcome, reason, time.perf_counter() - started)
        return results, missing

    def _requests(self, item: Item) -> list[Request]:
        return self.roster.requests(self.manifest.entries[item[0]], item[1])

    def _attempt(self, item: Item, results: dict[Item, Result], action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except Exception as error:
            from jitwarm.backends.base import Skipped

            error = devices.as_lack_of_gpu(error) or error
            skipped = isinstance(error, Skipped)
            cause = str(error) if skipped else short_cause(error)
            results[item] = result_for(self.manifest, item, "skipped" if skipped else "failed", cause)
            return None

    def _fetch(self, item: Item, requests: list[Request], reader: Reader | None) -> tuple[str, bool] | None:
        from jitwarm.backends import ahead

        lack = None
        for request in requests:
            if (result := request.existing()) is not None:
                returned = ahead.returned(request, result)
            else:
                ahead.check_open(request)
                found = ahead.find(request, reader)
                if found.step is None:
                    if not (request.optional and ahead.is_known_unstorable(found)):
                        storable = not ahead.is_known_unstorable(found)
                        lack = lack or (why_missing(found.reasons, found.unstorable), storable)
                    continue
                returned = ahead.fetch(request, found, link=self._link, copy=self.manifest.entries[item[0]].is_copy)
                self.roster.add_callees(request, found)
                self._choices.setdefault(item, {}).update(ahead.choices_of_plan(found))
            if request is requests[0]:
                listing.check_return_type(self.roster.finder, self.manifest.entries[item[0]], item[1], returned)
        return lack

    def _compile_here(self, item: Item, reply: Reply) -> Result:
        """For what cannot be stored, and what a worker cannot see as this process does."""
        from jitwarm.backends import ahead

        requests = self._requests(item)
        if "crash" in reply:
            return result_for(self.manifest, item, "failed", reply["crash"])
        if reply.get("outcome") == "failed" and any(ahead.find(each).key in reply["keys"] for each in requests):
            return result_for(self.manifest, item, "failed", reply["reason"])
        started, results = time.perf_counter(), dict[Item, Result]()
        unstored = self._attempt(item, results, ahead.compile_missing, requests)
        if item not in results:
            self._attempt(item, results, self._fetch, item, requests, None)
        return results.get(item) or result_for(
            self.manifest, item, "compiled", "", time.perf_counter() - started, unstored
        )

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
        roster = Roster(Manifest(entries=entries))
        other = Warmer(roster, compiles=self.compiles, link=True, jobs=self._jobs, executor=None)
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
