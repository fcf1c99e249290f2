"""What the back ends for numba-cuda and numba-cuda-mlir have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from jitwarm.core import faults
from jitwarm.core.backend import Backend, Resolve
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import SignatureError, Unstorable
from jitwarm.core.faults import FAILED_ON
from jitwarm.core.graph import Fingerprinter, Graph, Node
from jitwarm.core.patches import Patches
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Machine, Packer, Request
from jitwarm.numba_api import hooks, inventory
from jitwarm.targets.base import NumbaRequest
from jitwarm.targets.cpu.pipelines import PipelineRequest
from jitwarm.targets.gpu import devices, portability, stand_ins, toolkit
from jitwarm.targets.gpu.compiler import Compiler
from jitwarm.targets.pass_times import time_passes

if TYPE_CHECKING:
    from jitwarm.targets.gpu.keying import Keying

# This message starts like those of `faults.contain`, so that the monitor adds no second warning.
UNSUPPORTED = f"{FAILED_ON} its compiler, whose version it may not support"

EXPLICIT = Reason("it was given explicit signatures and compiles no others", "eager")


class GpuRequest(NumbaRequest):
    target = "cuda"
    compiler: Compiler

    @property
    def unstorable(self) -> str:  # type: ignore[override]
        return "" if hooks.store_works(self.package) else UNSUPPORTED

    def machine(self) -> Machine:
        return devices.machine()

    def settings(self) -> dict[str, str]:
        return toolkit.settings(self.compiler.config) | {self.compiler.package.name: self.compiler.version}

    def refusal(self, entry: StoreEntry, graph: Graph) -> Reason | None:
        return portability.refusal(entry.meta["machine_identity"], graph)

    def run(self) -> None:
        from jitwarm.targets.gpu import diagnostics

        with diagnostics.shortened(self):
            self.compile()

    def run_ahead(self) -> None:
        devices.require_context()
        with self.compiler.linker.keeping_nothing():
            self.run()

    def dump(self, result: Any, packer: Packer) -> dict[str, bytes]:
        if result.library.referenced_objects:
            raise Unstorable("it reads a global device array, which its code holds by address")
        portability.refuse_to_store(packer.graph)
        return self.to_blobs(result, packer)

    @abstractmethod
    def compile(self) -> None:
        """Like `run`, but the compiler's errors are not shortened."""

    def to_blobs(self, result: Any, packer: Packer) -> dict[str, bytes]:
        """The rest of `dump`, once the result has passed the checks there."""
        return super().dump(result, packer)


class UnannouncedRequest(PipelineRequest):
    """A run of a CUDA compiler that no dispatcher has announced."""

    target, unstorable = "cuda", UNSUPPORTED

    def reasons(self) -> list[Reason]:
        return []


class GpuBackend(Backend):
    compiler: Compiler
    callables: tuple[type, ...]  # the dispatcher's class, and those of the objects that launch a dispatcher's kernels
    kernel_request: type[GpuRequest]
    device_request: type[GpuRequest]
    hook_compiles: Callable[[Patches], None]  # has each compile open an `Attempt`

    def owns(self, thing: object) -> bool:
        return isinstance(thing, self.callables)

    def hook_events(self, patches: Patches) -> None:
        self.hook_compiles(patches)
        time_passes(patches, self.compiler.module("core.event"), "numba-cuda:run_pass")

    def hook_store(self, patches: Patches) -> None:
        inventory.check(self.compiler.package.inventory, "store")
        self.keying().hook(patches)

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        if isinstance(node.subject, self.compiler.dispatcher):  # compiled code can call none of the other callables
            self.keying().fingerprint(reader, node)

    def requests(self, thing: object, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import expand
        from jitwarm.targets.gpu import diagnostics

        dispatcher = self.dispatcher_of(thing)
        listed = expand(text, dispatcher.py_func, also_contiguous=dispatcher._can_compile, resolve=resolve)
        kind = self.kind_of(dispatcher)
        first = kind(dispatcher, listed[0].args)
        if kind is self.kernel_request:
            diagnostics.check_launch(first)
        if not dispatcher._can_compile and first.existing() is None:
            dispatcher = self.for_other_signatures(dispatcher)
        devices.require_build()
        return [kind(dispatcher, each.args) for each in listed]

    def own_requests(self, thing: object) -> list[Request]:
        devices.require_build()
        return [] if self.dispatcher_of(thing)._can_compile else self.present(thing)

    def dispatcher_of(self, thing: object) -> Any:
        return getattr(thing, "dispatcher", thing)

    def kind_of(self, dispatcher: Any) -> type[GpuRequest]:
        return self.device_request if dispatcher.targetoptions.get("device") else self.kernel_request

    def for_other_signatures(self, dispatcher: object) -> Any:
        """A dispatcher to compile the signatures that are not among `dispatcher`'s explicit ones. By default, raise."""
        raise not_among(self.present(dispatcher))

    def wake(self) -> None:
        try:
            if devices.capability() is not None:
                self.load_compiler()
        except Exception as error:  # the worker's CPU jobs can go on, and its GPU jobs will report this again
            faults.expected(error)

    def stand_in(self) -> None:
        if not devices.builder.launches and devices.capability() is not None:
            stand_ins.Runtime(self.compiler.contexts, self.compiler.cuda).replace()
            self.skip_loading(devices.builder.patches)
        if not devices.can_build():
            stand_ins.skip_compiles(self.compiler.dispatcher, self.compiler.module("types"))

    @abstractmethod
    def keying(self) -> Keying:
        """Imported only when the store is on, so that a name missing from the package costs only the store."""

    @abstractmethod
    def load_compiler(self) -> None: ...

    @abstractmethod
    def skip_loading(self, patches: Patches) -> None:
        """Have a compile stop at the cubin, without loading the cubin on the GPU."""


def not_among(explicit: Iterable[Request]) -> SignatureError:
    """The error for a manifest's signature that is not among a function's explicit signatures."""
    return SignatureError(f"{EXPLICIT}: {', '.join(request.signature for request in explicit)}")
