"""What becomes of an exception that arises in jitwarm's code.

A fault of jitwarm's own costs the cache and one warning. An exception of the program's, such as one that its signal
handler raises while jitwarm happens to be running, always propagates.

With JITWARM_DEBUG=raise a fault raises instead, and gets past every handler that calls this module. Handlers still
catch the program's errors and the system's errors: `bugs` tells those from jitwarm's own.
"""

from __future__ import annotations

import logging
import sys
from types import FrameType, TracebackType
from typing import NoReturn

from jitwarm.core import origins, settings
from jitwarm.core.reasons import printable
from jitwarm.core.state import Part, process

TRACE = 5
"""The logging level, below DEBUG, of errors that jitwarm expected and got past."""

FAILED_ON = "jitwarm failed on"
"""How the message for a fault of jitwarm's own begins. Such a fault has already been logged where it arose."""

_RAISED = "jitwarm_fault"
"""The attribute that marks an error which JITWARM_DEBUG=raise has raised, so that no outer handler stops it."""

logger = logging.getLogger("jitwarm")


class _Faults(Part):
    def __init__(self) -> None:
        self.warned = False
        self.unhooked_calls = 0  # calls in progress that bypass a hook which has just failed
        self.mismatches: list[str] = []  # what JITWARM_VERIFY has found
        self.hook_fault = ""  # once a hook has failed, what later compiles use is unknown, so the store stays off


seen = process.add(_Faults())


def contain(error: Exception, subject: str) -> str:
    """Log a fault of jitwarm's while it worked on `subject`, and return the message. Raises as `unexpected` does."""
    unexpected(error)
    text = f"{FAILED_ON} it ({type(error).__name__}: {error})"
    level, seen.warned = logging.DEBUG if seen.warned else logging.WARNING, True
    traceback = error if logger.isEnabledFor(logging.DEBUG) else None
    logger.log(level, "%s [store-fault]", printable(f"{subject}: {text}"), exc_info=traceback)
    return text


def unexpected(error: Exception) -> None:
    """For an `except` clause that only a fault of jitwarm's reaches, and that writes its own warning.

    Re-raises the program's interrupts, and every error under JITWARM_DEBUG=raise.
    """
    if is_interrupt(error):
        raise error
    if settings.raises_own_faults():
        raise_fault(error)


def expected(error: BaseException, *on_purpose: type[BaseException]) -> None:
    """For an `except` clause that goes on after `error`: log it, or raise it if the clause is not meant for it.

    `on_purpose` lists the kinds that are no bug even in jitwarm's own code, such as a KeyError from a damaged file.
    """
    if is_interrupt(error):
        raise error
    if must_raise(error, *on_purpose):
        raise_fault(error)
    if logger.isEnabledFor(TRACE):
        logger.log(TRACE, "got past %s", printable(repr(error)), exc_info=error)


def must_raise(error: BaseException, *on_purpose: type[BaseException]) -> bool:
    """Whether JITWARM_DEBUG=raise is set and `error` is a fault of jitwarm's, or was raised because of one."""
    if not settings.raises_own_faults():
        return False
    from jitwarm.core import bugs

    return _follows_a_raised_fault(error) or (not isinstance(error, on_purpose) and bugs.is_bug(error))


def raise_fault(error: BaseException) -> NoReturn:
    """Raise `error` for JITWARM_DEBUG=raise, past all of jitwarm's handlers."""
    vars(error)[_RAISED] = True
    raise error


def _follows_a_raised_fault(error: BaseException | None) -> bool:
    """Numba or the program may have raised an error `from` the fault. Ignores `__context__`, which clean-ups set."""
    visited = set()
    while error is not None and id(error) not in visited:
        if _RAISED in vars(error):
            return True
        visited.add(id(error))
        error = error.__cause__
    return False


class tolerate:
    """Use this in place of `contextlib.suppress`, which would take a signal handler's TimeoutError for an OSError.

    The classes that are passed are caught on purpose, even in jitwarm's own code. `Exception` does not hide a bug.
    """

    def __init__(self, *kinds: type[BaseException]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, self._kinds):
            return False
        expected(error, *(each for each in self._kinds if each not in (Exception, BaseException)))
        return True


def is_interrupt(error: BaseException) -> bool:
    """Whether a signal handler or another thread of the program raised `error`."""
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
    """Python passes a handler the interrupted frame. A handler that deleted its arguments is found by `getsignal`."""
    if origins.is_toolchain_module(frame.f_globals.get("__name__")):
        return False
    values = list(frame.f_locals.values())
    if any(each is interrupted for value in values for each in (value if type(value) is tuple else (value,))):
        return True
    signal = sys.modules.get("signal")
    handlers = map(signal.getsignal, signal.valid_signals()) if signal else ()
    return any(getattr(getattr(each, "func", each), "__code__", None) is frame.f_code for each in handlers)
