"""Reading compile logs. Users keep logs, so every release must read every earlier version."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast, get_args

from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Outcome
from jitwarm.core.reasons import Reason, printable

_T = TypeVar("_T")

_VERSION = 1
_OUTCOMES = get_args(Outcome)
_OPENING = b'{"version"'
_BEFORE_OPENING = re.compile(b"(?=" + re.escape(_OPENING) + b")")
_DEEPEST = 100
_NOTES_PER_FILE = 5
# Far beyond any real time, and small enough that sums stay finite.
_MOST_SECONDS = 1e12


class ReportError(JitwarmError):
    """A log that cannot be read, or a report that cannot be written."""


class Thread(NamedTuple):
    host: str
    pid: int
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class LoggedEvent:
    """One compile, load or refusal. A pass is a name, a start relative to `time`, and a duration."""

    function: str
    signature: str
    types: dict[str, str]
    kind: str
    outcome: Outcome
    source: str
    time: float
    seconds: float
    saved: float
    miss: bool
    helper: bool
    call_site: str
    reasons: tuple[Reason, ...]
    unstored: str
    entry: str
    passes: tuple[tuple[str, float, float], ...]
    children: tuple[LoggedEvent, ...]

    @property
    def own_seconds(self) -> float:
        return max(0.0, self.seconds - sum(child.seconds for child in self.children))

    def walk(self) -> Iterator[LoggedEvent]:
        yield self
        for child in self.children:
            yield from child.walk()


class Log(NamedTuple):
    """Each thread's top-level events in order of time, and a note on whatever was skipped."""

    threads: dict[Thread, list[LoggedEvent]]
    notes: list[str]

    def events(self) -> Iterator[LoggedEvent]:
        for events in self.threads.values():
            yield from events

    @property
    def start(self) -> float:
        return min((events[0].time for events in self.threads.values()), default=0.0)


def read(paths: Iterable[str | os.PathLike[str]]) -> Log:
    threads: dict[Thread, list[LoggedEvent]] = {}
    notes: list[str] = []
    for path in paths:
        try:
            with open(path, "rb") as file:
                notes += _read_file(file, os.fspath(path), threads)
        except OSError as error:
            raise ReportError(printable(f"cannot read the log {path}: {error.strerror}")) from None
    for events in threads.values():
        events.sort(key=lambda event: event.time)
    return Log(dict(sorted(threads.items(), key=lambda item: item[1][0].time)), notes)


def _read_file(lines: Iterable[bytes], path: str, threads: dict[Thread, list[LoggedEvent]]) -> list[str]:
    notes = []
    skipped = 0
    is_log = False
    for number, line in enumerate(lines, 1):
        for text, record in _records(line):
            try:
                thread, event = _top_level(record, f"{path}:{number}")
            except ValueError as error:
                cut_off = record is None and _OPENING.startswith(text[: len(_OPENING)])
                is_log |= cut_off
                skipped += 1
                if skipped <= _NOTES_PER_FILE:
                    notes.append(f"{path}:{number}: skipped: {'the line is cut off' if cut_off else error}")
            else:
                threads.setdefault(thread, []).append(event)
                is_log = True
    if notes and not is_log:
        raise ReportError(printable(notes[0].replace(": skipped: ", ": this is not a jitwarm log: ", 1)))
    if skipped > len(notes):
        notes.append(f"{path}: skipped {skipped - len(notes):,} more")
    return notes


def _records(line: bytes) -> list[tuple[bytes, Any]]:
    """The JSON on a line, with None for what is not JSON."""
    if (record := _json(line)) is not None:
        return [(line, record)]
    # A writer that was killed leaves no line break, so the next process's event follows on the same line.
    pieces = (piece.strip(b"\0 \t\r\n") for piece in _BEFORE_OPENING.split(line))
    return [(piece, _json(piece)) for piece in pieces if piece]


def _json(text: bytes) -> Any:
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError):
        return None


def _top_level(record: Any, place: str) -> tuple[Thread, LoggedEvent]:
    if not isinstance(record, dict):
        raise ValueError("the line is not a JSON object")
    version = _field(record, "version", 0)
    if version < 1:
        raise ValueError('"version" is missing')
    if version > _VERSION and not record.keys().isdisjoint(("function", "outcome", "pid")):
        message = f"{place}: this is a version {version} log and this release reads up to {_VERSION}; upgrade jitwarm"
        raise ReportError(printable(message))
    thread = Thread(_text(record, "host"), _field(record, "pid", 0), _text(record, "thread"))
    return thread, _event(record, 0.0, 0)


def _event(record: Any, default_time: float, depth: int) -> LoggedEvent:
    if not isinstance(record, dict) or not record.get("function"):
        raise ValueError('"function" is missing')
    if record.get("outcome") not in _OUTCOMES:
        raise ValueError(f'"outcome" is not one of {", ".join(_OUTCOMES)}')
    if depth > _DEEPEST:
        raise ValueError(f"events are nested more than {_DEEPEST} deep")
    time = cursor = _seconds(record.get("time", default_time), "time")
    children = []
    for child in _list(record, "children", dict):
        children.append(_event(child, cursor, depth + 1))
        cursor = children[-1].time + children[-1].seconds
    types = _list(record, "types", str)
    names = _list(record, "parameters", str)
    names += [f"argument {n + 1}" for n in range(len(names), len(types))]
    return LoggedEvent(
        function=_text(record, "function"),
        signature=_text(record, "signature"),
        types=dict(zip(names, types, strict=False)),
        kind=_text(record, "kind") or "jit",
        outcome=cast("Outcome", _text(record, "outcome")),
        source=_text(record, "source"),
        time=time,
        seconds=_seconds(record.get("seconds"), "seconds"),
        saved=_seconds(record.get("saved"), "saved"),
        miss=_field(record, "miss", False),
        helper=_field(record, "helper", False),
        call_site=_text(record, "call_site"),
        reasons=tuple(map(_reason, _list(record, "reasons", dict))),
        unstored=_text(record, "unstored"),
        entry=_text(record, "entry"),
        passes=_passes(_field(record, "passes", [])),
        children=tuple(children),
    )


def _reason(record: dict[str, Any]) -> Reason:
    return Reason(*(_text(record, key) for key in ("text", "name", "parameter", "cure")))


def _passes(items: list[Any]) -> tuple[tuple[str, float, float], ...]:
    # Most of a log is passes, so they are checked together and not one call at a time.
    try:
        passes = tuple([(sys.intern(name), start + 0.0, seconds + 0.0) for name, start, seconds in items])
        if sum([abs(start) + abs(seconds) for _, start, seconds in passes]) < _MOST_SECONDS:
            return passes
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError('"passes" should hold [name, start, seconds]')


def _field(record: dict[str, Any], key: str, default: _T) -> _T:
    value = record.get(key)
    if value is None:
        return default
    if not isinstance(value, type(default)):
        raise ValueError(f'"{key}" should be of type {type(default).__name__}')
    return value


def _text(record: dict[str, Any], key: str) -> str:
    return sys.intern(_field(record, key, ""))


def _list(record: dict[str, Any], key: str, kind: type[_T]) -> list[_T]:
    items: list[_T] = _field(record, key, [])
    if items and not all(isinstance(item, kind) for item in items):
        raise ValueError(f'"{key}" should hold items of type {kind.__name__}')
    return items


def _seconds(value: Any, key: str) -> float:
    if value is None:
        return 0.0
    if type(value) not in (float, int) or not -_MOST_SECONDS < value < _MOST_SECONDS:
        raise ValueError(f'"{key}" should be a number of seconds')
    return float(value) if value > 0 else 0.0  # clocks can step back
