"""Worker processes compile what the program missed, and the program loads it later."""

from __future__ import annotations

import logging
import threading
import weakref
from typing import TYPE_CHECKING

from jitwarm.core import patterns, settings
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import Reason, printable
from jitwarm.core.state import Part, process
from jitwarm.interpret.workers import Job, wait_for, workers
from jitwarm.monitor.strictness import compiles_on_purpose
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores

if TYPE_CHECKING:
    from jitwarm.cache.plan import Lookup
    from jitwarm.core.request import Request, Types

logger = logging.getLogger("jitwarm")

# A signature gets a new worker if a global has changed before its code could be loaded, but not for ever.
_MOST_JOBS = 3


class _Missed:
    """One signature that the program has missed."""

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}  # by key
        self.event: Event | None = None  # of an earlier call that ran as Python
        self.obstacle = ""  # why a call that is waiting could not run as Python
        self.looked_up: object = None  # what `progress` gave just before the last look-up

    def progress(self) -> object:
        """While this stays the same, another look-up would only miss again."""
        jobs = self.jobs.copy().items()
        return [(job.done(), [store.variants(key) for store in stores.local()]) for key, job in jobs]


class Handover(Subscriber, Part):
    """Has worker processes compile what this process must not."""

    def __init__(self) -> None:
        self.after_fork()

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._missed: weakref.WeakKeyDictionary[object, dict[Types, _Missed]] = weakref.WeakKeyDictionary()
        self._jobs: dict[str, Job] = {}  # by key, which closures from one factory may share
        self._warned: set[tuple[str, str]] = set()

    def stop(self) -> None:
        self.after_fork()
        workers.stop()

    def applies_to(self, request: Request) -> bool:
        """False where the call is to compile as usual."""
        ignored = patterns.matches(request.label, settings.patterns("IGNORE"))
        return hooks.store_works() and not ignored and not compiles_on_purpose()

    def miss(self, request: Request) -> Event | None:
        """Have a worker start on it, and return the event for a call that runs as Python. None if it can be loaded."""
        missed, event = self._record(request), Event(request, None)
        event.outcome = "interpreted"
        last, progress = missed.event, missed.progress()
        if last is not None and progress == missed.looked_up and not hooks.hooked.strict_scopes:
            # A look-up and new advice would cost more than most calls do.
            event.reasons, event.advice, event.manifest_lines = last.reasons, last.advice, last.manifest_lines
        elif (found := _missing(request)) is None:
            return None
        else:
            from jitwarm.cache import admission

            admission.admit(event, request, found, "", is_final=True)
            missed.event, missed.looked_up = event, progress
            if cause := self._start(request, missed, found):
                self._give_up(request, missed, cause)
            else:  # there may be no later call to hear of a failure
                missed.jobs[found.key].add_done_callback(lambda job: self._give_up(request, missed, job.result()))
        event.miss = True
        return event

    def wait(self, request: Request, obstacle: str) -> None:
        """Return once a worker is done with what cannot run as Python."""
        if hooks.hooked.strict_scopes or (found := _missing(request)) is None:  # strict mode decides, and at once
            return
        missed = self._record(request)
        missed.obstacle = obstacle
        while not (cause := self._start(request, missed, found)):
            wait_for([missed.jobs[found.key]])
            if (found := _missing(request)) is None:
                return
        self._give_up(request, missed, cause)

    def admit(self, event: Event, request: Request) -> None:
        """Compiles that no call of a jitted function led to, such as a kernel's, wait here and are then loaded."""
        if event.outcome == "compile" and self.applies_to(request) and not self._record(request).obstacle:
            is_python = request.target == "cpu" and request.kind != "stencil"
            self.wait(request, "it is compiled ahead of any call" if is_python else "a kernel cannot run as Python")
        missed = self._missed.get(request.owner, {}).get(request.args)
        if event.outcome != "interpreted" and missed is not None and missed.obstacle:
            event.miss = True
            event.reasons.append(Reason(f"it had to wait for the compiler: {missed.obstacle}", "not-interpretable"))
            missed.obstacle = ""

    def _record(self, request: Request) -> _Missed:
        return self._missed.setdefault(request.owner, {}).setdefault(request.args, _Missed())

    def _start(self, request: Request, missed: _Missed, found: Lookup) -> str:
        """Have a worker compile it, unless one is at it. Returns why that is of no use, if it is not."""
        from jitwarm.interpret.parcel import pack

        if found.unstorable or not found.key:
            return f"it cannot be stored: {found.unstorable}"
        if found.key not in missed.jobs and len(missed.jobs) >= _MOST_JOBS:
            return "what it reads keeps changing"
        if found.key not in self._jobs:
            parcel = pack(request, found)
            with self._lock:
                if found.key not in self._jobs:
                    self._jobs[found.key] = workers.submit(parcel, is_awaited=bool(missed.obstacle))
        elif found.key in missed.jobs and (job := missed.jobs[found.key]).done() and _missing(request) is not None:
            return job.result() or "; ".join(found.reasons) or "the worker's code does not fit this process"
        missed.jobs[found.key] = self._jobs[found.key]
        return ""

    def _give_up(self, request: Request, missed: _Missed, cause: str) -> None:
        if not cause or (name := (request.label, request.signature)) in self._warned:
            return
        self._warned.add(name)
        if missed.obstacle:
            result = "it compiles here"
        else:
            result = "it goes on running as Python. To compile it here, call it once under `with jitwarm.allow():`"
        text = f"no worker could compile {request.label} for {request.signature} ({cause}), so {result}"
        logger.warning("%s [worker-compile]", printable(text))


handover = process.add(Handover())


def _missing(request: Request) -> Lookup | None:
    """The look-up that failed, or None if the code can be loaded."""
    from jitwarm.cache import admission
    from jitwarm.cache.plan import look_up

    found = look_up(request)
    return None if admission.source_of(request, found) else found
