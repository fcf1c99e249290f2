"""Numba pickles a callable by value. The receiver makes a copy, and compiles the signatures that came with it."""

from __future__ import annotations

import threading
from typing import Any

from numba.core import serialize

from jitwarm.backends.patches import Patches, swapped


class _Thread(threading.local):
    # Its signatures then have return types, whether the sender declared those or the compiler inferred them.
    rebuilding = False
    eager = False  # the original was given explicit signatures


thread = _Thread()


def _rebuild(original: Any, pickled: Any) -> Any:
    eager = bool(pickled.states.get("frozen")) or not pickled.states.get("can_compile", True)
    with swapped(thread, "rebuilding", True), swapped(thread, "eager", eager):
        return original(pickled)


def hook(patches: Patches) -> None:
    patches.wrap(serialize, "custom_rebuild", _rebuild)
