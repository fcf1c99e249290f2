"""Turn a finished compile and its notes into an entry."""

from __future__ import annotations

import json
import marshal
from collections.abc import Iterator
from typing import Any

from numba.core import types

from jitwarm.cache.loading import returned
from jitwarm.cache.plan import Record, history_topic
from jitwarm.core import origins
from jitwarm.core.digests import digest
from jitwarm.core.entry import EntryMeta, StoreEntry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.notes import Notes, Provenance, RoutineFastmath, Use
from jitwarm.core.request import Request
from jitwarm.fingerprint import keys, volatile
from jitwarm.fingerprint.extension_match import with_extensions
from jitwarm.fingerprint.ingredients import ingredients
from jitwarm.linking.pickling import EntryPacker, stable_name, without_defaults
from jitwarm.linking.references import is_inner
from jitwarm.store.chain import stores


def save(request: Request, result: Any, provenance: Provenance, before: Graph, meta: EntryMeta) -> Record:
    """Give `provenance` its identity, and an entry if it can have one. No `result` means that literals are wanted."""
    notes = provenance.notes
    reader = keys.Reader()
    graph = _unchanged(reader, request, before)
    declined: dict[str, bool] = {}
    list(_dependencies(notes, graph, set()))  # finds out whether any helper went unobserved
    asked = None if notes.unobserved else notes.asked
    graph = with_extensions(reader, graph, asked, notes.all_queries, declined)
    keys.refuse_drift(graph)
    keys.note_read(graph)
    uses = list(dict.fromkeys(_dependencies(notes, graph, set())))
    builds = [use.provenance for use in uses if isinstance(use, Use) and use.provenance is not None]
    routines = sorted({(use.name, use.actual) for use in uses if isinstance(use, RoutineFastmath)})
    state = digest(graph.digest, sorted({each.identity or () for each in builds}), routines, meta["within"])
    provenance.identity = before.digest, state

    packer = EntryPacker(graph, request)
    packer.references = notes.references
    try:
        if notes.unstorable:
            raise Unstorable(notes.unstorable)
        blobs = {} if result is None else request.dump(result, packer)
        notes.references, notes.threads = packer.references, notes.threads or packer.starts_threads
        volatile.refuse(graph, blobs.get("object", b""))
        if lacking := next((each for each in builds if each.entry is None), None):
            raise Unstorable(f"its callee {lacking.label} is not stored: {lacking.unstored}")
    except Unstorable as error:
        blobs, provenance.unstored = {}, str(error)
    blobs["notes"] = packer.dumps(([_portable(use) for use in uses], {} if provenance.unstored else notes.references))
    blobs["queries"] = marshal.dumps(sorted(notes.all_queries(), key=repr))
    machine = request.machine()
    meta = meta | {
        "function": request.label,
        "signature": request.signature,
        "target": request.target,
        "machine": machine.name,
        "machine_identity": machine.identity,
        "helper": request.is_numbas_own,
        "needs": [each.entry for each in builds if each.entry],
        "state": state,
        "graph": graph.digest,
        "asked": None if asked is None else sorted(asked),
        "declined": declined,
        "threads": notes.threads,
        "returns": "" if result is None or request.is_numbas_own else returned(request, result),
    }
    if not request.is_numbas_own:
        blobs["ingredients"] = json.dumps(ingredients(graph.nodes)).encode()
    entry = StoreEntry(before.digest, digest(state, machine.identity), meta, blobs)
    if not provenance.unstored:
        _write(request, provenance, entry)
    return Record(entry, graph)


def _write(request: Request, provenance: Provenance, entry: StoreEntry) -> None:
    store = stores.writable()
    if stores.read_only:
        provenance.entry = entry.key, entry.variant  # it could be stored, which is what a check wants to know
        return
    if store is None or not store.write(entry):
        provenance.unstored = "the store cannot be written to"
        return
    provenance.entry = entry.key, entry.variant
    stores.touched.add(provenance.entry)
    if not request.is_numbas_own:
        store.remember(history_topic(request), provenance.entry)


def _unchanged(reader: keys.Reader, request: Request, before: Graph) -> Graph:
    """Another thread, or extension code, may have changed a global between the key and the compiler's reading it."""
    if not request.is_numbas_own:
        now = {
            id(node.subject): node.digest for node in reader.graph_of(request).nodes if not node.runs_at_compile_time
        }
        for node in before.nodes:
            if node.function is not None and not node.runs_at_compile_time and now.get(id(node.subject)) != node.digest:
                raise Unstorable(f"what {node.label} reads changed while it was being compiled")
    return before


def _dependencies(
    notes: Notes, graph: Graph, seen: set[int], top: Notes | None = None, fresh: bool = True
) -> Iterator[Use | RoutineFastmath]:
    """The callees that outlive this compile. A helper that Numba made for it is looked through, to its own callees.

    So is a signature that takes one of its inner functions, as no other compile can ask for that. `fresh` says that
    `notes` were taken in this very compile, and so with the globals that are in `graph`.
    """
    top = top or notes
    for use in notes.uses.values():
        if isinstance(use, RoutineFastmath):
            yield use
            continue
        owner, own = use.owner(), origins.is_toolchain_module(use.label.partition(":")[0])
        named = own and "<" not in use.label and owner is not None and stable_name(owner)
        private = (own or fresh) and any(_holds_inner_function(arg, graph) for arg in use.args)
        lasting = not private and (named or (owner is not None and id(owner) in graph.position))
        if use.provenance is None:
            if not own:
                raise Unstorable(f"its callee {use.label} was compiled before the store was turned on")
            top.unobserved = True
        elif lasting:
            if use.provenance.identity is None:
                raise Unstorable(f"its callee {use.label} is not stored: {use.provenance.unstored}")
            yield use
        elif id(use.provenance) not in seen:
            seen.add(id(use.provenance))
            yield from _dependencies(use.provenance.notes, graph, seen, top, fresh and private)


def _holds_inner_function(numba_type: Any, graph: Graph) -> bool:
    if isinstance(numba_type, types.BaseTuple):
        return any(_holds_inner_function(each, graph) for each in numba_type)
    function = numba_type._wr() if isinstance(numba_type, types.Dispatcher) else None
    return is_inner(function) and id(function) not in graph.position


def _portable(use: Use | RoutineFastmath) -> tuple[Any, ...]:
    if isinstance(use, RoutineFastmath):
        return tuple(use)
    assert use.provenance is not None
    request = use.kind(use.owner(), use.args, use.provenance.return_type, use.asked)
    return use.kind, request.owner, without_defaults(request), request.return_type, use.asked, use.provenance.identity
