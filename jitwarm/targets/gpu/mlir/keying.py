"""What the key of a numba-cuda-mlir kernel covers."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from numba_cuda_mlir import extending
from numba_cuda_mlir.compiler import ExternFunction
from numba_cuda_mlir.descriptor import MLIRDispatcher, mlir_target
from numba_cuda_mlir.models import mlir_data_manager
from numba_cuda_mlir.numba_cuda import types
from numba_cuda_mlir.numba_cuda.core import imputils
from numba_cuda_mlir.numba_cuda.core.rewrites.registry import rewrite_registry
from numba_cuda_mlir.numba_cuda.cudadrv.linkable_code import LinkableCode
from numba_cuda_mlir.numba_cuda.extending import _Intrinsic
from numba_cuda_mlir.numba_cuda.typing import templates
from numba_cuda_mlir.numba_cuda.typing.typeof import typeof_impl

from jitwarm.core import origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Graph, Node
from jitwarm.core.patches import Patches
from jitwarm.fingerprint import keys
from jitwarm.targets.gpu import architectures, devices, links
from jitwarm.targets.gpu.keying import Compiler
from jitwarm.targets.gpu.mlir.linker import LINKER
from jitwarm.targets.gpu.mlir.translation import is_annotated

_COMPILER = Compiler(
    package="numba_cuda_mlir.cuda",
    dispatcher=MLIRDispatcher,
    intrinsic=_Intrinsic,
    linkable=LinkableCode,
    linker=LINKER,
    templates=templates,
    imputils=imputils,
    target=mlir_target,
    data_models=mlir_data_manager,
    typeof=typeof_impl,
    rewrites=rewrite_registry,
)


def hook(patches: Patches) -> None:
    _COMPILER.hook(patches, _special, extending.typing_registry, extending.lowering_registry)


def fingerprint(reader: Fingerprinter, node: Node) -> None:
    dispatcher = node.subject
    options = dict(dispatcher.targetoptions)
    if options.get("experimental_ast_transforms"):
        raise Unstorable(f"{node.label} runs Python code of its own as it compiles (experimental_ast_transforms)")
    LINKER.add_to_key(node, _in_order(options.pop("link", ())))
    # A compile adds the GPU's chip to the options, and lto=False to a device function's. That must not change the key.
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


def _in_order(files: Iterable[links.Link]) -> Iterable[links.Link]:
    """A set's order differs from one process to the next."""
    return sorted(files, key=links.name_of) if isinstance(files, set) else files


def _chip_of_machine() -> str | None:
    found = devices.capability()
    return found and architectures.name(found) + architectures.suffix(found)


def _special(reader: Fingerprinter, value: Any, node: Node, at_compile_time: bool) -> str | None:
    if isinstance(value, types.Type):
        own = origins.is_toolchain(type(value))
        return f"{reader.text(type(value), node, not own)}({reader.text(value.key, node, not own)})"
    if isinstance(value, type) and issubclass(value, types.Type) and not origins.is_toolchain(value):
        return node.refer(value, True, origins.label(value))
    if isinstance(value, ExternFunction):
        LINKER.add_to_key(node, _in_order(value.link))
        form = value.name, value.sig.return_type, value.sig.args, value.abi, value.use_cooperative
        return f"declared {reader.text(form, node, False)}"
    return _COMPILER.text(reader, value, node)


def _digest_now(function: FunctionType) -> str:
    reader, node = keys.Reader(), Node(None, False)
    try:
        reader.function(node, function)
        return reader.graph(reader.sealed(node)).digest
    except Unstorable:
        return ""


def note_what_was_read(dispatcher: MLIRDispatcher, result: Any) -> None:
    """A device function is compiled once, so what it read then counts, not what it would read now."""
    result.metadata["jitwarm_read"] = _digest_now(dispatcher.py_func)


def refuse_stale_callees(graph: Graph) -> None:
    """Raise `Unstorable` if a device function was compiled from other values than those in the kernel's key."""
    for node in graph.nodes:
        if isinstance(node.subject, MLIRDispatcher):
            owners = node.subject, getattr(node.subject, "_device_dispatcher", node.subject)
            results = [result.metadata for owner in owners for result in owner.overloads.values()]
            then = {each.get("jitwarm_read") for each in results if each["targetoptions"].get("device")}
            if then and then != {_digest_now(node.subject.py_func)}:
                cause = "was compiled before the store was on, or what it reads has changed since"
                raise Unstorable(f"{node.label} {cause}")
