"""What a start needs to know of its manifests. The store keeps that, so that a start need not read them."""

from __future__ import annotations

import binascii
import functools
import hashlib
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict, TypeVar

from jitwarm.core import settings, urls
from jitwarm.core.digests import digest
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.paths import is_saved_since, shortened
from jitwarm.store.codec import STAYS_HERE
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from jitwarm.manifest.model import Entry, Manifest, Named, Workload

    _Item = TypeVar("_Item", Entry, Workload, Named)

FORMAT = 1
"""Of `Summary`, and of the classes in `manifest.model`, whose pickles an outline holds."""

_STORE_KEY = re.compile(rb"""^store:[ \t]*["']?([^\s"'#]+)""", re.MULTILINE)
_LARGEST_FILE = 2**26  # no manifest may be as large


class Summary(TypedDict):
    files: dict[str, str]  # each with its digest, the included ones too
    store: str | None
    sources: list[str]
    paths: list[str]
    assume_stable: list[str]
    has_workloads: bool
    needs: list[list[str]]  # for each entry, the modules that it names
    modules: list[str]  # those and the ones in `imports`, with the packages above them
    scripts: list[str]


class Outline:
    """The `summary` is plain data. Only `manifest()` imports the code that works with entries and signatures."""

    def __init__(self, summary: Summary, manifest: Callable[[], Manifest], topic: str = "") -> None:
        self.summary, self.manifest = summary, manifest
        self._topic = topic  # under which a store has yet to keep it

    @functools.cached_property
    def identity(self) -> str:
        """Changes with any of its files. It is empty if they cannot be read again, as a pipe cannot."""
        files = self.summary["files"]
        return digest(FORMAT, list(files.values())) if files and all(files.values()) else ""

    def keep(self, store: Store | None) -> None:
        if store is None or not self._topic or not self.identity or _may_hold_a_password(manifest := self.manifest()):
            return
        pickled = binascii.b2a_base64(pickle.dumps(_with_file_names(manifest, os.path.abspath))).decode()
        store.remember(self._topic, [self.summary, pickled], keep=1)


def recall(paths: Sequence[str]) -> Outline | None:
    """The outline that the store has for these manifests, unless one of them has changed."""
    with tolerate(StoreError):  # turning the store on reports it
        if path := settings.locate(None, _guess_store(paths)):
            for summary, pickled in Store(path).recall(_topic(paths)):
                is_unchanged = all(_file_digest(file) == known for file, known in summary["files"].items())
                is_its_store = settings.locate(None, summary["store"]) == path
                if is_unchanged and is_its_store and all(map(os.path.exists, summary["paths"])):
                    return Outline(summary, functools.partial(_unpickled, pickled))
    return None


def read(paths: Sequence[str]) -> Outline:
    """Raises `ManifestError`."""
    from jitwarm.manifest.loader import load

    started = time.time()
    manifest = load(paths)
    files = {file: _file_digest(file) for file in manifest.opened}
    if any(is_saved_since(file, started) for file in files):
        files = {}  # the digest may be of a later text than the one that was read
    return Outline(_summary(manifest, files), lambda: manifest, _topic(paths))


def of(manifest: Manifest) -> Outline:
    """One that no store keeps."""
    return Outline(_summary(manifest, {}), lambda: manifest)


def _summary(manifest: Manifest, files: dict[str, str]) -> Summary:
    from jitwarm.monitor.planned import PlannedCompiles

    planned = PlannedCompiles(manifest)
    return Summary(
        files=files,
        store=manifest.store,
        sources=list(manifest.sources),
        paths=list(manifest.paths),
        assume_stable=list(manifest.assume_stable),
        has_workloads=bool(manifest.workloads),
        needs=planned.needs,
        modules=sorted(planned.modules),
        scripts=sorted(planned.scripts),
    )


def _topic(paths: Sequence[str]) -> str:
    release = sys.modules["jitwarm"].__version__  # another may read the same text differently
    return f"{STAYS_HERE}outline {digest(FORMAT, release, list(map(os.path.abspath, paths)))}"


def _contents(path: str) -> bytes:
    with tolerate(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(min(os.path.getsize(path), _LARGEST_FILE))
    return b""


def _file_digest(path: str) -> str:
    """Of its text, and of all else that decides which folders its relative paths mean."""
    if not (text := _contents(path)):
        return ""
    folder = os.path.realpath(os.path.dirname(path))
    is_package, home = os.path.isfile(os.path.join(folder, "__init__.py")), b"~" in text and os.path.expanduser("~")
    return digest(hashlib.sha256(text).hexdigest(), folder, is_package, home)


def _guess_store(paths: Sequence[str]) -> str | None:
    """A manifest may name its own store, which then holds its outline. A wrong guess only finds no outline."""
    for path in paths:
        if found := _STORE_KEY.search(_contents(path)):
            folder = os.path.realpath(os.path.dirname(path))
            return os.path.normpath(os.path.join(folder, os.path.expanduser(os.fsdecode(found[1]))))
    return None


def _may_hold_a_password(manifest: Manifest) -> bool:
    """A store may be shared."""
    return any(each.command for each in manifest.workloads) or any(urls.shown(url) != url for url in manifest.sources)


def _unpickled(text: str) -> Manifest:
    return _with_file_names(pickle.loads(binascii.a2b_base64(text)), shortened)


def _with_file_names(manifest: Manifest, name: Callable[[str], str]) -> Manifest:
    """Messages name a manifest from the working folder, which need not be that of the build."""
    from dataclasses import replace

    def renamed(items: Sequence[_Item]) -> tuple[_Item, ...]:
        return tuple(replace(each, file=name(each.file)) for each in items)

    entries, imports, workloads = renamed(manifest.entries), renamed(manifest.imports), renamed(manifest.workloads)
    return replace(manifest, entries=entries, imports=imports, workloads=workloads)
