"""An event, its compiler passes and the events nested in them, as intervals that nest."""

from __future__ import annotations

import math
from operator import itemgetter

from jitwarm.report.log import LoggedEvent

Span = tuple[int, str, float, float, LoggedEvent | None]
"""The depth, name, start and end of an event, or of a compiler pass if the last item is None."""

_Part = tuple[float, float, str, LoggedEvent | None]
_START, _SECONDS = itemgetter(0), itemgetter(1)


def spans(event: LoggedEvent, origin: float, shortest_pass: float = -math.inf) -> list[Span]:
    """Each span is followed by those within it, which do not overlap. Times are in seconds since `origin`."""
    start = event.time - origin
    found: list[Span] = [(0, event.function, start, start + event.seconds, event)]
    _add_parts(found, event, shortest_pass)
    return found


def _add_parts(found: list[Span], event: LoggedEvent, shortest_pass: float) -> None:
    """The last of `found` is the span of `event`. This runs for each of millions of passes, hence no `min` or `max`."""
    parts: list[_Part] = [(at, took, name, None) for name, at, took in event.passes if took >= shortest_pass]
    parts += [(child.time - event.time, child.seconds, child.function, child) for child in event.children]
    parts.sort(key=_SECONDS, reverse=True)
    parts.sort(key=_START)
    depth, _, origin, limit, _ = found[-1]
    earliest = origin
    outer_limits: list[float] = []  # the ends of the spans around the innermost open one, whose end is `limit`
    for offset, seconds, name, child in parts:
        # The log's times are rounded and come from two clocks, so a part goes where its middle is and is cut to fit.
        start = origin + offset
        end = start + seconds
        while outer_limits and start + seconds / 2 >= limit:
            earliest, limit = limit, outer_limits.pop()
        end = limit if end > limit else end if end > earliest else earliest
        start = earliest if start < earliest else start if start < end else end
        found.append((depth + len(outer_limits) + 1, name, start, end, child))
        if child is None:
            outer_limits.append(limit)
            earliest, limit = start, end
        else:
            _add_parts(found, child, shortest_pass)
            earliest = end
