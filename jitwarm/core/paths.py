"""Small questions about paths."""

from __future__ import annotations

import os
import time

_CLOCK_TICK = 0.01  # seconds by which the time of a file may lag


def shortened(path: str) -> str:
    """Relative to the working folder if the file is in there, and otherwise as it was given."""
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except FileNotFoundError:  # the working folder has been deleted
        return path


def is_saved_since(path: str, moment: float) -> bool:
    """A time in the future is from another machine's clock, and does not count."""
    return os.path.exists(path) and moment - _CLOCK_TICK <= os.path.getmtime(path) <= time.time() + _CLOCK_TICK
