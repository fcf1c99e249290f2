"""What becomes of an exception that arises in jitwarm's code.

A fault of jitwarm's own costs the cache and one warning. An exception of the program's, such as one that its signal
handler raises while jitwarm happens to be running, always goes on its way.
"""

from __future__ import annotations

import logging
import sys
from types import FrameType, TracebackType

from jitwarm.core import origins, settings
from jitwarm.core.reasons import printable
from jitwarm.core.state import Part, process

TRACE = 5
"""The logging level, below DEBUG, of errors that jitwarm expected and got past."""

FAILED_ON = "jitwarm failed on"
"""How the words for a fault of jitwarm's own begin. Such a fault has had its warning where it arose."""

logger = logging.getLogger("jitwarm")


class _Faults(Part):
    def __init__(self) -> None:
        self.warned = False
        self.unhooked_calls = 0  # in progress, past a hook that has just failed
        self.mismatches: list[str] = []  # what JITWARM_VERIFY has found
        self.hook_fault = ""  # once a hook has failed, nothing says what later compiles used, so the store stays off


seen = process.add(_Faults())


def contain(error: Exception, subject: str) -> str:
    """Report a fault of jitwarm's while it worked on `subject`, and return words for it. Raises what must not stop."""
    if is_interrupt(error) or settings.raises_own_faults():
        raise error
    text = f"{FAILED_ON} it ({type(error).__name__}: {error})"
    level, seen.warned = logging.DEBUG if seen.warned else logging.WARNING, True
    traceback = error if logger.isEnabledFor(logging.DEBUG) else None
    logger.log(level, "%s [store-fault]", printable(f"{subject}: {text}"), exc_info=traceback)
    return text


def expected(error: BaseException) -> None:
    """For an `except` clause that goes on after `error`: log it, or raise it if it is the program's own."""
    if is_interrupt(error):
        raise error
    if logger.isEnabledFor(TRACE):
        logger.log(TRACE, "got past %s", printable(repr(error)), exc_info=error)


class tolerate:
    """Use this in place of `contextlib.suppress`, which would take a signal handler's TimeoutError for an OSError."""

    def __init__(self, *kinds: type[BaseException]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, self._kinds):
            return False
        expected(error)
        return True


def is_interrupt(error: BaseException) -> bool:
    """Whether the program broke in with this: from a signal handler, or from another thread."""
    frames, traceback = [], error.__traceback__
    while traceback:
        frames.append(traceback.tb_frame)
        traceback = traceback.tb_next
    if any(map(_is_signal_handler, frames[1:], frames)):
        return True
    # One thread can send another only a class of exception, which then arises with no arguments and no `raise`.
    foreign = not error.args and (type(error) is TimeoutError or not origins.is_toolchain(type(error)))
    return foreign and all(origins.is_toolchain_module(frame.f_globals.get("__name__")) for frame in frames)


def _is_signal_handler(frame: FrameType, interrupted: FrameType) -> bool:
    """Python passes a handler the frame that it interrupts. One that has deleted its arguments is still registered."""
    if origins.is_toolchain_module(frame.f_globals.get("__name__")):
        return False
    values = list(frame.f_locals.values())
    if any(each is interrupted for value in values for each in (value if type(value) is tuple else (value,))):
        return True
    signal = sys.modules.get("signal")
    handlers = map(signal.getsignal, signal.valid_signals()) if signal else ()
    return any(getattr(getattr(each, "func", each), "__code__", None) is frame.f_code for each in handlers)
