"""The hooks of `on_miss="interpret"`: a call that would compile runs the function's Python instead."""

from __future__ import annotations

import functools
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import entrypoints
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitwarm.cache.plan import look_up
from jitwarm.core import events, faults
from jitwarm.core.compiling import thread
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event
from jitwarm.core.patches import Original, Patches
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process
from jitwarm.interpret import python_calls
from jitwarm.interpret.handover import handover
from jitwarm.interpret.python_check import PythonCheck
from jitwarm.numba_api import flags
from jitwarm.targets.cpu import ufunc
from jitwarm.targets.cpu.jit_request import JitRequest
from jitwarm.targets.cpu.predictor import type_of

_Run = Callable[..., object]


class _OpenCall(NamedTuple):
    """A missed call that is running as Python."""

    request: Request
    event: Event
    checked: set[int]  # the ids of the callables that it may reach, all of which can run as Python
    in_python: set[int]  # those of them that have had to


class _Thread(Part, threading.local):
    call: _OpenCall | None = None


class _Ufuncs(Part):
    def __init__(self) -> None:
        # The element types for which each is known to have a loop. Asking NumPy costs far more than a small call.
        self.ready: weakref.WeakKeyDictionary[object, set[tuple[object, ...]]] = weakref.WeakKeyDictionary()


_thread, _ufuncs = process.add(_Thread()), process.add(_Ufuncs())


def _is_in_python(subject: object) -> bool:
    return _thread.call is not None and id(subject) in _thread.call.in_python


def _in_place_of(request: Request, subject: object, run: _Run | None) -> _Run | None:
    """What to call in place of compiling, or None for Numba to go on. `run` is the Python for it, if there is any."""
    outer = _thread.call
    if request.existing() is not None:
        return None
    if run is not None and outer is not None and id(subject) in outer.checked:
        return None if _loads_as_callee(request, outer) else _as_callee(request, subject, run, outer)
    if not handover.applies_to(request):
        return None
    check = PythonCheck(request, subject)
    if run is None or check.obstacle:
        handover.wait(request, check.obstacle or "only a compiled ufunc takes these arguments")
        return None
    if (event := handover.miss(request)) is None:
        return None
    return functools.partial(_run_missed_call, _OpenCall(request, event, check.checked, set()), run)


def _loads_as_callee(request: Request, outer: _OpenCall) -> bool:
    """A load from Python must not give a callee other flags, such as no `fastmath`, than its compiled caller will."""
    with flags.inheriting(outer.request.flags):
        inherited = request.current_flags()
    return inherited == request.flags and look_up(request).step is not None


def _as_callee(request: Request, subject: object, run: _Run, outer: _OpenCall) -> _Run:
    """The worker that compiles the caller compiles this too."""
    outer.in_python.add(id(subject))
    event = Event(request, outer.event)
    event.outcome, event.miss = "interpreted", True
    outer.event.children.append(event)
    return run


def _run_missed_call(call: _OpenCall, run: _Run, *args: object) -> object:
    outer = _thread.call
    try:
        _thread.call = call
        with np.errstate(all="ignore"):  # compiled code warns of no overflow or invalid value
            result = run(*args)
        return python_calls.boxed(result) if call.request.kind == "jit" else result
    finally:
        _thread.call = outer
        call.event.seconds = time.perf_counter() - call.event.started
        events.announce(call.event, call.request)


def _compile_for_args(original: Original, dispatcher: Any, *args: Any) -> object:
    """The C dispatcher has found no signature for these arguments, and will call whatever this returns with them."""
    run = functools.partial(python_calls.call_folded, dispatcher.py_func)
    if _is_in_python(dispatcher):
        return run
    if thread.open or type(dispatcher) is not CPUDispatcher:
        return original(dispatcher, *args)
    entrypoints.init_all()  # an extension may be the one to type the arguments
    request = JitRequest(dispatcher, tuple(map(type_of, args)))
    return _in_place_of(request, dispatcher, run) or original(dispatcher, *args)


def _for_ufunc(subject: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Run | None:
    def in_python() -> _Run | None:
        if isinstance(subject, DUFunc):
            return python_calls.elementwise(subject._dispatcher.py_func, args, kwargs)
        return python_calls.generalised(subject.gufunc_builder.py_func, subject.gufunc_builder.signature, args, kwargs)

    if _is_in_python(subject) and (run := in_python()):
        return run
    elements = (*(each.dtype if type(each) is np.ndarray else type(each) for each in args), *kwargs)
    if thread.open or elements in _ufuncs.ready.get(subject, ()):
        return None
    verdict = ufunc.BACKEND.predict(subject, args, kwargs)
    if verdict.outcome == "ready":
        _ufuncs.ready.setdefault(subject, set()).add(elements)
    if verdict.outcome != "compile" or verdict.request is None:
        return None
    return _in_place_of(verdict.request, subject, in_python())


def _ufunc_call(original: Original) -> Original:
    """Not through `Patches.wrap`, which would take an exception from the user's function for a fault of the hook."""

    @functools.wraps(original)
    def call(subject: Any, /, *args: Any, **kwargs: Any) -> object:
        try:
            run = None if subject._frozen else _for_ufunc(subject, args, kwargs)
        except JitwarmError:
            raise
        except Exception as error:
            faults.contain(error, "the hook on a ufunc's call")
            run = None
        return original(subject, *args, **kwargs) if run is None else run()

    return call


def hook_calls(patches: Patches) -> None:
    """These slow down every call of a ufunc, so they are in place only while misses are interpreted."""
    patches.wrap(CPUDispatcher, "_compile_for_args", _compile_for_args)
    for cls in (DUFunc, GUFunc):
        patches.set(cls, "__call__", _ufunc_call(cls.__call__))
