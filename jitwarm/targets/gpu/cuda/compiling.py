"""Route numba-cuda's compiles through the seam."""

from __future__ import annotations

import functools
import weakref
from types import SimpleNamespace
from typing import Any

from numba.cuda import launchconfig
from numba.cuda.api import get_current_device
from numba.cuda.core import event, sigutils
from numba.cuda.core.compiler import CompilerBase
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv.error import CudaSupportError
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.target import CUDATypingContext

from jitwarm.cache.attempt import Attempt
from jitwarm.core import notes
from jitwarm.core.compiling import open_requests, thread
from jitwarm.core.faults import tolerate
from jitwarm.core.patches import Patches
from jitwarm.core.request import Types
from jitwarm.targets.cpu import pipelines
from jitwarm.targets.cpu.pipelines import compile_unannounced
from jitwarm.targets.gpu.cuda.requests import TWIN, DeviceRequest, KernelRequest, device_request, originals
from jitwarm.targets.pass_times import time_passes


class _DirectRequest(pipelines.PipelineRequest):
    target = "cuda"
    unstorable = "it is a direct call of the CUDA compiler, such as compile_ptx"

    def reasons(self) -> list[Any]:
        return []


def hook_events(patches: Patches) -> None:
    patches.wrap(CUDADispatcher, "compile", _compile_kernel)
    patches.wrap(CUDADispatcher, "compile_device", _compile_function)
    patches.wrap(CUDATypingContext, "resolve_value_type", _resolve_value)
    patches.wrap(CompilerBase, "_compile_core", functools.partial(compile_unannounced, _DirectRequest))
    time_passes(patches, event, "numba-cuda:run_pass")


def _compile_kernel(original: Any, dispatcher: Any, signature: Any) -> Any:
    with global_compiler_lock:
        args = tuple(sigutils.normalize_signature(signature)[0])
        if dispatcher.specialized or args in dispatcher.overloads or not dispatcher._can_compile:
            return original(dispatcher, signature)
        _settle_device()
        # numba-cuda asks what class its cache is of, so the cache stays, and its methods are replaced.
        cache, patches = dispatcher._cache, Patches()
        stock = SimpleNamespace(load_overload=cache.load_overload, save_overload=cache.save_overload)
        attempt = Attempt(KernelRequest(dispatcher, args), stock)
        launch = launchconfig.current_launch_config()
        callbacks = len(launch.pre_launch_callbacks) if launch else 0

        def load(*arguments: Any) -> Any:
            kernel = attempt.load_overload(*arguments)
            if attempt.step is not None:
                kernel.bind()  # as after a compile: it loads the module, and runs the set-up of linked files
            return kernel

        def save(signature: Any, kernel: Any) -> None:
            if kernel.launch_config_sensitive or (launch and len(launch.pre_launch_callbacks) != callbacks):
                attempt.notes.unstorable = "its code depends on the launch configuration"
            attempt.save_overload(signature, kernel)

        with attempt:
            patches.set(cache, "load_overload", load)
            patches.set(cache, "save_overload", save)
            try:
                return original(dispatcher, signature)
            finally:
                patches.restore()


def _compile_function(original: Any, dispatcher: Any, args: Types, return_type: Any = None) -> Any:
    with global_compiler_lock:
        if args not in dispatcher.overloads:
            if not open_requests():
                _settle_device()
            with Attempt(device_request(dispatcher, args, return_type)) as attempt:
                if (result := attempt.fetch()) is None:
                    attempt.keep(original(dispatcher, args, return_type))
                else:
                    dispatcher.overloads[args] = result
                    result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        note_use(dispatcher, args)
        return dispatcher.overloads[args]


def _settle_device() -> None:
    """Make the context that a compile would, so that the store is asked for the right GPU. With none, it misses."""
    with tolerate(CudaSupportError):
        get_current_device()


def note_use(dispatcher: Any, args: Types) -> None:
    if thread.notes is not None and args in dispatcher.overloads:
        request = device_request(dispatcher, args)
        note_build(request, notes.provenance_of(request, dispatcher.overloads[args]))


def note_build(request: DeviceRequest, provenance: notes.Provenance | None) -> None:
    """A cubin needs no callee's entry. So one that has none, but is what its key says, counts as the caller's code."""
    taken = thread.notes
    assert taken is not None
    if (
        provenance is not None
        and provenance.entry is None
        and provenance.identity is not None
        and not request.is_numbas_own
    ):
        from jitwarm.fingerprint import keys

        if keys.Reader().graph_of(provenance.request() or request).digest == provenance.identity[0]:
            taken.uses.pop((id(request.owner), request.args), None)
            taken.absorb(provenance.notes)
            return
    taken.use(request, provenance)


def _resolve_value(original: Any, context: Any, value: Any) -> Any:
    found = original(context, value)
    if (twin := getattr(found, "dispatcher", None)) is not None and getattr(value, TWIN, None) is twin:
        originals[twin] = weakref.ref(value)
    return found
