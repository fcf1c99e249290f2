"""The subscriber that notes each top-level compile or load of a recorded program."""

from __future__ import annotations

import functools
import logging
import os
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jitwarm.core import faults, lazy_imports, source_text
from jitwarm.core.compiling import predecessors
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.request import Request
from jitwarm.monitor import hub
from jitwarm.recording import side_effects
from jitwarm.recording.seen import CallTree, Remark, Script, Seen
from jitwarm.recording.spool import Spool

if TYPE_CHECKING:
    from jitwarm.recording.call_trees import CallTrees
    from jitwarm.recording.candidates import Candidates


@contextmanager
def listening(spool: Spool) -> Iterator[None]:
    """Record this process for the length of the block."""
    hub.attach(listener := Listener(spool))
    try:
        yield
    finally:
        side_effects.stop(listener.note)
        hub.detach(listener)


class Listener(Subscriber):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._noted: set[Script | Remark] = set()
        self._started: weakref.WeakKeyDictionary[Event, Seen] = weakref.WeakKeyDictionary()
        self._wants_recipes = self._is_recording() and not spool.is_for_workload
        if self._wants_recipes:
            source_text.start.time, source_text.start.environment = spool.started, spool.environment
        side_effects.watch(self.note)

    def note(self, found: Script | Remark) -> None:
        if found not in self._noted:
            self._noted.add(found)
            self._spool.add(found)

    @functools.cached_property
    def _candidates(self) -> Candidates:
        from jitwarm.recording.candidates import Candidates  # imports Numba, which a child may never need

        return Candidates(self._spool.keep, self.note)

    @functools.cached_property
    def _trees(self) -> CallTrees:
        from jitwarm.recording.call_trees import CallTrees

        return CallTrees()

    def admit(self, event: Event, request: Request) -> None:
        """Make the captures before the compile, as the key is made then and compiling may change what the key read."""
        if event not in self._started and self._is_recording():
            self._started[event] = self._describe(event, request)

    def finished(self, event: Event, request: Request) -> None:
        seen = self._started.pop(event, None)
        if seen and event.outcome == "failed" and not event.raises:
            cause = f"the store does not keep its error; in strict mode, ignore the pattern {event.function}"
            self._spool.add(Seen(seen.function, seen.signature, fails=True, unstored=cause, problem=cause))
        if not (event.is_answered or event.wants_literals) or not self._is_recording():
            return
        if event.wants_literals:
            self._spool.add(Seen(*(seen or self._describe(event, request))[:2], wants_literals=True))
            return
        seen = (seen or self._describe(event, request))._replace(fails=bool(event.raises), unstored=event.unstored)
        made = Counter(each.key for each in event.walk())  # a recipe makes again the copies of its own compile
        seen = seen._replace(twin=next((each.function for each in event.walk() if each.copy >= made[each.key]), ""))
        if provenance := event.provenance:
            # A trial runs with ordinary imports, so it could not use an entry that was compiled with lazy imports.
            stored = provenance.identity if provenance.entry and not lazy_imports.are_all_lazy() else None
            seen = seen._replace(stored=stored, after=tuple(predecessors(provenance)), tree=self._call_tree(event))
        self._spool.add(seen if self._wants_recipes else seen._replace(callees=event.callee_names()))

    def _call_tree(self, event: Event) -> CallTree | None:
        try:
            return self._trees.of(event) if self._wants_recipes else None
        except Exception as error:  # a fault in the timings must not cost the manifest an entry
            faults.contain(error, event.function)
            return None

    def _is_recording(self) -> bool:
        """Whether the spool still exists. A child process may outlive the recording."""
        return os.path.isdir(self._spool.folder)

    def _describe(self, event: Event, request: Request) -> Seen:
        if not self._wants_recipes:
            return Seen(event.function, event.signature)
        if request.kind == "block" and request.unstorable:
            return Seen(event.function, event.signature, problem=request.unstorable)
        try:
            return self._candidates.describe(event, request)
        except Exception as error:
            faults.unexpected(error)
            logging.getLogger("jitwarm").warning("cannot record %s: %r [record-fault]", event.function, error)
            return Seen(event.function, event.signature, problem=f"the recorder failed on it ({error!r})")
