"""Fetch a manifest's entries from the sources before its modules are imported.

Some keys cannot be worked out ahead of the compile: those of functions that compile at import, of a script's functions
and of a workload's. So `jitwarm warm` leaves a hint that lists all the keys of a manifest, and a push takes it along.
"""

from __future__ import annotations

import os
import sys

from jitwarm.build.items import items_of
from jitwarm.core.digests import digest
from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve import find
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store


def remember(store: Store, manifest: Manifest) -> None:
    """Call this after the builds. Each has protected the entries that it used."""
    if _has_unforeseeable_keys(manifest):
        entries = filter(None, (store.peek(*pair) for pair in store.protected()))
        # A load needs none of Numba's helpers, other than a ufunc's loop and those that its entry names.
        keys = {entry.key for entry in entries if not entry.meta.get("helper") or "symbol" in entry.meta}
        store.remember(_topic(manifest), sorted(keys))


def fetch(manifest: Manifest) -> None:
    """Only into an empty store. One that has entries may have them all, and then a start must make no request."""
    if stores.has_only_sources() and _has_unforeseeable_keys(manifest):
        for keys in stores.readable()[-1].recall(_topic(manifest))[:1]:
            stores.fetch(keys)


def _has_unforeseeable_keys(manifest: Manifest) -> bool:
    late = (
        not each.signatures or each.made_at_run_time or "__main__" in find.modules(each) for each in manifest.entries
    )
    return bool(manifest.imports or manifest.workloads or manifest.scripts or any(late))


def _topic(manifest: Manifest) -> str:
    """The same for a copy of the manifest in another folder."""
    listed = [(manifest.entries[number].function, text) for number, text in items_of(manifest)]
    named = [os.path.basename(each.name) for each in (*manifest.imports, *manifest.workloads)]
    return f"keys of the manifest {digest(listed, named, sys.version_info[:2], sys.platform)}"
