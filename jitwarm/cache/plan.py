"""Find entries that leave a process exactly as compiling would.

Compiling a function also compiles its callees, each under the flags of whoever asks first, and those stay. So an entry
lists what its compile used, in order, and is right only if this process would end up with the very same callees.
"""

from __future__ import annotations

import itertools
import marshal
import weakref
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from jitwarm.cache import helpers, vouching
from jitwarm.core import faults, notes, registry
from jitwarm.core.compiling import shared
from jitwarm.core.entry import Pair, StoreEntry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node
from jitwarm.core.notes import Dependency, Notes, RoutineFastmath
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Machine, Reference, Request, Types
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import keys
from jitwarm.fingerprint.extension_match import with_extensions
from jitwarm.linking import bindings
from jitwarm.linking.pickling import EntryPacker, with_defaults
from jitwarm.numba_api import compiler_state, hooks
from jitwarm.store.chain import stores


class Saved(NamedTuple):
    """An entry, perhaps without its code, and the graph that it was made for."""

    entry: StoreEntry
    graph: Graph


class Held(NamedTuple):
    """A result that was compiled ahead of its call and that no store could take."""

    saved: Saved
    result: object
    notes: Notes


class _Prefetched(Part):
    """What warming has brought into memory. The first call of each signature checks its entry again and installs it."""

    def __init__(self) -> None:
        self.signatures: weakref.WeakKeyDictionary[object, dict[Types, None]] = (
            weakref.WeakKeyDictionary()
        )  # by callable
        self.entries: dict[str, dict[str, StoreEntry]] = {}  # by key and variant
        self.held: dict[str, list[Held]] = {}  # by key
        self.keys: set[str] = set()  # the keys that a start found ready in the store, without reading their callables

    def reset(self) -> None:
        for table in (self.signatures, self.entries, self.held, self.keys):
            table.clear()

    def keep(self, entries: list[StoreEntry]) -> None:
        """Hold entries in memory, where pruning the store cannot remove them."""
        for entry in entries:
            self.entries.setdefault(entry.key, {})[entry.variant] = entry
        if stores.main is not None:
            stores.main.protect((entry.key, entry.variant) for entry in entries)


prefetched = process.add(_Prefetched())


def is_warmed(request: Request, found: Lookup) -> bool:
    return found.key in prefetched.keys or request.args in prefetched.signatures.get(request.owner, ())


class Lookup(NamedTuple):
    """What the stores have for a request: a plan that ends in `step`, or the reasons why there is none."""

    graph: Graph | None = None
    plan: Plan | None = None
    step: PlannedLoad | None = None
    reasons: tuple[Reason, ...] = ()
    unstorable: str = ""

    @property
    def key(self) -> str:
        return self.graph.digest if self.graph else ""

    @property
    def assumed(self) -> list[str]:
        """The names that `assume_stable` exempted from the checks in the plan's entries."""
        return self.step.entry.meta["assumed"] if self.step else []


def look_up(request: Request, reader: keys.Reader | None = None, busy: frozenset[Hashable] = frozenset()) -> Lookup:
    """Make the request's key, and plan a load. It may fetch entries and run extension code, and installs nothing.

    A `reader` may serve several requests while the program does not run. `busy` has the slots that are being compiled.
    """
    if not hooks.store_is_on():
        return Lookup()
    graph = None
    try:
        if request.unstorable:
            raise Unstorable(request.unstorable)
        with process.collector_paused():
            plan = Plan(busy, reader)
            plan.reader.toolchain_of(request)
            if cause := compiler_state.wants_every_compile():
                raise Unstorable(cause)
            graph = plan.reader.graph_of(request)
            try:
                return Lookup(graph, plan, plan.add(request, graph))
            except Miss as miss:
                if stores.fetch([graph.digest]):  # a source may have a variant that the local store lacks
                    return look_up(request, reader, busy)
                if request.is_numbas_own:
                    return Lookup(graph)
                from jitwarm.cache.history import changes_since_last_stored

                return Lookup(graph, reasons=miss.reasons or changes_since_last_stored(request, plan.reader))
    except Unstorable as error:
        return Lookup(graph, unstorable=str(error))
    except Exception as error:
        return Lookup(graph, unstorable=faults.contain(error, request.label))


def entries_under_key(key: str, machine: Machine) -> list[StoreEntry]:
    """The best entry under a key, and all the entries that it needs. Empty if any of them is missing.

    This costs far less than a plan, as it does not read the dependencies again.
    """
    found = [entry for entry, _ in itertools.islice(_candidates(key, machine, []), 1)]
    known: set[Pair] = set()
    for entry in found:
        for pair in set(entry.needs) - known:
            known.add(pair)
            if (needed := next((each for each in _variants(pair[0]) if each.variant == pair[1]), None)) is None:
                return []
            found.append(needed)
    return found


_IN_USE = Reason("its stored code is in use by an identical function with other objects or state", "twin-in-use")
_OTHER_EXTENSIONS = Reason("the extensions in use changed", "extension-changed")


