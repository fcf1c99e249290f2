"""Events in words: what happened, where, why, and the cure."""

from __future__ import annotations

from jitwarm.core.events import Event, described_site
from jitwarm.core.reasons import cure_for

_SOURCES = {"store": "the store", "numba-cache": "Numba's cache", "memory": "an earlier warm-up"}
_VERBS = {"compile": "compiled", "load": "was loaded", "failed": "failed to compile", "interpreted": "ran as Python"}


def happened(event: Event) -> str:
    """Describe an event. Why its code cannot be stored is left out, as that has a warning of its own."""
    source = f" from {_SOURCES[event.source]}" if event.outcome == "load" else ""
    source += f", as a {event.raises}," if event.outcome == "load" and event.raises else ""
    headline = f"{event.function} {_VERBS[event.outcome]} for {event.signature}{source} in {event.seconds:.3g} s"
    if event.outcome == "load" and not event.miss:
        return headline
    if event.miss:
        # With `on_miss="interpret"` there are misses without any manifest, and those have no advice.
        headline = f"{'manifest miss' if event.advice or event.unstored else 'miss'}: {headline}"
    return _with_details(headline, event)


def refusal(event: Event) -> str:
    if event.source:
        return _with_details(f"{event.function} is not in the manifest for {event.signature}", event)
    unstored = [f"it cannot be stored: {event.unstored}"] if event.unstored and not event.helper else []
    return _with_details(f"{event.function} would compile for {event.signature}", event, *unstored)


def _with_details(headline: str, event: Event, *more: str) -> str:
    site = described_site(event.call_site, event.caller.outer_site)
    lines = [headline, *([f"  called at {site}"] if site else [])]
    lines += [f"  {detail}" for detail in (*event.reasons, *more)]
    if ways := list(filter(None, (cure_for(event.reasons), event.advice))):
        sentence = ", or ".join(ways)
        lines.append(sentence[:1].upper() + sentence[1:] + ("" if "\n" in sentence else "."))
    return "\n".join(lines)
