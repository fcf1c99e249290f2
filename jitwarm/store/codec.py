"""Entries and hints as bytes.

Bundles carry these bytes, so a release that writes a new version must still decode the old versions.
"""

from __future__ import annotations

import hashlib
import hmac
import json
from typing import Any, NamedTuple

from jitwarm.core.entry import StoreEntry

_MAGIC = b"jitwarm"
_VERSION = 1
_DIGEST_AT = len(_MAGIC) + 1
_PAYLOAD_AT = _DIGEST_AT + 32
_SIGNED = 0x80  # in the version byte: a signature comes between the digest and the payload
_SIGNATURE_SIZE = 32
# What decoding raises for bytes that have the right checksum but the wrong structure.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)

STAYS_HERE = "local "
"""A hint whose topic starts with this goes into no bundle and no remote."""


class Hint(NamedTuple):
    """A few recent JSON values on one topic, newest first. Correctness never depends on a hint."""

    topic: str
    values: list[Any]


Record = StoreEntry | Hint
"""What one file of a store holds."""


class DamageError(ValueError):
    """Bytes that cannot be decoded. The message completes the sentence "it is ..."."""


def is_name(text: object) -> bool:
    """Whether this can be a key, a variant or a hint's name, and so is safe in a path."""
    return isinstance(text, str) and len(text) == 32 and not text.strip("0123456789abcdef")


def hint_name(topic: str) -> str:
    return hashlib.sha256(topic.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def seal(name: str, payload: bytes, secret: bytes = b"") -> bytes:
    """Add a version, a checksum and, with a `secret`, a signature. Both cover `name`, so a renamed file is refused."""
    digest = _digest(name, payload)
    if secret:
        return b"".join((_MAGIC, bytes([_VERSION | _SIGNED]), digest, _signature(digest, secret), payload))
    return b"".join((_MAGIC, bytes([_VERSION]), digest, payload))


def unseal(name: str, data: bytes, secret: bytes = b"") -> memoryview:
    """Check and strip the seal. With a `secret` the bytes must be signed with it; without, a signature is ignored."""
    if len(data) < _PAYLOAD_AT or not data.startswith(_MAGIC):
        raise DamageError("cut short, or not written by jitwarm")
    if (version := data[len(_MAGIC)] & ~_SIGNED) != _VERSION:
        raise DamageError(f"in format {version}; this release reads format {_VERSION}")
    start = _PAYLOAD_AT + (_SIGNATURE_SIZE if data[len(_MAGIC)] & _SIGNED else 0)
    digest, signature, payload = data[_DIGEST_AT:_PAYLOAD_AT], data[_PAYLOAD_AT:start], memoryview(data)[start:]
    if _digest(name, payload) != digest:
        raise DamageError("damaged: its checksum does not match")
    if secret and not hmac.compare_digest(signature, _signature(digest, secret)):
        raise DamageError("not signed with this JITWARM_SECRET; export or push the store with that secret set")
    return payload


def _signature(digest: bytes, secret: bytes) -> bytes:
    return hmac.digest(secret, b"record " + digest, "sha256")


def _digest(name: str, payload: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(name.encode() + b"\0")
    digest.update(payload)
    return digest.digest()


def encode_entry(entry: StoreEntry, secret: bytes = b"") -> bytes:
    if not all(map(is_name, (entry.key, entry.variant, *(name for pair in entry.needs for name in pair)))):
        raise ValueError("keys and variants are 32 lower-case hexadecimal digits")
    sizes = {name: len(blob) for name, blob in entry.blobs.items()}
    head = json.dumps({"meta": entry.meta, "blobs": sizes}, separators=(",", ":")).encode()
    payload = b"".join((len(head).to_bytes(4, "big"), head, *entry.blobs.values()))
    return seal(entry.key + entry.variant, payload, secret)


def decode_entry(key: str, variant: str, data: bytes, secret: bytes = b"") -> StoreEntry:
    payload = unseal(key + variant, data, secret)
    at = 4 + int.from_bytes(payload[:4], "big")
    try:
        head = json.loads(bytes(payload[4:at]))
        blobs = {}
        for name, size in head["blobs"].items():
            blobs[name] = bytes(payload[at : at + size])
            at += size
        entry = StoreEntry(key, variant, head["meta"], blobs)
        sound = at == len(payload) and all(is_name(name) for pair in entry.needs for name in pair)
    except _MALFORMED:
        sound = False
    if not sound:
        raise DamageError("not a well-formed entry")
    return entry


def name_of(record: Record) -> str:
    return record.key if isinstance(record, StoreEntry) else hint_name(record.topic)


def decode(name: str, variant: str, data: bytes, secret: bytes = b"") -> Record:
    """An entry, or with no variant a hint."""
    return decode_entry(name, variant, data, secret) if variant else decode_hint(name, data, secret)


def encode_hint(hint: Hint, secret: bytes = b"") -> bytes:
    return seal(hint_name(hint.topic), json.dumps(hint, separators=(",", ":")).encode(), secret)


def decode_hint(name: str, data: bytes, secret: bytes = b"") -> Hint:
    payload = unseal(name, data, secret)
    try:
        hint = Hint(*json.loads(bytes(payload)))
        sound = hint_name(hint.topic) == name and isinstance(hint.values, list)
    except _MALFORMED:
        sound = False
    if not sound:
        raise DamageError("not a well-formed hint")
    return hint
