"""The subscriber that notes each top-level compile or load of a recorded program."""

from __future__ import annotations

import logging
import os

from jitwarm.core import faults, settings
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.request import Request
from jitwarm.manifest.sighting import Sighting
from jitwarm.recording.spool import Spool


class Listener(Subscriber):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def finished(self, event: Event, request: Request) -> None:
        if event.outcome not in ("compile", "load") or event.wants_literals or not os.path.isdir(self._spool.folder):
            return
        try:
            from jitwarm.recording.sightings import sight

            if request.kind == "block":
                self._spool.add(Sighting(event.function, event.signature, problem=request.unstorable))
            else:
                self._spool.add(sight(event, request, self._spool))
        except Exception as error:
            if faults.is_interrupt(error) or settings.raises_own_faults():
                raise
            logging.getLogger("jitwarm").warning("cannot record %s: %r [record-fault]", event.function, error)
