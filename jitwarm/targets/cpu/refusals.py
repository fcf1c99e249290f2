"""Strict mode in a server: a refusal waits for no other thread, and leaves the function as it was."""

from __future__ import annotations

from numba.core import sigutils
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc import ufuncbuilder
from numba.np.ufunc.dufunc import DUFunc

from jitwarm.cache.admission import refuse_now, would_wait
from jitwarm.core.backend import Hooks
from jitwarm.core.errors import UnplannedCompileError
from jitwarm.core.patches import Original, Patches
from jitwarm.core.request import Types
from jitwarm.targets.cpu.jit_request import JitRequest, installed
from jitwarm.targets.cpu.ufunc import LoopRequest


def _compile(original: Original, dispatcher: Dispatcher, signature: object) -> object:
    if would_wait() and dispatcher._can_compile:
        refuse_now(JitRequest(dispatcher, *sigutils.normalize_signature(signature)))
    return original(dispatcher, signature)


def _add_to_dufunc(original: Original, ufunc: DUFunc, argtys: Types, return_type: object = None) -> object:
    if would_wait() and not ufunc._frozen:
        refuse_now(LoopRequest(ufunc, argtys, return_type))
    return original(ufunc, argtys, return_type)


def _add_to_builder(original: Original, builder: object, sig: object = None) -> object:
    if would_wait():
        refuse_now(LoopRequest(builder, *sigutils.normalize_signature(sig)))
    return original(builder, sig)


def _recompile(original: Original, dispatcher: Dispatcher) -> None:
    """`recompile` drops all overloads before it compiles any. If strict mode refuses, put the overloads back."""
    results = list(installed(dispatcher).values())
    try:
        original(dispatcher)
    except UnplannedCompileError:
        dispatcher._make_finalizer()()
        dispatcher._reset_overloads()
        for result in results:
            if not result.objectmode:
                dispatcher.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
            dispatcher.add_overload(result)
        raise


class Refusals(Hooks):
    """These hooks wrap the hooks of `jit` and `ufunc`, so they run before the compiler lock is taken."""

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(Dispatcher, "compile", _compile)
        patches.wrap(Dispatcher, "recompile", _recompile)
        patches.wrap(DUFunc, "_compile_for_argtys", _add_to_dufunc)
        patches.wrap(ufuncbuilder._BaseUFuncBuilder, "add", _add_to_builder)


BACKEND = Refusals()
