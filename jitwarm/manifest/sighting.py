"""One compile or load that the recorder saw, with the entries that might stand for it."""

from __future__ import annotations

from typing import NamedTuple

from jitwarm.manifest.model import Entry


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