class Miss(Exception):
    def __init__(self, *reasons: Reason) -> None:
        self.reasons = reasons


class PlannedLoad(NamedTuple):
    """One entry that suits this process."""

    request: Request
    entry: StoreEntry
    packer: EntryPacker
    uses: list[Request | RoutineFastmath]
    references: dict[str, Reference]
    dependencies: dict[Dependency, Node]
    held: Held | None

    @property
    def identity(self) -> tuple[str, str]:
        return self.entry.key, self.entry.meta["state"]


class Plan:
    """What loading would install, callees first."""

    def __init__(self, busy: frozenset[Hashable] = frozenset(), reader: keys.Reader | None = None) -> None:
        self.reader = reader or keys.Reader()
        self.steps: dict[Hashable, PlannedLoad] = {}
        self.routines: dict[str, tuple[str, ...]] = {}
        self._busy = busy  # the slots that are being compiled right now
        self._open: list[str] = []  # the keys of the entries that are being checked

    def add(self, request: Request, graph: Graph | None = None, state: str | None = None) -> PlannedLoad:
        """Plan `request` after all that is planned already. Raises `Miss` or `Unstorable`."""
        if request.slot in self.steps:
            return self.steps[request.slot]
        try:
            return self._add_best(request, graph or self.reader.graph_of(request), state)
        finally:
            while self.reader.undo and not self._open:
                self.reader.undo.pop()()

    def _add_best(self, request: Request, graph: Graph, state: str | None) -> PlannedLoad:
        reasons: list[Reason] = []
        for entry, kept in _candidates(graph.digest, request.machine(), reasons):
            if state not in (None, entry.meta["state"]):
                continue
            steps, routines = len(self.steps), len(self.routines)
            self._open.append(entry.key)
            try:
                step = self.steps[request.slot] = self._check(request, graph, entry, kept)
                return step
            except Miss as miss:
                reasons += miss.reasons
                _truncate(self.steps, steps)
                _truncate(self.routines, routines)
            finally:
                self._open.pop()
        raise Miss(*dict.fromkeys(reasons))

    def _check(self, request: Request, graph: Graph, entry: StoreEntry, kept: Held | None) -> PlannedLoad:
        meta = entry.meta
        if not set(meta["within"]) <= set(self._open):
            raise Miss()
        if refusal := vouching.refusal(meta):
            raise Miss(refusal)
        if not helpers.fit(meta["helpers"], graph.toolchain):
            raise Miss(Reason("some of Numba's helpers were compiled under other settings", "settings-changed"))
        if meta["exclusive"] and kept is None and self._is_taken(entry):
            raise Miss(_IN_USE)
        graph, found = self._check_dependencies(request, graph, entry)
        if kept is not None and not _same_objects(kept.saved.graph, graph):
            raise Miss()
        if refusal := request.refusal(entry, graph):
            raise Miss(refusal)
        packer = EntryPacker(graph, request)
        uses, named = packer.loads(entry.blobs["notes"])
        planned = [self._use(use) for use in uses]
        if self._conflicts(named):
            raise Miss(_IN_USE)
        return PlannedLoad(request, entry, packer, planned, named, found, kept)

    def _check_dependencies(
        self, request: Request, graph: Graph, entry: StoreEntry
    ) -> tuple[Graph, dict[Dependency, Node]]:
        """Complete the graph in the same rounds as the compile did. Raises `Miss` at the first difference."""
        known = Notes.of_entry(entry)
        found: dict[Dependency, Node] = {}
        for expected, stored in (*marshal.loads(entry.blobs["dependencies"]), (entry.meta["graph"], ())):
            graph = with_extensions(self.reader, graph, known, entry.meta["declined"])
            if graph.digest != expected:  # this round's positions in the graph would name other objects
                raise _changed(request, entry, graph.nodes)
            packer, nodes = EntryPacker(graph, request), []
            for pickled, digest, is_borrowed in stored:
                dependency = packer.loads(pickled)
                earlier = _as_a_callee_read_it(graph, dependency, digest) if is_borrowed else None
                node = earlier or self.reader.reading(dependency)
                nodes.append(node := found.setdefault(dependency, node))
                if node.digest != digest:
                    dependency.differs(self.reader, digest)
                    raise _changed(request, entry, [node])
                if shared.first_readings.get(dependency, node).digest != digest:
                    raise Miss(Reason(f"what {node.label} reads has changed since an earlier compile", "value-changed"))
            graph = graph.extended(nodes) if nodes else graph
        return graph, found

    def _is_taken(self, entry: StoreEntry) -> bool:
        planned = ((step.entry.key, step.entry.variant) for step in self.steps.values())
        return (entry.key, entry.variant) in stores.touched or (entry.key, entry.variant) in planned

    def _conflicts(self, named: dict[str, Reference]) -> bool:
        """Whether a symbol in the code is already bound to another object, in this process or in this plan."""
        tables = [bindings.bound.by_name, *(step.references for step in self.steps.values())] if named else []
        return any(
            bindings.conflicts(table[name], named[name]) for table in tables for name in named.keys() & table.keys()
        )

    def _use(self, use: tuple[Any, ...]) -> Request | RoutineFastmath:
        """Plan one callee or routine. `use` is what `saving._portable` wrote."""
        if isinstance(use[0], str):
            routine = RoutineFastmath(*use)
            fixed = shared.routine_fastmath.get(routine.name)
            if (fixed[0] if fixed else self.routines.setdefault(routine.name, routine.asked)) != routine.actual:
                text = f"Numba's routine {routine.name.split()[0]} has another fastmath in this process"
                raise Miss(Reason(text, "compile-order"))
            return routine
        kind, owner, args, return_type, asked, identity = use
        request: Request = kind(owner, args, return_type, asked)
        with_defaults(request)
        if (result := request.existing()) is not None:
            if (provenance := notes.provenance_of(request, result) or _adopt(request, result, identity)) is None:
                raise Miss(Reason(f"callee {request.label} was compiled before the store was on", "enabled-late"))
            found = provenance.identity
        elif request.slot in self._busy or request.has_failed():
            raise Miss()
        elif request.slot in self.steps:
            found = self.steps[request.slot].identity
        else:
            found = self._callee(request, identity)
        if found != identity:
            text = f"callee {request.label} has other options or values here, as things compiled in another order"
            raise Miss(Reason(text, "compile-order"))
        return request

    def _callee(self, request: Request, identity: tuple[str, str]) -> tuple[str, str] | None:
        graph = self.reader.graph_of(request)
        if graph.digest != identity[0]:
            return None
        try:
            return self.add(request, graph, identity[1]).identity
        except Miss as miss:
            absent = Reason(f"callee {request.label} is not in the store", "callee-missing")
            raise Miss(*miss.reasons or [absent]) from None


