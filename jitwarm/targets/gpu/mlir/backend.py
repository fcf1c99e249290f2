"""numba-cuda-mlir's kernels and device functions."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING

import numpy as np
from numba_cuda_mlir import cuda, descriptor
from numba_cuda_mlir.descriptor import MLIRDispatcher, _ArgMarshaller, _ForAll
from numba_cuda_mlir.lowering_utilities import context
from numba_cuda_mlir.numba_cuda import types
from numba_cuda_mlir.numba_cuda.cudadrv.devicearray import sentry_contiguous

from jitwarm.core import faults
from jitwarm.core.backend import Recipe, Verdict
from jitwarm.core.patches import Patches
from jitwarm.core.request import Request
from jitwarm.targets.base import AMBIGUOUS, NO_MATCH, rejected
from jitwarm.targets.gpu import toolkit
from jitwarm.targets.gpu.base import GpuBackend
from jitwarm.targets.gpu.mlir import compiling
from jitwarm.targets.gpu.mlir.compiler import COMPILER
from jitwarm.targets.gpu.mlir.requests import DeviceRequest, KernelRequest, in_memory
from jitwarm.targets.gpu.mlir.translation import translated

if TYPE_CHECKING:
    from jitwarm.targets.gpu.keying import Keying


def rejit(function: FunctionType, **options: object) -> MLIRDispatcher:
    return cuda.jit(**options)(function)


class Mlir(GpuBackend):
    compiler, kernel_request, device_request = COMPILER, KernelRequest, DeviceRequest
    hook_compiles = staticmethod(compiling.hook)
    callables = MLIRDispatcher, _ArgMarshaller, _ForAll

    def dispatcher_of(self, thing: object) -> MLIRDispatcher:
        return thing._dispatcher if isinstance(thing, _ArgMarshaller) else super().dispatcher_of(thing)

    def keying(self) -> Keying:
        from jitwarm.targets.gpu.mlir.keying import KEYING

        return KEYING

    def load_compiler(self) -> None:
        descriptor.mlir_target.ensure_initialized()

    def stand_in(self) -> None:
        context.get_context().enable_multithreading(False)  # a fork would wait for ever for its parent's thread pool
        super().stand_in()

    def skip_loading(self, patches: Patches) -> None:
        patches.set(MLIRDispatcher, "_apply_shared_memory_carveout", lambda dispatcher, result: None)

    def predict(self, thing: object, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        from jitwarm.targets.gpu import diagnostics

        dispatcher = self.dispatcher_of(thing)
        try:
            if kwargs:
                raise TypeError("a kernel takes no keyword arguments")
            own = dispatcher._literalize_argtypes(tuple(_type_at_launch(dispatcher, value) for value in args), args)
        except Exception as error:
            faults.expected(error)
            return rejected(error)
        request = self.kind_of(dispatcher)(dispatcher, translated(own))
        if dispatcher._can_compile:
            if in_memory(dispatcher, own, getattr(thing, "_available_launch_config", None)) is not None:
                return Verdict("ready", request)
            return diagnostics.would_compile(request)
        reusable = dispatcher._compile_result_for(own, None)
        best = [reusable.signature.args] if reusable is not None else dispatcher._resolve_overload(own)[0]
        if len(best) == 1:
            return Verdict("ready", request, chosen=translated(best[0]))
        return Verdict("error", request, AMBIGUOUS if best else NO_MATCH)

    def present(self, thing: object) -> list[Request]:
        dispatcher = self.dispatcher_of(thing)
        return [self.kind_of(dispatcher)(dispatcher, translated(own)) for own in list(dispatcher.overloads)]

    def recipe(self, thing: object) -> tuple[FunctionType, Recipe] | None:
        if not isinstance(thing, MLIRDispatcher):
            return None
        return thing.py_func, Recipe(rejit, KernelRequest(thing, ()).options())

    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        options = request.owner.targetoptions | ({"debug": True, "opt_level": 0, "lineinfo": False} if debug else {})
        copy = type(request)(MLIRDispatcher(request.function, options), request.args)
        copy.run()
        [(signature, result)] = copy.owner.overloads.items()
        if show == "types":
            return str(result.type_annotation)
        if isinstance(copy, DeviceRequest):
            return None
        if show in ("llvm", "ptx"):
            return str((copy.owner.inspect_llvm if show == "llvm" else copy.owner.inspect_asm)(signature))
        cubin = bytes(result.metadata["cubin"])
        if show == "asm":
            return toolkit.disassemble(cubin)
        return cubin if show == "object" else None


def _type_at_launch(dispatcher: MLIRDispatcher, value: object) -> types.Type:
    """A launch types an argument after it has gone through the extensions, and a host array after it is copied."""
    found = descriptor.typeof(value) if dispatcher.extensions else None
    for extension in reversed(dispatcher.extensions):
        found, value = extension.prepare_args(found, value, stream=None, retr=[])
    return _type_on_device(value) if found is None or isinstance(value, np.ndarray | tuple) else found


def _type_on_device(value: object) -> types.Type:
    if hasattr(value, "value") and hasattr(value, "to_device"):  # cuda.In, cuda.Out or cuda.InOut
        value = value.value
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_type_on_device, value)), type(value))
    if not isinstance(value, np.ndarray) or hasattr(value, "__cuda_array_interface__"):
        return descriptor.typeof(value)
    sentry_contiguous(value)
    host = descriptor.typeof(value)
    return types.Array(host.dtype, host.ndim, "A" if 0 in value.strides and value.size else host.layout)


BACKEND = Mlir()
