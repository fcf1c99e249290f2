"""Carry out a plan: link its code, and give each result the `Provenance` that a compile would have left."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from numba.np.ufunc.parallel import _launch_threads

from jitwarm.cache import helpers
from jitwarm.cache.plan import Plan, PlannedLoad, prefetched
from jitwarm.core import notes
from jitwarm.core.compiling import shared
from jitwarm.core.notes import Notes, Provenance, RoutineFastmath
from jitwarm.core.request import Request
from jitwarm.linking import bindings
from jitwarm.numba_api import flags
from jitwarm.signature.spell import describe_type
from jitwarm.store.chain import stores


def link(plan: Plan) -> dict[Hashable, Any]:
    """The result of every step, none of them installed yet. An entry with no code has None."""
    results = {slot: _result(step) for slot, step in plan.steps.items()}
    for step in plan.steps.values():
        for name, reference in step.references.items():
            if reference.kind == "overload":
                owner, args = reference.subject, reference.args
                bindings.complete(name, results.get((id(owner), args)) or owner.overloads[args])
    return results


def _result(step: PlannedLoad) -> Any:
    if step.held is not None:
        return step.held.result
    if step.entry.meta["threads"]:
        _launch_threads()
    with flags.inheriting(step.request.flags):  # making a jitclass's box compiles its getters
        for name, reference in step.references.items():
            bindings.bind(name, reference)
    return step.request.load(step.entry.blobs, step.packer) if step.entry.has_code else None


def callees_warnings(plan: Plan) -> AbstractContextManager[None]:
    """Install the callees in this block. Their warnings get the file and line that they had in the caller's compile."""
    *callees, own = plan.steps.values()
    if not any("warnings" in step.entry.blobs for step in callees):
        return nullcontext()
    from jitwarm.cache import warning_log

    said = own.entry.blobs.get("callees' warnings")
    return warning_log.as_given_by_caller(own.packer.loads(said) if said else [])


def provenance(step: PlannedLoad, first_caller: str) -> Provenance:
    """The `Provenance` of a step whose callees are installed."""
    entry, taken = step.entry, Notes.of_entry(step.entry)
    taken.references.update(step.references)
    taken.dependencies.update(step.dependencies)
    if "warnings" in entry.blobs:
        from jitwarm.cache import warning_log

        taken.warnings = warning_log.restored(step.packer.loads(entry.blobs["warnings"]))
        warning_log.reissue([] if step.held else taken.warnings)
    taken.helpers = helpers.loaded(entry.meta["helpers"], step.packer.graph.toolchain)
    for use in step.uses:
        if isinstance(use, RoutineFastmath):
            shared.routine_fastmath.setdefault(use.name, (use.actual, first_caller))
            taken.uses[use.name] = use
        elif (result := use.existing()) is not None:
            taken.use(use, notes.provenance_of(use, result))
    made = Provenance(step.request, taken, first_caller)
    made.identity = step.identity
    if step.held is None:
        made.entry = entry.key, entry.variant
        stores.touched.add(made.entry)
        prefetched.entries.get(entry.key, {}).pop(entry.variant, None)
    else:
        taken.inherit(step.held.notes)
        made.unstored = "it was compiled ahead, in this process"
    for dependency, node in step.dependencies.items():
        dependency.loaded(node)
    step.request.loaded()
    return made


def returned(request: Request, result: object) -> str:
    """The text of the type that a result returns, or "" if the result has no return type."""
    numba_type = request.returns(result)
    return "" if numba_type is None else describe_type(numba_type)
