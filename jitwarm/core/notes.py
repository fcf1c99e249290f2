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
        self.first_caller = first_caller  # the top-level function that first needed the result
        self.identity: tuple[str, str] | None = None  # the key, and a digest of the notes
        self.entry: Pair | None = None  # where a store has the result
        self.unstored = ""  # or why no store has it
        self.helper = ""  # the name in `cache.helpers`, if the function is one of Numba's own
        self.has_own_globals = False  # `notes` has the function's `Globals`, for callers whose walk misses it

    def request(self, flags: Flags | None = None) -> Request | None:
        owner = self.owner()
        return None if owner is None else self.kind(owner, self.args, self.return_type, flags or self.flags)


class Use(NamedTuple):
    """A signature of a callee. Numba compiles each signature once, under the flags of whichever caller asks first."""

    kind: type[Request]
    owner: weakref.ref[object]
    args: Types
    return_type: object  # if this caller declared one
    asked: Flags  # the flags that this caller would have given the callee
    provenance: Provenance | None  # None if the callee was compiled before the store was on
    label: str


class RoutineFastmath(NamedTuple):
    """One of Numba's internal routines, which keeps the `fastmath` of the first function that needed it."""

    name: str
    asked: tuple[str, ...]
    actual: tuple[str, ...]


class Dependency:
    """Something that a compile turned out to use, and that each load checks again.

    Each kind is a frozen dataclass, which an entry pickles. The compile and the load both read the dependency's current
    value into a node, and equal nodes mean equal code.
    """

    is_optional = False  # True: drop the dependency if another process could not find the objects that it names

    def read(self, reader: Any, node: Node) -> None:
        raise NotImplementedError

    def differs(self, reader: Any, digest: str) -> None:
        """Called when a lookup finds an entry that was compiled with another value. `digest` is that value's."""

    def loaded(self, node: Node) -> None:
        """Called once the entry is installed. Leave behind the state that Numba would keep after a compile."""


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

    def __init__(self, names: dict[str, object], code: CodeType | None = None) -> None:
        super().__init__(names)
        self.code = code  # the code that reads the globals. In a captured copy, each function has its own globals


class CompilerWarning(NamedTuple):
    """A warning that the compiler gave."""

    category: type[Warning]
    text: str
    file: str
    line: int
    module: str
    helper: str = ""  # the Numba helper that warned. Only the helper's first caller in a process gets the warning


class Notes:
    def __init__(self) -> None:
        self.uses: dict[Hashable, Use | RoutineFastmath] = {}  # in the order of first need
        self.asked: set[str] = set()  # the names that the compile looked up in Numba's registries
        self.queries: set[TypingQuery] = set()
        self.packed_queries: set[bytes] = set()  # the queries of stored entries, unpacked only when needed
        self.references: dict[str, Reference] = {}
        self.dependencies: dict[Dependency, Node] = {}  # each with the value that it had
        self.helpers: dict[str, str] = {}  # Numba's own helpers in the code, each with the digest of its settings
        self.extension_run: Any = None  # the `replay.runs.Run` that these notes belong to, if any
        self.warnings: list[CompilerWarning] = []
        self.assumed: set[str] = set()  # the names that `assume_stable` exempted from the checks
        self.threads = False  # the code starts Numba's thread pool
        self.unobserved = False  # the code holds a helper that was compiled before the store was on
        self.unstorable = ""

    @classmethod
    def of_entry(cls, entry: StoreEntry) -> Notes:
        """The notes that an entry keeps of its compile, without the `uses`."""
        notes = cls()
        notes.asked.update(entry.meta["asked"] or ())
        notes.unobserved = entry.meta["asked"] is None
        notes.packed_queries.add(entry.blobs["queries"])
        notes.assumed.update(entry.meta["assumed"])
        notes.threads = entry.meta["threads"]
        return notes

    def inherit(self, other: Notes) -> None:
        """Copy from `other` the notes that also apply to any code that links or inlines `other`'s code."""
        self.asked |= other.asked
        self.queries |= other.queries
        self.packed_queries |= other.packed_queries
        self.references.update(other.references)
        self.assumed |= other.assumed
        self.threads |= other.threads
        self.unobserved |= other.unobserved
        self.unstorable = self.unstorable or other.unstorable

    def absorb(self, other: Notes) -> None:
        """Like `inherit`, and also take `other`'s helpers, dependencies and uses, as if this compile had made them."""
        self.inherit(other)
        self.helpers |= other.helpers
        for dependency, node in other.dependencies.items():
            if self.dependencies.setdefault(dependency, node).digest != node.digest:
                self.unstorable = (
                    f"what {node.label} reads has changed since an earlier compile; set it before the first call"
                )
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
