"""A worker that compiles guesses. It keeps all that it has compiled, as the recorded program did.

It takes them in any order, so each gets the flags that it inherited in the recording.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext

from numba.core import event

from jitwarm.build.timings import Compile, Name, Timings
from jitwarm.build.workers.postponing import Postponed
from jitwarm.cache import prefetch
from jitwarm.core import origins
from jitwarm.core.compiling import shared
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import find, listing
from jitwarm.manifest.resolve.find import Finder
from jitwarm.numba_api import flags


class Guesser:
    """Make it before the manifest's modules are imported."""

    def __init__(self, timings: Timings, finder: Finder, manifest: Manifest, give_up: Callable[[str], None]) -> None:
        self._timings, self._finder = timings, finder
        self._scripts = {os.path.realpath(each.script) for each in manifest.entries if each.script and not each.capture}
        self._contested = {name for name, each in timings.compiles.items() if each.contested}  # and not yet loaded
        self._postponed = Postponed({(each.function, each.signature) for each in timings.compiles.values()}, give_up)
        event.start_event, event.end_event = map(_except_for_llvm, (event.start_event, event.end_event))
        shared.routine_fastmath.update({name: (fastmath, "") for name, fastmath in timings.routine_fastmath.items()})

    def guess(self, name: Name) -> None:
        self._postponed.stop()
        for callee in self._timings.with_callees([name])[:-1] if self._contested else ():
            if callee in self._contested:  # or it would inherit the flags of this caller
                self._contested.remove(callee)
                self._make_ready(self._timings.compiles[callee])
        self._make_ready(self._timings.compiles[name])

    def _make_ready(self, guess: Compile) -> None:
        entry = guess.entry
        if self._postponed.compile(guess.function, guess.signature) or not entry or self._runs_unlisted_code(entry):
            return
        requests = listing.requests(self._finder, entry, entry.signatures[0].text)
        for request in requests[:1] if guess.flags else requests:  # a listed signature brings others along
            self._postponed.catch_up_on_callees(request)
            with flags.inheriting(guess.flags) if guess.flags else nullcontext():
                prefetch.make_ready(request)

    def _runs_unlisted_code(self, entry: Entry) -> bool:
        """Stale timings may name a module that nothing imports any more, and importing it could do anything."""
        if entry.capture:
            return False
        if entry.script and os.path.realpath(entry.script) not in self._scripts:
            return True
        return not all(name in sys.modules or origins.is_toolchain_module(name) for name in find.modules(entry))


def _except_for_llvm(announce: Callable[..., None]) -> Callable[..., None]:
    """Numba announces every call into LLVM, for timers that nobody reads here. That is 4% of a compile."""

    def filtered(kind: str, *args: object, **kwargs: object) -> None:
        if kind != "numba:llvm_lock":
            announce(kind, *args, **kwargs)

    return filtered
