"""Try a recorder's candidates in a fresh process, which knows only what a warm-up will know."""

from __future__ import annotations

from jitwarm.core import faults
from jitwarm.core.errors import Skipped
from jitwarm.core.settings import locate
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import find, listing
from jitwarm.manifest.sighting import Sighting
from jitwarm.store.chain import stores
from jitwarm.warmer.causes import short_cause
from jitwarm.warmer.workers.calls import call_each
from jitwarm.warmer.workers.protocol import Crashed


def choose(sightings: list[Sighting], imports: list[str], roots: list[str]) -> list[tuple[Entry | None, str]]:
    """For each sighting: the entry to list, if any, and what its user should know."""
    named = [
        name for each in sightings for entry in each.candidates[:1] if not entry.capture for name in find.modules(entry)
    ]
    modules = [name for name in dict.fromkeys([*imports, *named]) if name != "__main__"]
    store = stores.main.path if stores.main else locate(None)
    tried = [each for each in sightings if each.candidates]
    replies = iter(call_each(_try_candidates, tried, imports=modules, paths=roots, store=store))
    nameless = "it has no name, and no file to be rebuilt from"
    found = [next(replies) if each.candidates else (None, each.problem or nameless) for each in sightings]
    return [(None, each.cause) if isinstance(each, Crashed) else each for each in found]


def _try_candidates(finder: find.Finder, sighting: Sighting) -> tuple[Entry | None, str]:
    """Runs in the worker. The first candidate that leads to the same code here, or else the first that is found."""
    from jitwarm.cache import prefetch

    fallback = None
    cause = sighting.problem
    for entry in sighting.candidates:
        try:
            requests = listing.requests(finder, entry, entry.signatures[0].text)
            if not requests or prefetch.is_same_program(requests[0], sighting.program):
                now = requests[0].settings() if requests and sighting.settings else {}
                changed = [f"{name} {sighting.settings[name]}" for name in now if now[name] != sighting.settings[name]]
                return entry, f"it ran with {', '.join(changed)}, so warm it with the same" if changed else ""
            if not entry.capture and not entry.closure:
                note = sighting.problem or "it reads something that differs in a new process"
                fallback = fallback or (entry, f"listed, but it may still compile: {note}")
            cause = cause or "a copy of it compiles to other code"
        except Skipped:
            return entry, ""
        except (Exception, SystemExit) as error:
            faults.expected(error)
            cause = cause or short_cause(error)
    return fallback or (None, cause or "it has no name, and nothing to capture it from")
