"""What the store keeps for one compiled signature."""

from __future__ import annotations

import zlib
from typing import NamedTuple, TypedDict

from jitwarm.core.redaction import name_digest

Pair = tuple[str, str]
"""An entry's key and its variant, which together name it."""


class EntryMeta(TypedDict, total=False):
    """JSON data about an entry's code. The entry of a ufunc's wrapper has only some of these."""

    function: str
    signature: str
    returns: str  # the inferred return type, as a manifest spells it
    kind: str  # the same as `Event.kind`
    data: list[str]  # the closure variables in its key that hold arrays or long tuples
    target: str
    machine: str  # the name, for display
    machine_identity: str
    helper: bool  # one of Numba's own functions
    seconds: float  # how long the compile took
    needs: list[Pair]  # the entries that must load before this entry

    graph: str  # digest of the key's graph, extended by what the compile turned out to use
    state: str  # digest of that graph and of the exact callees that the code was compiled with
    asked: list[str] | None  # the names that the compile looked up in Numba's registries; None if unknown
    declined: list[str]  # the extensions' templates that turned down every call in this code
    assumed: list[str]  # the names that `assume_stable` exempted from the checks
    assumed_by_pattern: list[str]  # the part of `assumed` that comes from this function, and not from a callee
    helpers: dict[str, str]  # by Numba's helper in the code: the digest of its settings, or "" if they are the key's
    exclusive: bool  # the code has state of its own, so only one function in a process can use it
    copy: int  # identical functions that cannot share code each take the first copy that is free
    within: list[str]  # the keys of the callers that the code calls back, as in mutual recursion
    follows_others: bool  # earlier compiles gave flags, such as fastmath, to some of its callees
    threads: bool  # compiling it starts Numba's thread pool
    literals: list[int]  # there is no code: the compiler asked for the values of these arguments
    error: str  # there is no code: the compiler raised an error of this class
    symbol: str  # of a ufunc's wrapper


def history_topic(function: str, signature: str) -> str:
    """The topic under which the store lists a signature's latest entries, so they can be found without a key."""
    return f"entries of {name_digest(function)}{name_digest(signature)}"


def compress(data: bytes) -> bytes:
    """For the blobs that repeat the long names of all their callees. A blob is unpacked only when it is needed."""
    return zlib.compress(data, 3)


class StoreEntry(NamedTuple):
    key: str
    variant: str
    meta: EntryMeta
    blobs: dict[str, bytes]

    @property
    def has_code(self) -> bool:
        return "literals" not in self.meta and "error" not in self.meta

    @property
    def needs(self) -> list[Pair]:
        return [(key, variant) for key, variant in self.meta.get("needs", ())]
