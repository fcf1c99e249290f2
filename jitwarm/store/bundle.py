"""Bundles: entries and hints in one file, to carry between stores.

Users keep bundles, so every release must open every earlier version. docs/formats.md describes the format.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from jitwarm.core import faults, settings, urls
from jitwarm.core.entry import Pair, StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.store import codec, scan, trust, upkeep
from jitwarm.store.codec import DamageError, Record
from jitwarm.store.disk import Store
from jitwarm.store.folder import create

_VERSION = 1
_FIRST_LINE = re.compile(rb"jitwarm bundle (\d{1,9})\n")
_RECORD_LINE = re.compile(rb"(?:entry ([0-9a-f]{32}) ([0-9a-f]{32})|hint ([0-9a-f]{32})) (\d{1,18})\n")
_LONGEST_LINE = 100
_DIGEST_SIZE = 32
_CHUNK = 1 << 20


class Place(NamedTuple):
    """Where a record is in a bundle. A hint has no variant."""

    name: str
    variant: str
    line_at: int
    data_at: int
    size: int

    def read(self, stream: BinaryIO, secret: bytes = b"") -> Record:
        stream.seek(self.data_at)
        try:
            return codec.decode(self.name, self.variant, stream.read(self.size), secret)
        except DamageError as error:
            raise DamageError(f"the record at byte {self.line_at} is {error}") from None


def export(store: Store, file: str | os.PathLike[str], pairs: Iterable[Pair] | None = None) -> int:
    """Write the whole store, or `pairs` and what they need, to a bundle. Return the number of entries.

    Entries that are damaged or missing are left out. The rest are signed if JITWARM_SECRET is set.
    """
    _refuse_url(file, "push")
    target, secret = os.path.realpath(file), settings.secret()
    partial = f"{target}.{os.urandom(4).hex()}.partial"
    try:
        if os.path.exists(file) and not os.path.isfile(file):  # a pipe or a device must not be replaced
            with io.open(file, "wb") as stream:
                return _write(scan.records(store, pairs), stream, secret)
        with io.open(create(partial), "wb") as stream:
            count = _write(scan.records(store, pairs), stream, secret)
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
    _refuse_url(file, "pull")
    secret = settings.secret()
    try:
        with open_trusted(os.fspath(file), secret) as stream:
            return _read(store, stream, os.fspath(file), secret)
    except OSError as error:
        faults.expected(error)
        raise StoreError(printable(f"cannot read the bundle {os.fspath(file)}: {error.strerror or error}")) from None


def open_trusted(path: str, secret: bytes) -> BinaryIO:
    """Open a bundle. With no `secret` to check signatures, refuse a file that anyone could have written."""
    try:
        if not secret:
            trust.check_file(path)
    except trust.UntrustedError as error:
        raise OSError(error.with_cures(os.path.realpath(path), trust.SIGN_IT)) from None
    return io.open(path, "rb")


def _refuse_url(file: str | os.PathLike[str], command: str) -> None:
    if urls.is_url(name := os.fspath(file)):
        raise settings.SettingError(
            f"a bundle is a file, not a URL such as {urls.shown(name)}; for a remote, use `jitwarm store {command}`"
        )


def pack(store: Store, pairs: Iterable[Pair] | None) -> bytes:
    """`export`, into memory and unsigned, for another process of the same program."""
    return encode(scan.records(store, pairs))


def unpack(store: Store, data: bytes) -> int:
    """`import_`, from memory."""
    return _read(store, io.BytesIO(data), "the data received", b"")


def encode(records: Iterable[Record]) -> bytes:
    stream = io.BytesIO()
    _write(records, stream, b"")
    return stream.getvalue()


def decode(data: bytes) -> list[Record]:
    """The records of a bundle in memory. Raises `DamageError`."""
    stream = io.BytesIO(data)
    return [place.read(stream) for place in places(stream)]


def _write(records: Iterable[Record], stream: BinaryIO, secret: bytes) -> int:
    digest = hashlib.sha256()

    def put(data: bytes) -> None:
        digest.update(data)
        stream.write(data)

    put(b"jitwarm bundle %d\n" % _VERSION)
    count = 0
    for record in records:
        if isinstance(record, StoreEntry):
            label, data = f"entry {record.key} {record.variant}", codec.encode_entry(record, secret)
            count += 1
        else:
            label, data = f"hint {codec.hint_name(record.topic)}", codec.encode_hint(record, secret)
        put(f"{label} {len(data)}\n".encode())
        put(data)
    stream.write(digest.digest())
    return count


def _read(store: Store, stream: BinaryIO, name: str, secret: bytes) -> int:
    try:
        _check_whole(stream)
        found = list(places(stream))
        # This checks all the records before any is added.
        count = sum(isinstance(place.read(stream, secret), StoreEntry) for place in found)
        for place in found:
            upkeep.add(store, place.read(stream, secret))
    except DamageError as error:
        raise StoreError(printable(f"cannot import {name}: {error}")) from None
    return count


def _extent(stream: BinaryIO) -> tuple[int, int]:
    """Check the version, and return where the records start and end."""
    if not stream.seekable():
        raise DamageError("it is a pipe, and a bundle is checked before it is used; save it to a file first")
    stream.seek(0)
    first = _FIRST_LINE.fullmatch(stream.readline(_LONGEST_LINE))
    if first is None:
        raise DamageError("it is not a jitwarm bundle")
    if (version := int(first[1])) != _VERSION:
        raise DamageError(f"it is a version {version} bundle and this release reads up to {_VERSION}; upgrade jitwarm")
    return first.end(), stream.seek(0, os.SEEK_END) - _DIGEST_SIZE


def _check_whole(stream: BinaryIO) -> None:
    _, end = _extent(stream)
    stream.seek(0)
    digest = hashlib.sha256()
    for at in range(0, end, _CHUNK):
        digest.update(stream.read(min(_CHUNK, end - at)))
    if digest.digest() != stream.read(_DIGEST_SIZE):
        raise DamageError("it is damaged or cut short: its checksum does not match")


def places(stream: BinaryIO) -> Iterator[Place]:
    """Find the records without reading them. Each has a checksum of its own."""
    at, end = _extent(stream)
    while at < end:
        stream.seek(at)
        line = _RECORD_LINE.fullmatch(stream.readline(_LONGEST_LINE))
        if line is None or int(line[4]) > end - stream.tell():
            raise DamageError(f"the record at byte {at} is malformed")
        key, variant, hint, size = (part.decode() for part in line.groups(b""))
        place = Place(key or hint, variant, at, stream.tell(), int(size))
        yield place
        at = place.data_at + place.size
