"""Do the work for a signature before its call, in such a way that the program cannot tell."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import errors
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np.ufunc import parallel

from jitwarm.cache import first_calls
from jitwarm.cache.attempt import Attempt
from jitwarm.cache.plan import Held, Lookup, entries_under_key, look_up, prefetched
from jitwarm.core import faults, notes
from jitwarm.core.compiling import OpenRequest, shared, thread
from jitwarm.core.errors import SignatureError, Skipped, Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.registry import backend_for, backends
from jitwarm.core.request import Request, Types
from jitwarm.fingerprint import keys
from jitwarm.linking import failures
from jitwarm.linking.pickling import stable_name
from jitwarm.numba_api import hooks
from jitwarm.signature.spell import describe
from jitwarm.signature.words import closest
from jitwarm.store.chain import stores


def reader() -> keys.Reader | None:
    return keys.Reader() if hooks.store_is_on() else None


def is_known_unstorable(found: Lookup) -> bool:
    if not found.key or found.unstorable:
        return True
    return any(store.recall(_topic(found.key)) for store in stores.readable())


def _topic(key: str) -> str:
    return f"unstorable {key}"


def fetch(request: Request, found: Lookup, *, prepares: bool = True) -> str:
    """Keep a plan's entries in memory, out of reach of pruning, and return the text of the return type.

    The call itself checks, links and installs the entries. With `prepares`, do the call's imports now.
    """
    assert found.plan is not None and found.step is not None
    _refuse_if_literals_are_wanted(request, "literals" in found.step.entry.meta)
    if "error" in found.step.entry.meta and not (request.may_fail or request.optional):
        raise found.step.packer.loads(found.step.entry.blobs["error"])
    prefetched.keep([step.entry for step in found.plan.steps.values() if step.held is None])
    prefetched.signatures.setdefault(request.owner, {})[request.args] = None
    if found.step.entry.has_code:
        request.offer(found.step.entry.blobs, found.step.packer, found.step.held and found.step.held.result)
    if prepares:
        first_calls.prepare(found.plan)
    return str(found.step.entry.meta["returns"])


def fetch_by_key(request: Request, reader: keys.Reader | None) -> bool:
    """Like `fetch`, for a copy of a function. Checks only the key, and returns False if the key has no entry."""
    with faults.tolerate(Unstorable):
        if reader and not request.unstorable:
            prefetched.keep(entries := entries_under_key(reader.graph_of(request).digest, request.machine()))
            return bool(entries)
    return False


def _refuse_if_literals_are_wanted(request: Request, wants_literals: bool) -> None:
    if wants_literals and not request.optional:
        raise SignatureError("it takes some of its arguments by value: list each value, as in literal(3)")


def check_open(request: Request) -> None:
    """Raise if the callable would never compile this signature."""
    if not getattr(request.owner, "_can_compile", True) and request.existing() is None:
        listed = ", ".join(map(describe, request.ready()))
        raise SignatureError(f"it was given explicit signatures and compiles no others: {listed}")
    if request.kind == "jit" and request.target == "cpu":
        known = request.owner.targetdescr.options
        if unknown := next((name for name in request.owner.targetoptions if not hasattr(known, name)), None):
            guess = closest(unknown, dir(known))
            raise SignatureError(f"Numba has no option {unknown}" + (f": did you mean {guess}?" if guess else ""))


def prepare(*, compiler: bool) -> None:
    """Do what Numba and jitwarm do once in a process, before their first compile or load."""
    if compiler:
        cpu_target.target_context.refresh()
        for backend in backends():
            backend.wake()
    keys.Reader()


def make_ready(request: Request) -> Any:
    """Compile or load as a call would, in a worker. Returns the result, which a request that may fail can lack."""
    with _failing_if_allowed(request):
        if request.existing() is None:
            check_open(request)
            request.run_fully()
    return request.existing()


@contextmanager
def _failing_if_allowed(request: Request) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        faults.expected(error)
        _refuse_if_literals_are_wanted(request, isinstance(error, errors.ForceLiteralArg))
        if not request.optional and not (request.may_fail and failures.is_verdict(error)):
            raise


def choices_of_result(provenance: notes.Provenance) -> dict[str, list[str]]:
    """For each callee or routine that inherits its first caller's flags: the flags that were asked for and given."""
    found = {_choice(provenance.label, provenance.args): [repr(provenance.flags)]}
    for use in provenance.notes.walk():
        if isinstance(use, notes.RoutineFastmath):
            found.setdefault(use.name, []).extend(map(repr, (use.asked, use.actual)))
        elif use.provenance is not None and "<" not in use.label:
            found.setdefault(_choice(use.label, use.args), []).extend(map(repr, (use.asked, use.provenance.flags)))
    return {name: sorted(set(flags)) for name, flags in found.items()}


