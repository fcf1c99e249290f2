"""Record in each compile's event how long the compiler's passes took."""

from __future__ import annotations

import time
from types import ModuleType
from typing import Any, Protocol

from jitwarm.core.compiling import open_requests
from jitwarm.core.patches import Patches


class _PassEvent(Protocol):
    data: dict[str, Any]


def time_passes(patches: Patches, events: ModuleType, kind: str) -> None:
    """Listen for `kind` until `patches` is restored. Numba and each CUDA package have their own `events` module."""

    class Timer(events.Listener):  # type: ignore[name-defined,misc]
        on_start, on_end = staticmethod(_started), staticmethod(_ended)

    timer = Timer()
    events.register(kind, timer)
    patches.on_restore(lambda: events.unregister(kind, timer))


def _started(notice: _PassEvent) -> None:
    notice.data["jitwarm_start"] = time.perf_counter()


def _ended(notice: _PassEvent) -> None:
    current = next((attempt.event for attempt in open_requests() if attempt.event is not None), None)
    if current is not None and (start := notice.data.pop("jitwarm_start", None)) is not None:
        name = notice.data["name"].partition(" [")[0]
        current.passes.append((name, start - current.started, time.perf_counter() - start))
