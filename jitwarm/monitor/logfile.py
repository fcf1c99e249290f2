"""The JSON Lines log that `--log` and JITWARM_LOG ask for. docs/formats.md gives the format."""

from __future__ import annotations

import io
import json
import logging
import os
import re
import threading

from jitwarm.core import faults
from jitwarm.core.events import LONGEST_LINE, Event, Subscriber
from jitwarm.core.reasons import printable
from jitwarm.core.request import Request
from jitwarm.core.settings import SettingError

VERSION = 1
_OPENING = b'{"version": 1, "pid": '
_FIRST_LINE = re.compile(rb'{.*"version": ?\d+, ?"(pid|function)":')


def line(event: Event, request: Request) -> dict[str, object]:
    """A top-level event, as the JSON object for its line."""
    import platform

    from jitwarm.signature.spell import describe_type

    place = {"pid": os.getpid(), "host": platform.node(), "thread": threading.current_thread().name}
    shown = request.shown_args
    parameters = request.parameters if shown == request.args else []
    types = list(map(describe_type, shown))
    names = [parameters[n] if n < len(parameters) else f"argument {n + 1}" for n in range(len(types))]
    return {"version": VERSION, **place, **_fields(event), "parameters": names, "types": types}


def _fields(event: Event) -> dict[str, object]:
    plain = ("time", "function", "signature", "kind", "outcome", "source", "miss", "helper", "call_site", "unstored")
    return {name: getattr(event, name) for name in plain} | {
        "seconds": round(event.seconds, 6),
        "saved": round(event.saved, 6),
        "reasons": [reason.as_json() for reason in event.reasons],
        "passes": [(name, round(start, 6), round(seconds, 6)) for name, start, seconds in event.passes],
        "assumed": event.assumed,
        "unwarmed": event.unwarmed,
        "raises": event.raises,
        "wants_literals": event.wants_literals,
        "outer_site": event.caller.outer_site,
        "entry": event.manifest_lines,
        "paths": event.manifest_paths,
        "no_entry": event.no_entry,
        "children": list(map(_fields, event.children)),
    }


def check(path: str | os.PathLike[str]) -> None:
    """Raise `SettingError` if `path` is an existing file that is not a log, as appending would damage it."""
    if not os.path.isfile(path):  # it may be a pipe or a terminal, which must not be read
        return
    with faults.tolerate(OSError), io.open(path, "rb") as file:
        start = file.read(4096).lstrip(b"\0 \t\r\n")
        # A writer that was killed may have left only a part of the first line.
        if not _OPENING.startswith(start) and not _FIRST_LINE.match(start):
            raise SettingError(printable(f"{path} is not a jitwarm log, and is left as it is; name another file"))


def _encoded(data: dict[str, object]) -> bytes:
    text = json.dumps(data).encode() + b"\n"
    return text if len(text) <= LONGEST_LINE else json.dumps(data | {"passes": [], "children": []}).encode() + b"\n"


def append(path: str, data: dict[str, object]) -> None:
    """One write to a file that is opened for appending, so that the lines of several processes do not mix."""
    with io.open(path, "ab", buffering=0) as file:
        file.write(_encoded(data))


class LogFile(Subscriber):
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self._warned = False

    def admit(self, event: Event, request: Request) -> None:
        if event.outcome == "interpreted" and not event.advice:  # an interpreted call is a miss even with no manifest
            from jitwarm.monitor import cures

            cures.note_entry(event, request, None)

    def finished(self, event: Event, request: Request) -> None:
        self.write(line(event, request))

    def write(self, data: dict[str, object]) -> None:
        try:
            append(self.path, data)
        except OSError as error:
            faults.expected(error)
            if not self._warned:
                self._warned = True
                text = printable(f"cannot write the log {self.path}: {error.strerror}")
                logging.getLogger("jitwarm").warning("%s [log-write]", text)
