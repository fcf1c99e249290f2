"""Before a top-level load or compile, subscribers may refuse it. Strict mode does so here."""

from __future__ import annotations

from numba.core.compiler_lock import global_compiler_lock

from jitwarm.cache.plan import Lookup, is_warmed, look_up
from jitwarm.core import events
from jitwarm.core.compiling import shared, thread
from jitwarm.core.events import Event, Source
from jitwarm.core.request import Request
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores


def admit(event: Event, request: Request, found: Lookup, source: Source, *, is_final: bool = False) -> None:
    """An empty `source` means a compile, or a run as Python. With `is_final`, a refusal is announced from here."""
    event.key = found.key
    event.source, event.unstored = source, found.unstorable or event.unstored
    if event.outcome != "interpreted":
        event.outcome = "load" if source else "compile"
    explains = event.parent is None and not (source == "store" and is_warmed(request, found))
    event.reasons[:] = dict.fromkeys([*(request.reasons() if explains else ()), *event.reasons, *found.reasons])
    if event.parent is None:
        events.admit(event, request, announcing=is_final)


def source_of(request: Request, found: Lookup) -> Source:
    """Where a call would get the code from. Numba's own cache is asked only if the store is off."""
    if found.plan is not None:
        return "store"
    replaced = replaces_numbas_cache(request) and stores.serves(request.label)
    return "numba-cache" if not replaced and request.in_numbas_cache() else ""


def replaces_numbas_cache(request: Request) -> bool:
    return stores.main is not None and hooks.store_works(request.package)


def would_wait() -> bool:
    """Whether strict mode is on while another thread holds the compiler's lock."""
    if not hooks.hooked.strict_scopes or thread.unpickling:
        return False
    if free := global_compiler_lock._lock.acquire(blocking=False):
        global_compiler_lock._lock.release()
    return not free


def refuse_now(request: Request) -> None:
    """Raise, without waiting for the compiler's lock, the refusal that the attempt would raise after getting it."""
    if request.existing() is None:
        found = look_up(request) if stores.serves(request.label) else Lookup()
        source = "store" if shared.wait_for_worker else source_of(request, found)  # a warm-up may be about to store it
        admit(Event(request, None), request, found, source, is_final=True)
