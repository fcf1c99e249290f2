"""`jitwarm status`: whether jitwarm is on, and how much time it has saved."""

from __future__ import annotations

import json
import sys
from collections import Counter

import click

import _jitwarm_start as start
from jitwarm import activation
from jitwarm.cli.diagnosis import problems
from jitwarm.cli.store import size_text
from jitwarm.core import settings
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.store import counts, upkeep
from jitwarm.store.disk import Store

_COMMONEST = 3


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(as_json: bool) -> None:
    """Say whether jitwarm is on, what it has saved, and what is wrong."""
    is_on, why = _state()
    path, info, counted = None, None, counts.Counts(Counter(), 0.0)
    with tolerate(StoreError):  # `problems` reports this error
        if path := settings.locate(None):
            info, counted = upkeep.info(store := Store(path)), counts.total(store.folder)
    hits, found = counted.times.pop(counts.HIT, 0), problems()
    if as_json:
        about = {"version": 1, "on": is_on, "why": why, "environment": sys.prefix, "store": path}
        about |= {"entries": info.entries if info else 0, "size": info.size if info else 0}
        about |= {"hits": hits, "misses": counted.times.total(), "seconds_saved": round(counted.seconds_saved, 3)}
        about |= {"reasons": dict(counted.times.most_common()), "problems": [each._asdict() for each in found]}
        click.echo(json.dumps(about, indent=2))
        return
    usage = f", {info.entries:,} entries, {size_text(info.size)} of {size_text(info.limit)}" if info else ""
    reasons = ", ".join(f"{count:,} {name}" for name, count in counted.times.most_common(_COMMONEST))
    lines = [
        f"{'on' if is_on else 'off':8} {why}",
        f"store    {path or 'none'}{usage}",
        f"hits     {hits:,}, which saved {_duration(counted.seconds_saved)}",
        f"misses   {counted.times.total():,}" + (reasons and f": {reasons}"),
        *(f"problem  {each.text}; {each.cure}" for each in found),
    ]
    click.echo(printable("\n".join(lines)))


def _state() -> tuple[bool, str]:
    """Whether a program that starts here now uses the store, and why."""
    if name := next((each for each in ("MANIFEST", "ON_MISS") if settings.text(each)), None):
        return True, f"JITWARM_{name} is set"
    if settings.text("ENABLE"):
        return activation.is_enabled(), f"JITWARM_ENABLE is {settings.text('ENABLE')}"
    if switch := start.switch():
        return True, f"`jitwarm on` has left {switch}"
    return False, f"run `jitwarm on` to turn it on in {sys.prefix}"


def _duration(seconds: float) -> str:
    for unit, scale in (("h", 3600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.1f} {unit}"
    return f"{seconds:.1f} s"
