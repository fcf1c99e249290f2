"""The machine and the settings that code is built for."""

from __future__ import annotations

import functools
import importlib.util
import sys

import llvmlite
import numba
import numpy as np
from numba.core import config
from numba.core.registry import cpu_target

from jitwarm.core.digests import digest
from jitwarm.core.request import Machine
from jitwarm.numba_api import engine
from jitwarm.store.cpus import LEVELS

# Any setting that is not named here counts, so that a new one is never overlooked.
_IRRELEVANT = frozenset(
    """CACHE_DIR CACHE_LOCATOR_CLASSES CHROME_TRACE COLOR_SCHEME CPU_FEATURES CPU_NAME DEBUG_CACHE DEVELOPER_MODE
    DISABLE_CUDA DISABLE_PERFORMANCE_WARNINGS ENABLE_AVX ENABLE_CUDASIM ENABLE_SYS_MONITORING FORCE_CUDA_CC
    FULL_TRACEBACKS FUNCTION_CACHE_SIZE GDB_BINARY NUMBA_DEFAULT_NUM_THREADS NUMBA_NUM_THREADS SHOW_HELP THREADING_LAYER
    THREADING_LAYER_PRIORITY""".split()  # noqa: SIM905
)


def cpu() -> Machine:
    return _cpu(cpu_target.target_context.codegen())


def host_cpu() -> tuple[str, str]:
    """The values of NUMBA_CPU_NAME and NUMBA_CPU_FEATURES with which another machine builds code for this one."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return name, features


@functools.cache
def _cpu(codegen: object) -> Machine:
    triple, name, features = codegen.magic_tuple()  # type: ignore[attr-defined]
    present = {feature[1:] for feature in features.split(",") if feature[:1] == "+"}
    # Whoever names a CPU wants code for exactly that one.
    levels = [] if config.CPU_NAME else [level for level, needed in LEVELS.items() if needed <= present]
    return Machine(name, digest(triple, name, features), tuple(digest(triple, level, "") for level in levels))


def settings() -> dict[str, str]:
    config.reload_config()  # as the compiler does
    return {**_versions(), **{f"setting {name}": repr(getattr(config, name, None)) for name in _setting_names()}}


@functools.cache
def _setting_names() -> list[str]:
    names = {"USING_SVML", *config._EnvReloader.process_environ.__code__.co_varnames}
    return sorted(name for name in names - _IRRELEVANT if name.isupper() and not name.startswith(("CUDA_", "_")))


@functools.cache
def _versions() -> dict[str, str]:
    return {
        "Python": f"{'.'.join(map(str, sys.version_info[:3]))}{getattr(sys, 'abiflags', '')}",
        "Python's -O": "on" if sys.flags.optimize else "off",  # it takes the assertions out of Numba's own routines
        "Numba": numba.__version__,
        "llvmlite": llvmlite.__version__,
        "NumPy": np.__version__,
        "jitwarm's engine": engine.source_digest(),
        # With SciPy, Numba calls BLAS where it would otherwise loop.
        "SciPy": "installed" if sys.modules.get("scipy") or importlib.util.find_spec("scipy") else "not installed",
    }
