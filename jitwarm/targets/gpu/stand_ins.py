"""What takes the place of the GPU in a worker, so that a CUDA package builds kernels without one."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from jitwarm.core.request import Types
from jitwarm.targets.gpu.architectures import Capability, DeviceError, name
from jitwarm.targets.gpu.devices import builder


class _StandIn(SimpleNamespace):
    """A context or a device that has only the attributes that it was given."""

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        _refuse()


def _refuse(*arguments: object) -> NoReturn:
    assert builder.declared is not None
    raise DeviceError(
        f"it uses the GPU, and this process only builds for {name(builder.declared)}; "
        "allocate device memory and launch kernels in functions, not while a module is imported"
    )


def replace_context(runtime: Any, cuda: ModuleType, capability: Capability) -> None:
    """Have a CUDA package find a device of this capability where it looks for the current context."""
    device = _StandIn(id=0, name=name(capability), compute_capability=capability)
    device.supports_float16, device.supports_bfloat16, device.supports_fp8 = (
        capability >= least for least in ((5, 3), (8, 0), (8, 9))
    )
    context = _StandIn(device=device)
    runtime.get_or_create_context = lambda number: context
    runtime.ensure_context = _refuse
    # Modules often define their kernels only where this is true, as it is where the code will run.
    vars(cuda)["is_available"] = lambda: True
    # Before it compiles C++ to PTX, cuda.core asks whether the driver could load that. Here it is linked to a cubin.
    from cuda.core import Program

    vars(sys.modules[Program.__module__])["driver_version"] = lambda: (sys.maxsize, 0, 0)


def skip_compiles(dispatcher_class: Any, types: ModuleType) -> None:
    """Where no kernel can be built, let modules with explicit signatures be imported, so that their CPU code warms."""

    def pretend(dispatcher: Any, args: Types, return_type: object = None) -> object:
        signature = (types.float64 if return_type is None else return_type)(*args)  # type: ignore[operator]
        result = SimpleNamespace(signature=signature, entry_point=None, objectmode=False)
        return dispatcher.overloads.setdefault(tuple(args), result)

    dispatcher_class.compile = lambda dispatcher, args: pretend(dispatcher, args, types.void)
    dispatcher_class.compile_device = pretend
