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
    kind: str  # as an event has it
    data: list[str]  # the closure variables in its key that hold arrays or long tuples
    target: str
    machine: str  # for people
    machine_identity: str
    helper: bool  # one of Numba's own functions
    seconds: float  # that it took to compile
    needs: list[Pair]  # the entries that it cannot load without

    graph: str  # digest of the key's graph, extended by what the compile turned out to use
    state: str  # digest of that graph and of the callees that it got
    asked: list[str] | None  # the names that it looked up in Numba's registries; None if they are not known
    declined: list[str]  # the extensions' templates that turned down every call in this code
    assumed: list[str]  # the names whose state was taken on the author's word
    assumed_by_pattern: list[str]  # those of them that are its own, and not a callee's
    helpers: dict[str, str]  # Numba's own helpers in it, each with the digest of its settings if they are not the key's
    exclusive: bool  # the code has state of its own, so only one function in a process can use it
    copy: int  # identical functions that cannot share code each take the first copy that is free
    within: list[str]  # the keys of the unfinished compiles that it calls back into
    threads: bool  # compiling it starts Numba's thread pool
    literals: list[int]  # there is no code: the compiler asked for the values of these arguments
    error: str  # there is no code: the compiler raised an error of this class
    symbol: str  # of a ufunc's wrapper


def history_topic(function: str, signature: str) -> str:
    """Under this, the store remembers a signature's latest entries. They can then be found without their key."""
    return f"entries of {name_digest(function)}{name_digest(signature)}"


def compress(data: bytes) -> bytes:
    """For the blobs that repeat the long names of all their callees. Each is unpacked only when it is needed."""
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
