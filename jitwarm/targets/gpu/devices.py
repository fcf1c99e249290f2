"""The GPU that code is built for, and what stands in for it in the worker processes that build."""

from __future__ import annotations

import re
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from jitwarm.core import registry
from jitwarm.core.errors import JitwarmError, Skipped
from jitwarm.core.importing import ImportWatch
from jitwarm.targets.gpu import gpus
from jitwarm.targets.gpu.gpus import Capability

if TYPE_CHECKING:
    from jitwarm.core.request import Machine

INSTALL = "install jitwarm with its cuda extra, jitwarm[cuda]"
_PACKAGES = ("numba.cuda", "numba_cuda_mlir.cuda")

declared: Capability | None = None
"""The architecture that this process builds for, whatever GPU it has."""

_watch: ImportWatch | None = None
_prepared: set[str] = set()


class DeviceError(JitwarmError):
    """An architecture that cannot be built for, or a use of the GPU where there is only a stand-in."""


class NotHere(Skipped):
    """A GPU signature that this machine cannot warm."""

    target = "cuda"


def stand_in(arch: str | None) -> None:
    """Make this process one that only builds: for `arch`, or with None for the GPU that is present, if any."""
    global declared, _watch
    declared = None if arch is None else parse(arch)
    if _watch is None:
        _watch = ImportWatch(_PACKAGES, _prepare)
        _watch.start()
    _prepare()


def use_real_gpu() -> None:
    """Undo `stand_in`, for a worker that runs a whole program and so launches kernels."""
    stand_in(None)


def forkable() -> bool:
    """Whether a forked child could still use the GPU."""
    return not any(package in sys.modules for package in _PACKAGES) or not gpus.driver_is_started()


def parse(arch: str) -> Capability:
    """Numba adds the suffix itself: from sm_90 on, it always builds for exactly one architecture."""
    if not (found := re.fullmatch(r"sm_([1-9][0-9]?)([0-9])[af]?", arch)):
        raise DeviceError(f"{arch!r} is not a CUDA architecture; write one like sm_90")
    return int(found[1]), int(found[2])


def name(capability: Capability) -> str:
    return f"sm_{capability[0]}{capability[1]}"


def capability() -> Capability | None:
    return declared or gpus.capability()


def machine() -> Machine:
    from jitwarm.core.request import Machine

    if (found := capability()) is None:
        return Machine("a machine with no GPU", "no GPU")
    major, minor = found
    # A cubin also runs on later GPUs of its major version, unless it is built for exactly one.
    older = [name((major, lower)) for lower in reversed(range(minor))] if major < 9 else []
    return Machine(name(found), name(found), tuple(older))


def require_gpu() -> None:
    if capability() is None:
        advice = ", and no architecture is declared (cuda: {arch: [...]}, or --cuda-arch)" if _watch else ""
        raise NotHere(f"this machine has no GPU{advice}")


def require_driver() -> None:
    """For a compile in the program's own process, which could not fork once the driver had been started for it."""
    if declared is None and not gpus.driver_is_started():
        raise NotHere("it cannot be loaded, and compiling it here would start the CUDA driver ahead of time")


def as_lack_of_gpu(error: BaseException) -> NotHere | None:
    """In a program's own process nothing stands in, so a module with explicit CUDA signatures may not import."""
    if "CudaSupportError" in str(error) and capability() is None:
        return NotHere("this machine has no GPU, and its module needs one to be imported")
    return None


def require_build() -> None:
    """Raise unless this process can build kernels. It is for the packages that bring the CUDA toolkit."""
    require_gpu()
    if declared is not None:
        from cuda.bindings import nvrtc

        # Left alone, Numba builds for the nearest architecture that the toolkit knows, or fails in the linker.
        known = [divmod(number, 10) for number in nvrtc.nvrtcGetSupportedArchs()[1]]
        if declared not in known:
            choices = ", ".join(map(name, known))
            raise DeviceError(f"the installed CUDA toolkit cannot build for {name(declared)}; it knows {choices}")


def can_build() -> bool:
    try:
        require_build()
    except (NotHere, DeviceError):
        return False
    return True


def _prepare() -> None:

    for package in _PACKAGES:
        if package not in _prepared and registry.is_imported(package):
            _prepared.add(package)
            for backend in registry.backends_of(package):
                backend.stand_in()


class _StandIn(SimpleNamespace):
    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        _refuse()


def _refuse(*arguments: Any) -> NoReturn:
    assert declared is not None
    raise DeviceError(
        f"it uses the GPU, and this process only builds for {name(declared)}; "
        "allocate device memory and launch kernels in functions, not while a module is imported"
    )


def supply(runtime: Any, api: Any) -> None:
    """Have a CUDA package find the declared architecture where it looks for a context."""
    assert declared is not None
    device = _StandIn(id=0, name=name(declared), compute_capability=declared)
    device.supports_float16, device.supports_bfloat16, device.supports_fp8 = (
        declared >= least for least in ((5, 3), (8, 0), (8, 9))
    )
    context = _StandIn(device=device)
    runtime.get_or_create_context = lambda number: context
    runtime.ensure_context = _refuse
    # Modules often define their kernels only where this is true, as it is where the code will run.
    api.is_available = lambda: True
    # Before it compiles C++ to PTX, cuda.core asks whether the driver could load that. Here it is linked to a cubin.
    from cuda.core import Program

    vars(sys.modules[Program.__module__])["driver_version"] = lambda: (sys.maxsize, 0, 0)


def make_absent(dispatcher_class: Any, void: Any, anything: Any) -> None:
    """Let modules with eager signatures be imported where no kernel can be built, so that their CPU functions warm."""

    def pretend(dispatcher: Any, args: tuple[Any, ...], return_type: Any = None) -> Any:
        signature = (anything if return_type is None else return_type)(*args)
        result = SimpleNamespace(signature=signature, entry_point=None, objectmode=False)
        return dispatcher.overloads.setdefault(tuple(args), result)

    dispatcher_class.compile = lambda dispatcher, args: pretend(dispatcher, args, void)
    dispatcher_class.compile_device = pretend
