"""What to do about a call that would compile: the choice, and how the hooks reach the code that interprets."""

from __future__ import annotations

from typing import Literal, Protocol, cast, get_args

from jitwarm.core import settings
from jitwarm.core.events import Event
from jitwarm.core.request import Request
from jitwarm.core.settings import SettingError
from jitwarm.core.state import Part, process

OnMiss = Literal["compile", "raise", "interpret"]


def chosen(on_miss: str | None, *, strict: bool) -> OnMiss:
    """`strict` means "raise". With neither argument, JITWARM_ON_MISS decides."""
    if on_miss is None:
        return "raise" if strict else checked(settings.text("ON_MISS").strip().lower() or "compile", "JITWARM_ON_MISS")
    if checked(on_miss, "on_miss") != "raise" and strict:
        raise SettingError(f"strict mode raises at a miss, so it cannot also {on_miss}; ask for one of the two")
    return cast("OnMiss", on_miss)


def checked(text: str, place: str) -> OnMiss:
    if text not in get_args(OnMiss):
        raise SettingError(f"{place}: {text!r} is not compile, raise or interpret")
    return cast("OnMiss", text)


class Handover(Protocol):
    """Has worker processes compile what this process must not. See `warmer.handover`."""

    def applies_to(self, request: Request) -> bool:
        """False where the call is to compile as usual."""

    def miss(self, request: Request) -> Event | None:
        """Have a worker start on it, and return the event for a call that runs as Python. None if it can be loaded."""

    def wait(self, request: Request, obstacle: str) -> None:
        """Return once a worker is done with what cannot run as Python."""


class _Interpreting(Part):
    handover: Handover | None = None  # set while misses are interpreted


interpreting = process.add(_Interpreting())
