"""`record`: turn what a program compiled or loaded into a manifest."""

from __future__ import annotations

import dataclasses
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from jitwarm.build import timings
from jitwarm.core import kinds, patterns, program, settings
from jitwarm.core.errors import Fault, ManifestError
from jitwarm.core.faults import tolerate
from jitwarm.core.paths import shortened
from jitwarm.core.reasons import printable
from jitwarm.manifest import libraries, loader, pruning, writer
from jitwarm.manifest.model import VERSION, Entry, Manifest, Signature
from jitwarm.manifest.resolve import at_import, capture, find, listing
from jitwarm.manifest.resolve.variables import Environment
from jitwarm.recording import choosing, files, timing, workload
from jitwarm.recording.choosing import Options
from jitwarm.recording.listener import listening
from jitwarm.recording.seen import Remark, Script, Seen
from jitwarm.recording.spool import Spool
from jitwarm.recording.trials import Choice

_TWIN = (
    "listed, but it may still compile; {} is made more than once, each time with objects of its own, "
    "and a recipe builds the code for only one of them; use `record --workload`"
)


@dataclass
class Recording:
    """What `record` found. It is filled in when the block ends."""

    path: str
    entries: list[Entry] = field(default_factory=list)  # one for each signature that is listed for this run
    imports: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each compile that is not covered, with the cause
    notes: list[str] = field(default_factory=list)  # what else the user should know, such as what was pruned
    left_out: set[str] = field(default_factory=set)  # the functions that no pattern of `only` matched
    before: str = ""
    text: str = ""
    captures: dict[str, bytes] = field(default_factory=dict)  # new or rewritten captures, by path
    timings: str | None = None  # the text of the timings beside the manifest, if they are to be written

    @property
    def changed(self) -> bool:
        return self.text != self.before or bool(self.captures)


@contextmanager
def record(
    path: str | os.PathLike[str],
    *,
    only: Iterable[str] = (),
    replace: bool = False,
    prune: bool = False,
    vary: Iterable[str] = (),
) -> Iterator[Recording]:
    """Merge what this block compiles or loads, in any thread or child process, into the manifest at `path`.

    `replace` drops all that the manifest held, and `prune` only what no longer resolves, unless the block fails.
    `vary` adds kinds of neighbour, such as "readonly", to the manifest.
    """
    only, vary = patterns.checked(only, "only"), kinds.checked(vary)
    recording, owner = Recording(os.path.abspath(path)), os.getpid()
    if settings.is_worker():  # a worker is importing a module that calls `record` at its top level
        yield recording
        return
    how = Options(only, replace, prune, vary)
    with spooling(recording.path, replace=replace) as spool:
        try:
            with listening(spool):
                yield recording
        except BaseException as error:
            how = how._replace(has_failed=not isinstance(error, SystemExit) or bool(error.code))
            raise
        finally:
            if os.getpid() == owner:
                update(recording, spool, how)
                for line in (*recording.problems, *recording.notes):
                    name = " [not-recorded]" * (line in recording.problems)
                    logging.getLogger("jitwarm").warning("%s%s", printable(line), name)


@contextmanager
def spooling(path: str, *, replace: bool, for_workload: bool = False) -> Iterator[Spool]:
    """Make every process that starts from now on record. Raises at once if the manifest could not be written."""
    if os.path.isdir(path) or not os.access(files.existing_folder(os.path.abspath(path)), os.W_OK):
        raise ManifestError([Fault(path, 0, "cannot write a manifest here")])
    if path.endswith((".py", ".pyw", ".ipynb")):
        raise ManifestError([Fault(path, 0, "this is the name of a program; give the manifest one that ends in .yaml")])
    if replace and not is_worth_keeping(path) and not files.looks_like_a_manifest(path):
        raise ManifestError([Fault(path, 0, "this file is no manifest, so it is not replaced; choose another name")])
    writer.merge(path, [], [], {}, [], replace=replace)
    folder, owner = tempfile.mkdtemp(prefix="jitwarm-record-"), os.getpid()
    outer = settings.spools()
    settings.put("RECORD", os.pathsep.join([*outer, folder]))
    try:
        (spool := Spool(folder)).start(for_workload=for_workload)
        yield spool
    finally:
        settings.put("RECORD", os.pathsep.join(outer))
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


def is_worth_keeping(path: str) -> bool:
    """Whether `path` is a valid manifest, which the partial recording of a failed program must not replace."""
    with tolerate(ManifestError):
        return bool(loader.load(path))
    return False


def update(recording: Recording, spool: Spool, how: Options) -> None:
    """Work out the new manifest and write it, while other recorders wait."""
    with files.locked(recording.path):
        compose(recording, spool, how)
        contents = dict(recording.captures)
        if recording.text != recording.before or not os.path.exists(recording.path):
            contents[os.path.realpath(recording.path)] = recording.text.encode()
        if recording.timings is not None:
            contents[timings.path_for(recording.path)] = recording.timings.encode()
        files.write_all(contents)
        if (how.replace or how.prune) and not how.has_failed:
            files.delete_unused_captures(recording.path)
    if how.workload and not how.has_failed:
        workload.remember(how.workload, recording.path, spool)


