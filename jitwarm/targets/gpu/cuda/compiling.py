"""The hooks that open an `Attempt` for each of numba-cuda's compiles."""

from __future__ import annotations

import functools
import weakref
from types import SimpleNamespace
from typing import TYPE_CHECKING

from numba.cuda import launchconfig
from numba.cuda.core import sigutils
from numba.cuda.core.compiler import CompilerBase
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.target import CUDATypingContext

from jitwarm.cache.attempt import Attempt
from jitwarm.core import notes
from jitwarm.core.compiling import open_requests, thread
from jitwarm.core.patches import Original, Patches
from jitwarm.core.request import Types
from jitwarm.fingerprint import keys
from jitwarm.targets.cpu.pipelines import compile_unannounced
from jitwarm.targets.gpu import links
from jitwarm.targets.gpu.base import UnannouncedRequest
from jitwarm.targets.gpu.cuda import other_gpus
from jitwarm.targets.gpu.cuda.compiler import COMPILER
from jitwarm.targets.gpu.cuda.requests import DEVICE_COPY, DeviceRequest, KernelRequest, device_copies, device_request

if TYPE_CHECKING:
    from numba.cuda import types
    from numba.cuda.compiler import CUDACompileResult
    from numba.cuda.dispatcher import _Kernel


class _DirectRequest(UnannouncedRequest):
    package, unstorable = "numba.cuda", "it is a direct call of the CUDA compiler, such as compile_ptx"


def hook(patches: Patches) -> None:
    patches.wrap(CUDADispatcher, "compile", _compile_kernel)
    patches.wrap(CUDADispatcher, "compile_device", _compile_function)
    patches.wrap(CUDATypingContext, "resolve_value_type", _resolve_value)
    patches.wrap(CompilerBase, "_compile_core", functools.partial(compile_unannounced, _DirectRequest))


def _compile_kernel(original: Original, dispatcher: CUDADispatcher, signature: object) -> _Kernel:
    with global_compiler_lock:
        args = tuple(sigutils.normalize_signature(signature)[0])
        if dispatcher.specialized or args in dispatcher.overloads or not dispatcher._can_compile:
            return original(dispatcher, signature)
        COMPILER.open_context()
        # numba-cuda tests the class of its cache, so the attempt replaces the cache's methods and not the cache.
        cache, patches = dispatcher._cache, Patches()
        numbas_cache = SimpleNamespace(load_overload=cache.load_overload, save_overload=cache.save_overload)
        attempt = Attempt(KernelRequest(dispatcher, args), numbas_cache)
        launch = launchconfig.current_launch_config()
        callbacks = len(launch.pre_launch_callbacks) if launch else 0

        def load(*arguments: object) -> _Kernel | None:
            kernel = attempt.load_overload(*arguments)
            if attempt.step is not None:
                links.keep_as_read(attempt.step.packer.graph)
                kernel.bind()  # as after a compile: it loads the module, and runs the set-up of linked files
            return kernel

        def save(signature: object, kernel: _Kernel) -> None:
            if kernel.launch_config_sensitive or (launch and len(launch.pre_launch_callbacks) != callbacks):
                attempt.notes.unstorable = "its code depends on the launch configuration"
            attempt.save_overload(signature, kernel)

        with attempt:
            patches.set(cache, "load_overload", load)
            patches.set(cache, "save_overload", save)
            try:
                kernel = original(dispatcher, signature)
            finally:
                patches.restore()
        other_gpus.follow(dispatcher, args, kernel)
        return kernel


def _compile_function(
    original: Original, dispatcher: CUDADispatcher, args: Types, return_type: types.Type | None = None
) -> CUDACompileResult:
    with global_compiler_lock:
        if args not in dispatcher.overloads:
            if not open_requests():
                COMPILER.open_context()
            with Attempt(device_request(dispatcher, args, return_type)) as attempt:
                if (result := attempt.fetch()) is None:
                    attempt.keep(original(dispatcher, args, return_type))
                else:
                    dispatcher.overloads[args] = result
                    result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        note_use(dispatcher, args)
        return dispatcher.overloads[args]


def note_use(dispatcher: CUDADispatcher, args: Types) -> None:
    if thread.notes is not None and args in dispatcher.overloads:
        request = device_request(dispatcher, args)
        note_callee(request, notes.provenance_of(request, dispatcher.overloads[args]))


def note_callee(request: DeviceRequest, provenance: notes.Provenance | None) -> None:
    """Note that the compile in progress uses this device function.

    A cubin holds all its callees. So a callee that could not be stored does not keep the kernel out of the store, as
    long as the callee's key is unchanged. The callee then counts as a part of the kernel's own code.
    """
    taken = thread.notes
    assert taken is not None
    if provenance is not None and provenance.entry is None and _matches_its_key(request, provenance):
        taken.uses.pop((id(request.owner), request.args), None)
        taken.absorb(provenance.notes)
    else:
        taken.use(request, provenance)


def _matches_its_key(request: DeviceRequest, provenance: notes.Provenance) -> bool:
    if provenance.identity is None or request.is_numbas_own:
        return False
    return keys.Reader().graph_of(provenance.request() or request).digest == provenance.identity[0]


def _resolve_value(original: Original, context: CUDATypingContext, value: object) -> types.Type:
    """When numba-cuda copies a CPU function as a device function, remember the original."""
    found = original(context, value)
    if (copy := getattr(found, "dispatcher", None)) is not None and getattr(value, DEVICE_COPY, None) is copy:
        device_copies.originals[copy] = weakref.ref(value)
    return found
