"""The unit of warming: one signature of one entry of a manifest."""

from __future__ import annotations

from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve import listing

Item = tuple[int, str]
"""An entry's position in the manifest, and the text of one of its signatures."""

Choices = dict[str, list[str]]
"""For each callee that inherits its flags from its first caller: the flags that were asked of it, and those it got."""


def items_of(manifest: Manifest) -> list[Item]:
    return [
        (number, text) for number, entry in enumerate(manifest.entries) for text in dict.fromkeys(listing.texts(entry))
    ]
