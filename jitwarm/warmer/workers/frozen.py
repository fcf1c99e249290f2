"""Workers in a frozen application, where `sys.executable` is the application and not Python."""

from __future__ import annotations

import sys

from jitwarm.core.state import Part, process

FLAG = "--jitwarm-worker"


class _Frozen(Part):
    serves = False  # the application becomes a worker when it is started with FLAG


application = process.add(_Frozen())


def is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False))


def can_start_workers() -> bool:
    """False in an application that was frozen without jitwarm's hook. It would run all over again as each worker."""
    return application.serves or not is_frozen()
