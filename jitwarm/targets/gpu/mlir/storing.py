"""The keys of numba-cuda-mlir's kernels, and their cubins to bytes and back."""

from __future__ import annotations

import marshal
import os
import zlib
from types import SimpleNamespace
from typing import Any

from numba_cuda_mlir import extending, tools
from numba_cuda_mlir.caching import CachedCompileResult
from numba_cuda_mlir.compiler import ExternFunction
from numba_cuda_mlir.descriptor import MLIRDispatcher, mlir_target
from numba_cuda_mlir.models import mlir_data_manager
from numba_cuda_mlir.numba_cuda import types, typing
from numba_cuda_mlir.numba_cuda.core import config, imputils
from numba_cuda_mlir.numba_cuda.core.rewrites.registry import rewrite_registry
from numba_cuda_mlir.numba_cuda.cudadrv.linkable_code import LinkableCode
from numba_cuda_mlir.numba_cuda.extending import _Intrinsic
from numba_cuda_mlir.numba_cuda.typing import templates
from numba_cuda_mlir.numba_cuda.typing.typeof import typeof_impl

from jitwarm.core import origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches
from jitwarm.core.request import Packer, Request
from jitwarm.fingerprint import extensions, keys
from jitwarm.targets.cpu.jit import enable_caching
from jitwarm.targets.gpu import devices, kernel_values, toolkit
from jitwarm.targets.gpu.mlir.package import TRIGGER, is_annotated
from jitwarm.targets.gpu.mlir.translation import from_numba

_KEPT = (
    *("func_name", "ptx", "ltoir", "mlir_module_optimized", "needs_nrt", "nrt_inline", "use_cooperative"),
    *("has_runtime_sized_shared_memory", "required_dynamic_shared_memory"),
)
_VALUES = kernel_values.Package(_Intrinsic, LinkableCode, config, mlir_target)


def hook(patches: Patches) -> None:
    patches.wrap(MLIRDispatcher, "enable_caching", enable_caching)
    extensions.index.follow(
        (templates.Registry, imputils.Registry),
        [templates.builtin_registry, imputils.builtin_registry, extending.typing_registry, extending.lowering_registry],
        [lambda: mlir_target.typing_context, lambda: mlir_target.target_context],
        {
            "MLIR data model": lambda: mlir_data_manager._handlers,
            "MLIR typeof": lambda: typeof_impl.registry,
            "MLIR rewrite": lambda: {cls: cls for kind in rewrite_registry.rewrites.values() for cls in kind},
        },
    )
    keys.specials[TRIGGER] = _special


def fingerprint(reader: Fingerprinter, node: Node) -> None:
    dispatcher = node.subject
    options = dict(dispatcher.targetoptions)
    if options.get("experimental_ast_transforms"):
        raise Unstorable(f"{node.label} runs Python code of its own as it compiles (experimental_ast_transforms)")
    toolkit.note_links(node, options.pop("link", ()), config)
    # The compiler writes into the options: the GPU that it found, and that a device function is not optimised alone.
    if options.get("chip") in (None, _chip_of_machine()):
        options.pop("chip", None)
    if options.get("device"):
        options.pop("lto", None)
    reader.function(node, dispatcher.py_func)
    reader.fact(node, "options", sorted(options.items()), True)
    if is_annotated(dispatcher):
        reader.fact(node, "annotations", dispatcher.py_func.__annotations__, False)
    if options.get("debug") or options.get("lineinfo"):
        reader.lines(node, dispatcher.py_func)
    if options.get("device") and not dispatcher._can_compile:
        reader.fact(node, "signatures", list(dispatcher.overloads), False)


def _chip_of_machine() -> str | None:
    found = devices.capability()
    return found and tools.format_arch((*found, "a") if found >= (9, 0) else found)


def _special(reader: Fingerprinter, value: Any, node: Node, at_compile_time: bool) -> str | None:
    if isinstance(value, types.Type):
        own = origins.is_toolchain(type(value))
        return f"{reader.text(type(value), node, not own)}({reader.text(value.key, node, not own)})"
    if isinstance(value, type) and issubclass(value, types.Type) and not origins.is_toolchain(value):
        return node.refer(value, True, origins.label(value))
    if isinstance(value, ExternFunction):
        toolkit.note_links(node, value.link, config)
        form = value.name, value.sig.return_type, value.sig.args, value.abi, value.use_cooperative
        return f"declared {reader.text(form, node, False)}"
    return _VALUES.text(reader, value, node)


def _as_read_now(function: Any) -> str:
    reader, node = keys.Reader(), Node(None, False)
    try:
        reader.function(node, function)
        return reader.graph(reader.sealed(node)).digest
    except Unstorable:
        return ""


def stamp(dispatcher: Any, result: Any) -> None:
    """A device function is compiled once, so what it read then counts, not what it would read now."""
    result.metadata["jitwarm_read"] = _as_read_now(dispatcher.py_func)


def dump(request: Request, result: Any, packer: Packer) -> dict[str, bytes]:
    metadata = result.metadata
    if result.library.referenced_objects:
        raise Unstorable("it reads a global device array, which its code holds by address")
    for node in packer.graph.nodes:
        if isinstance(node.subject, MLIRDispatcher):
            owners = node.subject, getattr(node.subject, "_device_dispatcher", node.subject)
            callees = [
                r for owner in owners for r in owner.overloads.values() if r.metadata["targetoptions"].get("device")
            ]
            if callees and {each.metadata.get("jitwarm_read") for each in callees} != {
                _as_read_now(node.subject.py_func)
            }:
                raise Unstorable(
                    f"{node.label} was compiled before the store was on, or what it reads has changed since"
                )
    linked = [link for link in metadata.get("linked_external_link_items", ()) if not _is_toolkits(link)]
    fields = {name: metadata[name] for name in _KEPT if name in metadata}
    return {
        "cubin": bytes(metadata["cubin"]),
        "kernel": zlib.compress(marshal.dumps((fields, toolkit.link_numbers(linked, packer.graph))), 1),
    }


def _is_toolkits(link: Any) -> bool:
    return isinstance(link, str) and "cudadevrt" in os.path.basename(link)


def load(request: Request, blobs: dict[str, bytes], packer: Packer) -> Any:
    metadata, numbers = marshal.loads(zlib.decompress(blobs["kernel"]))
    links = [toolkit.links_in(packer.graph)[number] for number in numbers]
    for kind in ("setup", "teardown"):
        metadata[f"{kind}_callbacks"] = list(filter(None, (getattr(link, f"{kind}_callback", None) for link in links)))
    if metadata.get("needs_nrt"):
        from numba_cuda_mlir.mlir_optimization import _nrt_memsys_setup_callback

        metadata["setup_callbacks"].append(_nrt_memsys_setup_callback)
    metadata |= {"cubin": blobs["cubin"], "targetoptions": request.owner.targetoptions}
    result = CachedCompileResult(typing.signature(types.none, *map(from_numba, request.args)), metadata)
    result.objectmode, result.library = False, SimpleNamespace()
    return result
