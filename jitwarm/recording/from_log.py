"""`record --from-log`: merge the misses of logs into a manifest.

A log may come from another machine, another folder or an earlier release of the program. So each entry is found and
built here first, and nothing is merged that would fail the next `jitwarm warm`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jitwarm.build.building import Build
from jitwarm.build.items import items_of
from jitwarm.build.scheduler import Scheduler
from jitwarm.build.workers.protocol import config_for
from jitwarm.build.workers.resources import default_jobs
from jitwarm.core import patterns, program, settings
from jitwarm.manifest import libraries, loader, writer
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import find
from jitwarm.manifest.resolve.variables import Environment
from jitwarm.recording import choosing, files
from jitwarm.recording.choosing import Options
from jitwarm.recording.recorder import Recording
from jitwarm.recording.spool import Spool
from jitwarm.report import log, misses
from jitwarm.report.misses import Covered, Uncovered
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store


def merge(recording: Recording, logs: Sequence[str], spool: Spool, only: Sequence[str], *, write: bool) -> None:
    """Fill in `recording`. Its `problems` are the misses that were not merged."""
    events, path = log.read(logs), recording.path
    missed = list(misses.outermost(events.events()))
    recording.left_out = {each.function for each in missed if only and not patterns.matches(each.function, only)}
    covered, problems = misses.coverage((each for each in missed if each.function not in recording.left_out), path)
    recording.notes += events.notes
    if not missed:
        recording.notes.append("no miss is logged; a compile is a miss only under a manifest or in strict mode")
    listed = loader.load_text(writer.merge(path, [], [], {}, []), path)
    located, folders = _locate(covered, listed, loader.folder_of(path), problems)
    causes, scripts = _try_out([each.entry for each in located], listed, folders, spool)
    for (event, entry), cause in zip(located, causes, strict=True):
        problems += [Uncovered(event.function, event.signature, cause)] if cause else []
        recording.entries += [] if cause else [entry]
    hidden = Environment().hidden_in  # a cause may quote an error of the program's modules
    recording.problems += sorted({f"{each.function} {each.signature}: {hidden(each.cause)}" for each in problems})
    modules = {module for entry in recording.entries for module in find.modules(entry)}
    needed = sorted({folders[module] for module in modules & folders.keys()})
    with files.locked(path):
        recording.before = writer.merge(path, [], [], {}, []) if os.path.exists(path) else ""
        recording.text = recording.before
        if recording.entries:
            recording.text = writer.merge(
                path, recording.entries, [], libraries.installed(modules), needed, scripts=scripts
            )
        if write and recording.changed:
            files.write_all({os.path.realpath(path): recording.text.encode()})


def _locate(
    covered: list[Covered], listed: Manifest, home: str, problems: list[Uncovered]
) -> tuple[list[Covered], dict[str, str]]:
    """The entries with their scripts found on this machine, and for each module the folder that `paths` lacks."""
    located, folders = [], {}
    roots = list(dict.fromkeys([home, os.getcwd(), *listed.paths]))
    known_scripts = sorted({entry.script for entry in listed.entries if entry.script})
    for event, entry in covered:
        if logged := entry.script:
            namesakes = [each for each in known_scripts if os.path.basename(each) == os.path.basename(logged)]
            places = [*_places(logged, roots), *(namesakes if len(namesakes) == 1 else ())]
            if not (
                script := next((each for each in places if program.exists([each]) and not os.path.isdir(each)), None)
            ):
                cause = f"its script {os.path.basename(logged)} is not here; run this command in the script's folder"
                problems.append(Uncovered(event.function, event.signature, cause))
                continue
            entry = replace(entry, script=script)
        for module in find.modules(entry):
            if module not in folders and not any(_holds(each, module) for each in listed.paths):
                nearby = (place for each in event.paths for place in _places(os.path.join(home, each), roots))
                if folder := next((each for each in nearby if _holds(each, module)), None):
                    folders[module] = folder
        located.append(Covered(event, entry))
    return located, folders


def _places(logged: str, roots: list[str]) -> Iterator[str]:
    """Where a logged file or folder may be on this machine: as logged, or ever shorter tails of it under a root."""
    parts = Path(logged := os.path.normpath(logged)).parts
    yield logged
    yield from (os.path.join(root, *parts[start:]) for start in range(1, len(parts) + 1) for root in roots)


def _holds(folder: str, module: str) -> bool:
    stem = os.path.join(folder, *module.split("."))
    return any(os.path.isfile(stem + ending) for ending in (".py", ".pyc", f"{os.sep}__init__.py"))


def _try_out(
    entries: list[Entry], listed: Manifest, folders: dict[str, str], spool: Spool
) -> tuple[list[str], dict[str, str]]:
    """For each entry, why it does not build, or "". Also the modules that must be listed under `scripts`."""
    if not entries:
        return [], {}
    # Entries that hold 1 and 1.0 compare equal, so each gets its own line number.
    numbered = tuple(replace(entry, line=number) for number, entry in enumerate(entries, 1))
    manifest = Manifest(
        paths=tuple(dict.fromkeys([*listed.paths, *folders.values()])),
        entries=numbered,
        scripts=listed.scripts,
        assume_stable=listed.assume_stable,
    )
    # Resolve before building, as the trial stops at a module whose import would do the program's work.
    found = choosing.try_out([], (), manifest, spool, "", Options(prune=True))
    causes = {entry: each.cause for entry, failures in found.failed_entries.items() for each in failures.values()}
    resolved = tuple(entry for entry in numbered if entry not in causes)
    causes |= _build(replace(manifest, entries=resolved, scripts=listed.scripts | found.scripts))
    return [causes.get(entry, "") for entry in numbered], found.scripts


def _build(manifest: Manifest) -> dict[Entry, str]:
    """Build, and return the failures. A log cannot tell whether a call that strict mode refused would compile."""
    if not manifest.entries:
        return {}
    store = Store(place) if (place := settings.locate(None)) else None
    scratch = None if store and store.writable else stores.ensure_writable()
    build = Build(config_for(manifest, store, scratch), items_of(manifest), Scheduler(default_jobs()))
    build.run()
    results = {manifest.entries[item[0]]: build.ledger.result(item) for item in build.ledger.answered()}
    return {entry: result.reason for entry, result in results.items() if result.outcome == "failed"}
