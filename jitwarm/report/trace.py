"""A log in Chrome's trace event format, which Perfetto opens."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterator
from typing import Any, TextIO

from jitwarm.report.log import Log, LoggedEvent
from jitwarm.report.spans import Span, span

# Beyond this the shortest passes are left out, so that a browser can still open the trace.
_MOST_PASSES = 250_000


def write(log: Log, file: TextIO) -> None:
    file.write('{"displayTimeUnit":"ms","traceEvents":[')
    encode = json.JSONEncoder(separators=(",", ":")).encode
    for number, record in enumerate(_records(log)):
        file.write((",\n" if number else "\n") + encode(record))
    file.write("\n]}\n")


def _records(log: Log) -> Iterator[dict[str, Any]]:
    durations = (seconds for top in log.events() for event in top.walk() for _, _, seconds in event.passes)
    longest = heapq.nlargest(_MOST_PASSES + 1, durations)
    too_short = longest[-1] + 1e-6 if len(longest) > _MOST_PASSES else 0.0
    origin = log.start
    # Numbered afresh, since two hosts can have the same pid.
    processes: dict[tuple[str, int], int] = {}
    for tid, (thread, events) in enumerate(log.threads.items(), 1):
        place = {"pid": processes.setdefault((thread.host, thread.pid), tid), "tid": tid}
        yield {"ph": "M", "name": "process_name", "args": {"name": f"{thread.host} pid {thread.pid}".strip()}} | place
        yield {"ph": "M", "name": "thread_name", "args": {"name": thread.name}} | place
        for event in events:
            yield from _slices(span(event, origin), place, too_short)


def _slices(root: Span, place: dict[str, int], too_short: float) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        part = pending.pop()
        pending += reversed(part.children)
        start, end = round(part.start * 1e6), round(part.end * 1e6)
        record = {"ph": "X", "name": part.name, "cat": "pass", "ts": start, "dur": end - start} | place
        if part.event is not None:
            yield record | {"cat": part.event.outcome, "args": _details(part.event)}
        elif part.end - part.start >= too_short:
            yield record


def _details(event: LoggedEvent) -> dict[str, Any]:
    names = ("signature", "kind", "outcome", "source", "saved", "miss", "call_site", "reasons", "unstored")
    return {name: value for name in names if (value := getattr(event, name))}
