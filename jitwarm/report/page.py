"""A log as one HTML page that needs no other file.

Everything from the log travels as JSON, and the page's script puts it in text nodes only.
"""

from __future__ import annotations

import base64
import hashlib
import json
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

from jitwarm.report.log import Log, LoggedEvent
from jitwarm.report.spans import Span, span
from jitwarm.report.summary import Summary

_SCRIPTS = ("common.js", "timeline.js", "flame.js", "lists.js")
# Frames below this share of the whole are lumped together, which bounds the flame graph's size.
_SMALLEST_FRAME = 1 / 20_000
_DEEPEST_FRAME = 150


@dataclass(slots=True)
class _Frame:
    seconds: float = 0.0
    count: int = 0
    children: dict[tuple[str, str], _Frame] = field(default_factory=dict)


def render(log: Log, summary: Summary) -> str:
    data = summary.as_json() | {"lanes": _lanes(log, summary), "flame": _flame(log)}
    for name in ("rows", "misses"):
        data[name] = _columns(data[name])
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("page.css")
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; script-src '{_hash(script)}'; style-src '{_hash(style)}'",
        style=style,
        # With no "<" in it, the data cannot end its script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def _asset(name: str) -> str:
    return (files("jitwarm.report") / "assets" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Spell each key once, not once a row."""
    return {key: [row[key] for row in rows] for key in (rows[0] if rows else ())}


def _lanes(log: Log, summary: Summary) -> list[dict[str, Any]]:
    """For each thread, its events as [start, seconds, depth, miss, index of the summary's row]."""
    index = {(row.function, row.signature, row.kind, row.outcome): n for n, row in enumerate(summary.rows)}
    origin = log.start

    def bars(event: LoggedEvent, depth: int) -> list[list[float]]:
        row = index[event.function, event.signature, event.kind, event.outcome]
        own = [round(event.time - origin, 6), round(event.seconds, 6), depth, int(event.miss), row]
        return [own, *(bar for child in event.children for bar in bars(child, depth + 1))]

    return [
        thread._asdict() | {"bars": [bar for event in events for bar in bars(event, 0)]}
        for thread, events in log.threads.items()
    ]


def _flame(log: Log) -> list[Any]:
    """All events merged by their path of names, as nested [name, outcome or "pass", seconds, count, children]."""
    root = _Frame()
    for event in log.events():
        _merge(root, span(event, event.time), 0)
        root.seconds += event.seconds
        root.count += 1
    return _frame_as_json("all", "group", root, root.seconds * _SMALLEST_FRAME)


def _merge(parent: _Frame, part: Span, depth: int) -> None:
    key = (part.name, part.event.outcome if part.event else "pass")
    if (frame := parent.children.get(key)) is None:
        frame = parent.children[key] = _Frame()
    frame.seconds += part.end - part.start
    frame.count += 1
    if depth < _DEEPEST_FRAME:
        for child in part.children:
            _merge(frame, child, depth + 1)


def _frame_as_json(name: str, kind: str, frame: _Frame, smallest: float) -> list[Any]:
    ranked = sorted(frame.children.items(), key=lambda item: -item[1].seconds)
    children = [_frame_as_json(*key, child, smallest) for key, child in ranked if child.seconds > smallest]
    small = [child for _, child in ranked[len(children) :]]
    if seconds := round(sum(child.seconds for child in small), 6):
        children.append([f"{len(small):,} smaller", "group", seconds, sum(child.count for child in small), []])
    return [name, kind, round(frame.seconds, 6), frame.count, children]
