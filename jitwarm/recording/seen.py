"""One top-level compile or load that the recorder saw, with the entries that might list it."""

from __future__ import annotations

from typing import NamedTuple

from jitwarm.manifest.model import Entry


class Seen(NamedTuple):
    function: str
    signature: str
    importing: str = ""  # the module that was being imported, if importing it might be enough to warm this
    program: str = ""  # see `fingerprints.program_digest`
    ingredients: dict[str, dict[str, str]] | None = None  # of `program`
    stored: tuple[str, str] | None = None  # the `Provenance.identity` of its code, if a store has that
    settings: dict[str, str] | None = None  # the versions and settings that it compiled under
    named: tuple[Entry, ...] = ()  # entries that need no capture, plainest first
    captured: tuple[Entry, ...] = ()  # entries with ever deeper captures, which are in the spool
    problem: str = ""  # why there is no deeper capture, or no entry at all
    after: tuple[str, ...] = ()  # the functions that had given its callees their flags
    paths: tuple[str, ...] = ()  # the folders that its modules were imported from
    capture_paths: tuple[str, ...] = ()  # those that only `captured` needs
