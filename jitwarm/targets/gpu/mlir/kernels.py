"""One signature of a numba-cuda-mlir kernel, and the seam through which it is compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numba_cuda_mlir
from numba_cuda_mlir import descriptor
from numba_cuda_mlir._whole_function_planners import _planner_registry
from numba_cuda_mlir.caching import NullCache
from numba_cuda_mlir.compiler import CompileResult
from numba_cuda_mlir.descriptor import MLIRDispatcher, mlir_target
from numba_cuda_mlir.memory_management.config import is_nrt_enabled, is_nrt_stats_enabled
from numba_cuda_mlir.numba_cuda import types, typing
from numba_cuda_mlir.numba_cuda.core import config, event, sigutils
from numba_cuda_mlir.numba_cuda.core.compiler_lock import global_compiler_lock
from numba_cuda_mlir.numba_cuda.cudadrv.devices import get_context
from numba_cuda_mlir.numba_cuda.cudadrv.error import CudaSupportError

from jitwarm.cache.attempt import Attempt
from jitwarm.core.faults import tolerate
from jitwarm.core.patches import Patches, swapped
from jitwarm.core.request import Types
from jitwarm.numba_api import hooks
from jitwarm.targets.base import NumbaRequest
from jitwarm.targets.gpu import devices, toolkit
from jitwarm.targets.gpu.mlir.package import TRIGGER, is_annotated
from jitwarm.targets.gpu.mlir.translation import from_numba, to_numba
from jitwarm.targets.pass_times import time_passes

if TYPE_CHECKING:
    from jitwarm.core.request import Machine, Packer

_launch = descriptor._compile_arg_types  # what the launch in progress has told the compiler


def translated(own: Any) -> Types:
    return tuple(map(to_numba, own))


class MlirRequest(NumbaRequest):
    target = "cuda"

    @property
    def own_args(self) -> Types:
        return tuple(map(from_numba, self.args))

    def options(self) -> dict[str, Any]:
        from numba_cuda_mlir.decorators import verify_target_options

        defaults = verify_target_options({"opt": True})
        options = self.owner.targetoptions.items()
        return {
            name: value for name, value in options if value != defaults.get(name) and name != "chip" and name[0] != "_"
        }

    def ready(self) -> list[Types]:
        return list(map(translated, list(self.owner.overloads)))

    def existing(self) -> Any:
        return self.owner.overloads.get(self.own_args)

    def returns(self, result: Any) -> Any:
        return to_numba(result.signature.return_type)

    def holder(self, result: Any) -> Any:
        return getattr(result, "cres", result).library

    def machine(self) -> Machine:
        return devices.machine()


class FunctionRequest(MlirRequest):
    kind = "device"
    unstorable = "numba-cuda-mlir's device functions are stored only as part of the kernels that call them"

    def run(self) -> None:
        self.owner._compile_as_device_callee(self.own_args)


class KernelRequest(MlirRequest):
    kind = "kernel"

    @property
    def unstorable(self) -> str:  # type: ignore[override]
        if not hooks.store_works(TRIGGER):
            return "this version of numba-cuda-mlir is not supported by the store"
        if _planner_registry._planners:
            return "a whole-function planner is registered, and may rewrite it"
        if self.owner._launch_config_enabled or self.owner._literal_arg_positions:
            return "its code depends on the launch configuration, or on the value of an argument"
        return ""

    def run(self) -> None:
        """Go the way of a launch, which heeds the annotations that `compile` ignores."""
        from jitwarm.targets.gpu import diagnostics

        outer = dict(vars(_launch))
        _launch.types, _launch.values = self.own_args, (None,) * len(self.args)
        try:
            with diagnostics.shortened(self):
                self.owner._compile(list(_launch.values))
        finally:
            vars(_launch).clear()
            vars(_launch).update(outer)

    def run_ahead(self) -> None:
        devices.require_driver()
        # The caller holds Numba's lock, which a compile in another thread takes after this one.
        if not global_compiler_lock._lock.acquire(blocking=False):
            raise devices.NotHere("it cannot be loaded, and another thread is compiling")
        try:
            self.run()
        finally:
            global_compiler_lock._lock.release()

    def withdraw(self) -> bool:
        return self.owner._can_compile and self.owner.overloads.pop(self.own_args, None) is not None

    def settings(self) -> dict[str, str]:
        found = {
            "numba-cuda-mlir": numba_cuda_mlir.__version__,
            "setting NRT": repr((is_nrt_enabled(), is_nrt_stats_enabled())),
        }
        return toolkit.settings(config) | found

    def dump(self, result: Any, packer: Packer) -> dict[str, bytes]:
        from jitwarm.targets.gpu.mlir import storing

        return storing.dump(self, result, packer)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> Any:
        from jitwarm.targets.gpu.mlir import storing

        return storing.load(self, blobs, packer)


def hook(patches: Patches) -> None:
    patches.wrap(MLIRDispatcher, "_compile_impl", _compile_for_launch)
    patches.wrap(MLIRDispatcher, "_compile_public", _compile)
    patches.wrap(MLIRDispatcher, "_compile_device_callee", _compile_callee)
    time_passes(patches, event, "numba-cuda:run_pass")


def in_memory(dispatcher: Any, own_args: Types, configuration: Any) -> Any:
    """The result that a launch with these types and this configuration would use."""
    if not dispatcher._launch_config_enabled:
        configuration = None
    return dispatcher._compile_result_for(own_args, descriptor._normalize_available_launch_config(configuration))


def _compile_for_launch(original: Any, dispatcher: Any, args: list[Any], *rest: Any, **named: Any) -> Any:
    given = getattr(_launch, "types", None)
    own = tuple(map(descriptor.typeof, args) if given is None else given)
    own = dispatcher._literalize_argtypes(own, getattr(_launch, "values", args), abi_arg_count=len(args))
    configuration = getattr(_launch, "launch_config", None) or getattr(_launch, "available_launch_config", None)
    if not dispatcher._can_compile or in_memory(dispatcher, own, configuration) is not None:
        return original(dispatcher, args, *rest, **named)
    request = KernelRequest(dispatcher, translated(own))
    return _attempt(request, typing.signature(types.none, *own), lambda: original(dispatcher, args, *rest, **named))


def _compile(original: Any, dispatcher: Any, sig: Any, abi_info: Any = None, output: Any = None) -> Any:
    own, return_type = sigutils.normalize_signature(sig)
    if own in dispatcher.overloads:
        return original(dispatcher, sig, abi_info, output)
    if dispatcher.targetoptions.get("device") or abi_info or output or return_type not in (None, types.none):
        return _function(dispatcher, own, lambda: original(dispatcher, sig, abi_info, output))
    request = KernelRequest(dispatcher, translated(own), flags=(("annotations", "ignored"),) * is_annotated(dispatcher))
    return _attempt(request, sig, lambda: original(dispatcher, sig, abi_info, output))


def _attempt(request: KernelRequest, signature: Any, original: Callable[[], Any]) -> Any:
    """A result that is fetched goes straight into memory, where `original` finds it without waking the compiler."""
    dispatcher, own = request.owner, request.own_args
    with tolerate(CudaSupportError):
        get_context()  # as the compile would, so that the store is asked for the right GPU
    stock = None if isinstance(dispatcher._cache, NullCache) or request.unstorable else dispatcher._cache
    with global_compiler_lock, Attempt(request, stock and _Stock(stock)) as attempt:
        if (result := attempt.fetch(signature, mlir_target.target_context)) is not None:
            wrapped = result if isinstance(result, CompileResult) else CompileResult(result)
            dispatcher._propagate_compile_callbacks(wrapped.metadata)
            dispatcher._apply_shared_memory_carveout(wrapped)
            dispatcher.overloads[own] = wrapped
            return original()
        attempt.notes.unobserved = True  # so every extension that could bear on the compile counts
        with swapped(dispatcher, "_cache", NullCache()):
            answer = original()
        if own in dispatcher.overloads:
            attempt.save_overload(signature, dispatcher.overloads[own].cres)
        elif attempt.event is not None and hooks.store_is_on():
            attempt.event.unstored = (
                request.unstorable or "its annotations give it other types than those of its arguments"
            )
        return answer


class _Stock:
    def __init__(self, cache: Any) -> None:
        self.save_overload, self._cache = cache.save_overload, cache

    def load_overload(self, signature: Any, context: Any) -> Any:
        mlir_target.ensure_initialized()
        return self._cache.load_overload(signature, context)


def _compile_callee(original: Any, dispatcher: Any, sig: Any, abi_name: Any = None) -> Any:
    own = sigutils.normalize_signature(sig)[0]
    if own in dispatcher.overloads and abi_name in (
        None,
        dispatcher.overloads[own].metadata.get("device_callee_abi_name"),
    ):
        return original(dispatcher, sig, abi_name)
    return _function(dispatcher, own, lambda: original(dispatcher, sig, abi_name))


def _function(dispatcher: Any, own: Types, original: Callable[[], Any]) -> Any:
    with global_compiler_lock, Attempt(FunctionRequest(dispatcher, translated(own))) as attempt:
        attempt.fetch()
        result = original()
        if hooks.store_works(TRIGGER):
            from jitwarm.targets.gpu.mlir import storing

            storing.stamp(dispatcher, result)
        return result
