"""Find entries that leave a process exactly as compiling would.

Compiling a function also compiles its callees, each under the flags of whoever asks first, and those stay. So an entry
lists what its compile used, in order, and is right only if this process would end up with the very same callees.
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from jitwarm.backends import keys, notes, references, stores
from jitwarm.backends.answers import with_extensions
from jitwarm.backends.base import Request
from jitwarm.backends.notes import Flavour, Notes, Reference
from jitwarm.backends.pickling import Packer, with_defaults
from jitwarm.backends.saving import Record, topic
from jitwarm.reasons import Reason
from jitwarm.store.disk import Entry
from jitwarm.store.graph import Graph, Unstorable
from jitwarm.store.ingredients import changes, ingredients


class Held(NamedTuple):
    """A result that was compiled ahead of its call and that no store could take."""

    record: Record
    result: Any
    notes: Notes


fetched: dict[str, dict[str, Entry]] = {}
held: dict[str, list[Held]] = {}


class Miss(Exception):
    def __init__(self, *reasons: Reason) -> None:
        self.reasons = reasons


class Step(NamedTuple):
    request: Request
    entry: Entry
    packer: Packer
    uses: list[Request | Flavour]
    references: dict[str, Reference]
    held: Held | None

    @property
    def identity(self) -> tuple[str, str]:
        return self.entry.key, self.entry.meta["state"]


def slot(request: Request) -> Hashable:
    return id(request.owner), request.args


class Plan:
    """What loading would install, callees first. Making a plan changes nothing."""

    def __init__(self, busy: frozenset[Hashable] = frozenset(), reader: keys.Reader | None = None) -> None:
        self.reader = reader or keys.Reader()
        self.steps: dict[Hashable, Step] = {}
        self.flavours: dict[str, tuple[str, ...]] = {}
        self._busy = busy  # being compiled right now
        self._open: list[str] = []

    def add(self, request: Request, graph: Graph | None = None, state: str | None = None) -> Step:
        """Plan `request` after all that is planned already. Raises `Miss` or `Unstorable`."""
        if slot(request) in self.steps:
            return self.steps[slot(request)]
        graph = graph or self.reader.graph_of(request)
        reasons: list[Reason] = []
        for entry, kept in _candidates(request, graph.digest, reasons):
            if state not in (None, entry.meta["state"]):
                continue
            steps, flavours = len(self.steps), len(self.flavours)
            self._open.append(entry.key)
            try:
                step = self.steps[slot(request)] = self._check(request, graph, entry, kept)
                return step
            except Miss as miss:
                reasons += miss.reasons
                _truncate(self.steps, steps)
                _truncate(self.flavours, flavours)
            finally:
                self._open.pop()
        raise Miss(*dict.fromkeys(reasons))

    def _check(self, request: Request, graph: Graph, entry: Entry, kept: Held | None) -> Step:
        meta = entry.meta
        if not set(meta["within"]) <= set(self._open):
            raise Miss()
        graph = self._extended(graph, entry)
        if graph.digest != meta["graph"]:
            raise Miss(
                *_changes(request, entry, graph) or [Reason("the extensions in use changed", "extension-changed")]
            )
        if kept is not None and not _same_objects(kept.record.graph, graph):
            raise Miss()
        keys.refuse_drift(graph)
        packer = Packer(graph, request)
        uses, named = packer.loads(entry.blobs["notes"])
        if any(references.conflicts(*item) for item in named.items()):
            raise Miss(Reason("its stored code is in use by a twin with other classes or functions", "twin-in-use"))
        return Step(request, entry, packer, [self._use(use) for use in uses], named, kept)

    def _extended(self, graph: Graph, entry: Entry) -> Graph:
        known = Notes()
        known.packed_questions.add(entry.blobs["questions"])
        asked = None if entry.meta["asked"] is None else set(entry.meta["asked"])
        return with_extensions(self.reader, graph, asked, known.all_questions, dict(entry.meta["declined"]))

    def _use(self, use: tuple[Any, ...]) -> Request | Flavour:
        if isinstance(use[0], str):
            flavour = Flavour(*use)
            fixed = notes.flavours.get(flavour.name)
            if (fixed[0] if fixed else self.flavours.setdefault(flavour.name, flavour.asked)) != flavour.actual:
                routine = flavour.name.split()[0]
                raise Miss(Reason(f"Numba's routine {routine} has another fastmath in this process", "compile-order"))
            return flavour
        kind, owner, args, return_type, asked, identity = use
        request: Request = kind(owner, args, return_type, asked)
        with_defaults(request)
        if (result := request.existing()) is not None:
            if (build := notes.build_of(request, result) or _adopt(request, result, identity)) is None:
                raise Miss(Reason(f"callee {request.label} was compiled before the store was on", "enabled-late"))
            found = build.identity
        elif slot(request) in self._busy:
            raise Miss()
        elif slot(request) in self.steps:
            found = self.steps[slot(request)].identity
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
            raise Miss(
                *miss.reasons or [Reason(f"callee {request.label} is not in the store", "callee-missing")]
            ) from None

    def explain(self, request: Request, miss: Miss) -> list[Reason]:
        """Why the store's earlier entries for this signature do not serve."""
        if miss.reasons:
            return list(miss.reasons)
        graph = self.reader.graph_of(request)
        entries = [store.peek(*pair) for store in stores.readable() for pair in store.recall(topic(request))]
        found = []
        for entry in filter(None, entries):
            try:
                now = self._extended(graph, entry)
            except Unstorable:
                now = graph
            if reasons := _changes(request, entry, now):
                found.append(reasons)
        if not found and None in entries:
            return [Reason("its entry in the store was damaged or evicted", "entry-lost")]
        return min(found, key=len, default=[])


def _candidates(request: Request, key: str, reasons: list[Reason]) -> Iterator[tuple[Entry, Held | None]]:
    for kept in held.get(key, ()):
        yield kept.record.entry, kept
    known = dict(fetched.get(key, {}))
    for entry in known.values():
        yield entry, None
    machine = request.machine()
    ranked = []
    for store in stores.readable():
        for variant in store.variants(key):
            if variant not in known and (stored := store.read(key, variant)) is not None:
                known[variant] = stored
                rank = machine.rank(stored.meta["machine_identity"])
                if rank == 0:
                    yield stored, None
                elif rank is not None:
                    ranked.append((rank, variant))
                else:
                    unit = "CPU" if request.target == "cpu" else "device"
                    text = f"built for another {unit}: {stored.meta['machine']}, and this is {machine.name}"
                    reasons.append(Reason(text, "other-machine"))
    for _, variant in sorted(ranked):
        yield known[variant], None


def _adopt(request: Request, result: Any, identity: tuple[str, str]) -> notes.Build | None:
    from jitwarm.backends.adopting import adopt

    return adopt(request, result, identity)


def _changes(request: Request, entry: Entry, graph: Graph) -> list[Reason]:
    if "ingredients" not in entry.blobs:
        return []
    return changes(request.label, json.loads(entry.blobs["ingredients"]), ingredients(graph.nodes))


def _same_objects(then: Graph, now: Graph) -> bool:
    """A result in memory holds addresses, so equal objects are not enough. Only the callable itself may be a twin."""

    def objects(graph: Graph) -> list[int]:
        subjects = [node.subject for node in graph.nodes[1:] if not isinstance(node.subject, tuple)]
        return [id(thing) for thing in (*subjects, *(value for node in graph.nodes for value in node.opaque))]

    return objects(then) == objects(now)


def _truncate(items: dict[Any, Any], length: int) -> None:
    while len(items) > length:
        items.popitem()
