"""Compiles that fail. Libraries probe for types by catching the error, so an entry keeps it and a load raises it."""

from __future__ import annotations

import traceback
import warnings
from typing import Any

from numba.core import errors
from numba.core.ir import Loc

from jitwarm.core.graph import Graph
from jitwarm.core.notes import Notes
from jitwarm.linking import places

# These say that Numba cannot compile the code. Any other error may be temporary, or due to this machine.
_VERDICTS = errors.TypingError, errors.UnsupportedError, getattr(errors, "UnsupportedBytecodeError", errors.TypingError)
_PLAIN_VERDICTS = TypeError, AttributeError, NotImplementedError


def is_verdict(error: BaseException) -> bool:
    """Numba rejects some code with one of Python's own errors, such as a list of mixed types with a TypeError."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = str(frames[-1].f_globals.get("__name__")) if frames else ""
    is_from_numba = module.startswith("numba.") or module == "jitwarm.cache.attempt"  # which raises stored errors
    return isinstance(error, _VERDICTS) or (type(error) in _PLAIN_VERDICTS and is_from_numba)


def may_be_a_warning(notes: Notes) -> bool:
    """A filter can turn a warning into an error, which older releases of Numba report as a failure to type."""
    return bool(notes.warnings) and any(action == "error" for action, *_ in warnings.filters)


def portable(error: Exception, graph: Graph) -> object:
    """An object that unpickles as the same error, with the files and lines that the functions have at that time."""

    def moved(value: Any) -> object:
        if type(value) is Loc:
            return places.Late(_loc, places.portable_place("", value.filename, value.line, graph.nodes), value.col)
        if type(value) in (list, tuple):
            return type(value)(map(moved, value))
        return places.portable_text(value, graph.nodes) if isinstance(value, str) else value

    return places.Late(_rebuilt, type(error), moved(error.args), {k: moved(v) for k, v in vars(error).items()})


def _loc(place: tuple[str, str, int], column: int | None) -> Loc:
    return Loc(*place[1:], column)


def _rebuilt(kind: type[Exception], args: tuple[object, ...], attributes: dict[str, object]) -> Exception:
    error = kind.__new__(kind)  # the constructor would add to the message
    error.args = args
    vars(error).update(attributes)
    return error
