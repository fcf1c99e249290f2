"""A kernel that is launched on a second kind of GPU. numba-cuda builds another cubin for it, without saying so."""

from __future__ import annotations

import weakref
from typing import Any

from numba.cuda.codegen import CUDACodeLibrary
from numba.cuda.dispatcher import CUDADispatcher, _Kernel

from jitwarm.cache.attempt import Attempt
from jitwarm.core import notes
from jitwarm.core.entry import StoreEntry
from jitwarm.core.graph import Graph
from jitwarm.core.patches import Original, Patches
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Types
from jitwarm.numba_api import hooks
from jitwarm.targets.gpu import architectures, devices, gpus, portability
from jitwarm.targets.gpu.architectures import Capability
from jitwarm.targets.gpu.cuda.requests import KernelRequest


class OtherGpuRequest(KernelRequest):
    """The cubin for the current GPU, of a kernel that is in memory for another kind."""

    def existing(self) -> None:
        return None

    def reasons(self) -> list[Reason]:
        text = f"it is ready for another kind of GPU, and this one is {self.machine().name}"
        return [Reason(text, "other-machine")]

    def in_numbas_cache(self) -> bool:
        return False

    def refusal(self, entry: StoreEntry, graph: Graph) -> Reason | None:
        """Every GPU runs the code that the kernel had when it was compiled, whatever its globals hold now."""
        provenance = notes.provenance_of(self, self.owner.overloads[self.args])
        if provenance is None or provenance.identity != (entry.key, entry.meta["state"]):
            return Reason("the stored kernel is not the one that this process has for its first GPU", "other-machine")
        return super().refusal(entry, graph)


def follow(dispatcher: CUDADispatcher, args: Types, kernel: _Kernel) -> None:
    """Make each new kind of GPU an event, and a load if possible. With only one kind, a launch passes no hook."""
    library = kernel.library
    if hasattr(library, "jitwarm_by_gpu") or not gpus.has_context() or len(gpus.kinds()) < 2:
        return
    by_gpu: dict[Capability | None, CUDACodeLibrary] = {gpus.capability(): library}
    library.jitwarm_by_gpu, owner = by_gpu, weakref.ref(dispatcher)

    def get_cufunc(original: Original) -> Any:
        if (capability := gpus.capability()) not in by_gpu:
            dispatcher = owner()
            if capability is None or dispatcher is None or dispatcher.overloads.get(args) is not kernel:
                return original()
            by_gpu[capability] = _library_for(OtherGpuRequest(dispatcher, args), library, original)
        return original() if by_gpu[capability] is library else by_gpu[capability].get_cufunc()

    Patches(lambda fault: hooks.hook_failed("events", "numba.cuda", fault)).wrap(library, "get_cufunc", get_cufunc)


def _library_for(request: OtherGpuRequest, first: CUDACodeLibrary, link: Original) -> CUDACodeLibrary:
    """A stored cubin has its own symbols, so it comes with a library of its own."""
    portability.note_current_gpu()
    if _has_cubin(first):
        return first
    with Attempt(request) as attempt:
        if (kernel := attempt.fetch()) is not None:
            return kernel.library
        if attempt.event is not None and hooks.store_is_on():
            attempt.event.unstored = "a cubin for a second kind of GPU is stored only by `jitwarm warm`"
        link()
        return first


def _has_cubin(library: CUDACodeLibrary) -> bool:
    capability = devices.capability()
    return capability is not None and (*capability, architectures.suffix(capability)) in library._cubin_cache


def lacks_current_gpu(kernel: _Kernel) -> bool:
    by_gpu = getattr(kernel.library, "jitwarm_by_gpu", None)
    return by_gpu is not None and gpus.capability() not in by_gpu and not _has_cubin(kernel.library)