def choices_of_plan(found: Lookup) -> dict[str, list[str]]:
    assert found.plan is not None
    choices = {name: [repr(flags)] for name, flags in found.plan.routines.items()}
    requests = [
        step.request for step in found.plan.steps.values() if step is found.step or "<" not in step.request.label
    ]
    return choices | {_choice(request.label, request.args): [repr(request.flags)] for request in requests}


def _choice(label: str, args: Types) -> str:
    return keys.ADDRESS.sub("", f"{label}{args}")


def compile_missing(requests: list[Request]) -> str:
    """Compile in this process the requests that are neither in memory nor stored. Return why any stays unstored."""
    unstored = ""
    for request in requests:
        found = look_up(request)
        with _failing_if_allowed(request):
            if request.existing() is None and found.step is None and (why := _compile_here(request)):
                unstored = unstored if request.optional else why
                if found.key and (store := stores.writable()):
                    store.remember(_topic(found.key), why)  # so that the next start spares a worker the same compile
    return unstored


def _compile_here(request: Request) -> str:
    """Compile in this process, then hide the results until they are called. Return why they are not stored, if so.

    Raises `Skipped` if the program could tell that the compile had happened early.
    """
    if request.in_place:
        request.run()
        return request.unstorable
    with global_compiler_lock:
        try:
            graph = keys.Reader().graph_of(request)
        except Unstorable:
            graph = None
        if not parallel._is_initialized and _starts_threads(request, graph):
            raise Skipped("it cannot be loaded, and compiling it here would start the thread pool ahead of time")
        with _journal() as journal:
            try:
                request.run_ahead()
            finally:
                _withdraw(request, journal, graph)
    event = journal[-1].event if journal else None
    return event.unstored if event else ""


@contextmanager
def undone(request: Request) -> Iterator[None]:
    """After the block, take the callees that it compiled or loaded out of their dispatchers again."""
    with _journal() as journal:
        try:
            yield
        finally:
            with faults.tolerate(Skipped):
                _withdraw(request, journal, look_up(request).graph)


def _starts_threads(request: Request, graph: Graph | None) -> bool:
    recipes = [backend.recipe(s) for s in _subjects(request, graph) if (backend := backend_for(s))]
    options = [recipe[1].options for recipe in recipes if recipe]
    return any(each.get("parallel") or each.get("target") == "parallel" for each in options)


def _subjects(request: Request, graph: Graph | None) -> list[object]:
    return [node.subject for node in graph.nodes] if graph else [request.owner]


@contextmanager
def _journal() -> Iterator[list[OpenRequest]]:
    """List the attempts that end in this block. Afterwards, undo the `fastmath` that Numba's own routines inherited."""
    routines = cpu_target.target_context.cached_internal_func
    known, known_fastmath = set(routines), set(shared.routine_fastmath)
    outer, thread.journal = thread.journal, []
    try:
        yield thread.journal
    finally:
        thread.journal = outer
        for name in shared.routine_fastmath.keys() - known_fastmath:
            del shared.routine_fastmath[name]
        for key in routines.keys() - known:
            if getattr(routines[key].library, "jitwarm_notes", (None, False))[1]:
                del routines[key]


def _withdraw(root: Request, journal: list[OpenRequest], graph: Graph | None) -> None:
    """Remove the results of an early compile from their dispatchers, and hold them until the program calls them."""
    reached = set(map(id, _subjects(root, graph)))
    # Any other function was made for an overload. It stays installed, as Numba finds it only in its own tables.
    lasting = [
        each
        for each in journal
        if isinstance(each, Attempt) and (id(each.request.owner) in reached or stable_name(each.request.owner))
    ]
    # With no entry, a result cannot be checked at its call. It may stay installed if it locked in no callee's flags.
    unchecked = any(attempt.saved is None and attempt.step is None for attempt in lasting[-1:])
    if unchecked and (len(lasting) == 1 or not _flags_vary(lasting)):
        return
    for attempt in lasting:
        stored = attempt.provenance is not None and attempt.provenance.entry is not None
        if attempt.request.withdraw() and attempt.saved is not None and not stored:
            metadata = getattr(attempt.result, "metadata", None) or {}
            metadata.pop("timers", None)  # Numba adds new timers when it installs the result
            held = Held(attempt.saved, attempt.result, attempt.notes)
            prefetched.held.setdefault(attempt.saved.entry.key, []).append(held)
    if unchecked:
        raise Skipped("it cannot be stored, and precompiling it would lock in its callees' options, such as fastmath")


def _flags_vary(attempts: list[Attempt]) -> bool:
    """Whether a callee inherited a flag from its caller that a call from Python would not have given it."""
    return any(attempt.request.flags != attempt.request.current_flags() for attempt in attempts)
