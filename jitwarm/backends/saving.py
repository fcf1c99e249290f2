"""Turn a finished compile and its notes into an entry."""

from __future__ import annotations

import json
import marshal
from collections.abc import Iterator
from typing import Any, NamedTuple

from numba.core import types

from jitwarm.backends import keys, stores
from jitwarm.backends.answers import with_extensions
from jitwarm.backends.base import Request
from jitwarm.backends.notes import Build, Flavour, Notes, Use
from jitwarm.backends.pickling import Packer, stable_name, without_defaults
from jitwarm.backends.references import is_inner
from jitwarm.store import origins
from jitwarm.store.disk import Entry
from jitwarm.store.graph import Graph, Unstorable
from jitwarm.store.ingredients import ingredients
from jitwarm.store.reads import digest


class Record(NamedTuple):
    """An entry without its code: enough to tell whether a result is right for a process."""

    entry: Entry
    graph: Graph


def topic(request: Request) -> str:
    return f"entries of {request.label}{request.signature}"


def describe_result(numba_type: Any) -> str:
    from jitwarm.signature.spell import describe_type

    return "" if numba_type is None else describe_type(numba_type)


def save(request: Request, result: Any, build: Build, before: Graph, within: list[str], meta: dict[str, Any]) -> Record:
    """Give `build` its identity, and its entry if the code can be stored. `result` is None for a bare verdict.

    `within` holds the keys of the unfinished compiles that this one calls back into.
    """
    from jitwarm.backends import volatile

    notes = build.notes
    reader = keys.Reader()
    graph = _unchanged(reader, request, before)
    declined: dict[str, bool] = {}
    list(_dependencies(notes, graph, set()))  # finds out whether any helper went unobserved
    asked = None if notes.unobserved else notes.asked
    graph = with_extensions(reader, graph, asked, notes.all_questions, declined)
    keys.refuse_drift(graph)
    keys.note_read(graph)
    uses = list(dict.fromkeys(_dependencies(notes, graph, set())))
    builds = [use.build for use in uses if isinstance(use, Use) and use.build is not None]
    flavours = sorted({(use.name, use.actual) for use in uses if isinstance(use, Flavour)})
    state = digest(graph.digest, sorted({each.identity or () for each in builds}), flavours, within)
    build.identity = before.digest, state

    packer = Packer(graph, request)
    try:
        if notes.unstorable:
            raise Unstorable(notes.unstorable)
        blobs = {} if result is None else request.dump(result, packer, notes)
        volatile.refuse(graph, blobs.get("object", b""))
        if lacking := next((each for each in builds if each.entry is None), None):
            raise Unstorable(f"its callee {lacking.label} is not stored: {lacking.unstored}")
    except Unstorable as error:
        blobs, build.unstored = {}, str(error)
    blobs["notes"] = packer.dumps(([_portable(use) for use in uses], {} if build.unstored else notes.references))
    blobs["questions"] = marshal.dumps(sorted(notes.all_questions(), key=repr))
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
        "within": within,
        "threads": notes.threads,
        "returns": "" if result is None or request.is_numbas_own else describe_result(request.returns(result)),
    }
    if not request.is_numbas_own:
        blobs["ingredients"] = json.dumps(ingredients(graph.nodes)).encode()
    entry = Entry(before.digest, digest(state, machine.identity), meta, blobs)
    if not build.unstored:
        _write(request, build, entry)
    return Record(entry, graph)


def _write(request: Request, build: Build, entry: Entry) -> None:
    store = stores.writable()
    if stores.read_only:
        build.entry = entry.key, entry.variant  # it could be stored, which is what a check wants to know
        return
    if store is None or not store.write(entry):
        build.unstored = "the store cannot be written to"
        return
    build.entry = entry.key, entry.variant
    stores.touched.add(build.entry)
    if not request.is_numbas_own:
        store.remember(topic(request), build.entry)


def _unchanged(reader: keys.Reader, request: Request, before: Graph) -> Graph:
    """Another thread, or extension code, may have changed a global between the key and the compiler's reading it."""
    if not request.is_numbas_own:
        now = {id(node.subject): node.digest for node in reader.graph_of(request).nodes if not node.host}
        for node in before.nodes:
            if node.function is not None and not node.host and now.get(id(node.subject)) != node.digest:
                raise Unstorable(f"what {node.label} reads changed while it was being compiled")
    return before


def _dependencies(
    notes: Notes, graph: Graph, seen: set[int], top: Notes | None = None, fresh: bool = True
) -> Iterator[Use | Flavour]:
    """The callees that outlive this compile. A helper that Numba made for it is looked through, to its own callees.

    So is a signature that takes one of its inner functions, as no other compile can ask for that. `fresh` says that
    `notes` were taken in this very compile, and so with the globals that are in `graph`.
    """
    top = top or notes
    for use in notes.uses.values():
        if isinstance(use, Flavour):
            yield use
            continue
        owner, own = use.owner(), origins.is_versioned_module(use.label.partition(":")[0])
        named = own and "<" not in use.label and owner is not None and stable_name(owner)
        private = (own or fresh) and any(_holds_inner_function(arg, graph) for arg in use.args)
        lasting = not private and (named or (owner is not None and id(owner) in graph.position))
        if use.build is None:
            if not own:
                raise Unstorable(f"its callee {use.label} was compiled before the store was turned on")
            top.unobserved = True
        elif lasting:
            if use.build.identity is None:
                raise Unstorable(f"its callee {use.label} is not stored: {use.build.unstored}")
            yield use
        elif id(use.build) not in seen:
            seen.add(id(use.build))
            yield from _dependencies(use.build.notes, graph, seen, top, fresh and private)


def _holds_inner_function(numba_type: Any, graph: Graph) -> bool:
    if isinstance(numba_type, types.BaseTuple):
        return any(_holds_inner_function(each, graph) for each in numba_type)
    function = numba_type._wr() if isinstance(numba_type, types.Dispatcher) else None
    return is_inner(function) and id(function) not in graph.position


def _portable(use: Use | Flavour) -> tuple[Any, ...]:
    if isinstance(use, Flavour):
        return tuple(use)
    assert use.build is not None
    request = use.kind(use.owner(), use.args, use.build.return_type, use.asked)
    return use.kind, request.owner, without_defaults(request), request.return_type, use.asked, use.build.identity
