"""An event, its compiler passes and the events nested in them as one tree of intervals."""

from __future__ import annotations

from typing import NamedTuple

from jitwarm.report.log import LoggedEvent


class Span(NamedTuple):
    """An event, or a compiler pass if `event` is None. Children lie within it, in order, and do not overlap."""

    name: str
    start: float
    end: float
    event: LoggedEvent | None
    children: list[Span]


def span(event: LoggedEvent, origin: float) -> Span:
    """The tree for one top-level event, in seconds since `origin`."""
    start = event.time - origin
    return _fill(Span(event.function, start, start + event.seconds, event, []), event)


def _fill(root: Span, event: LoggedEvent) -> Span:
    parts: list[tuple[float, float, str, LoggedEvent | None]] = [
        (at, took, name, None) for name, at, took in event.passes
    ]
    parts += [(child.time - event.time, child.seconds, child.function, child) for child in event.children]
    parts.sort(key=lambda part: (part[0], -part[1]))
    open_spans = [root]
    for offset, seconds, name, child in parts:
        # The log's times are rounded and come from two clocks, so a part goes where its middle is and is cut to fit.
        start = root.start + offset
        while len(open_spans) > 1 and start + seconds / 2 >= open_spans[-1].end:
            open_spans.pop()
        parent = open_spans[-1]
        earliest = parent.children[-1].end if parent.children else parent.start
        end = min(max(start + seconds, earliest), parent.end)
        part = Span(name, min(max(start, earliest), end), end, child, [])
        parent.children.append(part)
        if child is None:
            open_spans.append(part)
        else:
            _fill(part, child)
    return root
