"""The unit of warming: one signature of one entry of a manifest."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from jitwarm.core import origins, registry
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import find, listing
from jitwarm.manifest.resolve.nested import LOCALS

if TYPE_CHECKING:
    from jitwarm.cache.readiness import Inspector
    from jitwarm.core.request import Request
    from jitwarm.store.ready import Ready

Item = tuple[int, str]
"""An entry's position in the manifest, and the text of one of its signatures or of a neighbour."""

Choices = dict[str, list[str]]
"""For each callee that inherits its flags from its first caller: the flags that were asked of it, and those it got."""


def is_neighbour(manifest: Manifest, item: Item) -> bool:
    """Whether it comes from `vary`, and is not listed."""
    entry = manifest.entries[item[0]]
    return bool(entry.vary and item[1]) and all(each.text != item[1] for each in entry.signatures)


def items_of(manifest: Manifest, numbers: Iterable[int] | None = None) -> list[Item]:
    """Those of the entries at these positions, or else of all entries."""
    numbers = range(len(manifest.entries)) if numbers is None else numbers
    return [(number, text) for number in numbers for text in dict.fromkeys(listing.texts(manifest.entries[number]))]


def describe(inspector: Inspector | None, entry: Entry, thing: object, requests: list[Request]) -> Ready | None:
    """What a later start has to check, to know that these requests of `entry`, whose callable is `thing`, are ready."""
    if inspector is None:
        return None
    named, files = find.names(entry), [f"{module}:" for module in find.modules(entry)]
    label = entry.function if entry.capture else ""  # the name of a copy finds nothing
    names = files + [name for name in named if LOCALS not in name and name != label]
    has_recipe = any(each is not None for each in (entry.capture, entry.options, entry.closure, entry.defaults))
    is_rebuilt = has_recipe or LOCALS in entry.function
    is_eager = not requests or bool((backend := registry.backend_for(thing)) and backend.own_requests(thing))
    if entry.factory or entry.after or (is_eager and is_rebuilt):
        return inspector.describe(requests, None, is_copy=False)
    # Explicit signatures are loaded by the import that defines them.
    ready = inspector.describe([] if is_eager else requests, names, is_copy=bool(entry.capture))
    module, _, name = next(iter(named), "").partition(":")
    if ready and origins.namespace_of(module).get(name) is thing:
        ready["name"] = f"{module}:{name}"
    return ready
