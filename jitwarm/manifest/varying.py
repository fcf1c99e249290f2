"""The neighbours that `vary` adds to an entry's signatures."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from jitwarm.core.errors import Fault, ManifestError
from jitwarm.manifest import limits
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.signature import neighbours, syntax
from jitwarm.signature.neighbours import Variation


def variations(entry: Entry, text: str, kinds: Collection[str] | None = None) -> list[Variation]:
    """The variations of one listed signature. `kinds` defaults to the entry's `vary`."""
    kinds = entry.vary if kinds is None else kinds
    if not (kinds and text) or entry.made_at_run_time:
        return []
    # A capture declares a return type if the function had explicit signatures. Every gufunc declares `none`.
    has_explicit_signatures = entry.capture and syntax.tree(text).return_type and not neighbours.returns_none(text)
    return [] if has_explicit_signatures else list(neighbours.variations(text, kinds))


def texts(entry: Entry, text: str, kinds: Collection[str] | None = None) -> Iterator[str]:
    for variation in variations(entry, text, kinds):
        yield from map(variation.text, variation.groups())


def check_count(manifest: Manifest) -> None:
    """Raise `ManifestError` if there are too many neighbours. A program's start makes none, and skips this check."""
    counts = [
        (sum(len(each.groups()) for one in entry.signatures for each in variations(entry, one.text)), entry)
        for entry in manifest.entries
        if entry.vary
    ]
    if (total := sum(count for count, _ in counts)) > limits.NEIGHBOURS:
        most, entry = max(counts, key=lambda each: each[0])
        message = (
            f"vary makes {total:,} neighbours, and the limit is {limits.NEIGHBOURS:,}; name fewer kinds, "
            f"or give `vary: []` to entries such as this one, which has {most:,}"
        )
        raise ManifestError([Fault(entry.file, entry.line, message)])
