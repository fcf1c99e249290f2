"""Do the work for a signature before its call, in such a way that the program cannot tell."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from numba.core import errors
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np.ufunc import parallel

from jitwarm.backends import keys, library, loading, lookup, notes, saving, seam, stores
from jitwarm.backends.base import Request, Skipped, Types, warmed
from jitwarm.backends.lookup import Plan, Step
from jitwarm.backends.pickling import stable_name
from jitwarm.backends.registry import backend_for, backends
from jitwarm.errors import SignatureError
from jitwarm.reasons import Reason
from jitwarm.signature.spell import describe
from jitwarm.store.graph import Graph, Unstorable


class Found(NamedTuple):
    """What the stores have for a request: a plan that ends in `step`, or the reasons why there is none."""

    key: str = ""
    plan: Plan | None = None
    step: Step | None = None
    reasons: tuple[Reason, ...] = ()
    unstorable: str = ""


def find(request: Request, reader: keys.Reader | None = None) -> Found:
    """Changes nothing. A `reader` may be shared between requests for as long as the program does not run."""
    if not seam.store_is_on():
        return Found()
    plan, key = Plan(reader=reader), ""
    try:
        if request.unstorable:
            raise Unstorable(request.unstorable)
        graph = plan.reader.graph_of(request)
        key = graph.digest
        try:
            return Found(key, plan, plan.add(request, graph))
        except lookup.Miss as miss:
            return Found(key, reasons=tuple(plan.explain(request, miss)))
    except Unstorable as error:
        return Found(key, unstorable=str(error))
    except Exception as error:
        return Found(key, unstorable=f"jitwarm failed on it ({type(error).__name__}: {error})")


def reader() -> keys.Reader | None:
    return keys.Reader() if seam.store_is_on() else None


def is_known_unstorable(found: Found) -> bool:
    return (
        not found.key or bool(found.unstorable) or any(store.recall(_topic(found.key)) for store in stores.readable())
    )


def _topic(key: str) -> str:
    return f"unstorable {key}"


def fetch(request: Request, found: Found, *, copy: bool) -> str:
    """Keep a plan's entries in memory, out of reach of pruning, and return the text of the return type.

    The call itself checks them again, and installs them.
    """
    assert found.plan is not None and found.step is not None
    _refuse_verdict(request, "literals" in found.step.entry.meta)
    for step in found.plan.steps.values():
        if step.held is None:
            lookup.fetched.setdefault(step.entry.key, {})[step.entry.variant] = step.entry
            if stores.main is not None:
                stores.main.protect([(step.entry.key, step.entry.variant)])
    warmed.setdefault(request.owner, {})[request.args] = None
    # Linking gives names in the code to this process's objects, and a copy's would not be the program's.
    has_names = any(step.references for step in found.plan.steps.values())
    if loading.is_invisible(found.plan) and not (copy and has_names):
        # By the time of the call, the program may have loaded a library that is missing now.
        with global_compiler_lock, suppress(library.Unloadable):
            if (result := loading.link(found.plan)[lookup.slot(request)]) is not None:
                request.offer(result)
    return str(found.step.entry.meta["returns"])


def _refuse_verdict(request: Request, wants_literals: bool) -> None:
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
            from jitwarm.signature.words import closest

            guess = closest(unknown, dir(known))
            raise SignatureError(f"Numba has no option {unknown}" + (f": did you mean {guess}?" if guess else ""))


def returned(request: Request, result: Any) -> str:
    return saving.describe_result(request.returns(result))


def prepare(*, compiler: bool) -> None:
    """Do what Numba and jitwarm do once in a process, before their first compile or load."""
    if compiler:
        cpu_target.target_context.refresh()
        for backend in backends():
            backend.wake()
    keys.Reader()


def make_ready(request: Request) -> Any:
    """Compile or load as a call would, in a worker. Returns the result, which an optional request may lack."""
    try:
        if request.existing() is None:
            check_open(request)
            request.run_fully()
    except Exception as error:
        _refuse_verdict(request, isinstance(error, errors.ForceLiteralArg))
        if not request.optional:
            raise
    return request.existing()


def is_same_program(request: Request, digest: str) -> bool:
    """A function with explicit signatures has compiled by now, and is no longer as the recorder saw it."""
    with suppress(Unstorable):
        if digest and keys.Reader().program_of(request).digest == digest:
            return True
    lazy = request.kind == "jit" and request.owner._can_compile
    return not digest or (request.existing() is not None and not lazy)


def choices_of_build(build: notes.Build) -> dict[str, list[str]]:
    """For all that takes its flags from its first caller: the flags that were asked of it, and those that it got."""
    found = {_choice(build.label, build.args): [repr(build.flags)]}
    for use in build.notes.walk():
        if isinstance(use, notes.Flavour):
            found.setdefault(use.name, []).extend(map(repr, (use.asked, use.actual)))
        elif use.build is not None and "<" not in use.label:
            found.setdefault(_choice(use.label, use.args), []).extend(map(repr, (use.asked, use.build.flags)))
    return {name: sorted(set(flags)) for name, flags in found.items()}


def choices_of_plan(found: Found) -> dict[str, list[str]]:
    assert found.plan is not None
    choices = {name: [repr(flags)] for name, flags in found.plan.flavours.items()}
    requests = [step.request for step in found.plan.steps.values()]
    return choices | {_choice(request.label, request.args): [repr(request.flags)] for request in requests}


def _choice(label: str, args: Types) -> str:
    return keys.ADDRESS.sub("", f"{label}{args}")


def is_warmed(request: Request) -> bool:
    return request.args in warmed.get(request.owner, ())


def forget() -> None:
    for table in (warmed, lookup.fetched, lookup.held):
        table.clear()


def compile_missing(requests: list[Request]) -> str:
    """Compile in this process those that nothing holds. Return why they are not stored, if they are not."""
    unstored = ""
    for request in requests:
        found = find(request)
        try:
            if request.existing() is None and found.step is None and (why := _compile_here(request)):
                unstored = unstored if request.optional else why
                if found.key and (store := stores.writable()):
                    store.remember(_topic(found.key), why)  # so that the next start spares a worker the same compile
        except Exception as error:
            _refuse_verdict(request, isinstance(error, errors.ForceLiteralArg))
            if not request.optional:
                raise
    return unstored


def _compile_here(request: Request) -> str:
    """Compile in this process and take the results out of sight again. Return why they are not stored, if so.

    Raises `Skipped` where the program could tell that it had been done early.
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


