"""Count each of a program's loads and compiles in its store."""

from __future__ import annotations

from jitwarm.core.events import Event, Subscriber
from jitwarm.core.request import Request
from jitwarm.numba_api import hooks
from jitwarm.store import counts
from jitwarm.store.chain import stores


class Counting(Subscriber):
    def finished(self, event: Event, request: Request) -> None:
        if stores.main is None or not (event.is_answered and hooks.store_is_on()):
            return
        if event.source == "store":
            counts.add(stores.main.folder, counts.HIT, max(event.saved - event.seconds, 0))
        elif event.compiled:
            counts.add(stores.main.folder, _reason(event))


def _reason(event: Event) -> str:
    """Why the store missed. Reasons that name a parameter are skipped: they explain a miss in memory, as at a hit."""
    of_the_store = (each.name for each in event.reasons if each.name and not each.parameter)
    found = next((name for name in of_the_store if name not in ("first-call", "argument-count", "not-warmed")), "new")
    return "not-stored" if event.unstored else found
