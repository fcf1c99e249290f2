"""The unit of warming: one signature of one entry of a manifest."""

from __future__ import annotations

from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve import listing

Item = tuple[int, str]
"""An entry's position in the manifest, and the text of one of its signatures or of a neighbour."""

Choices = dict[str, list[str]]
"""For each callee that inherits its flags from its first caller: the flags that were asked of it, and those it got."""


def is_neighbour(manifest: Manifest, item: Item) -> bool:
    """Whether it comes from `vary`, and is not listed."""
    entry = manifest.entries[item[0]]
    return bool(entry.vary and item[1]) and all(each.text != item[1] for each in entry.signatures)


def items_of(manifest: Manifest) -> list[Item]:
    return [
        (number, text) for number, entry in enumerate(manifest.entries) for text in dict.fromkeys(listing.texts(entry))
    ]
