"""The CUDA toolkit: the versions and settings that shape a cubin, and its disassembler."""

from __future__ import annotations

import functools
import hashlib
import io
import os
from types import ModuleType

from jitwarm.core.digests import digest
from jitwarm.core.errors import JitwarmError
from jitwarm.numba_api import compiler_state

# The CUDA_* settings that do not shape code. All others are in the key, so that a new one is never overlooked.
_IRRELEVANT = frozenset(
    """CUDA_ARRAY_INTERFACE_SYNC CUDA_DEALLOCS_COUNT CUDA_DEALLOCS_RATIO CUDA_DEFAULT_PTX_CC CUDA_DRIVER
    CUDA_INCLUDE_PATH CUDA_LOG_API_ARGS CUDA_LOG_LEVEL CUDA_LOG_SIZE CUDA_LOW_OCCUPANCY_WARNINGS CUDA_MEMORY_MANAGER
    CUDA_NVRTC_EXTRA_SEARCH_PATHS CUDA_PER_THREAD_DEFAULT_STREAM CUDA_USE_NVIDIA_BINDING CUDA_VERBOSE_JIT_LOG
    CUDA_WARN_ON_IMPLICIT_COPY""".split()  # noqa: SIM905
)


def settings(config: ModuleType) -> dict[str, str]:
    """`config` is the settings module of the package that compiles."""
    found = {name: text for name, text in compiler_state.settings().items() if "SVML" not in name and name != "SciPy"}
    names = sorted(name for name in vars(config) if name.startswith("CUDA_") and name not in _IRRELEVANT)
    found.update({f"setting {name}": repr(getattr(config, name)) for name in (*names, "FORCE_CUDA_CC", "OPT")})
    return found | {"NVVM": version("nvvm"), "nvJitLink": version("nvJitLink")}


@functools.cache
def version(library: str) -> str:
    """A digest of the library's file, since NVVM reports 2.0 in every toolkit and the others omit the patch level."""
    from cuda import pathfinder

    try:
        path = pathfinder.load_nvidia_dynamic_lib(library).abs_path
    except pathfinder.DynamicLibNotFoundError:
        return "not installed"
    with io.open(path, "rb") as file:
        return f"build {digest(os.path.getsize(path), hashlib.sha256(file.read(1 << 16)).digest())[:12]}"


def disassemble(cubin: bytes) -> str:
    import subprocess
    import tempfile

    from cuda import pathfinder

    if (tool := pathfinder.find_nvidia_binary_utility("nvdisasm")) is None:
        raise JitwarmError("a GPU's assembly needs nvdisasm: pip install nvidia-cuda-nvdisasm, or use --show ptx")
    with tempfile.TemporaryDirectory() as folder:
        with io.open(path := os.path.join(folder, "kernel.cubin"), "wb") as file:
            file.write(cubin)
        done = subprocess.run([tool, "-gi", path], capture_output=True, text=True, check=False)
    if done.returncode:
        raise JitwarmError(f"nvdisasm failed: {done.stderr.strip()}")
    return done.stdout
