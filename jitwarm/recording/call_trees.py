"""In the recorded process: the callees of each top-level compile, and how long each of them took."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jitwarm.core import notes, registry
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event
from jitwarm.core.faults import tolerate
from jitwarm.core.notes import Provenance, RoutineFastmath
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import naming
from jitwarm.manifest.resolve.privacy import Privacy
from jitwarm.recording.seen import CallTree, Timed
from jitwarm.signature.names import importable_name

# A Numba helper that compiles in fewer seconds than this is not worth loading into another process.
_SHORTEST_HELPER = 0.15


class _Share(NamedTuple):
    """What a callee adds to its caller: its key if it is timed separately, and otherwise its time and its callees."""

    seconds: float
    keys: frozenset[str]


class CallTrees:
    """Each compile is described once, in the first tree that has it."""

    def __init__(self) -> None:
        self._described: dict[str, frozenset[str]] = {}  # by key: the `_Share.keys` of each

    def of(self, event: Event) -> CallTree:
        tree = CallTree([], set(), {})
        if event.provenance is not None:
            self._describe(event.provenance, dict(_own_seconds(event)), tree, event)
        return tree

    def _describe(self, made: Provenance, own: dict[str, float], tree: CallTree, top: Event | None = None) -> _Share:
        key = made.identity[0] if made.identity else ""
        if key in self._described:
            return _Share(0, self._described[key])
        self._described[key] = frozenset()  # for a function that calls itself
        shares = [self._describe(callee, own, tree) for callee in _callees(made, tree)]
        seconds = own.get(key, 0) + sum(each.seconds for each in shares)
        callees = frozenset(key for each in shares for key in each.keys)
        request = made.request()
        entry = None if top else _entry(made, seconds)
        if request is None or request.target != "cpu" or made.entry is None or not (top or entry):
            self._described[key] = callees
            return _Share(seconds, callees)
        flags, label = None if top else made.flags, Privacy(request).label()
        tree.compiles.append(Timed(key, label, request.signature, seconds, callees, entry, flags))
        self._described[key] = frozenset([key])
        return _Share(0, self._described[key])


def _own_seconds(top: Event) -> Iterator[tuple[str, float]]:
    """Each compile's seconds without its callees, by key. For a load, these come from the original compile's time."""
    for event in top.walk():
        children = [each for each in event.children if each.outcome != "failed" and not each.wants_literals]
        if event.compiled:
            yield event.key, event.seconds - sum(each.seconds for each in children)
        elif event.outcome == "load" and not event.wants_literals:
            yield event.key, max(0, event.saved - sum(each.saved for each in children))


def _callees(made: Provenance, tree: CallTree) -> Iterator[Provenance]:
    """The callees of `made`. Also notes in `tree` the callees to which an earlier caller gave different flags."""
    for use in made.notes.uses.values():
        if isinstance(use, RoutineFastmath):
            if use.asked != use.actual:
                tree.routine_fastmath[use.name] = use.actual
        elif use.provenance is not None:
            if use.asked != use.provenance.flags and use.provenance.identity:
                tree.contested.add(use.provenance.identity[0])
            yield use.provenance
            yield from _explicit_signatures(use.owner())


def _explicit_signatures(callee: object) -> Iterator[Provenance]:
    """The compiles of a callee's explicit signatures. A caller's key covers all of them, whichever it calls."""
    backend = registry.backend_for(callee)
    for request in backend.own_requests(callee) if backend else ():
        if made := notes.provenance_of(request, request.existing()):
            yield made


def _entry(made: Provenance, seconds: float) -> Entry | None:
    """An entry by which a worker can find this callee, if there is one and the callee is worth compiling ahead."""
    request = made.request()
    if request is None or request.kind != "jit":
        return None
    if request.is_numbas_own and seconds < _SHORTEST_HELPER and not importable_name(request.owner):
        return None
    with tolerate(JitwarmError):
        # Take the last entry, since an earlier one may have a name that works only while the function is being defined.
        return [None, *naming.by_name(request)][-1]
    return None
