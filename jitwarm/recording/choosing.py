"""Try a recorder's candidates in a fresh process, which knows only what a warm-up will know."""

from __future__ import annotations

import os
import sys

from jitwarm.core.settings import locate
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import find
from jitwarm.manifest.sighting import Sighting
from jitwarm.store.chain import stores
from jitwarm.warmer.workers.pool import Pool
from jitwarm.warmer.workers.protocol import Job, Order, Reply


def choose(sightings: list[Sighting], imports: list[str], roots: list[str]) -> list[tuple[Entry | None, str]]:
    """For each sighting: the entry to list, if any, and what its user should know."""
    replies: dict[int, Reply] = {}
    named = [
        name for each in sightings for entry in each.candidates[:1] if not entry.capture for name in find.modules(entry)
    ]
    setup = tuple(("import_module", name) for name in dict.fromkeys([*imports, *named]) if name != "__main__")
    store = stores.main.path if stores.main else locate(None)
    order = Order(Manifest(paths=tuple(roots)), [os.path.abspath(path) for path in sys.path], store, setup=setup)
    with Pool(order, 1, lambda step, reply: replies.update({id(step[1]): reply}), lambda step, event: None) as pool:
        pool.run([Job(tuple(("choose", each) for each in sightings if each.candidates))])
    found = []
    for each in sightings:
        reply = replies.get(id(each), {"note": each.problem or "it has no name, and no file to be rebuilt from"})
        found.append(
            (each.candidates[reply["choice"]] if "choice" in reply else None, reply.get("crash") or reply["note"])
        )
    return found
