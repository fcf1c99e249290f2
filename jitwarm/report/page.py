"""A log as one HTML page that needs no other file.

Everything from the log travels as JSON, and the page's script puts it in text nodes only.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from operator import attrgetter
from string import Template
from typing import TextIO

from jitwarm.report.json_pieces import json_array, json_object
from jitwarm.report.log import Log, LoggedEvent
from jitwarm.report.spans import spans
from jitwarm.report.summary import Row, Summary, as_json

_SCRIPTS = ("common.js", "timeline.js", "flame.js", "lists.js")
# Frames below this share of the whole are lumped together, which bounds the flame graph's size.
_SMALLEST_FRAME = 1 / 20_000
_DEEPEST_FRAME = 150


@dataclass(slots=True)
class _Frame:
    seconds: float = 0.0
    count: int = 0
    children: dict[tuple[str, str], _Frame] = field(default_factory=dict)


def write(log: Log, summary: Summary, file: TextIO) -> None:
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("page.css")
    policy = f"default-src 'none'; script-src '{_hash(script)}'; style-src '{_hash(style)}'"
    before, after = map(Template, _asset("page.html").split("$data"))
    file.write(before.substitute(policy=policy, style=style))
    for piece in json_object(_data(log, summary)):
        file.write(piece.replace("<", "\\u003c"))  # with no "<" in it, the data cannot end its script element
    file.write(after.substitute(script=script))


def _data(log: Log, summary: Summary) -> Iterator[tuple[str, Iterable[str]]]:
    """The members of the JSON object that the page's script reads."""
    encode = json.JSONEncoder(separators=(",", ":"), default=as_json).encode
    yield "flame", [encode(_flame(log))]
    yield "lanes", json_array(map(encode, _lanes(log, summary)))
    for name in Summary.__slots__:
        value = getattr(summary, name)
        if name in ("rows", "misses", "unwarmed"):  # as columns, which spell each key once and not once a row
            yield name, json_object((key, [encode(_column(value, key))]) for key in Row.__slots__)
        else:
            yield name, [encode(value)]


def _column(rows: list[Row], key: str) -> list[object]:
    if key == "reasons":
        return [[(reason, reason.cure) for reason in row.reasons] for row in rows]
    return list(map(attrgetter(key), rows))


def _asset(name: str) -> str:
    return (files("jitwarm.report") / "assets" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _lanes(log: Log, summary: Summary) -> Iterator[dict[str, object]]:
    """For each thread, its events as [start, seconds, depth, miss, index of the summary's row]."""
    index = {(row.function, row.signature, row.kind, row.outcome): n for n, row in enumerate(summary.rows)}
    origin = log.start

    def add(bars: list[tuple[float, ...]], events: Iterable[LoggedEvent], depth: int) -> list[tuple[float, ...]]:
        for event in events:
            row = index[event.function, event.signature, event.kind, event.outcome]
            bars.append((round(event.time - origin, 6), event.seconds, depth, int(event.miss), row))
            add(bars, event.children, depth + 1)
        return bars

    return (thread._asdict() | {"bars": add([], events, 0)} for thread, events in log.threads.items())


def _flame(log: Log) -> list[object]:
    """All events merged by their path of names, as nested [name, outcome or "pass", seconds, count, children]."""
    by_function: dict[tuple[str, str], list[LoggedEvent]] = {}
    for event in log.events():
        by_function.setdefault((event.function, event.outcome), []).append(event)
    root = _Frame(sum(event.seconds for event in log.events()), sum(map(len, by_function.values())))
    smallest = root.seconds * _SMALLEST_FRAME
    for key, events in by_function.items():
        if (seconds := sum(event.seconds for event in events)) > smallest:
            _merge(root, events)
            _drop_detail(root.children[key], smallest)
        else:
            root.children[key] = _Frame(seconds, len(events))
    _lump_small_children(root, smallest)
    return _frame_as_json("all", "group", root)


def _merge(root: _Frame, events: list[LoggedEvent]) -> None:
    path = [root] * (_DEEPEST_FRAME + 2)  # the open frame at each depth
    for top in events:
        for depth, name, start, end, event in spans(top, top.time):
            if depth <= _DEEPEST_FRAME:
                siblings, key = path[depth].children, (name, event.outcome if event else "pass")
                if (frame := siblings.get(key)) is None:
                    frame = siblings[key] = _Frame()
                frame.seconds += end - start
                frame.count += 1
                path[depth + 1] = frame


def _drop_detail(frame: _Frame, smallest: float) -> None:
    """Free all that is too small to show."""
    _lump_small_children(frame, smallest)
    for child in frame.children.values():
        _drop_detail(child, smallest)


def _lump_small_children(frame: _Frame, smallest: float) -> None:
    small = [frame.children.pop(key) for key, child in list(frame.children.items()) if child.seconds <= smallest]
    if seconds := round(sum(child.seconds for child in small), 6):
        frame.children[f"{len(small):,} smaller", "group"] = _Frame(seconds, sum(child.count for child in small))


def _frame_as_json(name: str, kind: str, frame: _Frame) -> list[object]:
    ranked = sorted(frame.children.items(), key=lambda item: (item[0][1] == "group", -item[1].seconds))
    return [name, kind, round(frame.seconds, 6), frame.count, [_frame_as_json(*key, child) for key, child in ranked]]
