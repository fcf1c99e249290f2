"""Events in words: what happened, where, why, and the cure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event
from jitwarm.core.reasons import cure_for

if TYPE_CHECKING:
    from jitwarm.core.request import Request

_SOURCES = {"store": "the store", "numba-cache": "Numba's cache", "memory": "an earlier warm-up"}


def happened(event: Event) -> str:
    if event.outcome == "load":
        verb, rest = "was loaded", f" from {_SOURCES[event.source]}"
    else:
        verb, rest = "compiled" if event.outcome == "compile" else "failed to compile", ""
    headline = f"{event.function} {verb} for {event.signature}{rest} in {event.seconds:.3g} s"
    if event.outcome == "load" and not event.miss:
        return headline
    return _with_details(f"manifest miss: {headline}" if event.miss else headline, event)


def refusal(event: Event) -> str:
    if event.outcome == "load":
        return _with_details(f"{event.function} is not in the manifest for {event.signature}", event)
    return _with_details(f"{event.function} would compile for {event.signature}", event)


def _with_details(headline: str, event: Event) -> str:
    lines = [headline, *([f"  called at {event.call_site}"] if event.call_site else [])]
    lines += [f"  {reason}" for reason in event.reasons]
    if event.unstored and not event.helper:
        lines.append(f"  it cannot be stored: {event.unstored}")
    if ways := list(filter(None, (cure_for(event.reasons), event.advice))):
        sentence = ", or ".join(ways)
        lines.append(sentence[:1].upper() + sentence[1:] + ("" if "\n" in sentence else "."))
    return "\n".join(lines)


def advise_listing(event: Event, request: Request, manifest: str) -> None:
    """Give a miss the lines of a manifest that would cover it."""
    from jitwarm.manifest import writer
    from jitwarm.manifest.resolve import naming

    try:
        entry = next(naming.by_name(request, manifest), None)
        lines = writer.snippet(entry) if entry else ""
    except (JitwarmError, ValueError):
        lines = ""
    event.manifest_lines = lines
    if lines:
        event.advice = f"add to {manifest or 'the manifest'}:\n{lines}"
    elif not request.unstorable:
        event.advice = "record the manifest with `jitwarm record`, which captures what has no name"
