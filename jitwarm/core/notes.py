"""What a compile turns out to depend on, beyond what its key could tell beforehand."""

from __future__ import annotations

import marshal
import weakref
import zlib
from collections.abc import Hashable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from jitwarm.core.entry import Pair, StoreEntry
from jitwarm.core.graph import Node
from jitwarm.core.request import Flags, Reference, Request, Types

TypingQuery = tuple[str, tuple[bytes, ...] | None, tuple[str, ...]]
"""A call that was typed: the function's name, its pickled argument types (None if they are not plain), keywords."""


class Provenance:
    """How a result in memory came to be. Two results with the same `identity` behave alike."""

    def __init__(self, request: Request, notes: Notes, first_caller: str) -> None:
        self.kind = type(request)
        self.owner = weakref.ref(request.owner)
        self.args, self.return_type, self.flags = request.args, request.return_type, request.flags
        self.label = request.label
        self.notes = notes
        self.first_caller = first_caller  # the top-level function that first needed it
        self.identity: tuple[str, str] | None = None  # the key, and a digest of the notes
        self.entry: Pair | None = None  # where a store has it
        self.unstored = ""  # or why none has
        self.helper = ""  # its name in `cache.helpers`, if it is one of Numba's own
        self.has_own_globals = False  # among its dependencies, for callers whose walk does not reach it

    def request(self, flags: Flags | None = None) -> Request | None:
        owner = self.owner()
        return None if owner is None else self.kind(owner, self.args, self.return_type, flags or self.flags)


class Use(NamedTuple):
    """A signature of a callee. Numba compiles that once, under the flags of whichever caller asks first."""

    kind: type[Request]
    owner: weakref.ref[Any]
    args: Types
    return_type: Any  # if this caller declared one
    asked: Flags  # what this caller would have given it
    provenance: Provenance | None  # None if it was compiled before the store was on
    label: str


class RoutineFastmath(NamedTuple):
    """One of Numba's internal routines, which keeps the `fastmath` of the first function that needed it."""

    name: str
    asked: tuple[str, ...]
    actual: tuple[str, ...]


class Dependency:
    """Something that a compile turned out to use, and that each load checks again.

    Each kind is a frozen dataclass, which an entry pickles. The compile and the load both put its present value into a
    node, and equal nodes mean equal code.
    """

    is_optional = False  # it is dropped if another process could not find what it names

    def read(self, reader: Any, node: Node) -> None:
        raise NotImplementedError

    def differs(self, reader: Any, digest: str) -> None:
        """A lookup has found an entry that was compiled with another value, which has this digest."""

    def loaded(self, node: Node) -> None:
        """The entry has been installed with this reading. Leave behind what Numba would remember of a compile."""


class ByIdentity:
    """An object of the program's in a dependency. Its own `__eq__` and `__hash__` must not run."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


class Namespace(ByIdentity):
    """A function's globals."""

    def __init__(self, names: dict[str, Any], code: CodeType | None = None) -> None:
        super().__init__(names)
        self.code = code  # that reads them. In a captured copy, each function has globals of its own


class CompilerWarning(NamedTuple):
    """A warning that the compiler gave."""

    category: type[Warning]
    text: str
    file: str
    line: int
    module: str
    helper: str = ""  # the helper of Numba's that gave it. Only its first caller in a process hears that


class Notes:
    def __init__(self) -> None:
        self.uses: dict[Hashable, Use | RoutineFastmath] = {}  # in the order of first need
        self.asked: set[str] = set()  # the names that it looked up in Numba's registries
        self.queries: set[TypingQuery] = set()
        self.packed_queries: set[bytes] = set()  # those of stored entries, unpacked only when needed
        self.references: dict[str, Reference] = {}
        self.dependencies: dict[Dependency, Node] = {}  # each with the value that it had
        self.helpers: dict[str, str] = {}  # Numba's own helpers in its code, each with the digest of its settings
        self.extension_run: Any = None  # the `replay.runs.Run` that these notes belong to, if any
        self.warnings: list[CompilerWarning] = []
        self.assumed: set[str] = set()  # the names whose state was taken on the author's word
        self.threads = False  # it starts Numba's thread pool
        self.unobserved = False  # it holds a helper that was compiled before the store was on
        self.unstorable = ""

    @classmethod
    def of_entry(cls, entry: StoreEntry) -> Notes:
        """What an entry says of its compile, without its uses."""
        notes = cls()
        notes.asked.update(entry.meta["asked"] or ())
        notes.unobserved = entry.meta["asked"] is None
        notes.packed_queries.add(entry.blobs["queries"])
        notes.assumed.update(entry.meta["assumed"])
        notes.threads = entry.meta["threads"]
        return notes

    def inherit(self, other: Notes) -> None:
        """Take on all that holds for any code that links or inlines `other`'s."""
        self.asked |= other.asked
        self.queries |= other.queries
        self.packed_queries |= other.packed_queries
        self.references.update(other.references)
        self.assumed |= other.assumed
        self.threads |= other.threads
        self.unobserved |= other.unobserved
        self.unstorable = self.unstorable or other.unstorable

    def absorb(self, other: Notes) -> None:
        """Take on `other`'s work as one's own."""
        self.inherit(other)
        self.helpers |= other.helpers
        for dependency, node in other.dependencies.items():
            if self.dependencies.setdefault(dependency, node).digest != node.digest:
                self.unstorable = f"what {node.label} reads has changed since an earlier compile; set that first"
        for key, use in other.uses.items():
            self.uses.setdefault(key, use)

    def use(self, request: Request, provenance: Provenance | None) -> None:
        if request.slot not in self.uses:
            call = weakref.ref(request.owner), request.args, request.return_type, request.flags
            self.uses[request.slot] = Use(type(request), *call, provenance, request.label)
            if provenance is not None:
                self.inherit(provenance.notes)

    def all_queries(self) -> set[TypingQuery]:
        return self.queries.union(*(marshal.loads(zlib.decompress(each)) for each in self.packed_queries))

    def queries_by_name(self) -> dict[str, list[TypingQuery]]:
        found: dict[str, list[TypingQuery]] = {}
        for query in self.all_queries():
            found.setdefault(query[0], []).append(query)
        return found

    def walk(self, seen: set[int] | None = None) -> Iterator[Use | RoutineFastmath]:
        """Every use, direct or not."""
        seen = set() if seen is None else seen
        for use in self.uses.values():
            yield use
            if isinstance(use, Use) and use.provenance is not None and id(use.provenance) not in seen:
                seen.add(id(use.provenance))
                yield from use.provenance.notes.walk(seen)


def provenance_of(request: Request, result: object) -> Provenance | None:
    return getattr(request.holder(result), "jitwarm_provenance", None)
