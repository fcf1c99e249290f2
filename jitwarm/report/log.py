"""Reading compile logs. Users keep logs, so every release must read every earlier version."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, BinaryIO, NamedTuple, get_args

from jitwarm.core import faults
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import LONGEST_LINE, Outcome
from jitwarm.core.reasons import Reason, printable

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


class Passes:
    """Iterating gives each compiler pass as its name, its start relative to the event's start, and its duration.

    Most of a log is passes, so they are packed, and events that ran the same passes share the names.
    """

    __slots__ = ("_names", "_starts", "durations")

    def __init__(self, items: list[Any]) -> None:
        try:
            names, starts, durations = zip(*items, strict=True) if items else ((), (), ())
            self._names = _shared(names)
            self._starts, self.durations = array("d", starts), array("d", durations)
            if sum(map(abs, starts + durations)) < _MOST_SECONDS:
                return
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError('"passes" should hold [name, start, seconds]')

    def __iter__(self) -> Iterator[tuple[str, float, float]]:
        return zip(self._names, self._starts, self.durations, strict=True)


@dataclass(slots=True, eq=False)
class LoggedEvent:
    """One event of a log. docs/formats.md explains the fields."""

    function: str
    signature: str
    kind: str
    outcome: Outcome
    source: str
    call_site: str
    outer_site: str
    unstored: str
    raises: str
    entry: str
    no_entry: str
    miss: bool
    helper: bool
    unwarmed: bool
    wants_literals: bool
    time: float
    seconds: float
    own_seconds: float  # without the children
    saved: float
    parameters: tuple[str, ...]
    types: tuple[str, ...]
    assumed: tuple[str, ...]
    paths: tuple[str, ...]
    reasons: tuple[Reason, ...]
    passes: Passes
    children: tuple[LoggedEvent, ...]
    place: str = ""  # the file and line in the log, if it has an entry

    def walk(self) -> list[LoggedEvent]:
        """This event, and then all that are nested in it."""
        found = [self]
        for child in self.children:
            found += child.walk()
        return found


class Log(NamedTuple):
    """Each thread's top-level events in order of time, and notes on the lines that were skipped."""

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


def _read_file(file: BinaryIO, path: str, threads: dict[Thread, list[LoggedEvent]]) -> list[str]:
    notes = []
    skipped = 0
    is_log = False
    for number, line in enumerate(iter(functools.partial(file.readline, LONGEST_LINE + 1), b""), 1):
        if len(line) > LONGEST_LINE:
            cause = f"the line is longer than {LONGEST_LINE // 2**20} MiB, and no line of a jitwarm log is"
            raise ReportError(printable(f"{path}:{number}: {cause}" + "; delete that line" * is_log))
        for text, record in _records(line):
            try:
                thread, event = _top_level(record, path, number)
            except ValueError as error:
                faults.expected(error)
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


def _records(line: bytes) -> list[tuple[bytes, object]]:
    """The JSON on a line, with None for what is not JSON."""
    if (record := _json(line)) is not None:
        return [(line, record)]
    # A writer that was killed leaves no line break, so the next process's event follows on the same line.
    pieces = (piece.strip(b"\0 \t\r\n") for piece in _BEFORE_OPENING.split(line))
    return [(piece, _json(piece)) for piece in pieces if piece]


def _json(text: bytes) -> object:
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError):
        return None


class _Keys:
    """Reads a JSON object's values for some keys at once, and checks each against the type of its default."""

    def __init__(self, **defaults: object) -> None:
        self._defaults = defaults
        self._types = tuple(map(type, defaults.values()))
        self._pick = itemgetter(*defaults)

    def read(self, record: dict[str, object]) -> tuple[Any, ...]:
        values: tuple[Any, ...] = self._pick(self._defaults | record)
        if tuple(map(type, values)) == self._types:
            return values
        return tuple(map(self._converted, self._defaults, values))

    def _converted(self, key: str, value: object) -> object:
        default = self._defaults[key]
        if value is None:
            return default
        if type(value) is not type(default) and (type(value), type(default)) != (int, float):
            raise ValueError(f'"{key}" should be of type {type(default).__name__}')
        return value


