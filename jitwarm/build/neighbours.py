"""The items that `vary` adds to a build."""

from __future__ import annotations

from collections.abc import Iterable

from jitwarm.build.items import Item, is_neighbour
from jitwarm.manifest import varying
from jitwarm.manifest.model import Manifest
from jitwarm.signature.neighbours import identity


def of_items(manifest: Manifest, items: list[Item]) -> list[Item]:
    """The neighbours of those `items` that the manifest lists itself. Neighbours get no neighbours."""
    listed = [item for item in items if manifest.entries[item[0]].vary and not is_neighbour(manifest, item)]
    found = ((number, each) for number, text in listed for each in varying.texts(manifest.entries[number], text))
    return _not_among(items, found) if listed else []


def narrowed(manifest: Manifest, items: list[Item], rejected: list[Item]) -> list[Item]:
    """Where Numba rejected a change to some arguments (a read-only output, say), apply it to only the others."""
    refusals = {(number, identity(text)) for number, text in rejected}
    found: list[Item] = []
    for number in {number for number, _ in rejected}:
        entry = manifest.entries[number]
        for variation in (each for one in entry.signatures for each in varying.variations(entry, one.text)):
            refused = [each for each in variation.groups() if (number, identity(variation.text(each))) in refusals]
            accepted = ([position for position in group if (position,) not in refused] for group in refused)
            found += [(number, variation.text(positions)) for positions in accepted if positions]
    return _not_among(items, found) if found else []


def _not_among(items: list[Item], found: Iterable[Item]) -> list[Item]:
    new = {(number, identity(text)): (number, text) for number, text in found}
    numbers = {number for number, _ in new}
    known = {(number, identity(text)) for number, text in items if number in numbers}
    return [item for name, item in new.items() if name not in known]
