"""Turn the interpreting of misses on and off."""

from __future__ import annotations

from collections.abc import Callable

from jitwarm.core import events
from jitwarm.core.patches import Patches
from jitwarm.interpret.handover import handover
from jitwarm.monitor import hub
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores


def start() -> Callable[[], None]:
    """Interpret misses from now on, with the store on. Returns the function that ends that."""
    if handover in events.stream.subscribers:
        return lambda: None
    stores.ensure_writable()
    hub.attach(handover)
    patches = Patches()

    def hook_calls() -> None:
        from jitwarm.interpret import calls

        calls.hook_calls(patches)

    def stop() -> None:
        patches.restore()
        hub.detach(handover)
        handover.stop()

    hooks.once_the_store_works(hook_calls)
    return stop