def compose(recording: Recording, spool: Spool, how: Options) -> None:
    """Work out the new manifest. Writes nothing."""
    path, empty = recording.path, loader.load_text(f"version: {VERSION}", recording.path)
    listed = loader.load(path) if (is_valid := is_worth_keeping(path)) else empty
    if how.has_failed and is_valid and (how.replace or how.prune):
        how = how._replace(replace=False, prune=False)
        recording.notes.append(f"the program failed, so nothing was dropped from {shortened(path)}")
    if how.replace:
        how, listed = how._replace(prune=False), dataclasses.replace(listed, paths=empty.paths)
    reports = [each for each in spool.read() if not how.workload or isinstance(each, Remark)]
    for remark in sorted({each for each in reports if isinstance(each, Remark)}):
        (recording.problems if remark.is_problem else recording.notes).append(remark.text)
    # If the program failed, a compile error may be the cause, so it is not recorded as an expected failure.
    everything = [each for each in reports if isinstance(each, Seen) and not (each.fails and how.has_failed)]
    compiles = _distinct((each for each in everything if not each.wants_literals), how.only, recording)
    found = choosing.try_out(compiles, {each for each in reports if isinstance(each, Script)}, listed, spool, path, how)
    chosen, by_import, imports_by_key, folders = _coverage(recording, compiles, found.choices, everything)
    recording.imports = sorted(by_import)
    entries_by_key = _add_entries(recording, chosen, listed, found, spool)
    if how.replace:
        recording.before = files.read(path).decode(errors="replace")
    elif os.path.exists(path):
        recording.before = writer.merge(path, [], [], {}, [])  # as the writer reads it, in any encoding
    modules = [*recording.imports, *(module for entry in recording.entries for module in find.modules(entry))]
    recording.text = writer.merge(
        path,
        recording.entries,
        recording.imports,
        libraries.installed(modules),
        sorted(filter(os.path.exists, folders)),  # a program may import from a temporary folder
        replace=how.replace,
        at_import=by_import,
        scripts=found.scripts,
        vary=how.vary,
        workload=None if how.has_failed else how.workload,
        drop=_unresolved(recording, listed, found) if how.prune else None,
    )
    trees = [seen.tree for seen in everything if seen.tree]
    new = timing.of_trees(trees, entries_by_key, imports_by_key, found.unusable_guesses)
    recording.timings = timing.merged(new, path, recording.text, replace=how.replace)
    if recording.timings is not None and not files.may_hold_timings(place := timings.path_for(path)):
        recording.timings = None
        recording.notes.append(f"no timings were written, since {shortened(place)} is some other file")
    if not how.replace:
        recording.notes += _notes_on_old_entries(recording, listed, found, how.prune)
    for lines in (recording.problems, recording.notes):  # they quote the errors of the program's modules
        lines[:] = map(Environment().hidden_in, lines)


class _Coverage(NamedTuple):
    """How the manifest covers a run's compiles."""

    entries: list[tuple[Seen, Entry]]
    at_import: dict[str, list[str]]  # by module
    imports_by_key: dict[str, str]
    folders: set[str]  # those that the entries and imports need on `sys.path`


def _coverage(recording: Recording, compiles: list[Seen], choices: list[Choice], everything: list[Seen]) -> _Coverage:
    """Apply the choices, and add each compile's problem and advice to `recording`."""
    covered = _Coverage([], {}, {}, set())
    for seen, choice in zip(compiles, map(_with_last_resort, compiles, choices), strict=True):
        if choice.by_import:
            covered.at_import.setdefault(seen.importing, []).append(at_import.line_for(seen.function, seen.signature))
            covered.imports_by_key.update({seen.stored[0]: seen.importing} if seen.stored else {})
        if choice.entry:
            covered.entries.append((seen, dataclasses.replace(choice.entry, fails=seen.fails)))
        if choice.by_import or (choice.entry and not choice.entry.made_at_run_time):
            covered.folders.update(seen.paths, seen.capture_paths if choice.entry in seen.captured else ())
        recording.problems += [f"{seen.function} {seen.signature}: {choice.problem}"] if choice.problem else []
        recording.notes += [f"{seen.function} {seen.signature}: {choice.advice}"] if choice.advice else []
    # A call with a literal first tries the plain signature. A recipe implies that, but an entry by name must list it.
    by_name = {entry.function for _, entry in covered.entries if entry.made_at_run_time}
    covered.entries.extend(
        (each, _by_name(each)) for each in everything if each.wants_literals and each.function in by_name
    )
    return covered


def _with_last_resort(seen: Seen, choice: Choice) -> Choice:
    """If no entry can rebuild the function, list it as `made_at_run_time`, provided that the store can hold it."""
    if not choice.problem:
        return choice._replace(problem=_TWIN.format(seen.twin)) if seen.twin and choice.entry else choice
    if seen.unstored:
        return choice._replace(problem="listed, but it may still compile; " * bool(choice.entry) + choice.problem)
    way_out = "it is listed as made_at_run_time, which `jitwarm warm` builds only after `record --workload`"
    return Choice(_by_name(seen), problem=f"{choice.problem}; {way_out}")


