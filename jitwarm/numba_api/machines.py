"""The machine and the settings that code is built for."""

from __future__ import annotations

import functools
import importlib.machinery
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

# Each of these has a test which shows that it leaves the code alone. The CPU's are covered by `cpu`. Any setting that
# is not named here is in the key, so that a new one is never overlooked.
LEFT_OUT_OF_THE_KEY = frozenset(
    """CACHE_DIR CACHE_LOCATOR_CLASSES CHROME_TRACE COLOR_SCHEME DEBUG_CACHE DISABLE_CUDA ENABLE_CUDASIM
    ENABLE_SYS_MONITORING FORCE_CUDA_CC FUNCTION_CACHE_SIZE NUMBA_DEFAULT_NUM_THREADS NUMBA_NUM_THREADS SHOW_HELP
    THREADING_LAYER THREADING_LAYER_PRIORITY""".split()  # noqa: SIM905
)
_OF_THE_CPU = frozenset({"CPU_FEATURES", "CPU_NAME", "ENABLE_AVX"})
# These ask for something that only a compile gives: a dump, a report or coverage data.
_OUTPUTS = (
    *("ANNOTATE", "HTML", "TRACE", "JIT_COVERAGE", "PARALLEL_DIAGNOSTICS", "LLVM_PASS_TIMINGS"),
    *(f"DUMP_{name}" for name in ("ASSEMBLY", "BYTECODE", "CFG", "FUNC_OPT", "IR", "LLVM", "OPTIMIZED", "SSA")),
    *(f"DEBUG{name}" for name in ("", "_ARRAY_OPT", "_ARRAY_OPT_STATS", "_FRONTEND", "_INLINE_CLOSURE", "_TYPEINFER")),
    *(f"DEBUG_PRINT_{name}" for name in ("AFTER", "BEFORE", "WRAP")),
)
# Switches that are variables of Numba's modules, with the value that each has until a program sets it.
_SWITCHES = {
    ("numba.core.inline_closurecall", "enable_inline_arraycall"): True,
    ("numba.core.runtime.nrtdynmod", "_disable_atomicity"): 0,
    ("numba.cpython.setobj", "DEBUG_ALLOCS"): False,
}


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
    """The same dict each time, for as long as no setting changes."""
    config.reload_config()  # as the compiler does
    switches = (getattr(sys.modules.get(module), name, usual) for (module, name), usual in _SWITCHES.items())
    return _described(*map(repr, (*map(vars(config).get, _setting_names()), *switches)))


@functools.lru_cache(maxsize=1)
def _described(*texts: str) -> dict[str, str]:
    names = *_setting_names(), *(name for _, name in _SWITCHES)
    return _versions() | {f"setting {name}": text for name, text in zip(names, texts, strict=True)}


def wants_every_compile() -> str:
    """Why nothing may be loaded, if a setting asks for what only a compile gives. Call `settings` first."""
    asked = next((name for name in filter(vars(config).get, _OUTPUTS) if getattr(config, name) != "none"), None)
    return f"Numba's setting {asked} needs the compiler to run; unset it" if asked else ""


@functools.cache
def _setting_names() -> list[str]:
    names = {"USING_SVML", *config._EnvReloader.process_environ.__code__.co_varnames}
    return sorted(
        name
        for name in names - LEFT_OUT_OF_THE_KEY - _OF_THE_CPU
        if name.isupper() and not name.startswith(("CUDA_", "_"))
    )


@functools.cache
def _versions() -> dict[str, str]:
    return {
        "Python": f"{'.'.join(map(str, sys.version_info[:3]))}{getattr(sys, 'abiflags', '')}",
        # This tells free-threaded builds apart, on Windows too.
        "Python's extension modules": importlib.machinery.EXTENSION_SUFFIXES[0],
        "Python's -O": "on" if sys.flags.optimize else "off",  # it takes the assertions out of Numba's own routines
        "Numba": numba.__version__,
        "llvmlite": llvmlite.__version__,
        "NumPy": np.__version__,
        "jitwarm's engine": engine.source_digest(),
        # With SciPy, Numba calls BLAS where it would otherwise loop.
        "SciPy": "installed" if sys.modules.get("scipy") or importlib.util.find_spec("scipy") else "not installed",
    }
