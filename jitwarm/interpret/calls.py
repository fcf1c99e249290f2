"""The hooks of `on_miss="interpret"`: a call that would compile runs as Python instead."""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Callable

import numpy as np
from numba.core import entrypoints
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitwarm.core import events, faults
from jitwarm.core.compiling import thread
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event
from jitwarm.core.patches import Original, Patches
from jitwarm.core.request import Request, Types
from jitwarm.core.state import Part, process
from jitwarm.interpret import ufunc_loops
from jitwarm.interpret.handover import handover
from jitwarm.interpret.operations import Operation
from jitwarm.interpret.translation import Translation
from jitwarm.interpret.values import Obstacle, Run, boxed
from jitwarm.targets.cpu import ufunc
from jitwarm.targets.cpu.jit_request import JitRequest
from jitwarm.targets.cpu.predictor import type_of


class _Known(Part):
    def __init__(self) -> None:
        # The element types for which each ufunc has a loop. Asking NumPy costs far more than a small call.
        self.loops: weakref.WeakKeyDictionary[object, set[tuple[object, ...]]] = weakref.WeakKeyDictionary()
        self.translations: weakref.WeakKeyDictionary[object, dict[Types, Translation]] = weakref.WeakKeyDictionary()

    def reset(self) -> None:
        self.translations.clear()


_known = process.add(_Known())


def _interpreted_call(request: Request, around: Callable[[Operation], Run | None]) -> Run | None:
    """What to call in place of compiling, or None to let Numba go on. `around` wraps the translated function."""
    if request.existing() is not None or not handover.applies_to(request):
        return None
    try:
        translations = _known.translations.setdefault(request.owner, {})
        translation = translations[request.args] = translations.get(request.args) or Translation(request)
        if (run := around(translation.call)) is None:
            raise Obstacle("only a compiled ufunc takes these arguments")
    except Obstacle as obstacle:
        cause = str(obstacle)
    else:
        event = handover.miss(request)
        return functools.partial(_run_missed_call, request, event, translation.callees, run) if event else None
    handover.wait(request, cause)
    return None


def _run_missed_call(request: Request, event: Event, callees: list[Request], run: Run, *args: object) -> object:
    for callee in callees:  # the worker that compiles the caller compiles these too
        event.children.append(child := Event(callee, event))
        child.outcome, child.miss = "interpreted", True
    try:
        with np.errstate(all="ignore"):  # compiled code warns of no overflow or invalid value
            return boxed(run(*args)) if request.kind == "jit" else run()
    finally:
        event.seconds = time.perf_counter() - event.started
        events.announce(event, request)


def _compile_for_args(original: Original, dispatcher: CPUDispatcher, *args: object) -> object:
    """The C dispatcher has found no signature for these arguments, and will call whatever this returns with them."""
    if thread.open or type(dispatcher) is not CPUDispatcher:
        return original(dispatcher, *args)
    entrypoints.init_all()  # an extension may be the one to type the arguments
    request = JitRequest(dispatcher, tuple(map(type_of, args)))
    return _interpreted_call(request, lambda call: call.run) or original(dispatcher, *args)


def _for_ufunc(subject: DUFunc | GUFunc, args: tuple[object, ...], kwargs: dict[str, object]) -> Run | None:
    def around(kernel: Operation) -> Run | None:
        if isinstance(subject, DUFunc):
            return ufunc_loops.elementwise(kernel, subject.nin, args, kwargs)
        return ufunc_loops.generalised(kernel.run, subject.gufunc_builder.signature, args, kwargs)

    elements = (*(each.dtype if type(each) is np.ndarray else type(each) for each in args), *kwargs)
    if thread.open or elements in _known.loops.get(subject, ()):
        return None
    verdict = ufunc.BACKEND.predict(subject, args, kwargs)
    if verdict.outcome == "ready":
        _known.loops.setdefault(subject, set()).add(elements)
    if verdict.outcome != "compile" or verdict.request is None:
        return None
    return _interpreted_call(verdict.request, around)


def _ufunc_call(original: Original) -> Original:
    """Not through `Patches.wrap`, which would take an exception from the user's function for a fault of the hook."""

    @functools.wraps(original)
    def call(subject: DUFunc | GUFunc, /, *args: object, **kwargs: object) -> object:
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
