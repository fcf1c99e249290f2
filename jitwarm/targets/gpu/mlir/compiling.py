"""The hooks that open an `Attempt` for each of numba-cuda-mlir's compiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from numba_cuda_mlir import descriptor
from numba_cuda_mlir.caching import NullCache
from numba_cuda_mlir.compiler import CompileResult
from numba_cuda_mlir.descriptor import MLIRDispatcher, mlir_target
from numba_cuda_mlir.numba_cuda import types, typing
from numba_cuda_mlir.numba_cuda.core import sigutils
from numba_cuda_mlir.numba_cuda.core.compiler_lock import global_compiler_lock

from jitwarm.cache.attempt import Attempt
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.core.request import Types
from jitwarm.numba_api import hooks
from jitwarm.targets.gpu import links
from jitwarm.targets.gpu.mlir.compiler import COMPILER
from jitwarm.targets.gpu.mlir.requests import DeviceRequest, KernelRequest, in_memory, launch_state
from jitwarm.targets.gpu.mlir.translation import is_annotated, translated

if TYPE_CHECKING:
    from numba_cuda_mlir.caching import MLIRCache


def hook(patches: Patches) -> None:
    patches.wrap(MLIRDispatcher, "_compile_impl", _compile_for_launch)
    patches.wrap(MLIRDispatcher, "_compile_public", _compile)
    patches.wrap(MLIRDispatcher, "_compile_device_callee", _compile_callee)


def _compile_for_launch(
    original: Original, dispatcher: MLIRDispatcher, args: list[object], *rest: object, **named: object
) -> object:
    given = getattr(launch_state, "types", None)
    own = tuple(map(descriptor.typeof, args) if given is None else given)
    own = dispatcher._literalize_argtypes(own, getattr(launch_state, "values", args), abi_arg_count=len(args))
    available = getattr(launch_state, "available_launch_config", None)
    configuration = getattr(launch_state, "launch_config", None) or available
    if not dispatcher._can_compile or in_memory(dispatcher, own, configuration) is not None:
        return original(dispatcher, args, *rest, **named)
    request, signature = KernelRequest(dispatcher, translated(own)), typing.signature(types.none, *own)
    return _attempt_kernel(request, signature, lambda: original(dispatcher, args, *rest, **named))


def _compile(
    original: Original, dispatcher: MLIRDispatcher, sig: object, abi_info: object = None, output: str | None = None
) -> object:
    own, return_type = sigutils.normalize_signature(sig)
    if own in dispatcher.overloads:
        return original(dispatcher, sig, abi_info, output)
    if dispatcher.targetoptions.get("device") or abi_info or output or return_type not in (None, types.none):
        return _attempt_function(dispatcher, own, lambda: original(dispatcher, sig, abi_info, output))
    # Unlike a launch, `compile` ignores the function's annotations, so the two must not share an entry.
    flags = (("annotations", "ignored"),) if is_annotated(dispatcher) else ()
    request = KernelRequest(dispatcher, translated(own), flags=flags)
    return _attempt_kernel(request, sig, lambda: original(dispatcher, sig, abi_info, output))


def _attempt_kernel(request: KernelRequest, signature: object, original: Callable[[], object]) -> object:
    """Load the kernel, or compile and save it. After a load, `original` finds the kernel and compiles nothing."""
    dispatcher, own = request.owner, request.own_args
    COMPILER.open_context()
    cache = None if isinstance(dispatcher._cache, NullCache) or request.unstorable else dispatcher._cache
    with global_compiler_lock, Attempt(request, cache and _NumbasCache(cache)) as attempt:
        if (result := attempt.fetch(signature, mlir_target.target_context)) is not None:
            wrapped = result if isinstance(result, CompileResult) else CompileResult(result)
            if attempt.step is not None:
                links.keep_as_read(attempt.step.packer.graph)
            dispatcher._resolve_target_options()  # as a compile does: the dispatcher now stays with this architecture
            dispatcher._propagate_compile_callbacks(wrapped.metadata)
            dispatcher._apply_shared_memory_carveout(wrapped)
            dispatcher.overloads[own] = wrapped
            return original()
        attempt.notes.unobserved = True  # no hook notes which extensions a kernel uses, so the key covers all
        with swapped(dispatcher, "_cache", NullCache()):
            answer = original()
        if own in dispatcher.overloads:
            attempt.save_overload(signature, dispatcher.overloads[own].cres)
        elif attempt.event is not None and hooks.store_is_on():
            retyped = "its annotations give it other types than those of its arguments"
            attempt.event.unstored = request.unstorable or retyped
        return answer


class _NumbasCache:
    """The cache of `cache=True`, which can load only once the compiler is initialised."""

    def __init__(self, cache: MLIRCache) -> None:
        self.save_overload, self._cache = cache.save_overload, cache

    def load_overload(self, signature: object, context: object) -> object:
        mlir_target.ensure_initialized()
        return self._cache.load_overload(signature, context)


def _compile_callee(
    original: Original, dispatcher: MLIRDispatcher, sig: object, abi_name: str | None = None
) -> CompileResult:
    own = sigutils.normalize_signature(sig)[0]
    ready = dispatcher.overloads.get(own)
    if ready is not None and abi_name in (None, ready.metadata.get("device_callee_abi_name")):
        return original(dispatcher, sig, abi_name)
    return _attempt_function(dispatcher, own, lambda: original(dispatcher, sig, abi_name))


def _attempt_function(dispatcher: MLIRDispatcher, own: Types, original: Callable[[], CompileResult]) -> CompileResult:
    with global_compiler_lock, Attempt(DeviceRequest(dispatcher, translated(own))) as attempt:
        attempt.fetch()
        result = original()
        if hooks.store_works(DeviceRequest.package):
            from jitwarm.targets.gpu.mlir import keying

            keying.note_what_was_read(dispatcher, result)
        return result
