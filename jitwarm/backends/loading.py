"""Carry out a plan: link its code, and give each result the record that a compile would have left."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from numba.np.ufunc.parallel import _launch_threads

from jitwarm.backends import flags, keys, lookup, notes, references, stores
from jitwarm.backends.lookup import Plan, Step
from jitwarm.backends.notes import Build, Flavour, Notes


def link(plan: Plan) -> dict[Hashable, Any]:
    """The result of every step, none of them installed yet. A bare verdict has None."""
    results = {slot: _result(step) for slot, step in plan.steps.items()}
    for step in plan.steps.values():
        for name, (kind, owner, args) in step.references.items():
            if kind == "overload":
                references.complete(name, results.get((id(owner), args)) or owner.overloads[args])
    return results


def _result(step: Step) -> Any:
    if step.held is not None:
        return step.held.result
    if step.entry.meta["threads"]:
        _launch_threads()
    with flags.inheriting(step.request.flags):  # making a jitclass's box compiles its getters
        for name, reference in step.references.items():
            references.bind(name, reference)
    return None if "literals" in step.entry.meta else step.request.load(step.entry.blobs, step.packer)


def is_invisible(plan: Plan) -> bool:
    """Whether the plan's code can be linked ahead of its call with no effect on the program."""
    return not any(
        step.entry.meta["threads"] or any(reference.kind == "box" for reference in step.references.values())
        for step in plan.steps.values()
    )


def build(step: Step, origin: str) -> Build:
    """The record of a step whose callees are installed."""
    entry, taken = step.entry, Notes.of_entry(step.entry)
    taken.references.update(step.references)
    for use in step.uses:
        if isinstance(use, Flavour):
            notes.flavours.setdefault(use.name, (use.actual, origin))
            taken.uses[use.name] = use
        elif (result := use.existing()) is not None:
            taken.use(use, notes.build_of(use, result))
    made = Build(step.request, taken, origin)
    made.identity = step.identity
    if step.held is None:
        made.entry = entry.key, entry.variant
        stores.touched.add(made.entry)
        lookup.fetched.get(entry.key, {}).pop(entry.variant, None)
    else:
        taken.inherit(step.held.notes)
        made.unstored = "it was compiled ahead, in this process"
    keys.note_read(step.packer.graph)
    return made
