"""Merge a recorded program's call trees into the timings beside its manifest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from jitwarm.build import timings
from jitwarm.build.timings import Compile, Name, Timings
from jitwarm.manifest import loader
from jitwarm.manifest.model import Entry
from jitwarm.recording.seen import CallTree


def of_trees(
    trees: list[CallTree], entries: Mapping[str, Entry], imports: Mapping[str, str], unusable: Collection[Entry]
) -> Timings:
    """`entries` and `imports` say, by key, how the manifest covers each top-level compile."""
    contested = {key for tree in trees for key in tree.contested}
    found = Timings({}, {name: flags for tree in trees for name, flags in tree.routine_fastmath.items()})
    names: dict[str, Name] = {}
    for timed in (each for tree in trees for each in tree.compiles):
        callees = tuple(dict.fromkeys(names[key] for key in sorted(timed.callees) if key in names))
        entry, module = entries.get(timed.key, timed.entry), imports.get(timed.key, "")
        entry = None if entry and (entry.made_at_run_time or entry in unusable) else entry
        each = Compile(
            timed.function, timed.signature, timed.seconds, callees, entry, module, timed.flags, timed.key in contested
        )
        found.compiles.setdefault(names.setdefault(timed.key, each.name), each)
    return found


def merged(new: Timings, path: str, manifest_text: str, *, replace: bool) -> str | None:
    """The text of the timings for the manifest at `path`, or None if the existing file will do.

    Times differ in every run, so the file is rewritten only for `replace`, or if the set of compiles has changed.
    """
    manifest = loader.load_text(manifest_text, path)
    old = timings.read(timings.path_for(path))

    def needed(parts: Iterable[Timings]) -> Timings:
        return timings.combine(parts).needed_by((each.name for each in manifest.imports), manifest.entries)

    kept = needed([new] if replace else [old, new])
    is_same = kept.compiles.keys() == old.compiles.keys() and not (replace and kept.compiles)
    return None if is_same else timings.text_of(kept, loader.folder_of(path))
