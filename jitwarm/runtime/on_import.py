"""Warm each entry of a manifest when the program itself has imported what the entry names.

Where the store still has what an earlier start or `jitwarm warm` found ready, the entry is not even resolved. Its code
is read into memory, and each call makes its own key. So such a start imports none of the code that reads manifests.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from jitwarm.core import faults, origins
from jitwarm.core.compiling import open_requests, shared
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.importing import ImportWatch, is_importing, modules_being_imported
from jitwarm.core.request import Request
from jitwarm.core.state import process
from jitwarm.runtime import session
from jitwarm.runtime.outlines import Outline
from jitwarm.store import ready
from jitwarm.store.chain import stores

if TYPE_CHECKING:
    from jitwarm.build.items import Item
    from jitwarm.build.results import Result, WarmReport
    from jitwarm.monitor.planned import PlannedCompiles
    from jitwarm.runtime.client import WarmClient


class Follower(Subscriber):
    """`on_report` gets the results of each round of warming. Without it, failures are logged, or raised if `strict`."""

    def __init__(
        self,
        outline: Outline,
        *,
        strict: bool,
        compiles: bool = True,
        jobs: int | None = None,
        on_report: Callable[[WarmReport], None] | None = None,
    ) -> None:
        self._outline, self._strict, self._compiles, self._jobs = outline, strict, compiles, jobs
        self._on_report = on_report
        self._modules, self._scripts = set(outline.summary["modules"]), set(outline.summary["scripts"])
        # No import marks the moment when a script's functions are defined, so their first call loads them.
        all_needs = dict(enumerate(outline.summary["needs"]))
        self._of_scripts = {number for number, needs in all_needs.items() if not self._scripts.isdisjoint(needs)}
        self._waiting = {n: needs for n, needs in all_needs.items() if needs and n not in self._of_scripts}
        self._put_off: dict[str, list[int]] = {}  # the entries that were ready, by the labels of their functions
        self._was_ready: dict[str, dict[int, ready.Ready]] = {}  # by toolchain
        self._listed_keys: set[str] = set()
        self._found: dict[int, object] = {}  # for those entries, what their names meant at the import, if that is plain
        self._compiled_at_import: set[str] = set()
        self._has_called = False  # a call may have settled a callee's flags otherwise than a build does
        self._lock = threading.Lock()
        self._clients: list[WarmClient] = []  # made at first need; if two threads make one, the first counts

    def start(self, store: str | None = None) -> None:
        summary = self._outline.summary
        sys.path += [path for path in summary["paths"] if path not in sys.path]  # last, so that they hide nothing
        session.turn_on(store, summary["store"], listed=summary["sources"])
        self._outline.keep(stores.main)
        session.assume_stable(summary["assume_stable"])
        session.watch_for_misses(self, strict=self._strict, compiles=self._compiles)
        if stores.has_only_sources():
            from jitwarm.build import key_lists

            key_lists.fetch(self._client.manifest)
        session.listen(self)
        watch = ImportWatch(self._modules, self._warm_what_is_imported)
        watch.start()
        session.on_disable(watch.stop)
        if summary["has_workloads"] or not stores.readable():
            self._tell(self._client.run_workloads(again=False, fetch=False))
        self._warm_what_is_imported()

    # What strict mode asks

    def plans_key(self, key: str) -> bool:
        if is_importing(self._modules, self._scripts):
            return True
        if key and not self._was_ready:  # a script's function is called before any round of warming
            self._still_ready([])
        return key in self._listed_keys

    def whole(self) -> PlannedCompiles:
        return self._client.planned

    # Warming

    def finished(self, event: Event, request: Request) -> None:
        if modules_being_imported():
            self._compiled_at_import.add(event.function)
        self._has_called |= not is_importing(self._modules, self._scripts)

    @property
    def _client(self) -> WarmClient:
        if not self._clients:
            with process.collector_paused():
                from jitwarm.monitor.planned import PlannedCompiles
                from jitwarm.runtime.client import WarmClient

            client = WarmClient(PlannedCompiles(self._outline.manifest()), compiles=self._compiles, jobs=self._jobs)
            client.is_importing = True
            self._clients.append(client)
        client = self._clients[0]
        for number in list(self._found):  # the program may have rebound the name since
            if (thing := self._found.pop(number, None)) is not None:
                client.planned.finder.add_found(client.manifest.entries[number], thing)
        return client

    def _warm_what_is_imported(self) -> None:
        if open_requests():  # they would inherit this compile's flags, so leave them to a later import or their call
            return
        unfinished = set(modules_being_imported())
        with self._lock:
            waiting = self._waiting.items()
            due = [n for n, needs in waiting if all(m in sys.modules and m not in unfinished for m in needs)]
            for number in due:
                del self._waiting[number]
        if due:
            certain, unchanged = self._still_ready(due)
            if rest := [number for number in due if number not in certain]:
                self._warm(rest, described=unchanged)

    def _still_ready(self, numbers: list[int]) -> tuple[set[int], set[int]]:
        """The entries that need no closer look, and all those whose description in the store still holds."""
        certain: set[int] = set()
        unchanged: set[int] = set()
        if stores.main is None or not self._outline.identity:
            return certain, unchanged
        from jitwarm.cache import readiness

        with process.collector_paused():
            if (inspector := readiness.inspector()) is None:
                return certain, unchanged
            if inspector.toolchain not in self._was_ready:
                found = ready.recall(stores.main, self._outline.identity, inspector.toolchain)
                of_scripts = (each for number, each in found.items() if number in self._of_scripts)
                self._listed_keys.update(key for each in of_scripts for key in each["keys"])
                self._was_ready[inspector.toolchain] = found
            for number in numbers:
                known = self._was_ready[inspector.toolchain].get(number)
                if known is not None and (entries := inspector.stored_entries(known)) is not None:
                    unchanged.add(number)
                    self._listed_keys.update(known["keys"])
                    if not self._has_called and inspector.is_certain(known, entries):
                        certain.add(number)
                        readiness.take_as_warmed(known, entries)
                        self._listed_keys.update(each.key for each in entries)
                        self._put_off_resolving(number, known["functions"])
                        module, _, name = known["name"].partition(":")
                        self._found[number] = origins.namespace_of(module).get(name)
        return certain, unchanged

    def _put_off_resolving(self, number: int, labels: list[str]) -> None:
        for label in labels:
            self._put_off.setdefault(label, []).append(number)
        shared.warm_now = self._warm_now

    def _warm_now(self, label: str | None) -> None:
        """Something looks at a function's signatures, so they must be as if the start had resolved them."""
        labels = list(self._put_off) if label is None else [label]
        if numbers := {number for each in labels for number in self._put_off.pop(each, ())}:
            try:
                self._client.fetch(self._items(sorted(numbers)))
            except Exception as fault:
                faults.contain(fault, label or "a manifest")

    def _items(self, numbers: Iterable[int]) -> list[Item]:
        from jitwarm.build.items import items_of

        return items_of(self._client.manifest, numbers)

    def _warm(self, numbers: list[int], described: set[int]) -> None:
        entries = self._client.manifest.entries
        # A capture is a copy, and warming it is wasted once the import has made the program's own function ready.
        numbers = [n for n in numbers if not (entries[n].capture and entries[n].function in self._compiled_at_import)]
        results = self._client.warm(items := self._items(numbers))
        pairs = zip(items, results, strict=True)
        lacking = {n for (n, _), each in pairs if each.outcome not in ("loaded", "compiled") or each.unstored}
        new = sorted(set(numbers) - described - lacking)
        if new and self._outline.identity and stores.main is not None and stores.main.writable:
            ready.remember(stores.main, self._outline.identity, self._client.describe(new))
        self._tell(results)

    def _tell(self, results: list[Result]) -> None:
        from jitwarm.build.results import WarmReport

        report = WarmReport(results)
        session.state.reports += [report] if results else []
        self._on_report(report) if self._on_report else session.conclude(report, strict=self._strict)
