"""One top-level compile or load that the recorder saw, with the entries that might list it."""

from __future__ import annotations

from typing import NamedTuple

from jitwarm.core.request import Flags
from jitwarm.manifest.model import Entry


class Timed(NamedTuple):
    """One compile of a call tree. `build.timings.Compile` explains the fields, but here callees are keys."""

    key: str
    function: str
    signature: str
    seconds: float
    callees: frozenset[str]
    entry: Entry | None
    flags: Flags | None


class CallTree(NamedTuple):
    compiles: list[Timed]  # callees first
    contested: set[str]  # the keys of callees that have other flags than this tree asked for
    routine_fastmath: dict[str, tuple[str, ...]]  # likewise Numba's routines, with the fastmath flags they had


class Script(NamedTuple):
    """A module that no other process may import: see `Manifest.scripts`."""

    module: str
    file: str


class Remark(NamedTuple):
    """Something that the recording could not follow or, without `is_problem`, that the user should just know."""

    text: str
    is_problem: bool = True


class Seen(NamedTuple):
    function: str
    signature: str  # or a digest, if it holds text from the environment
    fails: bool = False
    wants_literals: bool = False  # only the first half of a call, which goes on to compile a signature with literals
    twin: str = ""  # the function or callee that needed an entry of its own beside an identical function's
    unstored: str = ""  # why no store can keep it
    importing: str = ""  # the module that was being imported, if importing it might be enough to warm this compile
    program: str = ""  # the digest of its `fingerprints.Program`
    ingredients: dict[str, dict[str, str]] | None = None  # of `program`
    stored: tuple[str, str] | None = None  # the `Provenance.identity` of its code, if a store has that
    settings: dict[str, str] | None = None  # the versions and settings that it compiled under
    named: tuple[Entry, ...] = ()  # entries that need no capture, plainest first
    captured: tuple[Entry, ...] = ()  # entries with ever deeper captures, which are in the spool
    problem: str = ""  # why there is no deeper capture, or no entry at all
    after: tuple[str, ...] = ()  # the functions that had set its callees' flags earlier
    paths: tuple[str, ...] = ()  # the folders that its modules were imported from
    capture_paths: tuple[str, ...] = ()  # the folders that only `captured` needs
    tree: CallTree | None = None
    callees: tuple[tuple[str, str], ...] = ()  # for a workload: the function and signature of each callee
