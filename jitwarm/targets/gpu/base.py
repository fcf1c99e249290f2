"""What the back ends for numba-cuda and numba-cuda-mlir have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable

from jitwarm.core import faults
from jitwarm.core.backend import Backend
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import SignatureError
from jitwarm.core.faults import FAILED_ON
from jitwarm.core.graph import Graph
from jitwarm.core.patches import Patches
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Machine, Request
from jitwarm.numba_api import inventory
from jitwarm.numba_api.inventory import Inventory
from jitwarm.targets.base import NumbaRequest
from jitwarm.targets.gpu import devices, portability, stand_ins

# It starts as the text of `faults.contain` does, so that the monitor adds no second warning.
UNSUPPORTED = f"{FAILED_ON} its compiler, whose version it may not support"

EXPLICIT = Reason("it was given explicit signatures and compiles no others", "eager")


class GpuRequest(NumbaRequest):
    target = "cuda"

    def machine(self) -> Machine:
        return devices.machine()

    def refusal(self, entry: StoreEntry, graph: Graph) -> Reason | None:
        return portability.refusal(entry.meta["machine_identity"], graph)


class GpuBackend(Backend):
    inventory: Inventory
    runtime: stand_ins.Runtime

    def hook_store(self, patches: Patches) -> None:
        inventory.check(self.inventory, "store")

    def wake(self) -> None:
        try:
            if devices.capability() is not None:
                self.load_compiler()
        except Exception as error:  # the worker's CPU jobs can go on, and its GPU jobs will report this again
            faults.expected(error)

    def stand_in(self) -> None:
        if not devices.builder.launches and devices.capability() is not None:
            self.runtime.replace()
            self.skip_loading(devices.builder.patches)
        if not devices.can_build():
            self.skip_compiles()

    @abstractmethod
    def load_compiler(self) -> None: ...

    @abstractmethod
    def skip_loading(self, patches: Patches) -> None:
        """Have a compile end with the cubin, and not load that on the GPU."""

    @abstractmethod
    def skip_compiles(self) -> None:
        """See `stand_ins.skip_compiles`."""


def open_context(get_context: Callable[[], object], no_gpu: type[Exception]) -> None:
    """Open the context that the compile would open, so that the store is asked for the right GPU."""
    with faults.tolerate(no_gpu):
        get_context()
    portability.note_current_gpu()


def not_among(explicit: Iterable[Request]) -> SignatureError:
    """The error for a manifest's signature that a function with explicit ones would never compile."""
    return SignatureError(f"{EXPLICIT}: {', '.join(request.signature for request in explicit)}")
