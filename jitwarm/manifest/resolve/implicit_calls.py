"""Stop the calls that reading a script's source cannot show: a property, an operator or a conversion of an object."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from jitwarm.core import origins

if TYPE_CHECKING:
    from _typeshed import TraceFunction

# Calls made inside an import or a compile are not checked.
_UNCHECKED = "importlib", "_frozen_importlib", "numba", "numba_cuda_mlir", "jitwarm"


class ImplicitCall(BaseException):
    """Names the function that was stopped before it ran. Not an `Exception`, which the script could catch."""


@contextmanager
def refused(is_allowed: Callable[[CodeType], bool]) -> Iterator[None]:
    """In this block and thread, functions run only if they are Python's, NumPy's or Numba's, or `is_allowed`."""
    unchecked: list[FrameType] = []

    def on_call(frame: FrameType, event: str, argument: object) -> TraceFunction | None:
        if unchecked:
            return None
        name, code = str(frame.f_globals.get("__name__")), frame.f_code
        is_lazy_import = code.co_name == "__getattr__" and code.co_argcount == 1
        if name.partition(".")[0] in _UNCHECKED or (is_lazy_import and origins.is_installed(frame.f_globals)):
            unchecked.append(frame)
            frame.f_trace_lines = False
            return on_return
        # Dataclasses and named tuples get their methods from `exec`.
        is_plain = not code.co_flags & inspect.CO_OPTIMIZED or code.co_filename == "<string>"
        is_plain |= code.co_name == "__annotate__"  # from Python 3.14 on, annotations have a function of their own
        if is_plain or origins.is_toolchain_module(name) or is_allowed(code):
            return None
        raise ImplicitCall(f"{origins.module_name(name)}:{getattr(code, 'co_qualname', code.co_name)}")

    def on_return(frame: FrameType, event: str, argument: object) -> TraceFunction:
        if event == "return":
            unchecked.clear()
        return on_return

    outer = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(outer)
