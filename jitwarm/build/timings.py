"""The timings that a recording keeps beside a manifest: what was compiled, what needed what, and for how long.

They are only ever used to guess what to compile early. A file that is missing, stale or damaged costs speed alone.
"""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from jitwarm.core.faults import tolerate
from jitwarm.core.request import Flags
from jitwarm.manifest.model import Entry, Manifest, Signature
from jitwarm.manifest.yaml import render

VERSION = 1

Name = tuple[object, ...]
"""Equal for the same compile in any recording."""


class Compile(NamedTuple):
    """One signature of a function, of one of its callees, or of one of Numba's helpers."""

    function: str  # this and `signature` are as an event has them
    signature: str
    seconds: float  # without those of `callees`
    callees: tuple[Name, ...] = ()
    entry: Entry | None = None  # how to find it, with this one signature
    imported_by: str = ""  # the module whose import compiles it
    flags: Flags | None = None  # those that it inherited as a callee; None if Python called it
    contested: bool = False  # a later caller would have given it other flags

    @property
    def name(self) -> Name:
        return self.function, self.signature, self.flags, self.entry and _listing(self.entry)


class Timings(NamedTuple):
    compiles: dict[Name, Compile]  # callees first
    routine_fastmath: dict[str, tuple[str, ...]]  # of those of Numba's routines whose callers disagreed about it

    def with_callees(self, names: Iterable[Name]) -> list[Name]:
        """These compiles and all that they need, callees first."""
        found = set(names)
        for name in reversed(self.compiles):
            if name in found:
                found.update(self.compiles[name].callees)
        return [name for name in self.compiles if name in found]

    def names_for(self, signatures: Iterable[tuple[Entry, str]]) -> list[Name]:
        """The compiles of these signatures of these entries."""
        listed = {_listing(replace(entry, signatures=(Signature(text),))) for entry, text in signatures}
        return [name for name in self.compiles if name[-1] in listed]

    def needed_by(self, modules: Iterable[str], entries: Iterable[Entry]) -> Timings:
        """Only what importing these modules and warming these entries will compile."""
        modules = set(modules)
        roots = [name for name, each in self.compiles.items() if each.imported_by in modules]
        roots += self.names_for((each, one.text) for each in entries for one in each.signatures)
        return self._replace(compiles={name: self.compiles[name] for name in self.with_callees(roots)})


def _listing(entry: Entry) -> tuple[str, ...]:
    script, capture = (path and os.path.realpath(path) for path in (entry.script, entry.capture))
    return *replace(entry, script=script, capture=capture).identity, entry.signatures[0].text


def combine(parts: Iterable[Timings]) -> Timings:
    """Where several have the same compile, the first one's stands."""
    combined = Timings({}, {})
    for part in parts:
        for name, each in part.compiles.items():
            combined.compiles.setdefault(name, each)
        for routine, fastmath in part.routine_fastmath.items():
            combined.routine_fastmath.setdefault(routine, fastmath)
    return combined


def of_manifest(manifest: Manifest) -> Timings:
    """Those beside each of its files."""
    return combine(read(path_for(file)) for file in manifest.files)


def path_for(manifest: str) -> str:
    return os.path.splitext(os.path.abspath(manifest))[0] + ".timings.json"


def read(path: str) -> Timings:
    """Empty if the file cannot be read, or is of another version."""
    damage = OSError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError
    with tolerate(*damage), io.open(path, "rb") as file:
        if (data := json.load(file))["version"] == VERSION:
            routines = {name: tuple(map(str, flags)) for name, flags in data["routine_fastmath"].items()}
            return Timings(_compiles(data["compiles"], os.path.dirname(path)), routines)
    return Timings({}, {})


def _compiles(lines: list[dict[str, Any]], folder: str) -> dict[Name, Compile]:
    """A callee is the position of an earlier line, so the compiles cannot form a circle."""
    found: dict[Name, Compile] = {}
    names: list[Name] = []
    for line in lines:
        flags = line.get("flags")
        each = Compile(
            str(line["function"]),
            str(line["signature"]),
            max(0.0, float(line["seconds"])),
            tuple(names[position] for position in line.get("callees", ())),
            _entry(line["entry"], folder) if "entry" in line else None,
            str(line.get("imported_by", "")),
            flags and tuple((name, tuple(value) if name == "fastmath" else value) for name, value in flags.items()),
            bool(line.get("contested")),
        )
        names.append(each.name)
        found.setdefault(names[-1], each)
    return found


def _entry(fields: dict[str, Any], folder: str) -> Entry:
    script, capture = (fields.get(key) and os.path.join(folder, fields[key]) for key in ("script", "capture"))
    return Entry(
        str(fields["function"]),
        (Signature(str(fields["signatures"][0])),),
        closure=fields.get("closure"),
        options=fields.get("options"),
        defaults=tuple(fields["defaults"]) if "defaults" in fields else None,
        script=script,
        capture=capture,
        fails=bool(fields.get("fails")),
    )


def text_of(timings: Timings, folder: str) -> str:
    """JSON with one compile to a line. Paths are relative to `folder`."""
    positions = {name: position for position, name in enumerate(timings.compiles)}
    lines = []
    for each in timings.compiles.values():
        fields = each._asdict() | {
            "callees": sorted(positions[name] for name in each.callees),
            "entry": each.entry and render.entry_fields(replace(each.entry, after=()), folder),
            "flags": each.flags and dict(each.flags),
        }
        given = {key: value for key, value in fields.items() if value}
        lines.append(json.dumps(given | {"seconds": round(each.seconds, 2)}))
    routines, compiles = json.dumps(timings.routine_fastmath, sort_keys=True), ",\n".join(lines)
    return f'{{"version": {VERSION}, "routine_fastmath": {routines}, "compiles": [\n{compiles}\n]}}\n'
