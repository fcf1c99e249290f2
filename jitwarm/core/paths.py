"""Paths as messages show them."""

from __future__ import annotations

import os


def shortened(path: str) -> str:
    """Relative to the working folder if the file is in there, and otherwise as it was given."""
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except FileNotFoundError:  # the working folder has been deleted
        return path
