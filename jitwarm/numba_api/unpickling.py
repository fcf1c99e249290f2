"""Numba pickles a callable by value. The receiver makes a copy, and compiles the signatures that came with it."""

from __future__ import annotations

from typing import Any

from numba.core import serialize

from jitwarm.core.compiling import thread
from jitwarm.core.patches import Patches, swapped


def _rebuild(original: Any, pickled: Any) -> Any:
    eager = bool(pickled.states.get("frozen")) or not pickled.states.get("can_compile", True)
    with swapped(thread, "unpickling", True), swapped(thread, "unpickling_eager", eager):
        return original(pickled)


def hook(patches: Patches) -> None:
    patches.wrap(serialize, "custom_rebuild", _rebuild)
