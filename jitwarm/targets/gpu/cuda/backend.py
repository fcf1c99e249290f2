"""numba-cuda's kernels, device functions and ufuncs."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING

from numba import cuda, types
from numba.cuda.dispatcher import CUDADispatcher, ForAll, _Kernel, _LaunchConfiguration
from numba.cuda.vectorizers import CUDAGeneralizedUFunc, CUDAUFuncDispatcher

from jitwarm.core.backend import Recipe, Resolve, Verdict
from jitwarm.core.patches import Patches
from jitwarm.core.request import Request, Types
from jitwarm.targets.gpu import devices
from jitwarm.targets.gpu.base import GpuBackend, not_among
from jitwarm.targets.gpu.cuda import compiling
from jitwarm.targets.gpu.cuda.compiler import COMPILER
from jitwarm.targets.gpu.cuda.requests import (
    DeviceRequest,
    ForAllRequest,
    KernelRequest,
    chosen_options,
    copy_of,
    ufunc_body,
)

if TYPE_CHECKING:
    from jitwarm.core.protocols import Signature
    from jitwarm.targets.gpu.keying import Keying

_UFUNCS = CUDAUFuncDispatcher, CUDAGeneralizedUFunc


def rejit(function: FunctionType, *, signatures: list[Signature] | None = None, **options: object) -> CUDADispatcher:
    return cuda.jit(signatures, **options)(function) if signatures else cuda.jit(function, **options)


class Cuda(GpuBackend):
    compiler, kernel_request, device_request = COMPILER, KernelRequest, DeviceRequest
    hook_compiles = staticmethod(compiling.hook)
    callables = CUDADispatcher, _LaunchConfiguration, ForAll, *_UFUNCS

    def keying(self) -> Keying:
        from jitwarm.targets.gpu.cuda.keying import KEYING

        return KEYING

    def load_compiler(self) -> None:
        CUDADispatcher.targetdescr.target_context.refresh()

    def skip_loading(self, patches: Patches) -> None:
        patches.set(_Kernel, "bind", lambda kernel: kernel.library.get_cubin())

    def predict(self, thing: object, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        from jitwarm.targets.gpu.cuda import launches

        return launches.predict(thing, args, kwargs)

    def requests(self, thing: object, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import parse

        if not isinstance(thing, _UFUNCS):
            return super().requests(thing, text, resolve)
        devices.require_build()
        return _loop_requests(thing, parse(text, resolve).args)

    def for_other_signatures(self, dispatcher: CUDADispatcher) -> CUDADispatcher:
        if dispatcher.targetoptions.get("device") or dispatcher.specialized:
            return super().for_other_signatures(dispatcher)
        return copy_of(dispatcher)  # `forall` launches such a copy, which compiles any signature

    def own_requests(self, thing: object) -> list[Request]:
        if not isinstance(thing, _UFUNCS):
            return super().own_requests(thing)
        devices.require_build()
        return [request for kernel in _kernels(thing) for request in _loop(kernel)]

    def present(self, thing: object) -> list[Request]:
        if isinstance(thing, _UFUNCS):
            owners = [each for kernel in _kernels(thing) for each in (ufunc_body(kernel.py_func), kernel)]
            return [request for owner in owners for request in self.present(owner)]
        dispatcher = self.dispatcher_of(thing)
        device = dispatcher.targetoptions.get("device")
        found: list[Request] = [
            (DeviceRequest if device or hasattr(result, "typing_context") else KernelRequest)(dispatcher, args)
            for args, result in list(dispatcher.overloads.items())
        ]
        return found + [ForAllRequest(dispatcher, args) for _, args in list(dispatcher.specializations)]

    def recipe(self, thing: object) -> tuple[FunctionType, Recipe] | None:
        if not isinstance(thing, CUDADispatcher):
            return None
        options = chosen_options(thing)
        if not thing._can_compile and options.get("device"):
            options["signatures"] = [result.signature for result in thing.overloads.values()]
        return thing.py_func, Recipe(rejit, options)

    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        from jitwarm.targets.gpu import diagnostics
        from jitwarm.targets.gpu.cuda import listings

        if isinstance(request, DeviceRequest) and show in ("object", "asm"):
            return None  # the linker keeps only what a kernel reaches
        dispatcher = _for_debugging(request.owner) if debug else copy_of(request.owner)
        with diagnostics.shortened(request):
            if isinstance(request, DeviceRequest):
                result = dispatcher.compile_device(request.args, request.returns(request.existing()))
            else:
                result = dispatcher.compile(request.args)
            return listings.of(result, show)


def _for_debugging(dispatcher: CUDADispatcher) -> CUDADispatcher:
    """A copy with debug information. In a ufunc's kernel the user's code is a device function, which needs it too."""
    options = {"debug": True, "opt": False, "lineinfo": False, "lto": False, "inline": "never"}
    function = dispatcher.py_func
    if (core := ufunc_body(function)) is not None:
        inner = copy_of(core, **options)
        for args, result in core.overloads.items():
            inner.compile_device(args, result.signature.return_type)
        inner.disable_compile()
        function = FunctionType(function.__code__, function.__globals__ | {"__core__": inner})
    return CUDADispatcher(function, targetoptions=dispatcher.targetoptions | options)


def _kernels(ufunc: CUDAUFuncDispatcher | CUDAGeneralizedUFunc) -> list[CUDADispatcher]:
    loops = ufunc.functions if isinstance(ufunc, CUDAUFuncDispatcher) else ufunc.kernelmap
    return [kernel for _, kernel in loops.values()]


def _loop(kernel: CUDADispatcher, args: Types | None = None) -> list[Request]:
    """A ufunc's loop is the user's function, inside a kernel. Unless `args` says otherwise, operands are contiguous."""
    core = ufunc_body(kernel.py_func)
    [(elements, result)] = core.overloads.items()
    if kernel.specialized:
        args = next(iter(kernel.overloads))
    elif args is None:
        operands = *elements, result.signature.return_type
        args = tuple(types.Array(getattr(each, "dtype", each), 1, "C") for each in operands)
    return [KernelRequest(kernel, args), DeviceRequest(core, elements)]


def _loop_requests(ufunc: CUDAUFuncDispatcher | CUDAGeneralizedUFunc, args: Types) -> list[Request]:
    """`args` are the argument types of the user's function, or the array types of the kernel around it."""
    loops = [_loop(kernel) for kernel in _kernels(ufunc)]
    for kernel, core in loops:
        if args in (core.args, kernel.args):
            return [core, kernel] if args == core.args else [kernel, core]
        if isinstance(ufunc, CUDAUFuncDispatcher) and all(isinstance(arg, types.Array) for arg in args):
            # Operands are flattened, and the output may be left out.
            flat = [types.Array(arg.dtype, 1, arg.layout if arg.ndim == 1 else "C") for arg in args]
            whole = (*flat, *kernel.args[len(args) :])
            if len(args) >= len(core.args) and tuple(each.copy(layout="C") for each in whole) == kernel.args:
                return _loop(kernel.owner, whole)
    raise not_among([core for _, core in loops])


BACKEND = Cuda()
