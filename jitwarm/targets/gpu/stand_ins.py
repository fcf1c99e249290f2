"""What takes the place of the GPU in a worker, so that a CUDA package builds kernels without a context.

A context takes hundreds of megabytes of GPU memory, and in the exclusive compute mode only one process can have one.
The compiler needs only the compute capability.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from jitwarm.core.request import Types
from jitwarm.targets.gpu import devices, gpus
from jitwarm.targets.gpu.architectures import DeviceError, name
from jitwarm.targets.gpu.devices import builder


class _StandIn:
    """A context or a device. For an attribute that it was not given, it asks the `real` one."""

    def __init__(self, real: Callable[[], object], **known: object) -> None:
        vars(self).update(known, _real=real)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(self._real(), attribute)


class Runtime(NamedTuple):
    """Where a CUDA package keeps its contexts, and its `cuda` module."""

    contexts: Any
    cuda: ModuleType

    def replace(self) -> None:
        """Have the package find a stand-in where it looks for the current context."""
        builder.patches.set(self.contexts, "get_or_create_context", self._context)
        builder.patches.set(self.contexts, "ensure_context", lambda: self._real_contexts().ensure_context())
        # Modules often define their kernels only where this is true, as it is where the code will run.
        builder.patches.set(self.cuda, "is_available", lambda: True)
        if builder.declared is not None:
            from cuda.core import Program

            # Before cuda.core compiles C++ to PTX, it asks whether the driver could load that. Here it becomes a cubin.
            vars(sys.modules[Program.__module__])["driver_version"] = lambda: (sys.maxsize, 0, 0)

    def _context(self, number: int | None) -> object:
        # `with cuda.gpus[0]` has started the driver, and will pop a real context as it ends.
        chooses_a_gpu = number is not None and (int(number) != 0 or gpus.driver_is_started())
        if builder.declared is None and (chooses_a_gpu or gpus.has_context() or builder.launches):
            return self._real_contexts().get_or_create_context(number)
        return _StandIn(lambda: self._real_contexts().get_or_create_context(None), device=self._device())

    def _device(self) -> _StandIn:
        from cuda.core._utils.cuda_utils import ComputeCapability  # a global may hold it, so its class is in keys

        found = devices.capability()
        assert found is not None
        known = {"supports_float16": found >= (5, 3), "supports_bfloat16": found >= (8, 0), "id": 0}
        known |= {"supports_fp8": found >= (8, 9), "compute_capability": ComputeCapability(*found)}
        if builder.declared is None:
            return _StandIn(lambda: self.contexts.gpus[0], **known)  # a device's attributes need no context
        return _StandIn(self._real_contexts, name=name(found), **known)

    def _real_contexts(self) -> Any:
        """A module really uses the GPU. It may have the one that is present, unless the build is for another."""
        if builder.declared is not None:
            raise DeviceError(
                f"it uses the GPU, and this process only builds for {name(builder.declared)}; "
                "allocate device memory and launch kernels in functions, not while a module is imported"
            )
        devices.use_real_gpu()
        return self.contexts


def skip_compiles(dispatcher_class: Any, types: ModuleType) -> None:
    """Where no kernel can be built, let modules with explicit signatures be imported, so that their CPU code warms."""

    def pretend(dispatcher: Any, args: Types, return_type: Any = None) -> object:
        signature = (types.float64 if return_type is None else return_type)(*args)
        result = SimpleNamespace(signature=signature, entry_point=None, objectmode=False)
        return dispatcher.overloads.setdefault(tuple(args), result)

    dispatcher_class.compile = lambda dispatcher, args: pretend(dispatcher, args, types.void)
    dispatcher_class.compile_device = pretend
