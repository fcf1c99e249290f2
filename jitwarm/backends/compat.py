"""What jitwarm needs from Numba's private API, and how that differs between 0.59 and the newest release."""

from __future__ import annotations

import importlib
from typing import Any

# What the hooks use when they run. What they replace is checked as it is replaced.
_NEEDED = {
    "events": (
        "numba.core.compiler_lock:global_compiler_lock",
        "numba.core.dispatcher:Dispatcher.add_overload",
        "numba.core.dispatcher:_FunctionCompiler._compile_cached",
        "numba.core.sigutils:normalize_signature",
        "numba.core.targetconfig:ConfigStack.enter",
    ),
    "store": (
        "numba.core.codegen:JITCodeLibrary._finalize_final_module",
        "numba.core.codegen:JITCodeLibrary._get_compiled_object",
        "numba.core.codegen:JITCodeLibrary._get_module_for_linking",
        "numba.core.codegen:JITCodeLibrary._set_compiled_object",
        "numba.core.codegen:JITCPUCodegen.magic_tuple",
        "numba.core.codegen:JITCPUCodegen.set_env",
        "numba.core.codegen:RuntimeLinker.PREFIX",
        "numba.core.compiler:compile_result",
        "numba.core.config:_EnvReloader.process_environ",
        "numba.core.datamodel:default_manager._handlers",
        "numba.core.entrypoints:init_all",
        "numba.core.environment:Environment._memo",
        "numba.core.pythonapi:_boxers.functions",
        "numba.core.rewrites.registry:rewrite_registry.rewrites",
        "numba.core.runtime._nrt_python:c_helpers",
        "numba.core.serialize:NumbaPickler",
        "numba.core.types.abstract:_type_reconstructor",
        "numba.np.ufunc.parallel:_launch_threads",
    ),
}


def check(layer: str) -> None:
    """Raise AttributeError or ImportError, naming the first thing that is missing."""
    for name in _NEEDED[layer]:
        module, _, path = name.partition(":")
        thing = importlib.import_module(module)
        for part in path.split("."):
            if not hasattr(thing, part):
                raise AttributeError(name.replace(":", "."))
            thing = getattr(thing, part)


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
