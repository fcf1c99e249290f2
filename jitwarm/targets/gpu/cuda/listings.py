"""What a kernel or device function compiled to, each form as one file that other tools can read."""

from __future__ import annotations

from typing import Any

import llvmlite.binding as llvm
from numba.cuda.codegen import CUDACodeLibrary
from numba.cuda.cudadrv import nvrtc, nvvm

from jitwarm.targets.gpu import toolkit


def of(result: Any, show: str) -> str | bytes | None:
    library = result.library
    if show == "types":
        return str(result.type_annotation)
    if show == "llvm":
        return _one_module(library)
    if show == "ptx":
        return _one_ptx(library)
    if show == "asm":
        return toolkit.disassemble(library.get_cubin().code)
    return bytes(library.get_cubin().code) if show == "object" else None


def _one_module(library: CUDACodeLibrary) -> str:
    """numba-cuda keeps a module for each function, and prints them end to end, which no tool accepts."""
    first, *others = dict.fromkeys(library.llvm_strs)
    if not others:
        return str(first)
    module = llvm.parse_assembly(first)
    for text in others:
        module.link_in(llvm.parse_assembly(text))
    return str(module)


def _one_ptx(library: CUDACodeLibrary) -> str:
    """A debug build is one PTX file for each function. Built as one, it keeps its line numbers and loses its DWARF."""
    if len(parts := library.get_asm_strs()) == 1:
        return str(parts[0])
    options = {name: value for name, value in library._nvvm_options.items() if name != "g"}
    texts = [text.replace("emissionKind: FullDebug", "emissionKind: DebugDirectivesOnly") for text in library.llvm_strs]
    ptx = nvvm.compile_ir(texts, arch=nvrtc.get_arch_option(*library._ensure_cc(None)), **options)
    return str(ptx.decode().strip("\0"))
