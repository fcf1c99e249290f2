"""One signature of a kernel or of a device function."""

from __future__ import annotations

import functools
import weakref
from types import FunctionType
from typing import TYPE_CHECKING, Any

from numba.cuda.cudadrv import driver, runtime
from numba.cuda.descriptor import cuda_target
from numba.cuda.dispatcher import CUDADispatcher, _Kernel

from jitwarm.core import origins
from jitwarm.core.request import Packer, Types
from jitwarm.core.state import Part, process
from jitwarm.targets.gpu import devices
from jitwarm.targets.gpu.base import GpuRequest
from jitwarm.targets.gpu.cuda.compiler import COMPILER

if TYPE_CHECKING:
    from numba.cuda import types
    from numba.cuda.compiler import CUDACompileResult

DEVICE_COPY = "_CUDATypingContext__dispatcher"
"""The attribute of a CPU dispatcher in which numba-cuda keeps the device copy that it makes for kernels to call."""

_DEFAULTS = {"opt": True, "inline": "never", "nopython": True, "no_cpython_wrapper": True}


class _DeviceCopies(Part):
    def __init__(self) -> None:
        # The CPU function behind each device copy. Kernels name the CPU function, so it owns the copy's requests.
        self.originals: weakref.WeakKeyDictionary[CUDADispatcher, weakref.ref[object]] = weakref.WeakKeyDictionary()


device_copies = process.add(_DeviceCopies())


def ufunc_body(function: FunctionType) -> Any:
    """The user's device function, if this is the kernel that numba-cuda generated around it for a ufunc."""
    generated = function.__name__.startswith(("__vectorized_", "__gufunc_"))
    return function.__globals__.get("__core__") if generated else None


def chosen_options(dispatcher: CUDADispatcher) -> dict[str, object]:
    """The options that differ from the decorator's defaults."""
    options = dispatcher.targetoptions
    defaults = _DEFAULTS | {"lto": driver._have_nvjitlink() and not options.get("debug")}
    return {name: value for name, value in options.items() if (value != defaults[name] if name in defaults else value)}


class CudaRequest(GpuRequest):
    package, compiler = COMPILER.package.watched, COMPILER

    @property
    def dispatcher(self) -> CUDADispatcher:
        return self.owner

    def options(self) -> dict[str, object]:
        options = chosen_options(self.dispatcher or self.owner)
        return {name: value for name, value in options.items() if name != "device"}

    def ready(self) -> list[Types]:
        return [] if self.dispatcher is None else list(self.dispatcher.overloads)

    def existing(self) -> _Kernel | CUDACompileResult | None:
        return None if self.dispatcher is None else self.dispatcher.overloads.get(self.args)


class KernelRequest(CudaRequest):
    kind = "kernel"

    @functools.cached_property
    def label(self) -> str:
        core = ufunc_body(self.function)
        return origins.label(self.function if core is None else core.py_func)

    @property
    def parameters(self) -> list[str]:
        names = super().parameters
        if (core := ufunc_body(self.function)) is None:
            return names
        return [*DeviceRequest(core, ()).parameters, "out"][: len(names)]

    def returns(self, result: _Kernel) -> types.Type:
        return result.signature.return_type

    def in_numbas_cache(self) -> bool:
        cache = self.owner._cache
        if not getattr(cache, "_enabled", False) or (capability := devices.capability()) is None:
            return False

        class Codegen:  # numba-cuda's codegen would open a context to learn the capability
            def magic_tuple(self) -> tuple[object, ...]:
                return runtime.get_version(), capability

        return cache._index_key(self.args, Codegen()) in cache._cache_file._load_index()

    def compile(self) -> None:
        self.owner.compile(self.args)

    def withdraw(self) -> bool:
        if not self.owner._can_compile or self.owner.overloads.pop(self.args, None) is None:
            return False
        self.owner._clear()
        for args, kernel in list(self.owner.overloads.items()):
            if isinstance(kernel, _Kernel):
                self.owner.add_overload(kernel, args)
        return True

    def to_blobs(self, result: _Kernel, packer: Packer) -> dict[str, bytes]:
        from jitwarm.targets.gpu.cuda import binaries

        return binaries.dump_kernel(result, packer)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> _Kernel:
        from jitwarm.targets.gpu.cuda import binaries

        return binaries.load_kernel(self, blobs, packer)


class ForAllRequest(KernelRequest):
    """A launch through `forall`, which keeps a copy of the kernel for each signature and never uses the original's."""

    def ready(self) -> list[Types]:
        capability = devices.capability()
        return [args for each, args in self.owner.specializations if tuple(each) == capability]

    def existing(self) -> _Kernel | None:
        copies = self.owner.specializations.items()
        found = (copy for (each, args), copy in copies if args == self.args and tuple(each) == devices.capability())
        return next((copy.overloads[self.args] for copy in found), None)

    def in_numbas_cache(self) -> bool:
        return False


class DeviceRequest(CudaRequest):
    kind = "device"

    @property
    def dispatcher(self) -> CUDADispatcher:
        return self.owner if isinstance(self.owner, CUDADispatcher) else getattr(self.owner, DEVICE_COPY, None)

    def compile(self) -> None:
        dispatcher = self.dispatcher or cuda_target.typing_context.resolve_value_type(self.owner).dispatcher
        dispatcher.compile_device(self.args, self.return_type)

    def withdraw(self) -> bool:
        if (result := self.existing()) is None or not self.dispatcher._can_compile:
            return False
        del self.dispatcher.overloads[self.args]
        result.target_context.remove_user_function(result.entry_point)
        return True

    def to_blobs(self, result: CUDACompileResult, packer: Packer) -> dict[str, bytes]:
        from jitwarm.targets.gpu.cuda import binaries

        return binaries.dump_function(result, packer)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> CUDACompileResult:
        from jitwarm.targets.gpu.cuda import binaries

        return binaries.load_function(self, blobs, packer)


def device_request(dispatcher: CUDADispatcher, args: Types, return_type: types.Type | None = None) -> DeviceRequest:
    original = device_copies.originals.get(dispatcher)
    return DeviceRequest((original and original()) or dispatcher, args, return_type)


def copy_of(dispatcher: CUDADispatcher, **options: object) -> CUDADispatcher:
    return CUDADispatcher(dispatcher.py_func, targetoptions=dispatcher.targetoptions | options)
