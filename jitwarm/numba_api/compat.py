"""Which Pythons are supported, and how Numba's private API differs between 0.59 and the newest release."""

from __future__ import annotations

import sys
from typing import Any

CHECKED_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
"""Add one when tests/fingerprint passes on it. A key that misreads bytecode would leave out what a function reads."""


def unchecked_python() -> str:
    """Why the store cannot be used on this Python, if it cannot. Bytecode is final from the first release candidate."""
    major, minor, _, level, _ = sys.version_info
    version = f"{major}.{minor}" + (f" {level}" if level in ("alpha", "beta") else "")
    if sys.implementation.name == "cpython" and version in CHECKED_PYTHONS:
        return ""
    return (
        f"jitwarm knows the bytecode of CPython {CHECKED_PYTHONS[0]} to {CHECKED_PYTHONS[-1]}, and this is "
        f"{sys.implementation.name} {version}, so it runs without the store; look for a newer jitwarm"
    )


def gufunc_signature(gufunc: Any, args: tuple[Any, ...]) -> Any:
    """The loop that a dynamic gufunc compiles for these values. 0.60 renamed `_get_signature`."""
    return (getattr(gufunc, "_get_function_type", None) or gufunc._get_signature)(*args)


def gufunc_has_loop(gufunc: Any, element_types: Any) -> bool:
    """From 0.60 a dynamic gufunc reuses a kernel that jitted code had it compile."""
    return hasattr(gufunc, "find_ewise_function") and gufunc.find_ewise_function(element_types) != (None, None)


def is_reorderable(ufunc: Any) -> bool:
    """0.59 does not keep this."""
    return bool(getattr(ufunc, "reorderable", False))


def dufunc_at_compiles() -> bool:
    """In 0.59 `at` only uses the loops that a lazy ufunc has."""
    from numba.np.ufunc.dufunc import DUFunc

    return "at" in vars(DUFunc)


def ufuncs_callable_when_jitted() -> list[type]:
    """Jitted code can call a gufunc from 0.60."""
    from numba.np.ufunc.dufunc import DUFunc
    from numba.np.ufunc.gufunc import GUFunc

    return [cls for cls in (DUFunc, GUFunc) if hasattr(cls, "find_ewise_function")]


def pass_on_reload_steps(library: Any, steps: Any) -> None:
    """In newer releases a library hands its callers the steps that Numba's cache must take before loading them."""
    if hasattr(library, "_reload_init"):
        library._reload_init.update(steps)


def remove_unused(module: Any, target_machine: Any) -> None:
    """Drop the functions and variables of an LLVM module that nothing refers to. llvmlite 0.44 has new passes."""
    import llvmlite.binding as llvm

    if hasattr(llvm, "create_pass_builder"):
        (passes := llvm.create_new_module_pass_manager()).add_global_dead_code_eliminate_pass()
        passes.run(module, llvm.create_pass_builder(target_machine, llvm.create_pipeline_tuning_options()))
    else:
        (passes := llvm.create_module_pass_manager()).add_global_dce_pass()
        passes.run(module)