_PLACE = _Keys(version=0, host="", pid=0, thread="")
_REASON = _Keys(text="", name="", parameter="", cure="")
# `_TEXTS` and `_FLAGS` are in the order of the fields of `LoggedEvent`.
_WHAT = "function", "signature", "kind", "outcome", "source"
_TEXTS = dict.fromkeys((*_WHAT, "call_site", "outer_site", "unstored", "raises", "entry", "no_entry"), "")
_FLAGS = dict.fromkeys(("miss", "helper", "unwarmed", "wants_literals"), False)
_LISTS: dict[str, object] = {
    key: [] for key in ("parameters", "types", "assumed", "paths", "reasons", "passes", "children")
}
_EVENT = _Keys(**_TEXTS | {"kind": "jit"}, **_FLAGS, time=0.0, seconds=0.0, saved=0.0, **_LISTS)


def _top_level(record: object, path: str, number: int) -> tuple[Thread, LoggedEvent]:
    if not isinstance(record, dict):
        raise ValueError("the line is not a JSON object")
    version = record.get("version")
    if type(version) is not int or version < 1:
        raise ValueError('"version" is missing')
    if version > _VERSION and not record.keys().isdisjoint(("function", "outcome", "pid")):
        message = f"this is a version {version} log and this release reads up to {_VERSION}; upgrade jitwarm"
        raise ReportError(printable(f"{path}:{number}: {message}"))
    thread, event = Thread(*_PLACE.read(record)[1:]), _event(record, 0.0, 0)
    if event.entry:
        event.place = f"{path}:{number}"
    return thread, event


def _event(record: dict[str, object], default_time: float, depth: int) -> LoggedEvent:
    if not record.get("function"):
        raise ValueError('"function" is missing')
    if record.get("outcome") not in _OUTCOMES:
        raise ValueError(f'"outcome" is not one of {", ".join(_OUTCOMES)}')
    if depth > _DEEPEST:
        raise ValueError(f"events are nested more than {_DEEPEST} deep")
    values = _EVENT.read(record)
    *flags, time, seconds, saved, parameters, types, assumed, paths, reasons, passes, nested = values[len(_TEXTS) :]
    time = cursor = _seconds(time, "time") if "time" in record else default_time
    seconds = own_seconds = _seconds(seconds, "seconds")
    children = []
    for item in _objects(nested, "children"):  # a child with no time starts where the previous child ended
        children.append(child := _event(item, cursor, depth + 1))
        cursor, own_seconds = child.time + child.seconds, own_seconds - child.seconds
    texts: Iterable[Any] = map(sys.intern, values[: len(_TEXTS)])
    return LoggedEvent(  # type: ignore[misc]
        *texts,
        *flags,
        time=time,
        seconds=seconds,
        own_seconds=max(own_seconds, 0.0),
        saved=_seconds(saved, "saved"),
        parameters=_texts(parameters, "parameters"),
        types=_texts(types, "types"),
        assumed=_texts(assumed, "assumed"),
        paths=_texts(paths, "paths"),
        reasons=tuple([_reason(*_REASON.read(item)) for item in _objects(reasons, "reasons")]),
        passes=Passes(passes),
        children=tuple(children),
    )


_reason = functools.lru_cache(maxsize=10_000)(Reason)


@functools.lru_cache(maxsize=10_000)
def _shared(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Intern a tuple of strings, so that equal tuples share memory. Raises TypeError for any other item."""
    return tuple(map(sys.intern, texts))


def _texts(items: list[Any], key: str) -> tuple[str, ...]:
    try:
        return _shared(tuple(items))
    except TypeError:
        raise ValueError(f'"{key}" should hold items of type str') from None


def _objects(items: list[Any], key: str) -> list[dict[str, object]]:
    for item in items:
        if type(item) is not dict:
            raise ValueError(f'"{key}" should hold items of type dict')
    return items


def _seconds(value: float, key: str) -> float:
    if not -_MOST_SECONDS < value < _MOST_SECONDS:
        raise ValueError(f'"{key}" should be a number of seconds')
    return float(value) if value > 0 else 0.0  # clocks can step back
