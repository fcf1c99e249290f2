"""The one hash that keys, variants and names are made with."""

from __future__ import annotations

import hashlib


def digest(*parts: object) -> str:
    """32 hex digits for values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]
