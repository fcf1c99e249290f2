"""The command that starts a worker."""

from __future__ import annotations

from jitwarm.core import interpreter


def command() -> list[str] | None:
    """None if no worker can be started."""
    return interpreter.command("jitwarm.build.workers.main")
