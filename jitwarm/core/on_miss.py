"""What to do about a call that would compile."""

from __future__ import annotations

from typing import Literal, cast, get_args

from jitwarm.core import settings
from jitwarm.core.settings import SettingError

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
