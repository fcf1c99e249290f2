"""A log in Chrome's trace event format, which Perfetto opens."""

from __future__ import annotations

import json
import math
from array import array
from collections.abc import Iterator
from operator import attrgetter
from typing import TextIO

from jitwarm.report.log import Log, LoggedEvent
from jitwarm.report.spans import spans

# Beyond this many passes the shortest are left out, so that a browser can still open the trace.
_MOST_PASSES = 250_000
_WHAT = "signature", "kind", "outcome", "source", "saved", "miss"
_DETAILS = *_WHAT, "call_site", "outer_site", "reasons", "unstored", "assumed"
_details_of = attrgetter(*_DETAILS)


def write(log: Log, file: TextIO) -> None:
    file.write('{"displayTimeUnit":"ms","traceEvents":[')
    for number, record in enumerate(_records(log)):
        file.write((",\n" if number else "\n") + record)
    file.write("\n]}\n")


def _records(log: Log) -> Iterator[str]:
    encode = json.JSONEncoder(separators=(",", ":")).encode
    shortest, origin = _shortest_pass(log), log.start
    # Numbered afresh, since two hosts can have the same pid.
    processes: dict[tuple[str, int], int] = {}
    for tid, (thread, events) in enumerate(log.threads.items(), 1):
        place = f'"pid":{processes.setdefault((thread.host, thread.pid), tid)},"tid":{tid}'
        for kind, name in (("process", f"{thread.host} pid {thread.pid}".strip()), ("thread", thread.name)):
            yield f'{{"ph":"M","name":"{kind}_name","args":{{"name":{encode(name)}}},{place}}}'
        for top in events:
            for _, name, start, end, event in spans(top, origin, shortest):
                begins, ends = round(start * 1e6), round(end * 1e6)
                rest = '"pass"' if event is None else f'"{event.outcome}","args":{encode(_details(event))}'
                yield f'{{"ph":"X","name":{encode(name)},"ts":{begins},"dur":{ends - begins},{place},"cat":{rest}}}'


def _shortest_pass(log: Log) -> float:
    durations = array("d")
    for top in log.events():
        for event in top.walk():
            durations += event.passes.durations
    if len(durations) <= _MOST_PASSES:
        return -math.inf
    import numpy as np

    (ranked := np.frombuffer(durations)).partition(-_MOST_PASSES - 1)
    return float(ranked[-_MOST_PASSES - 1]) + 1e-6


def _details(event: LoggedEvent) -> dict[str, object]:
    return {name: value for name, value in zip(_DETAILS, _details_of(event), strict=True) if value}
