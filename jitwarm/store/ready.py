"""What was ready in the store for a manifest, so that a later start can see that it still is, and make no key.

`jitwarm warm` writes this down, and so does a start that had to make the keys. A call always makes its own key, so
nothing here decides which code runs. It decides only whether a start looks closer, and finds a lack before a call does.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypedDict

from jitwarm.store.codec import STAYS_HERE
from jitwarm.store.disk import Store

_FORMAT = 1  # of `Ready`


class Ready(TypedDict):
    """One entry of a manifest, or one of its signatures."""

    toolchain: str  # a digest
    name: str  # the `module:name` of its callable, or "" if that has to be made
    functions: list[str]  # their labels
    keys: list[str]
    inputs: dict[str, str] | None  # see `fingerprint.inputs`; None if the keys follow from more than these
    is_copy: bool


def together(parts: Iterable[Ready | None]) -> Ready | None:
    """The signatures of one entry. None unless each was ready, and under the same conditions."""
    first, *others = parts
    if first is None:
        return None
    whole = first.copy()
    for each in others:
        if each is None or each["toolchain"] != whole["toolchain"]:
            return None
        mine, theirs = whole["inputs"], each["inputs"]
        agree = mine is not None and theirs is not None and mine | theirs == theirs | mine
        whole["inputs"] = mine | theirs if agree else None  # type: ignore[operator]
        whole["functions"] = sorted({*whole["functions"], *each["functions"]})
        whole["keys"] = [*whole["keys"], *each["keys"]]
    return whole


def recall(store: Store, manifest: str, toolchain: str) -> dict[int, Ready]:
    """By the entry's position. `manifest` is the digest of its files."""
    return {int(n): each for known in store.recall(_topic(manifest, toolchain)) for n, each in known.items()}


def remember(store: Store, manifest: str, new: Mapping[int, Ready]) -> None:
    for toolchain in {each["toolchain"] for each in new.values()} if manifest else ():
        known = recall(store, manifest, toolchain) | {n: e for n, e in new.items() if e["toolchain"] == toolchain}
        store.remember(_topic(manifest, toolchain), {str(n): each for n, each in known.items()}, keep=1)


def _topic(manifest: str, toolchain: str) -> str:
    return f"{STAYS_HERE}ready {_FORMAT} for {manifest} with {toolchain}"
