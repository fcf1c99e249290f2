"""Turn a finished compile and its notes into an entry."""

from __future__ import annotations

import json
import marshal
import sys
from collections.abc import Iterator
from typing import Any

from jitwarm.cache import helpers, vouching, warning_log
from jitwarm.cache.completing import Completion, takes_inner_function
from jitwarm.cache.loading import returned
from jitwarm.cache.plan import Saved
from jitwarm.core import held_data, origins
from jitwarm.core.compiling import predecessors, thread
from jitwarm.core.digests import digest
from jitwarm.core.entry import EntryMeta, StoreEntry, compress, history_topic
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, UntrackedInput
from jitwarm.core.notes import Notes, Provenance, RoutineFastmath, Use
from jitwarm.core.reasons import root_cause
from jitwarm.core.request import Request
from jitwarm.fingerprint import keys
from jitwarm.fingerprint.dependencies import Source
from jitwarm.fingerprint.ingredients import ingredients
from jitwarm.linking import failures
from jitwarm.linking.pickling import EntryPacker, stable_name, without_defaults
from jitwarm.signature.names import MAIN_MODULES
from jitwarm.store.chain import stores

_STORE_OFF = "the store was off"
# If an entry's code can serve only one function, each further identical function gets a copy, up to this many.
_MOST_COPIES = 16


def save(
    request: Request, result: Any, provenance: Provenance, before: Graph, meta: EntryMeta, failure: Exception | None
) -> Saved:
    """Give `provenance` its identity, and an entry if it can have one. With no `result`, the compiler has raised."""
    notes, reader = provenance.notes, keys.Reader()
    _refuse_if_changed(reader, request, before)
    notes.unobserved |= any(isinstance(use, Use) and use.provenance is None for use in notes.uses.values())
    completion = Completion(reader, request, before, notes)
    within: list[Provenance] = []  # the helpers whose code this entry holds, innermost first
    uses = list(dict.fromkeys(_lasting_uses(notes, completion.graph, within, set())))
    callees = [use.provenance for use in uses if isinstance(use, Use) and use.provenance is not None]
    try:
        meta = meta | _apply_assume_stable(notes, completion, callees)
    except Unstorable as error:
        notes.unstorable = notes.unstorable or str(error)
    graph, notes.dependencies, present = completion.graph, completion.dependencies, helpers.digest_of(before.toolchain)
    for each in within:
        notes.helpers |= each.notes.helpers
    unusual = {name: settings for name, settings in sorted(notes.helpers.items()) if settings != present}
    routines = sorted({(use.name, use.actual) for use in uses if isinstance(use, RoutineFastmath)})
    identities = sorted({each.identity or () for each in callees})
    state = digest(graph.digest, identities, routines, meta["within"], unusual)
    provenance.identity = before.digest, state

    packer = EntryPacker(graph, request)
    try:
        blobs = _code(request, result, packer, notes, callees)
    except Unstorable as error:
        blobs, provenance.unstored = {}, str(error)
    blobs["notes"] = packer.dumps(([_portable(use) for use in uses], {} if provenance.unstored else notes.references))
    blobs["queries"] = compress(marshal.dumps(sorted(notes.all_queries(), key=repr)))
    blobs["dependencies"] = completion.blob
    said = warning_log.portable(notes, callees, [each for each in within if each.helper], graph)
    blobs |= {
        name: packer.dumps(part) for name, part in zip(("warnings", "callees' warnings"), said, strict=True) if part
    }
    if failure is not None:
        blobs["error"] = packer.dumps(failures.portable(failure, graph))
    if not request.is_numbas_own:
        blobs["ingredients"] = compress(json.dumps(ingredients(graph.nodes)).encode())
    machine = request.machine()
    meta = meta | {
        "function": request.label,
        "signature": request.signature,
        "returns": "" if result is None or request.is_numbas_own else returned(request, result),
        "kind": request.kind,
        "data": [] if request.is_numbas_own else list(dict.fromkeys(held_data.closure_variables(before.nodes))),
        "target": request.target,
        "machine": machine.name,
        "machine_identity": machine.identity,
        "helper": request.is_numbas_own,
        "needs": [each.entry for each in callees if each.entry],
        "state": state,
        "graph": graph.digest,
        "asked": None if notes.unobserved else sorted(notes.asked),
        "declined": completion.declined,
        "assumed": sorted(notes.assumed),
        "exclusive": packer.exclusive,
        "threads": notes.threads,
        "follows_others": bool(predecessors(provenance)),
        "helpers": dict.fromkeys(notes.helpers.keys() - {provenance.helper}, "") | unusual,
    }
    copies = _MOST_COPIES if packer.exclusive or notes.references else 1
    variants = [digest(state, machine.identity, meta["needs"], copy) for copy in range(copies)]
    taken = {variant for key, variant in stores.touched if key == before.digest} if copies > 1 else ()
    copy = next((n for n in range(len(taken), copies) if variants[n] not in taken), copies - 1)
    entry = StoreEntry(before.digest, variants[copy], meta | {"copy": copy}, blobs)
    if not provenance.unstored:
        _write(request, provenance, entry)
    if root_cause(provenance.unstored) == _STORE_OFF and not stores.local():
        provenance.unstored = ""  # a program that only reads sources has not asked for anything to be stored
    return Saved(entry, graph)