def _starts_threads(request: Request, graph: Graph | None) -> bool:
    recipes = [backend.recipe(s) for s in _subjects(request, graph) if (backend := backend_for(s))]
    options = [recipe[1].options for recipe in recipes if recipe]
    return any(each.get("parallel") or each.get("target") == "parallel" for each in options)


def _subjects(request: Request, graph: Graph | None) -> list[Any]:
    return [node.subject for node in graph.nodes] if graph else [request.owner]


@contextmanager
def _journal() -> Iterator[list[seam.Attempt]]:
    """Also takes back the `fastmath` that the compile gave to Numba's internal routines."""
    routines = cpu_target.target_context.cached_internal_func
    known, flavours = set(routines), set(notes.flavours)
    outer, seam.thread.journal = seam.thread.journal, []
    try:
        yield seam.thread.journal
    finally:
        seam.thread.journal = outer
        for name in notes.flavours.keys() - flavours:
            del notes.flavours[name]
        for key in routines.keys() - known:
            if getattr(routines[key].library, "jitwarm_notes", (None, False))[1]:
                del routines[key]


def _withdraw(root: Request, journal: list[seam.Attempt], graph: Graph | None) -> None:
    reached = set(map(id, _subjects(root, graph)))
    # The others were made for an overload, and Numba finds them again only in its own tables.
    lasting = [a for a in journal if id(a.request.owner) in reached or stable_name(a.request.owner)]
    # Without a record nothing could check it again at its call. It may stay if it has fixed no callee's flags.
    unchecked = any(attempt.record is None and attempt.step is None for attempt in lasting[-1:])
    if unchecked and (len(lasting) == 1 or not _flags_vary(lasting)):
        return
    for attempt in lasting:
        stored = attempt.build is not None and attempt.build.entry is not None
        if attempt.request.withdraw() and attempt.record is not None and not stored:
            (getattr(attempt.result, "metadata", None) or {}).pop(
                "timers", None
            )  # Numba times it again as it installs it
            held = lookup.Held(attempt.record, attempt.result, attempt.notes)
            lookup.held.setdefault(attempt.record.entry.key, []).append(held)
    if unchecked:
        raise Skipped("it cannot be kept aside, and compiling it early would fix the flags of its callees")


def _flags_vary(attempts: list[seam.Attempt]) -> bool:
    """Whether a callee took a flag from its caller, rather than the one that a call from Python would give it."""
    return any(attempt.request.flags != attempt.request.current_flags() for attempt in attempts)
