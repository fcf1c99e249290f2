"""What a CPU function compiles to for one signature."""

from __future__ import annotations

from typing import Any

import numba

from jitwarm.core.request import Request

# The options of a ufunc or a stencil that `jit` does not take, and `cache`, which would skip the compile.
_DROPPED = frozenset({"cache", "identity", "target", "is_dynamic", "writable_args", "neighborhood"})


def jit_options(request: Request) -> dict[str, Any]:
    """The options with which `numba.jit` compiles the request's function as its own decorator does."""
    options = {name: value for name, value in request.options().items() if name not in _DROPPED}
    return {"error_model": dict(request.flags).get("error_model", "python")} | options


def of(request: Request, show: str, debug: bool) -> str | bytes | None:
    """The function alone: the wrappers through which Python calls it are many times its size, and always alike."""
    if request.kind == "stencil" or show not in ("types", "llvm", "asm", "object"):
        return None
    options = jit_options(request)
    if not options.get("forceobj"):
        options |= {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    if debug:
        options |= {"debug": True, "_dbg_optnone": True}  # optimised, most variables would be gone
    if request.kind == "jit":
        options["pipeline_class"] = request.owner._compiler.pipeline_class
    copy = numba.jit(**options)(request.function)
    # With explicit signatures, the return type may have been forced.
    return_type = request.returns(request.existing()) if request.existing() is not None else request.return_type
    copy.compile(request.args if return_type is None else return_type(*request.args))
    result = copy.overloads[request.args]
    if show == "types":
        return str(result.type_annotation)
    if show == "object":
        return bytes(result.library._get_compiled_object())
    return str(result.library.get_llvm_str() if show == "llvm" else result.library.get_asm_str())