def _apply_assume_stable(notes: Notes, completion: Completion, callees: list[Provenance]) -> EntryMeta:
    """Accept the untracked inputs that `assume_stable` covers, or raise. A callee's entry answers for its own."""
    of_callees = {name for each in callees for name in each.notes.assumed}
    assumed = (UntrackedInput(name, f"the state of {name} is not known") for name in sorted(notes.assumed))
    untracked = [each for each in (*completion.untracked, *assumed) if each.culprit not in of_callees]
    vouching.require(untracked)
    notes.assumed |= (culprits := {each.culprit for each in untracked})
    for module in sorted({name.partition(":")[0] for name in culprits} & sys.modules.keys() - set(MAIN_MODULES)):
        completion.add(Source(module))
    return {"assumed_by_pattern": sorted(culprits)}


def _code(
    request: Request, result: Any, packer: EntryPacker, notes: Notes, callees: list[Provenance]
) -> dict[str, bytes]:
    if lacking := next((each for each in callees if each.entry is None), None):
        raise Unstorable(f"its callee {lacking.label} is not stored: {lacking.unstored or _STORE_OFF}")
    if notes.unstorable:
        raise Unstorable(notes.unstorable)
    packer.references = notes.references
    blobs = {} if result is None else request.dump(result, packer)
    notes.references, notes.threads = packer.references, notes.threads or packer.starts_threads
    return blobs


def _write(request: Request, provenance: Provenance, entry: StoreEntry) -> None:
    store = stores.writable()
    if stores.read_only:
        provenance.entry = entry.key, entry.variant  # the code could be stored, which is all that a check asks
        return
    if not stores.local():
        provenance.unstored = _STORE_OFF
        return
    if store is None or not store.write(entry):
        provenance.unstored = "the store cannot be written to; name another with JITWARM_STORE"
        return
    provenance.entry = entry.key, entry.variant
    stores.touched.add(provenance.entry)
    if len(thread.open) == 1 or not request.is_numbas_own:
        store.remember(history_topic(request.label, request.signature), provenance.entry)


def _refuse_if_changed(reader: keys.Reader, request: Request, before: Graph) -> None:
    """Another thread, or extension code, may have changed a global after the key was made and before Numba read it."""

    def reads(graph: Graph) -> dict[int, dict[str, str]]:
        """The facts of each compiled function, without the options: Numba itself empties a dict of `parallel` ones."""
        compiled = (node for node in graph.nodes if node.function is not None and not node.runs_at_compile_time)
        return {id(node.subject): node.facts | {"options": ""} for node in compiled}

    if not request.is_numbas_own:
        now = reads(reader.program_of(request).extended(before.toolchain))
        for subject, facts in reads(before).items():
            if now.get(subject) != facts:
                label = before.nodes[before.position[subject]].label
                raise Unstorable(f"what {label} reads changed while it was being compiled; set that before the call")


def _lasting_uses(
    notes: Notes, graph: Graph, within: list[Provenance], seen: set[int], fresh: bool = True
) -> Iterator[Use | RoutineFastmath]:
    """The callees that outlive this compile. A helper that Numba made for the compile is replaced by its own callees.

    So is a signature that takes an inner function of this compile, as no other compile can ask for that signature.
    `fresh` says that `notes` were taken in this very compile, and so with the globals that are in `graph`.
    """
    for use in notes.uses.values():
        if isinstance(use, RoutineFastmath):
            yield use
            continue
        owner, own = use.owner(), origins.is_toolchain_module(use.label.partition(":")[0])
        named = own and "<" not in use.label and owner is not None and stable_name(owner)
        private = (own or fresh) and takes_inner_function(use.args, graph)
        lasting = not private and (named or (owner is not None and id(owner) in graph.position))
        if use.provenance is None:
            if not own:
                text = f"its callee {use.label} was compiled before the store was turned on; turn it on first"
                raise Unstorable(text)
        elif lasting:
            if use.provenance.identity is None:
                raise Unstorable(f"its callee {use.label} is not stored: {use.provenance.unstored}")
            yield use
        elif id(use.provenance) not in seen:
            seen.add(id(use.provenance))
            yield from _lasting_uses(use.provenance.notes, graph, within, seen, fresh and private)
            within.append(use.provenance)


def _portable(use: Use | RoutineFastmath) -> tuple[object, ...]:
    if isinstance(use, RoutineFastmath):
        return tuple(use)
    assert use.provenance is not None
    request = use.kind(use.owner(), use.args, use.return_type, use.asked)
    return use.kind, request.owner, without_defaults(request), request.return_type, use.asked, use.provenance.identity
