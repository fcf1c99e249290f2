"""Numba's C helpers. The package holds a copy of the extension modules that have them, so they behave the same."""

from __future__ import annotations

import functools
import importlib

EXTENSIONS = (
    "numba._helperlib",
    "numba._dynfunc",
    "numba.core.runtime._nrt_python",
    "numba.np.ufunc._internal",
    "numba.np.ufunc.workqueue",
)

# What Numba's `_launch_threads` and `_load_threading_functions` add. `shipped.threads` has them.
THREADS = frozenset(
    {
        *("numba_parallel_for", "get_num_threads", "set_num_threads", "get_thread_id"),
        *("do_scheduling_signed", "do_scheduling_unsigned", "allocate_sched", "deallocate_sched", "get_sched_size"),
        *("get_parallel_chunksize", "set_parallel_chunksize"),
    }
)
RANDOM_STATES = frozenset(f"numba_get_{owner}_random_state" for owner in ("py", "np", "internal"))
# The offsets in Python's `_Py_HashSecret_t`, from which `numba.cpython.hashing` copies these.
HASH_SECRET = {
    f"_numba_hashsecret_{name}": 8 * n for n, name in enumerate(("siphash_k0", "siphash_k1", "djbx33a_suffix"))
}

_REPLACED = {
    "numba_unpickle": "unpickle",
    "numba_runtime_build_excinfo_struct": "exception_with_arguments",
    "PyImport_ImportModule": "import_module",
    "PyImport_ImportModuleNoBlock": "import_module",
    "PyErr_WriteUnraisable": "write_unraisable",
}


@functools.cache
def symbols() -> dict[str, tuple[str, str]]:
    """For each symbol that Numba gives LLVM at its start: the package's module that has it, and its name there."""
    from numba.core.intrinsics import INTR_MATH

    helperlib, dynfunc, runtime = (importlib.import_module(name).c_helpers for name in EXTENSIONS[:3])
    return {
        **{f"numba_{name}": ("_helperlib", name) for name in helperlib},
        **{f"numba_{name}": ("_dynfunc", name) for name in dynfunc},
        **{name if name.startswith("_") else f"NRT_{name}": ("_nrt_python", name) for name in runtime},
        **{name: ("_helperlib", name) for name in INTR_MATH},
        **{symbol: ("core", name) for symbol, name in _REPLACED.items()},
    }
