"""Which GPU this process builds code for: the one that is present, or in a worker a declared architecture."""

from __future__ import annotations

import sys

from jitwarm.core import faults, registry
from jitwarm.core.errors import Skipped
from jitwarm.core.importing import ImportWatch
from jitwarm.core.patches import Patches
from jitwarm.core.request import Machine
from jitwarm.core.state import Part, process
from jitwarm.targets.gpu import architectures, gpus
from jitwarm.targets.gpu.architectures import Capability, DeviceError, name

_PACKAGES = ("numba.cuda", "numba_cuda_mlir.cuda")


class _Builder(Part):
    """What `stand_in` has set up. A worker stays a worker, so there is nothing to reset."""

    def __init__(self) -> None:
        self.declared: Capability | None = None  # the architecture to build for, whatever GPU is present
        self.watch: ImportWatch | None = None  # None in a program's own process
        self.launches = False  # it runs kernels after all, so nothing stands in for the GPU
        self.patches = Patches()  # those that stand in
        self.prepared: set[str] = set()  # the packages whose back ends have been told


builder = process.add(_Builder())


class NotHere(Skipped):
    """A GPU signature that this machine cannot warm."""

    target = "cuda"


def stand_in(arch: str | None) -> None:
    """Make this process build kernels and launch none: for `arch`, or with None for the GPU that is present, if any."""
    builder.declared = None if arch is None else architectures.parse(arch)
    if builder.watch is None:
        builder.watch = ImportWatch(_PACKAGES, _prepare_packages)
        builder.watch.start()
    _prepare_packages()


def use_real_gpu() -> None:
    """Undo `stand_in`, for a worker that runs a whole program, or whose module uses the GPU as it is imported."""
    builder.declared, builder.launches = None, True
    builder.patches.restore()


def _prepare_packages() -> None:
    for package in _PACKAGES:
        if package not in builder.prepared and registry.is_imported(package):
            builder.prepared.add(package)
            try:
                for backend in registry.backends_of(package):
                    backend.stand_in()
            except Exception as error:  # this runs inside the import of a module whose CPU code can still be warmed
                faults.contain(error, f"the stand-in for {package}")


def forkable() -> bool:
    """Whether a forked child could still use the GPU."""
    return not any(package in sys.modules for package in _PACKAGES) or not gpus.driver_is_started()


def capability() -> Capability | None:
    """Of the GPU that a compile would now build for. None if there is none."""
    return builder.declared or gpus.capability()


def machine() -> Machine:
    if (found := capability()) is None:
        return Machine("a machine with no GPU", "no GPU")
    return Machine(name(found), name(found), tuple(map(name, architectures.older_that_run_on(found))))


def require_gpu() -> None:
    if capability() is None:
        advice = ", and no architecture is declared (cuda: {arch: [...]}, or --cuda-arch)" if builder.watch else ""
        raise NotHere(f"this machine has no GPU{advice}")


def require_context() -> None:
    """For a compile ahead of its launch, in the program's own process, which may yet fork or choose another GPU."""
    if builder.watch is None and not gpus.has_context():
        raise NotHere("it cannot be loaded, and compiling it here would start the CUDA driver ahead of time")


def as_lack_of_gpu(error: BaseException) -> NotHere | None:
    """Recognise a module that failed to import because its explicit CUDA signatures need a GPU, and there is none."""
    if "CudaSupportError" in str(error) and capability() is None:
        return NotHere("this machine has no GPU, and its module needs one to be imported")
    return None


def require_build() -> None:
    """Raise unless this process can build kernels. The CUDA toolkit must be installed."""
    require_gpu()
    # Left alone, the compiler builds for the nearest architecture that the toolkit knows, or fails in the linker.
    if builder.declared is not None and builder.declared not in (known := architectures.known_to_toolkit()):
        choices = ", ".join(map(name, known))
        raise DeviceError(f"the installed CUDA toolkit cannot build for {name(builder.declared)}; it knows {choices}")


def can_build() -> bool:
    try:
        require_build()
    except (NotHere, DeviceError):
        return False
    return True
