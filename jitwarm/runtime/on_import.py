"""Warm each entry of a manifest when the program itself has imported what the entry names."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable

from jitwarm.build import key_lists
from jitwarm.build.parsed_manifests import ParsedManifests
from jitwarm.build.results import Result, WarmReport
from jitwarm.core.compiling import open_requests
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.importing import ImportWatch, modules_being_imported
from jitwarm.core.request import Request
from jitwarm.manifest.loader import Source, load
from jitwarm.manifest.resolve import listing
from jitwarm.monitor.planned import PlannedCompiles
from jitwarm.runtime import session
from jitwarm.runtime.client import WarmClient
from jitwarm.store.chain import stores


class _CompiledAtImport(Subscriber):
    def __init__(self) -> None:
        self.functions: set[str] = set()

    def finished(self, event: Event, request: Request) -> None:
        if modules_being_imported():
            self.functions.add(event.function)


def follow(
    source: Source,
    *,
    strict: bool,
    compiles: bool = True,
    store: str | None = None,
    jobs: int | None = None,
    on_report: Callable[[WarmReport], None] | None = None,
) -> PlannedCompiles:
    """`on_report` gets the results of each round of warming. Without it, failures are logged."""

    def tell(results: list[Result]) -> None:
        report = WarmReport(results)
        session.state.reports += [report] if results else []
        on_report(report) if on_report else session.conclude(report, strict=strict)

    planned = PlannedCompiles(load(source, parsed := ParsedManifests(store)))
    manifest = planned.manifest
    sys.path += [path for path in manifest.paths if path not in sys.path]  # last, so that they hide nothing
    session.turn_on(store, manifest.store, listed=manifest.sources)
    parsed.save(stores.main)
    session.assume_stable(manifest.assume_stable)
    session.watch_for_misses(planned, strict=strict, compiles=compiles)
    key_lists.fetch(manifest)
    client = WarmClient(planned, compiles=compiles, jobs=jobs)
    client.is_importing = True
    # No import marks the moment when a script's functions or generated code are defined. Their first call loads them.
    waiting = {
        number: needs for number, needs in enumerate(planned.needs) if needs and planned.scripts.isdisjoint(needs)
    }
    lock = threading.Lock()
    session.listen(at_import := _CompiledAtImport())

    def warm_what_is_imported() -> None:
        if open_requests():  # they would inherit this compile's flags, so leave them to a later import or their call
            return
        unfinished = set(modules_being_imported())
        with lock:
            due = [n for n, needs in waiting.items() if all(m in sys.modules and m not in unfinished for m in needs)]
            for number in due:
                del waiting[number]
        # A capture is a copy, and warming it is wasted once the import has made the program's own function ready.
        due = [
            n for n in due if not (manifest.entries[n].capture and manifest.entries[n].function in at_import.functions)
        ]
        items = [(number, text) for number in due for text in dict.fromkeys(listing.texts(manifest.entries[number]))]
        tell(client.warm(items))

    watch = ImportWatch(planned.modules, warm_what_is_imported)
    watch.start()
    session.on_disable(watch.stop)
    tell(client.run_workloads(again=False, fetch=False))
    warm_what_is_imported()
    return planned
