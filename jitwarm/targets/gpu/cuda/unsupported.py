"""Kernels that jitwarm cannot build: under the simulator, and where numba-cuda is not installed."""

from __future__ import annotations

from typing import Any, NoReturn

from numba import config, cuda, types
from numba.core.dispatcher import Dispatcher

from jitwarm.core.backend import Backend, Resolve, Verdict
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.targets.cpu import jit
from jitwarm.targets.gpu import devices, stand_ins
from jitwarm.targets.gpu.architectures import DeviceError, name

_CLASSES = frozenset(
    {
        "FakeCUDAKernel",
        "CUDADispatcher",
        "_LaunchConfiguration",
        "ForAll",
        "CUDAUFuncDispatcher",
        "CUDAGeneralizedUFunc",
    }
)
_SIMULATED = "NUMBA_ENABLE_CUDASIM is set, so kernels are simulated"


class Unsupported(Backend):
    def owns(self, thing: Any) -> bool:
        kind = type(thing)
        return kind.__name__ in _CLASSES and kind.__module__.startswith("numba.cuda.")

    def predict(self, thing: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
        if config.ENABLE_CUDASIM:
            return Verdict("interpreted", reason=Reason(_SIMULATED, "cuda-simulator"))
        raise DeviceError(f"to predict a kernel's launch, {devices.INSTALL}")

    def requests(self, thing: Any, text: str, resolve: Resolve) -> list[Request]:
        self._decline()

    def own_requests(self, thing: Any) -> list[Request]:
        self._decline()

    def present(self, thing: Any) -> list[Request]:
        return []

    def inspect(self, request: Request, show: str, debug: bool) -> NoReturn:
        self._decline()

    def _decline(self) -> NoReturn:
        if config.ENABLE_CUDASIM:
            raise devices.NotHere(_SIMULATED)
        if devices.builder.declared is not None:
            raise DeviceError(f"building for {name(devices.builder.declared)} needs numba-cuda; {devices.INSTALL}")
        devices.require_gpu()
        raise devices.NotHere(f"warming a kernel needs numba-cuda; {devices.INSTALL}")

    def fingerprint(self, reader: Any, node: Any) -> None:
        """CPU code may mention a kernel, in a branch that is never typed."""
        if isinstance(node.subject, Dispatcher):
            jit.BACKEND.fingerprint(reader, node)

    def stand_in(self) -> None:
        if not config.ENABLE_CUDASIM and (devices.builder.declared is not None or devices.capability() is None):
            stand_ins.skip_compiles(cuda.dispatcher.CUDADispatcher, types)
            if devices.builder.declared is not None:
                cuda.is_available = lambda: True  # so that guarded kernels exist, and their entries name the extra
