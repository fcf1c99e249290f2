"""Have a fresh process decide how the manifest will cover each compile, and which listed entries still resolve."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jitwarm.build.workers.pool import Pool
from jitwarm.build.workers.protocol import Call, Crashed, Returned, config_for
from jitwarm.core.errors import ManifestError
from jitwarm.core.faults import tolerate
from jitwarm.core.settings import locate
from jitwarm.manifest import loader, writer
from jitwarm.manifest.model import Entry, Manifest, Workload
from jitwarm.manifest.resolve import find, listing
from jitwarm.recording import trials
from jitwarm.recording.seen import Script, Seen
from jitwarm.recording.spool import Spool
from jitwarm.recording.trials import Choice, Failure
from jitwarm.store.chain import stores

_Step = tuple[Callable[..., object], tuple[object, ...]]


class Options(NamedTuple):
    only: Sequence[str] = ()  # patterns of the functions to record
    replace: bool = False
    prune: bool = False
    vary: Sequence[str] = ()  # kinds to add at the top of the manifest
    workload: Workload | None = None  # to list in the place of what the program compiled
    has_failed: bool = False  # the program has ended in an error


class Findings(NamedTuple):
    choices: list[Choice]  # one for each compile
    failed_imports: dict[str, Failure]
    failed_entries: dict[Entry, dict[str, Failure]]  # by signature
    missing_at_import: dict[str, list[str]]
    scripts: dict[str, str]  # the scripts that the entries need
    unusable_guesses: set[Entry]


def try_out(
    compiles: Sequence[Seen], scripts: Iterable[Script], listed: Manifest, spool: Spool, path: str, how: Options
) -> Findings:
    """`listed` is the manifest now at `path`. Unless pruning, only its captures that may be reused are examined."""
    functions = {each.function for each in compiles}
    entries = [entry for entry in listed.entries if how.prune or (entry.capture and entry.function in functions)]
    compiles = [
        each._replace(named=tuple(_as_read_back(each.named or _listed_closures(each, listed), path)))
        for each in compiles
    ]
    kept_imports = set() if how.replace else {each.name for each in listed.imports}
    modules = [
        *sorted(kept_imports | {each.importing for each in compiles}),
        *(name for each in compiles for entry in each.named[:1] for name in find.modules(entry)),
    ]
    steps: dict[Hashable, _Step] = {"start": (trials.start, (spool.environment, spool.sys_path))}
    steps |= {("import", name): (trials.import_module, (name,)) for name in modules if name not in ("", "__main__")}
    steps |= {("at import", name): (trials.missing_at_import, (lines,)) for name, lines in listed.at_import.items()}
    steps |= {("entry", number): (trials.examine, (entry,)) for number, entry in enumerate(entries)}
    steps |= {number: (trials.choose, (each, how.replace)) for number, each in enumerate(compiles)}
    callees = [timed.entry for each in compiles if each.tree for timed in each.tree.compiles if timed.entry]
    steps["guesses"] = trials.unusable_guesses, (callees,)
    steps["scripts"] = trials.used_scripts, ()
    paths = [*listed.paths, *sorted({path for each in compiles for path in (*each.paths, *each.capture_paths)})]
    known = {} if how.replace else listed.scripts
    known = known | dict(sorted(scripts, reverse=True))
    results, crashes = _run(steps, Manifest(paths=tuple(paths), scripts=known)) if compiles or how.prune else ({}, {})
    failed_imports = {name: results.get(("import", name)) or crashes.get(("import", name)) for name in modules}
    failed_entries = {
        entry: results.get(("entry", number), dict.fromkeys(listing.texts(entry), crashes.get(("entry", number))))
        for number, entry in enumerate(entries)
    }
    return Findings(
        [results.get(number) or Choice(problem=crashes[number].cause) for number in range(len(compiles))],
        {name: failure for name, failure in failed_imports.items() if failure},
        {entry: failures for entry, failures in failed_entries.items() if failures},
        {name: results.get(("at import", name), []) for name in listed.at_import},
        results.get("scripts", {}),
        set(results.get("guesses", ())),
    )


def _listed_closures(seen: Seen, listed: Manifest) -> list[Entry]:
    """An unpickled closure has no name, but it may equal a closure that an earlier run has listed."""
    closures = [entry for entry in listed.entries if entry.closure and entry.function == seen.function]
    return [replace(entry, signatures=captured.signatures) for captured in seen.captured[:1] for entry in closures]


def _as_read_back(entries: Iterable[Entry], path: str) -> Iterable[Entry]:
    """The entries as the loader will read them back from the manifest's text. Those that it refuses are dropped."""
    for entry in entries:
        with tolerate(ManifestError):
            yield loader.load_text(f"functions:\n{writer.snippet(replace(entry, file=path))}\n", path).entries[0]


def _run(steps: dict[Hashable, _Step], manifest: Manifest) -> tuple[dict[Hashable, Any], dict[Hashable, Failure]]:
    """The results of the steps, and a failure for each step that killed the process.

    Each step needs the earlier steps, so after a crash all are run again, except the step that crashed.
    """
    crashes: dict[Hashable, Failure] = {}
    store = stores.main.path if stores.main else locate(None)
    while True:
        left = {name: step for name, step in steps.items() if name not in crashes}
        with Pool(config_for(manifest, None)._replace(store=store, sources=0), forks=False) as pool:
            replies = pool.run([Call(functools.partial(trials.run, *each)) for each in left.values()])
        values = (each.value if isinstance(each, Returned) else each for each in replies)
        results = dict(zip(left, values, strict=True))
        name, first = next(((n, each) for n, each in results.items() if isinstance(each, Crashed | Script)), ("", None))
        if isinstance(first, Script):
            manifest = replace(manifest, scripts=manifest.scripts | {first.module: first.file})
        elif not isinstance(first, Crashed):
            return results, crashes
        elif name == "start":
            return {}, dict.fromkeys(steps, Failure(first.cause, False))
        else:
            crashes[name] = Failure(first.cause, False)
