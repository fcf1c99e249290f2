"""Where the processes of a recorded program leave what they saw: one file each, written as they go."""

from __future__ import annotations

import logging
import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.backends.events import Event, Subscriber
from jitwarm.manifest.model import Entry

if TYPE_CHECKING:
    from jitwarm.backends.base import Request

VARIABLE = "JITWARM_RECORD"
"""The spools that every new Python process adds to, separated like a PATH."""


class Sighting(NamedTuple):
    function: str
    signature: str
    importing: str = ""  # the module whose import compiled it, where importing that module is the way to warm it
    program: str = ""  # its key, less versions and settings
    settings: dict[str, str] = {}  # noqa: RUF012
    candidates: tuple[Entry, ...] = ()
    problem: str = ""  # why a kind of candidate is missing
    after: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()


class Spool(Subscriber):
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def finished(self, event: Event, request: Request) -> None:
        if event.outcome not in ("compile", "load") or event.wants_literals or not os.path.isdir(self.folder):
            return
        try:
            from jitwarm.monitor.sightings import sight

            if request.kind == "block":
                sighting = Sighting(event.function, event.signature, problem=request.unstorable)
            else:
                sighting = sight(event, request, self)
            with open(os.path.join(self.folder, f"{os.getpid()}.seen"), "ab", buffering=0) as file:
                file.write(pickle.dumps(sighting))
        except Exception as error:
            logging.getLogger("jitwarm").warning("cannot record %s: %r [record-fault]", event.function, error)

    def keep(self, name: str, content: bytes) -> str:
        path = os.path.join(self.folder, name)
        if not os.path.exists(path):
            with open(partial := f"{path}.{os.getpid()}", "wb") as file:
                file.write(content)
            os.replace(partial, path)
        return path

    def read(self) -> Iterator[Sighting]:
        for name in sorted(os.listdir(self.folder)):
            if name.endswith(".seen"):
                # A process that was killed may have left half of its last one.
                with open(os.path.join(self.folder, name), "rb") as file, suppress(EOFError, pickle.UnpicklingError):
                    while True:
                        yield pickle.load(file)
