"""What jitwarm needs from Numba's private API."""

from __future__ import annotations

import importlib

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


def check(package: str, layer: str) -> None:
    """Raise AttributeError or ImportError, naming the first thing that is missing."""
    for name in _NEEDED[layer]:
        module, _, path = name.partition(":")
        thing = importlib.import_module(module)
        for part in path.split("."):
            if not hasattr(thing, part):
                raise AttributeError(name.replace(":", "."))
            thing = getattr(thing, part)
