"""How Numba's private API differs between 0.59 and the newest release."""

from __future__ import annotations

from typing import Any


def gufunc_signature(gufunc: Any, args: tuple[Any, ...]) -> Any:
    """The loop that a dynamic gufunc compiles for these values. 0.60 renamed `_get_signature`."""
    return (getattr(gufunc, "_get_function_type", None) or gufunc._get_signature)(*args)


def gufunc_has_loop(gufunc: Any, element_types: Any) -> bool:
    """From 0.60 a dynamic gufunc reuses a kernel that jitted code had it compile."""
    return hasattr(gufunc, "find_ewise_function") and gufunc.find_ewise_function(element_types) != (None, None)


def is_reorderable(ufunc: Any) -> bool:
    """0.59 does not keep this."""
    return bool(getattr(ufunc, "reorderable", False))


def ufuncs_callable_when_jitted() -> list[type]:
    """Jitted code can call a gufunc from 0.60."""
    from numba.np.ufunc.dufunc import DUFunc
    from numba.np.ufunc.gufunc import GUFunc

    return [cls for cls in (DUFunc, GUFunc) if hasattr(cls, "find_ewise_function")]


def pass_on_reload_steps(library: Any, steps: Any) -> None:
    """In newer releases a library hands its callers the steps that Numba's cache must take before loading them."""
    if hasattr(library, "_reload_init"):
        library._reload_init.update(steps)
