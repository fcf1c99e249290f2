"""What a compile turns out to depend on, beyond what its key could tell beforehand."""

from __future__ import annotations

import marshal
import threading
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from jitwarm.backends.base import Flags, Request, Types
from jitwarm.store.codec import Entry

Question = tuple[str, tuple[bytes, ...] | None, tuple[str, ...]]
"""A call that was typed: the function's name, its pickled argument types (None if they are not plain), keywords."""


class Build:
    """How a result in memory came to be. Two builds with the same `identity` behave alike."""

    def __init__(self, request: Request, notes: Notes, origin: str) -> None:
        self.kind = type(request)
        self.owner = weakref.ref(request.owner)
        self.args, self.return_type, self.flags = request.args, request.return_type, request.flags
        self.label = request.label
        self.notes = notes
        self.origin = origin  # the top-level function that first needed it
        self.identity: tuple[str, str] | None = None  # the key, and a digest of the notes
        self.entry: tuple[str, str] | None = None  # where a store has it
        self.unstored = ""

    def request(self, flags: Flags | None = None) -> Request | None:
        owner = self.owner()
        return None if owner is None else self.kind(owner, self.args, self.return_type, flags or self.flags)


class Use(NamedTuple):
    """A signature of another callable. Numba compiles that once, under the flags of whoever asks first."""

    kind: type[Request]
    owner: weakref.ref[Any]
    args: Types
    asked: Flags
    build: Build | None  # None if it was compiled before the store was on
    label: str


class Flavour(NamedTuple):
    """One of Numba's internal routines, which keeps the `fastmath` of the first function that needed it."""

    name: str
    asked: tuple[str, ...]
    actual: tuple[str, ...]


class Reference(NamedTuple):
    """A place in machine code that each process fills with an object or an address of its own."""

    kind: str  # see `references.bind`
    subject: Any
    args: Types = ()


class Notes:
    def __init__(self) -> None:
        self.uses: dict[Hashable, Use | Flavour] = {}  # in the order of first need
        self.asked: set[str] = set()
        self.questions: set[Question] = set()
        self.packed_questions: set[bytes] = set()  # those of stored entries, unpacked only when needed
        self.references: dict[str, Reference] = {}
        self.threads = False  # it starts Numba's thread pool
        self.unobserved = False  # it holds a helper that was compiled before the store was on
        self.unstorable = ""

    @classmethod
    def of_entry(cls, entry: Entry) -> Notes:
        """What an entry says of its compile, less its uses."""
        notes = cls()
        notes.asked.update(entry.meta["asked"] or ())
        notes.unobserved = entry.meta["asked"] is None
        notes.packed_questions.add(entry.blobs["questions"])
        notes.threads = entry.meta["threads"]
        return notes

    def inherit(self, other: Notes) -> None:
        """Take on all that holds for any code that links or inlines `other`'s."""
        self.asked |= other.asked
        self.questions |= other.questions
        self.packed_questions |= other.packed_questions
        self.references.update(other.references)
        self.threads |= other.threads
        self.unobserved |= other.unobserved
        self.unstorable = self.unstorable or other.unstorable

    def absorb(self, other: Notes) -> None:
        """Take on `other`'s work as one's own."""
        self.inherit(other)
        for key, use in other.uses.items():
            self.uses.setdefault(key, use)

    def use(self, request: Request, build: Build | None) -> None:
        key = id(request.owner), request.args
        if key not in self.uses:
            owner = weakref.ref(request.owner)
            self.uses[key] = Use(type(request), owner, request.args, request.flags, build, request.label)
            if build is not None:
                self.inherit(build.notes)

    def all_questions(self) -> set[Question]:
        return self.questions.union(*map(marshal.loads, self.packed_questions))

    def walk(self, seen: set[int] | None = None) -> Iterator[Use | Flavour]:
        """Every use, direct or not."""
        seen = set() if seen is None else seen
        for use in self.uses.values():
            yield use
            if isinstance(use, Use) and use.build is not None and id(use.build) not in seen:
                seen.add(id(use.build))
                yield from use.build.notes.walk(seen)


class _Thread(threading.local):
    notes: Notes | None = None


thread = _Thread()

flavours: dict[str, tuple[tuple[str, ...], str]] = {}
"""The `fastmath` that each internal routine has in this process, and the top-level function that gave it."""


@contextmanager
def taking(notes: Notes | None) -> Iterator[None]:
    outer, thread.notes = thread.notes, notes
    try:
        yield
    finally:
        thread.notes = outer


def build_of(request: Request, result: Any) -> Build | None:
    return getattr(request.holder(result), "jitwarm_build", None)


def note_use(request: Request, result: Any) -> None:
    if thread.notes is not None:
        thread.notes.use(request, build_of(request, result))


def predecessors(build: Build) -> list[str]:
    """The functions that, by compiling earlier, gave parts of this build their flags."""
    found = set()
    for use in build.notes.walk():
        if isinstance(use, Flavour) and use.asked != use.actual:
            found.add(flavours.get(use.name, ((), ""))[1])
        elif isinstance(use, Use) and use.build is not None and use.asked != use.build.flags:
            found.add(use.build.origin)
    return sorted(found - {"", build.label})
