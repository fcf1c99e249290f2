"""The subscriber that notes each top-level compile or load of a recorded program."""

from __future__ import annotations

import functools
import logging
import os
from typing import TYPE_CHECKING

from jitwarm.core import faults, settings
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.request import Request
from jitwarm.recording.seen import Seen
from jitwarm.recording.spool import Spool

if TYPE_CHECKING:
    from jitwarm.recording.candidates import Candidates


class Listener(Subscriber):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    @functools.cached_property
    def _candidates(self) -> Candidates:
        from jitwarm.recording.candidates import Candidates  # it imports Numba, which a child may never need

        return Candidates(self._spool)

    def finished(self, event: Event, request: Request) -> None:
        # A child process may outlive the recording, and with it the spool.
        if event.outcome not in ("compile", "load") or event.wants_literals or not os.path.isdir(self._spool.folder):
            return
        try:
            if request.kind == "block" and request.unstorable:
                seen = Seen(event.function, event.signature, problem=request.unstorable)
            else:
                seen = self._candidates.describe(event, request)
        except Exception as error:
            if faults.is_interrupt(error) or settings.raises_own_faults():
                raise
            logging.getLogger("jitwarm").warning("cannot record %s: %r [record-fault]", event.function, error)
            seen = Seen(event.function, event.signature, problem=f"the recorder failed on it ({error!r})")
        self._spool.add(seen)
