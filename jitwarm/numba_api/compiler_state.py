"""The versions and the settings that code is built with."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import itertools
import sys
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, types
from numba.core.typeconv.rules import default_type_manager
from numba.core.typing.asnumbatype import as_numba_type
from numba.np import numpy_support

from jitwarm.core import faults, origins
from jitwarm.core.digests import digest
from jitwarm.numba_api import engine, llvm_options

# Each of these has a test which shows that it leaves the code alone. The CPU's are covered by `cpus`. Any setting that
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
_TABLES = "LLVM's options", "the table of as_numba_type", "the rules for casting numbers", "the table of NumPy's dtypes"
_NUMBERS = [types.boolean, *sorted(types.number_domain, key=str)]


def settings() -> dict[str, str]:
    """The same dict each time, for as long as no setting changes."""
    config.reload_config()  # as the compiler does
    switches = (getattr(sys.modules.get(module), name, usual) for (module, name), usual in _SWITCHES.items())
    return _described(has_scipy(), *map(repr, (*map(vars(config).get, _setting_names()), *switches)), *_tables())


def setting_values() -> dict[str, Any]:
    return {name: getattr(config, name) for name in _setting_names() if hasattr(config, name)}


def _tables() -> tuple[str, ...]:
    """The state that a program can give Numba and LLVM in other ways than by a setting, as `_TABLES` names it."""
    python_types = {cls: found for cls, found in as_numba_type.lookup.items() if origins.is_toolchain(cls)}
    inferers = [origins.label(each) for each in as_numba_type.functions]
    conversions = itertools.starmap(default_type_manager.check_compatible, itertools.product(_NUMBERS, repeat=2))
    rules = digest(bytes(each or 0 for each in conversions))
    dtypes = digest([(dtype.str, found.name) for dtype, found in numpy_support.FROM_DTYPE.items()])
    return " ".join(llvm_options.options.given) or "none", digest(python_types, inferers), rules, dtypes


def scipy_imports() -> bool:
    """Numba's code calls BLAS and LAPACK through these modules, and has loops of its own for when they are missing."""
    with faults.tolerate(ImportError):
        return all(importlib.import_module(f"scipy.linalg.cython_{name}") for name in ("blas", "lapack"))
    return False


@functools.lru_cache(maxsize=1)
def _described(with_scipy: bool, *texts: str) -> dict[str, str]:
    names = *_setting_names(), *(name for _, name in _SWITCHES)
    return versions() | dict(zip((*(f"setting {name}" for name in names), *_TABLES), texts, strict=True))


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


def has_scipy() -> bool:
    """With SciPy, Numba calls BLAS where it would otherwise loop."""
    return bool(sys.modules.get("scipy") or importlib.util.find_spec("scipy"))


def versions() -> dict[str, str]:
    return _fixed_versions() | {"SciPy": "installed" if has_scipy() else "not installed"}


@functools.cache
def _fixed_versions() -> dict[str, str]:
    return {
        # A patch release keeps the C API, and one that changes the bytecode changes its magic number.
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}{getattr(sys, 'abiflags', '')}",
        "Python's bytecode": importlib.util.MAGIC_NUMBER.hex(),
        # This tells free-threaded builds apart, on Windows too.
        "Python's extension modules": importlib.machinery.EXTENSION_SUFFIXES[0],
        "Python's -O": "on" if sys.flags.optimize else "off",  # it takes the assertions out of Numba's own routines
        "Numba": numba.__version__,
        "llvmlite": llvmlite.__version__,
        "NumPy": np.__version__,
        "jitwarm's engine": engine.source_digest(),
    }