def _candidates(key: str, machine: Machine, reasons: list[Reason]) -> Iterator[tuple[StoreEntry, Held | None]]:
    """The entries for a key that this machine can run, best first."""
    known, ranked = {}, []
    for kept in prefetched.held.get(key, ()):
        if kept.saved.entry.meta["machine_identity"] == machine.identity:
            yield kept.saved.entry, kept
    for entry in _first_copies_first(_variants(key)):
        known[entry.variant] = entry
        if (rank := machine.rank(entry.meta["machine_identity"])) == 0:
            yield entry, None
        elif rank is not None:
            ranked.append((rank, entry.variant))
        else:
            unit = "CPU" if entry.meta["target"] == "cpu" else "device"
            text = f"built for another {unit}: {entry.meta['machine']}, and this is {machine.name}"
            reasons.append(Reason(text, "other-machine"))
    for _, variant in sorted(ranked):
        yield known[variant], None


def _first_copies_first(entries: Iterator[StoreEntry]) -> Iterator[StoreEntry]:
    """A caller's code needs the very copy of the callee that it was compiled with, so try copies in a fixed order."""
    for entry in entries:
        yield from sorted([entry, *entries], key=lambda each: each.meta["copy"]) if entry.meta["copy"] else [entry]


def _variants(key: str) -> Iterator[StoreEntry]:
    """A key's entries, those in memory first. A file is read only if no earlier entry was accepted."""
    known = dict(prefetched.entries.get(key, {}))
    yield from list(known.values())
    for store in stores.readable():
        for variant in store.variants(key):
            if variant not in known and (entry := store.read(key, variant)) is not None:
                known[variant] = entry
                yield entry


def _adopt(request: Request, result: Any, identity: tuple[str, str]) -> notes.Provenance | None:
    from jitwarm.cache.same_code import adopt

    return adopt(request, result, identity)


def _as_a_callee_read_it(graph: Graph, dependency: Dependency, digest: str) -> Node | None:
    """A callee that is in memory stays as it is, whatever has become of its dependencies since."""
    for subject in (node.subject for node in graph.nodes[1:] if node.function is not None):
        for callee in backend.present(subject) if (backend := registry.backend_for(subject)) else ():
            provenance = notes.provenance_of(callee, result) if (result := callee.existing()) is not None else None
            reading = provenance.notes.dependencies.get(dependency) if provenance else None
            if reading is not None and reading.digest == digest:
                return reading
    return None


def _changed(request: Request, entry: StoreEntry, nodes: list[Node]) -> Miss:
    from jitwarm.cache.history import changes_since

    return Miss(*changes_since(entry, request, nodes) or [_OTHER_EXTENSIONS])


def _same_objects(then: Graph, now: Graph) -> bool:
    """A result in memory holds addresses, so equal objects are not enough. Only the callable itself may be a copy."""

    def objects(graph: Graph) -> list[int]:
        subjects = [node.subject for node in graph.nodes[1:] if not isinstance(node.subject, tuple)]
        return [id(thing) for thing in (*subjects, *(value for node in graph.nodes for value in node.opaque))]

    return objects(then) == objects(now)


def _truncate(items: dict[Any, Any], length: int) -> None:
    while len(items) > length:
        items.popitem()
