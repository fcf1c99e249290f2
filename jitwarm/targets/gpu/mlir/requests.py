"""One signature of a numba-cuda-mlir kernel or device function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numba_cuda_mlir import descriptor
from numba_cuda_mlir._whole_function_planners import _planner_registry
from numba_cuda_mlir.descriptor import MLIRDispatcher
from numba_cuda_mlir.memory_management.config import is_nrt_enabled, is_nrt_stats_enabled
from numba_cuda_mlir.numba_cuda.core.compiler_lock import global_compiler_lock

from jitwarm.core.request import Packer, Types
from jitwarm.targets.gpu import devices
from jitwarm.targets.gpu.base import GpuRequest
from jitwarm.targets.gpu.mlir.compiler import COMPILER
from jitwarm.targets.gpu.mlir.translation import from_numba, to_numba, translated

if TYPE_CHECKING:
    from numba.core import types
    from numba_cuda_mlir.caching import CachedCompileResult
    from numba_cuda_mlir.compiler import CompileResult

launch_state = descriptor._compile_arg_types  # what the launch in progress has told the compiler


class MlirRequest(GpuRequest):
    package, compiler = COMPILER.package.watched, COMPILER

    @property
    def own_args(self) -> Types:
        """`args` as numba-cuda-mlir's own types."""
        return tuple(map(from_numba, self.args))

    def options(self) -> dict[str, object]:
        from numba_cuda_mlir.decorators import verify_target_options

        defaults = verify_target_options({"opt": True})
        changed = {name: value for name, value in self.owner.targetoptions.items() if value != defaults.get(name)}
        return {name: value for name, value in changed.items() if name != "chip" and not name.startswith("_")}

    def ready(self) -> list[Types]:
        return list(map(translated, list(self.owner.overloads)))

    def existing(self) -> CompileResult | None:
        return self.owner.overloads.get(self.own_args)

    def returns(self, result: Any) -> types.Type:
        return to_numba(result.signature.return_type)

    def holder(self, result: Any) -> object:
        return getattr(result, "cres", result).library

    def run_ahead(self) -> None:
        # The caller holds Numba's lock. A compile takes the MLIR lock and then Numba's, so waiting could deadlock.
        if not global_compiler_lock._lock.acquire(blocking=False):
            raise devices.NotHere("it cannot be loaded, and another thread is compiling")
        try:
            super().run_ahead()
        finally:
            global_compiler_lock._lock.release()


class DeviceRequest(MlirRequest):
    kind = "device"
    unstorable = "numba-cuda-mlir's device functions are stored only as part of the kernels that call them"

    def compile(self) -> None:
        self.owner._compile_as_device_callee(self.own_args)


class KernelRequest(MlirRequest):
    kind = "kernel"

    @property
    def unstorable(self) -> str:  # type: ignore[override]
        if cause := super().unstorable:
            return cause
        if _planner_registry._planners:
            return "a whole-function planner is registered, and may rewrite it"
        if self.owner._launch_config_enabled or self.owner._literal_arg_positions:
            return "its code depends on the launch configuration, or on the value of an argument"
        return ""

    def compile(self) -> None:
        """Compile as a launch does. A launch heeds the function's annotations; the dispatcher's `compile` does not."""
        outer = dict(vars(launch_state))
        launch_state.types, launch_state.values = self.own_args, (None,) * len(self.args)
        try:
            self.owner._compile(list(launch_state.values))
        finally:
            vars(launch_state).clear()
            vars(launch_state).update(outer)

    def withdraw(self) -> bool:
        return self.owner._can_compile and self.owner.overloads.pop(self.own_args, None) is not None

    def settings(self) -> dict[str, str]:
        return super().settings() | {"setting NRT": repr((is_nrt_enabled(), is_nrt_stats_enabled()))}

    def to_blobs(self, result: object, packer: Packer) -> dict[str, bytes]:
        from jitwarm.targets.gpu.mlir import binaries

        return binaries.dump(self, result, packer)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> CachedCompileResult:
        from jitwarm.targets.gpu.mlir import binaries

        return binaries.load(self, blobs, packer)


def in_memory(dispatcher: MLIRDispatcher, own_args: Types, configuration: object) -> CompileResult | None:
    """The result that a launch with these types and this configuration would use."""
    if not dispatcher._launch_config_enabled:
        configuration = None
    return dispatcher._compile_result_for(own_args, descriptor._normalize_available_launch_config(configuration))