def _by_name(seen: Seen) -> Entry:
    return Entry(seen.function, (Signature(seen.signature),), made_at_run_time=True)


def _distinct(compiles: Iterable[Seen], only: Sequence[str], recording: Recording) -> list[Seen]:
    """The compiles that `only` matches, sorted, and each once even if several processes made it."""
    unique: dict[tuple[str, ...], Seen] = {}
    for seen in compiles:
        names = seen.function, *(entry.function for entry in seen.named)
        if only and not any(patterns.matches(name, only) for name in names):
            recording.left_out.add(seen.function)
            continue
        closures = repr([entry.closure for entry in seen.named if entry.closure])
        key = seen.function, seen.signature, seen.importing, seen.program, repr((seen.stored, seen.fails)), closures
        first = unique.get(key, seen)
        unique[key] = first._replace(twin=first.twin or seen.twin, after=tuple(sorted({*seen.after, *first.after})))
    return [unique[key] for key in sorted(unique)]


def _add_entries(
    recording: Recording, chosen: list[tuple[Seen, Entry]], listed: Manifest, found: choosing.Findings, spool: Spool
) -> dict[str, Entry]:
    """Give the chosen entries their `after`, and their captures a place beside the manifest. Return them by key."""
    new = [(seen, entry) for seen, entry in chosen if os.path.dirname(entry.capture or "") == spool.folder]
    broken = [entry for entry, failed in found.failed_entries.items() if failed.keys() >= set(listing.texts(entry))]
    places = files.capture_paths(new, listed, broken, recording.path)
    recording.captures = {place: files.read(path) for path, place in places.items()}
    for path, place in places.items():
        if data := capture.head_of(path)["data"]:
            more = f", and {len(data) - 3} more" * (len(data) > 3)
            recording.notes.append(f"{shortened(place)} holds the program's data: {', '.join(data[:3])}{more}")
    names: dict[str, set[str]] = {}
    for seen, entry in chosen:
        names.setdefault(seen.function, set()).add(entry.function)
    entries: dict[tuple[str, ...], Entry] = {}
    by_key: dict[str, Entry] = {}
    for seen, entry in chosen:
        key = (*entry.identity, entry.signatures[0].text)
        after = {name for label in seen.after for name in names.get(label, ())} | set(entries.get(key, entry).after)
        moved = places.get(entry.capture or "", entry.capture)
        entries[key] = dataclasses.replace(entry, after=tuple(sorted(after)), capture=moved, file=recording.path)
        if seen.stored:
            by_key[seen.stored[0]] = entries[key]
    recording.entries = list(entries.values())
    return by_key


def _unresolved(recording: Recording, listed: Manifest, found: choosing.Findings) -> pruning.Unresolved:
    mended = set(map(os.path.realpath, recording.captures))
    signatures = {
        entry: [text for text, failure in failures.items() if failure.is_gone]
        for entry, failures in found.failed_entries.items()
        if entry.capture not in mended
    }
    # Only a run shows whether the program still makes a function at run time, and whether a compile still fails.
    made = {(entry.identity, entry.signatures[0].text) for entry in recording.entries}
    for entry in listed.entries:
        unmade = [text for text in listing.texts(entry) if (entry.identity, text) not in made]
        opposite = dataclasses.replace(entry, fails=not entry.fails).identity
        if gone := [text for text in unmade if entry.made_at_run_time or (opposite, text) in made]:
            signatures[entry] = [*signatures.get(entry, ()), *gone]
    scripts = {name for name, file in listed.scripts.items() if not program.exists([file])} - found.scripts.keys()
    imports = {name for name, failure in found.failed_imports.items() if failure.is_gone} | found.scripts.keys()
    kept = found.failed_imports.keys() - imports
    compiles = {name: lines for name, lines in found.missing_at_import.items() if name not in kept}
    return pruning.Unresolved(signatures, imports, compiles, scripts)


def _notes_on_old_entries(
    recording: Recording, listed: Manifest, found: choosing.Findings, prune: bool
) -> Iterator[str]:
    """Notes on the entries that were dropped, and on those that stay listed although they fail."""
    now = loader.load_text(recording.text, recording.path)
    yield from (f"dropped {what}" for what in pruning.dropped(listed, now))
    staying = {(entry.identity, text) for entry in now.entries for text in listing.texts(entry)}
    mended = set(map(os.path.realpath, recording.captures))
    for entry, failures in found.failed_entries.items():
        causes = [failure.cause for text, failure in failures.items() if (entry.identity, text) in staying]
        if causes and entry.capture not in mended:
            yield f"{entry.function} stays listed, but fails: {causes[0]}"
    for name in (each.name for each in now.imports if prune and each.name in found.failed_imports):
        yield f"the import of {name} stays listed, but fails: {found.failed_imports[name].cause}"
