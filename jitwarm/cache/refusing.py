"""Refuse a compile at once, where Numba's lock would make the caller wait for another thread's compile."""

from __future__ import annotations

from numba.core.compiler_lock import global_compiler_lock

from jitwarm.cache import numbas_cache
from jitwarm.cache.plan import Lookup, look_up
from jitwarm.core import events
from jitwarm.core.compiling import shared, thread
from jitwarm.core.events import Event, Source
from jitwarm.core.request import Request
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores


def would_wait() -> bool:
    """Whether strict mode is on while another thread holds the compiler's lock."""
    if not hooks.hooked.strict_scopes or thread.unpickling:
        return False
    if free := global_compiler_lock._lock.acquire(blocking=False):
        global_compiler_lock._lock.release()
    return not free


def refuse_now(request: Request) -> None:
    """Raise what the attempt would raise once it had the lock. If nothing is raised, the attempt asks again."""
    if request.existing() is not None:
        return
    served = stores.serves(request.label)
    event, found = Event(request, None), look_up(request) if served else Lookup()
    source: Source = ""
    if found.plan is not None or shared.wait_for_worker:  # a background warm-up may be about to store it
        source = "store"
    elif numbas_cache.would_serve(request, found.graph):
        source = "numba-cache"
    event.outcome, event.source, event.unstored = "load" if source else "compile", source, found.unstorable
    event.reasons[:] = dict.fromkeys([*request.reasons(), *found.reasons])
    events.admit_or_announce(event, request)
