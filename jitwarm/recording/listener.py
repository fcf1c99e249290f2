"""The subscriber that notes each top-level compile or load of a recorded program."""

from __future__ import annotations

import functools
import logging
import os
import weakref
from typing import TYPE_CHECKING

from jitwarm.core import faults
from jitwarm.core.compiling import predecessors
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.request import Request
from jitwarm.recording.seen import CallTree, Seen
from jitwarm.recording.spool import Spool

if TYPE_CHECKING:
    from jitwarm.recording.call_trees import CallTrees
    from jitwarm.recording.candidates import Candidates


class Listener(Subscriber):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._started: weakref.WeakKeyDictionary[Event, Seen] = weakref.WeakKeyDictionary()

    @functools.cached_property
    def _candidates(self) -> Candidates:
        from jitwarm.recording.candidates import Candidates  # it imports Numba, which a child may never need

        return Candidates(self._spool)

    @functools.cached_property
    def _trees(self) -> CallTrees:
        from jitwarm.recording.call_trees import CallTrees

        return CallTrees()

    def admit(self, event: Event, request: Request) -> None:
        """The key is made before the compile, which may change what it read. So captures are made before it too."""
        if event not in self._started and self._is_recording():
            self._started[event] = self._describe(event, request)

    def finished(self, event: Event, request: Request) -> None:
        seen = self._started.pop(event, None)
        if event.outcome not in ("compile", "load") or event.wants_literals or not self._is_recording():
            return
        seen = seen or self._describe(event, request)
        if provenance := event.provenance:
            stored = provenance.identity if provenance.entry else None
            seen = seen._replace(stored=stored, after=tuple(predecessors(provenance)), tree=self._call_tree(event))
        self._spool.add(seen)

    def _call_tree(self, event: Event) -> CallTree | None:
        try:
            return self._trees.of(event)
        except Exception as error:  # it must not cost the manifest an entry
            faults.contain(error, event.function)
            return None

    def _is_recording(self) -> bool:
        """A child process may outlive the recording, and with it the spool."""
        return os.path.isdir(self._spool.folder)

    def _describe(self, event: Event, request: Request) -> Seen:
        if request.kind == "block" and request.unstorable:
            return Seen(event.function, event.signature, problem=request.unstorable)
        try:
            return self._candidates.describe(event, request)
        except Exception as error:
            faults.unexpected(error)
            logging.getLogger("jitwarm").warning("cannot record %s: %r [record-fault]", event.function, error)
            return Seen(event.function, event.signature, problem=f"the recorder failed on it ({error!r})")
