"""A recording's files: naming each new capture, and writing without losing what another recorder wrote."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from jitwarm.core import faults, settings
from jitwarm.core.digests import digest
from jitwarm.core.errors import Fault, ManifestError
from jitwarm.core.faults import tolerate
from jitwarm.manifest import loader
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import capture, listing
from jitwarm.recording.seen import Seen
from jitwarm.store import locks


def existing_folder(path: str) -> str:
    """The nearest folder above `path` that exists."""
    folder = os.path.dirname(path)
    return folder if os.path.exists(folder) else existing_folder(folder)


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Let one recorder at a time read and rewrite the manifest at `path`.

    The lock is on the folder, because the manifest is replaced by a rename and a lock file would be left behind.
    """
    with ExitStack() as stack:
        if sys.platform == "win32":  # Windows cannot lock a folder
            stack.enter_context(
                locks.hold(
                    os.path.join(tempfile.gettempdir(), "jitwarm-record.lock"),
                    digest(os.path.realpath(path)),
                    settings.lock_timeout(),
                )
            )
        else:
            import fcntl

            with tolerate(OSError):  # some network file systems cannot lock a folder
                folder = os.path.dirname(os.path.realpath(path))
                os.makedirs(folder, exist_ok=True)
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # closing is not enough after a fork
        yield


def capture_paths(
    new: Sequence[tuple[Seen, Entry]], listed: Manifest, broken: Collection[Entry], manifest: str
) -> dict[str, str]:
    """Where beside `manifest` each new capture goes, by its path in the spool.

    A capture that replaces a stale or damaged one takes over its path, so the entry is repaired and not duplicated.
    """
    folder = capture.folder_for(manifest)
    groups: dict[str, list[tuple[Seen, Entry]]] = {}
    for seen, entry in new:
        groups.setdefault(entry.capture or "", []).append((seen, entry))
    free = [entry for entry in broken if os.path.dirname(entry.capture or "") == os.path.realpath(folder)]
    taken = {os.path.basename(entry.capture or "") for entry in listed.entries}
    taken |= {name for name in _files_in(folder) if not capture.head_of(os.path.join(folder, name))}
    paths = {}
    for path, group in groups.items():
        seen, entry = group[0]
        texts = {each.signatures[0].text for _, each in group}
        stem = re.sub(r"\W+", "-", entry.function.replace("<locals>", "")).strip("-")[-60:]
        own = f"{stem}-{seen.program[:10]}"
        fitting = [old for old in free if _can_replace(entry, texts, old)]
        if old := max(fitting, key=lambda old: own in (old.capture or ""), default=None):
            free = [each for each in free if each.capture != old.capture]
            name = os.path.basename(old.capture or "")
        else:
            names = (f"{own}{f'-{number}' if number else ''}.capture" for number in range(len(taken) + 1))
            name = next(name for name in names if name not in taken)
        taken.add(name)
        paths[path] = os.path.join(folder, name)
    return paths


def _can_replace(new: Entry, texts: set[str], old: Entry) -> bool:
    """Whether `new` may take over the capture of `old`. Not if other signatures of `old` refer to objects in it."""
    others = set(listing.texts(old)) - texts
    scripts = {each.script and os.path.realpath(each.script) for each in (old, new)}
    is_same = old.function == new.function and len(scripts) == 1 and not texts.isdisjoint(listing.texts(old))
    return is_same and not any("captured:" in text for text in others)


def read(path: str) -> bytes:
    try:
        with io.open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def looks_like_a_manifest(path: str) -> bool:
    """Whether a file that does not load is empty, or lists things to warm and has mostly a manifest's keys."""
    text = read(path).decode("utf-8-sig", errors="replace")
    keys = re.findall(r"(?m)^(?!x-)([\w-]+) *:", text)
    lists_work = not {"functions", "imports", "workloads"}.isdisjoint(keys)
    return not text.strip() or (lists_work and 2 * sum(key in loader.KEYS for key in keys) > len(keys))


def may_hold_timings(path: str) -> bool:
    """Whether `path` may be overwritten with timings: it holds timings, even damaged ones, or is empty or missing."""
    return not os.path.isdir(path) and (b'"routine_fastmath"' in (content := read(path)) or not content.strip())


def _files_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def write_all(files: Mapping[str, bytes]) -> None:
    """Each file is replaced whole, or not at all."""
    for path, content in files.items():
        partial = f"{path}.{os.getpid()}.partial"
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with io.open(partial, "wb") as file:
                file.write(content)
            with tolerate(FileNotFoundError):
                shutil.copymode(path, partial)
            os.replace(partial, path)
        except OSError as error:
            faults.expected(error)
            with tolerate(OSError):
                os.unlink(partial)
            raise ManifestError([Fault(path, 0, f"cannot write it: {error.strerror}")]) from None


def delete_unused_captures(manifest: str) -> None:
    folder = capture.folder_for(manifest)
    # m.yaml and m.yml share one folder.
    names = manifest, *(folder.removesuffix("captured") + suffix for suffix in ("yaml", "yml"))
    sharing = [name for name in names if os.path.isfile(name)]
    with tolerate(ManifestError):
        used = {os.path.basename(each.capture or "") for each in loader.load(sharing).entries}
        for path in (os.path.join(folder, name) for name in _files_in(folder) if name not in used):
            if path.endswith(".capture") and capture.head_of(path):
                os.unlink(path)
    with tolerate(OSError):
        os.rmdir(folder)
