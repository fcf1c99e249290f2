"""The back end for a GPU package that jitwarm cannot serve. Its kernels compile as ever, and CPU code is unaffected."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator
from typing import NoReturn

from numba import types
from numba.core.compiler import CompilerBase
from numba.core.dispatcher import Dispatcher

from jitwarm.core import faults
from jitwarm.core.backend import Backend, Resolve, Verdict
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.numba_api import inventory
from jitwarm.numba_api.inventory_gpu import GpuPackage
from jitwarm.targets.cpu import jit, pipelines
from jitwarm.targets.gpu import devices, stand_ins
from jitwarm.targets.gpu.architectures import DeviceError, name
from jitwarm.targets.gpu.base import UnannouncedRequest

_DISPATCHERS = ("CUDADispatcher", "MLIRDispatcher")
_CLASSES = frozenset(
    """CUDADispatcher _LaunchConfiguration ForAll CUDAUFuncDispatcher CUDAGeneralizedUFunc FakeCUDAKernel
    MLIRDispatcher _ArgMarshaller _ForAll SPIRVKernelDispatcher DpjitDispatcher""".split()  # noqa: SIM905
)
_SIMULATED = "NUMBA_ENABLE_CUDASIM is set, so kernels are simulated"


def backend_for(package: GpuPackage, module: str) -> Backend:
    """The `BACKEND` of `module` if the installed version has all that its event hooks need, or else `Unsupported`."""
    try:
        found: Backend = importlib.import_module(module).BACKEND
        inventory.check(package.inventory, "events")
        inventory.check(package.inventory._replace(private_names=package.inventory.patches), "events")
        return found
    except Exception as error:
        faults.expected(error)
        cause = str(error).partition(" from ")[0]  # an ImportError goes on to name the file, and to suggest a cycle
        lack = f"this version of {package.name} lacks something that jitwarm needs ({cause})"
        return Unsupported(package, f"{lack}; jitwarm works with {package.versions}", warns=True)


class Unsupported(Backend):
    """`why` also says what to install."""

    def __init__(self, package: GpuPackage, why: str, *, warns: bool = False) -> None:
        self._package, self._why, self._warns = package, why, warns

    def owns(self, thing: object) -> bool:
        kind = type(thing)
        return kind.__name__ in _CLASSES and kind.__module__.startswith(f"{self._package.module}.")

    def hook_events(self, patches: Patches) -> None:
        """Strict mode must still see the package's compiles. The CPU's hook sees those in Numba's own pipeline."""
        if not (found := set(self._classes("CompilerBase", "CUDACompiler"))):
            raise AttributeError(f"{self._package.module} has no CompilerBase")
        for pipeline in found - {CompilerBase}:
            hook = functools.partial(pipelines.compile_unannounced, UnannouncedRequest)
            patches.wrap(pipeline, "_compile_core", hook)
        if self._warns:
            self._warns = False
            faults.logger.warning("%s. Its kernels are not predicted or stored [unsupported-numba]", self._why)

    def _classes(self, *names: str) -> Iterator[type]:
        modules = [each for key, each in list(sys.modules.items()) if key.startswith(f"{self._package.module}.")]
        return filter(None, (getattr(module, "__dict__", {}).get(each) for module in modules for each in names))

    def predict(self, thing: object, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        raise DeviceError(f"cannot predict a kernel's launch: {self._why}")

    def requests(self, thing: object, text: str, resolve: Resolve) -> list[Request]:
        self._decline()

    def own_requests(self, thing: object) -> list[Request]:
        self._decline()

    def present(self, thing: object) -> list[Request]:
        return []

    def inspect(self, request: Request, show: str, debug: bool) -> NoReturn:
        self._decline()

    def _decline(self) -> NoReturn:
        if self._package.target == "cuda":
            if devices.builder.declared is not None:
                raise DeviceError(f"cannot build for {name(devices.builder.declared)}: {self._why}")
            devices.require_gpu()
        raise devices.NotHere(self._why)

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        """CPU code may mention a kernel, in a branch that is never typed."""
        if isinstance(node.subject, Dispatcher):
            jit.BACKEND.fingerprint(reader, node)

    def stand_in(self) -> None:
        if devices.builder.declared is not None or not devices.builder.launches or devices.capability() is None:
            for dispatcher in set(self._classes(*_DISPATCHERS)):
                stand_ins.skip_compiles(dispatcher, vars(sys.modules[dispatcher.__module__]).get("types", types))
        if devices.builder.declared is not None:  # so that guarded kernels exist, and their entries say what is wrong
            vars(sys.modules[self._package.watched])["is_available"] = lambda: True


class Simulator(Unsupported):
    def __init__(self, package: GpuPackage) -> None:
        super().__init__(package, _SIMULATED)

    def hook_events(self, patches: Patches) -> None:
        """Nothing is compiled."""

    def predict(self, thing: object, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        return Verdict("interpreted", reason=Reason(_SIMULATED, "cuda-simulator"))

    def _decline(self) -> NoReturn:
        raise devices.NotHere(_SIMULATED)

    def stand_in(self) -> None:
        """The simulator needs no GPU."""
