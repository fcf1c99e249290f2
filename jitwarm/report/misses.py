"""Which of a log's misses a manifest entry covers, and why the other misses have no entry.

A log comes from production and may be damaged, so an entry is used only if it has the form that jitwarm writes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from jitwarm.core import faults
from jitwarm.core.errors import ManifestError
from jitwarm.manifest import loader, writer
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.yaml import render
from jitwarm.report.log import LoggedEvent

RECORD_IT = "run a program that makes this call under `jitwarm record`"

_DIGEST = re.compile(r"#[0-9a-f]{12}")  # as `core/redaction.py` writes it in the place of data
_NO_REASON = "the log has no entry for it"


@dataclass(frozen=True, slots=True)
class Uncovered:
    """A miss that no entry of the log covers. `cause` ends with the cure."""

    function: str
    signature: str
    cause: str


class Covered(NamedTuple):
    event: LoggedEvent  # the first miss that has this entry
    entry: Entry  # with one signature


class Coverage(NamedTuple):
    covered: list[Covered]
    uncovered: list[Uncovered]


def outermost(events: Iterable[LoggedEvent]) -> Iterator[LoggedEvent]:
    """Listing a miss in the manifest covers all that it needs, so the misses inside it are left out."""
    for event in events:
        if event.miss or event.outcome == "refused":
            yield event
        elif event.children:
            yield from outermost(event.children)


def coverage(misses: Iterable[LoggedEvent], manifest: str = "manifest.yaml") -> Coverage:
    """Sort the distinct misses into covered and uncovered. A script's path is taken to be relative to `manifest`."""
    distinct: dict[tuple[object, ...], LoggedEvent] = {}
    interpreted: set[tuple[str, str]] = set()
    for event in misses:
        name = event.function, event.signature
        is_repeat = event.outcome == "interpreted" and name in interpreted and not (event.entry or event.no_entry)
        # The compiler's request for literals is followed by a miss of the signature that has them.
        if not is_repeat and not event.wants_literals:
            distinct.setdefault((name, event.entry, _obstacle(event), bool(event.raises)), event)
        interpreted.update([name] if event.outcome == "interpreted" else [])
    covered, uncovered = [], []
    for event in distinct.values():
        if isinstance(found := _obstacle(event) or _entry(event, manifest), Entry):
            covered.append(Covered(event, found))
        else:
            uncovered.append(Uncovered(event.function, event.signature, found))
    return Coverage(covered, list(dict.fromkeys(uncovered)))


def _obstacle(event: LoggedEvent) -> str:
    if event.outcome == "failed" and not event.raises:
        return f"its compile did not finish; {RECORD_IT}"
    if event.entry:
        return ""
    if event.unwarmed or any(reason.name == "no-compile" for reason in event.reasons):
        return "the manifest lists it, and the store lacked it; run `jitwarm warm`"
    if event.unstored:
        return f"it cannot be stored: {event.unstored}"
    return f"{event.no_entry or _NO_REASON}; {RECORD_IT}"


def _entry(event: LoggedEvent, manifest: str) -> Entry | str:
    """The entry that was logged with a miss, or why that entry cannot be used."""

    def damaged(how: str) -> str:
        return f"its entry at {event.place or 'a nested event'} is damaged ({how}); {RECORD_IT}"

    if not all(line.startswith("  ") for line in event.entry.splitlines()):
        return damaged("it is not an item of functions")
    try:
        entries = loader.load_text(f"functions:\n{event.entry}\n", manifest).entries
    except ManifestError as error:
        faults.expected(error)
        return damaged(error.faults[0].message)
    if len(entries) != 1 or len(entries[0].signatures) != 1:
        return damaged("it is not one function with one signature")
    entry, text = entries[0], entries[0].signatures[0].text
    if entry.factory or entry.capture or entry.made_at_run_time or entry.after:
        return damaged("no log has factory, capture, made_at_run_time or after")
    if _DIGEST.search(text):
        return f"a digest in its signature stands for text that is not in the source; {RECORD_IT}"
    return replace(entry, signatures=(Signature(text),), line=0, fails=bool(event.raises))


def manifest_text(covered: Iterable[Covered]) -> str:
    """The entries as a manifest lists them, with all the signatures of a function together."""
    groups: dict[tuple[str, ...], list[Entry]] = {}
    folders: set[str] = set()
    for event, entry in covered:
        groups.setdefault(entry.identity, []).append(entry)
        folders.update(event.paths)
    lines = ["functions:"] if groups else []
    if folders := folders - {"."}:  # a comment, as the manifest may already have a `paths` key
        lines.append(f"  # These need under paths: {render.flow(sorted(folders))}")
    for _, entries in sorted(groups.items()):
        texts = sorted({each.signatures[0].text for each in entries})
        lines.append(writer.snippet(replace(entries[0], signatures=tuple(map(Signature, texts)))))
    return "".join(f"{line}\n" for line in lines)
