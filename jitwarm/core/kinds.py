"""The ordinary ways in which an argument differs from one call to the next, and so needs other code."""

from __future__ import annotations

from collections.abc import Iterable

KINDS = "readonly", "layout", "precision", "integers"
INTEGERS = "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"

_PAIRS = ("float32", "float64"), ("complex64", "complex128"), ("int32", "int64"), ("uint32", "uint64")
_OTHER_DTYPE = {
    "precision": {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])},
    "integers": {"float32": "int64", "float64": "int64"} | dict.fromkeys(INTEGERS, "float64"),
}


def checked(kinds: Iterable[str]) -> list[str]:
    """Raises `ValueError` for a kind that does not exist."""
    found = [kinds] if isinstance(kinds, str) else list(kinds)
    if unknown := [each for each in found if each not in KINDS]:
        raise ValueError(f"vary has no kind {unknown[0]!r}: choose from {', '.join(KINDS)}")
    return found


def other_dtype(kind: str, name: str) -> str | None:
    """The name of the dtype that replaces the dtype `name` in this kind of variation, if any does."""
    return _OTHER_DTYPE.get(kind, {}).get(name)
