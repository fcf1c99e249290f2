"""Bundles: entries and hints in one file, to carry between stores.

Users keep bundles, so every release must open every earlier version. docs/store-upkeep.md describes the format.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from jitwarm.core import faults
from jitwarm.core.entry import Pair, StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.store import codec
from jitwarm.store.codec import DamageError, Hint
from jitwarm.store.disk import Store
from jitwarm.store.upkeep import require_writable

_VERSION = 1
_FIRST_LINE = re.compile(rb"jitwarm bundle (\d{1,9})\n")
_RECORD_LINE = re.compile(rb"(?:entry ([0-9a-f]{32}) ([0-9a-f]{32})|hint ([0-9a-f]{32})) (\d{1,18})\n")
_LONGEST_LINE = 100
_DIGEST_SIZE = 32
_CHUNK = 1 << 20


def export(store: Store, file: str | os.PathLike[str], pairs: Iterable[Pair] | None = None) -> int:
    """Write the whole store, or `pairs` and what they need, to a bundle. Return the number of entries.

    Entries that are damaged or missing are left out.
    """
    target = os.path.realpath(file)
    partial = f"{target}.{os.urandom(4).hex()}.partial"
    try:
        if os.path.exists(file) and not os.path.isfile(file):  # a pipe or a device must not be replaced
            with open(file, "wb") as stream:
                return _write(store, stream, pairs)
        with open(partial, "xb") as stream:
            count = _write(store, stream, pairs)
        os.replace(partial, target)
    except OSError as error:
        faults.expected(error)
        raise StoreError(printable(f"cannot write the bundle {os.fspath(file)}: {error.strerror}")) from None
    finally:
        with tolerate(OSError):
            os.unlink(partial)
    return count


def import_(store: Store, file: str | os.PathLike[str]) -> int:
    """Check a whole bundle, then add it to the store. Return the number of entries that it holds."""
    try:
        with open(file, "rb") as stream:
            return _read(store, stream, os.fspath(file))
    except OSError as error:
        faults.expected(error)
        raise StoreError(printable(f"cannot read the bundle {os.fspath(file)}: {error.strerror or error}")) from None


def pack(store: Store, pairs: Iterable[Pair] | None) -> bytes:
    """`export`, into memory."""
    stream = io.BytesIO()
    _write(store, stream, pairs)
    return stream.getvalue()


def unpack(store: Store, data: bytes) -> int:
    """`import_`, from memory."""
    return _read(store, io.BytesIO(data), "the data received")


def _write(store: Store, stream: BinaryIO, pairs: Iterable[Pair] | None) -> int:
    digest = hashlib.sha256()

    def put(data: bytes) -> None:
        digest.update(data)
        stream.write(data)

    put(b"jitwarm bundle %d\n" % _VERSION)
    count = 0
    for item in _select(store, pairs):
        if isinstance(item, StoreEntry):
            label, data = f"entry {item.key} {item.variant}", codec.encode_entry(item)
            count += 1
        else:
            label, data = f"hint {codec.hint_name(item.topic)}", codec.encode_hint(item)
        put(f"{label} {len(data)}\n".encode())
        put(data)
    stream.write(digest.digest())
    return count


def _select(store: Store, pairs: Iterable[Pair] | None) -> Iterator[StoreEntry | Hint]:
    if pairs is None:
        chosen = {(file.name, file.variant) for file in store.folder.files() if file.kind == "entry"}
    else:
        chosen = store.with_needs(pairs)
    for pair in sorted(chosen):
        if entry := store.peek(*pair):
            yield entry
    keys = {key.encode() for key, _ in chosen}
    for file in sorted(store.folder.hint_files()):
        try:
            data = store.folder.read(file.path)
            hint = codec.decode_hint(file.name, data)
        except (OSError, DamageError) as error:
            faults.expected(error)
            continue
        # Part of a store should not tell its receiver about the rest.
        if pairs is None or keys.intersection(re.findall(rb"\b[0-9a-f]{32}\b", data)):
            yield hint


def _read(store: Store, stream: BinaryIO, name: str) -> int:
    try:
        start, end = _check_whole(stream)
        count = sum(isinstance(item, StoreEntry) for item in _items(stream, start, end))
        for item in _items(stream, start, end):
            _add(store, item)
    except DamageError as error:
        raise StoreError(printable(f"cannot import {name}: {error}")) from None
    return count


def _check_whole(stream: BinaryIO) -> tuple[int, int]:
    """Check the version and the checksum, and return where the records start and end."""
    if not stream.seekable():
        raise DamageError("it is a pipe, and a bundle is checked before it is used; save it to a file first")
    first = _FIRST_LINE.fullmatch(stream.readline(_LONGEST_LINE))
    if first is None:
        raise DamageError("it is not a jitwarm bundle")
    if (version := int(first[1])) != _VERSION:
        raise DamageError(f"it is a version {version} bundle and this release reads up to {_VERSION}; upgrade jitwarm")
    end = stream.seek(0, os.SEEK_END) - _DIGEST_SIZE
    stream.seek(0)
    digest = hashlib.sha256()
    for at in range(0, end, _CHUNK):
        digest.update(stream.read(min(_CHUNK, end - at)))
    if digest.digest() != stream.read(_DIGEST_SIZE):
        raise DamageError("it is damaged or cut short: its checksum does not match")
    return first.end(), end


def _items(stream: BinaryIO, start: int, end: int) -> Iterator[StoreEntry | Hint]:
    stream.seek(start)
    while (at := stream.tell()) < end:
        line = _RECORD_LINE.fullmatch(stream.readline(_LONGEST_LINE))
        if line is None or int(line[4]) > end - stream.tell():
            raise DamageError(f"the record at byte {at} is malformed")
        key, variant, hint, size = (part.decode() for part in line.groups(b""))
        data = stream.read(int(size))
        try:
            yield codec.decode_hint(hint, data) if hint else codec.decode_entry(key, variant, data)
        except DamageError as error:
            raise DamageError(f"the record at byte {at} is {error}") from None


def _add(store: Store, item: StoreEntry | Hint) -> None:
    if isinstance(item, Hint):
        for value in reversed(item.values):
            store.remember(item.topic, value)
    elif store.read(item.key, item.variant) is None and not store.write(item):
        require_writable(store)
        raise StoreError(printable(f"cannot write to the store {store.path}, so the import is incomplete"))
