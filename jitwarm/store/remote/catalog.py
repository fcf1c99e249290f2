"""The names and formats of a remote's files.

A pack is a bundle that is named after its own digest. Its catalog is one signed line that gives that name and lists
the keys inside. The index is all the catalogs in one file, so that a reader needs one request and no listing.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import re
import time
from collections.abc import Iterable
from typing import NamedTuple

from jitwarm.core.errors import StoreError
from jitwarm.store import codec
from jitwarm.store.codec import DamageError, Hint, Record

INDEX = "jitwarm.index"
CATALOGS = "catalogs"
PACKS = "packs"
PACK_NAME = re.compile(r"packs/[0-9a-f]{64}\.bundle")
CATALOG_NAME = re.compile(r"catalogs/[0-9a-f]{64}\.catalog")
PARTIAL_NAME = re.compile(r"[0-9a-f]{16}\.partial")
_VERSION = 1
_UNSIGNED = b"-"


class Catalog(NamedTuple):
    pack: str  # the pack's file name
    pushed: float  # in seconds since the epoch
    names: list[str]  # the keys of the pack's entries, or the names of its hints
    has_hints: bool
    is_signed: bool  # with the reader's secret
    file: str


def pack_name(pack: bytes) -> str:
    return f"{PACKS}/{hashlib.sha256(pack).hexdigest()}.bundle"


def catalog_name(line: bytes) -> str:
    return f"{CATALOGS}/{hashlib.sha256(line).hexdigest()}.catalog"


def encode(pack: str, records: list[Record], secret: bytes) -> bytes:
    """`records` are all entries or all hints."""
    kind = "hints" if isinstance(records[0], Hint) else "entries"
    names = sorted(set(map(codec.name_of, records)))
    data = {"version": _VERSION, "pack": pack, "pushed": time.time(), "kind": kind, "names": names}
    body = json.dumps(data, separators=(",", ":")).encode()
    return b" ".join((_signature(body, secret) if secret else _UNSIGNED, body))


def decode(line: bytes, secret: bytes) -> Catalog:
    signature, _, body = line.partition(b" ")
    try:
        data = json.loads(body)
        is_signed = hmac.compare_digest(signature, _signature(body, secret))
        if data["version"] == _VERSION and PACK_NAME.fullmatch(data["pack"]):
            names = [str(name) for name in data["names"]]
            has_hints = data["kind"] == "hints"
            return Catalog(data["pack"], float(data["pushed"]), names, has_hints, is_signed, catalog_name(line))
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
        raise DamageError(f"a line of {INDEX} is damaged") from error
    raise DamageError(f"a line of {INDEX} is damaged, or is from a later release")


def has_signature(line: bytes) -> bool:
    """Whether a catalog is signed with any secret."""
    return re.match(rb"[0-9a-f]{64} ", line) is not None


def _signature(body: bytes, secret: bytes) -> bytes:
    return hmac.new(secret, body, "sha256").hexdigest().encode()


def encode_index(lines: Iterable[bytes]) -> bytes:
    return b"\n".join((b"jitwarm index %d" % _VERSION, *sorted(lines), b""))


def decode_index(data: bytes) -> list[bytes]:
    first, *lines = data.splitlines() or [b""]
    if (found := re.fullmatch(rb"jitwarm index (\d{1,9})", first)) is None:
        raise DamageError(f"{INDEX} is damaged, or is not jitwarm's")
    if (version := int(found[1])) != _VERSION:
        raise StoreError(f"its index has version {version} and this release reads up to {_VERSION}; upgrade jitwarm")
    return lines
