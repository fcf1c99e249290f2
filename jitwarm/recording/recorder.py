"""`record`: turn what a program compiled or loaded into a manifest."""

from __future__ import annotations

import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from jitwarm.core import faults, settings
from jitwarm.core.errors import Fault, ManifestError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.manifest import libraries, loader, writer
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import capture, find
from jitwarm.manifest.sighting import Sighting
from jitwarm.monitor import hub, patterns
from jitwarm.recording.choosing import choose
from jitwarm.recording.listener import Listener
from jitwarm.recording.spool import Spool


@dataclass
class Recording:
    """What `record` found. It is filled in when the block ends."""

    path: str
    entries: list[Entry] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # what the manifest cannot express, and why
    left_out: set[str] = field(default_factory=set)  # the functions that no pattern of `only` matched
    before: str = ""
    text: str = ""
    captures: dict[str, bytes] = field(default_factory=dict)  # those that are new or have changed, by path

    @property
    def changed(self) -> bool:
        return self.text != self.before or bool(self.captures)


@contextmanager
def record(path: str | os.PathLike[str], *, only: Iterable[str] = (), replace: bool = False) -> Iterator[Recording]:
    """Merge what this block compiles or loads, in any thread or child process, into the manifest at `path`."""
    only = patterns.checked(only, "only")
    recording, owner = Recording(os.path.abspath(path)), os.getpid()
    with spooling(recording.path, replace=replace) as seen:
        hub.attach(listener := Listener(seen))
        try:
            yield recording
        except BaseException as error:
            if not isinstance(error, SystemExit) or error.code:
                replace = replace and not is_worth_keeping(recording.path)
            raise
        finally:
            hub.detach(listener)
            if os.getpid() == owner:
                compose(recording, seen, only, replace=replace)
                write(recording, replace=replace)
                for problem in recording.problems:
                    logging.getLogger("jitwarm").warning("%s [not-recorded]", printable(problem))


@contextmanager
def spooling(path: str, *, replace: bool) -> Iterator[Spool]:
    """Have every process started from here on record. Refuses at once a manifest that could not be written later."""
    if os.path.isdir(path) or not os.access(_existing(os.path.dirname(os.path.abspath(path))), os.W_OK):
        raise ManifestError([Fault(path, 0, "cannot write a manifest here")])
    if path.endswith((".py", ".pyw", ".ipynb")):
        raise ManifestError([Fault(path, 0, "this is the name of a program; give the manifest one that ends in .yaml")])
    writer.merge(path, [], [], {}, [], replace=replace)
    folder, owner = tempfile.mkdtemp(prefix="jitwarm-record-"), os.getpid()
    outer = settings.spools()
    settings.put("RECORD", os.pathsep.join([*outer, folder]))
    try:
        yield Spool(folder)
    finally:
        settings.put("RECORD", os.pathsep.join(outer))
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


def is_worth_keeping(path: str) -> bool:
    """A program that failed has shown only a part of what it compiles, which must not replace a good manifest."""
    with tolerate(ManifestError):
        return bool(loader.load(path))
    return False


def _existing(folder: str) -> str:
    return folder if os.path.exists(folder) else _existing(os.path.dirname(folder))


def compose(recording: Recording, seen: Spool, only: Sequence[str], *, replace: bool) -> None:
    """Work out the new manifest. Writes nothing."""
    unique: dict[tuple[str, ...], Sighting] = {}
    for each in seen.read():
        known_as = each.function, *(entry.function for entry in each.candidates)
        if not only or any(patterns.matches(name, only) for name in known_as):
            key = each.function, each.signature, each.importing, each.program
            unique[key] = each._replace(after=tuple(sorted({*each.after, *unique.get(key, each).after})))
        else:
            recording.left_out.add(each.function)
    sightings = [unique[key] for key in sorted(unique)]
    recording.imports = sorted({each.importing for each in sightings} - {""})
    roots = sorted({root for each in sightings for root in each.roots})
    wanted = [each for each in sightings if not each.importing]
    chosen: list[tuple[Sighting, Entry]] = []
    for sighting, (entry, problem) in zip(wanted, choose(wanted, recording.imports, roots), strict=True):
        chosen += [(sighting, entry)] if entry else []
        recording.problems += [f"{sighting.function} {sighting.signature}: {problem}"] if problem else []
    names: dict[str, set[str]] = {}
    for sighting, entry in chosen:
        names.setdefault(sighting.function, set()).add(entry.function)
    for sighting, entry in chosen:
        after = tuple(sorted({name for label in sighting.after for name in names.get(label, ())}))
        recording.entries.append(_placed(entry, after, recording))
    modules = [*recording.imports, *(module for entry in recording.entries for module in find.modules(entry))]
    if replace:
        recording.before = _read(recording.path).decode(errors="replace")
    elif os.path.exists(recording.path):
        recording.before = writer.merge(recording.path, [], [], {}, [])  # as the writer reads it, in any encoding
    versions = libraries.installed(modules)
    recording.text = writer.merge(
        recording.path, recording.entries, recording.imports, versions, roots, replace=replace
    )


def _placed(entry: Entry, after: tuple[str, ...], recording: Recording) -> Entry:
    """Move the entry's capture, if it has one, from the spool to beside the manifest."""
    entry = replace(entry, after=after, file=recording.path)
    if entry.capture is None:
        return entry
    path = os.path.join(capture.folder_for(recording.path), os.path.basename(entry.capture))
    content = _read(entry.capture)
    if capture.head_of(_read(path)) != capture.head_of(content):
        recording.captures[path] = content
    return replace(entry, capture=path)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def write(recording: Recording, *, replace: bool) -> None:
    files = dict(recording.captures)
    if recording.text != recording.before or not os.path.exists(recording.path):
        files[os.path.realpath(recording.path)] = recording.text.encode()
    for path, content in files.items():
        partial = f"{path}.{os.getpid()}.partial"
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(partial, "wb") as file:
                file.write(content)
            with tolerate(FileNotFoundError):
                shutil.copymode(path, partial)
            os.replace(partial, path)
        except OSError as error:
            faults.expected(error)
            with tolerate(OSError):
                os.unlink(partial)
            raise ManifestError([Fault(path, 0, f"cannot write it: {error.strerror}")]) from None
    if replace and os.path.isdir(folder := capture.folder_for(recording.path)):
        used = {os.path.basename(entry.capture or "") for entry in loader.load(recording.path).entries}
        for name in os.listdir(folder):
            if name.endswith(".capture") and name not in used:
                os.unlink(os.path.join(folder, name))
        with tolerate(OSError):
            os.rmdir(folder)
