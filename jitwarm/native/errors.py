"""What can go wrong in building a package."""

from __future__ import annotations

from jitwarm.core.errors import JitwarmError


class NativeError(JitwarmError):
    """The package cannot be built on this machine, or into this folder."""


class Refused(Exception):
    """One signature cannot work without Numba. The text says why."""
