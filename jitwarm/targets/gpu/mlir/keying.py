"""What the key of a numba-cuda-mlir kernel covers."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import TYPE_CHECKING

from numba_cuda_mlir import extending
from numba_cuda_mlir.compiler import ExternFunction
from numba_cuda_mlir.descriptor import MLIRDispatcher, mlir_target
from numba_cuda_mlir.models import mlir_data_manager
from numba_cuda_mlir.numba_cuda import types

from jitwarm.core import origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Graph, Node
from jitwarm.fingerprint import keys
from jitwarm.targets.gpu import architectures, devices, links
from jitwarm.targets.gpu.keying import Keying
from jitwarm.targets.gpu.mlir.compiler import COMPILER
from jitwarm.targets.gpu.mlir.translation import is_annotated

if TYPE_CHECKING:
    from numba_cuda_mlir.compiler import CompileResult


class MlirKeying(Keying):
    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        dispatcher = node.subject
        if dispatcher.targetoptions.get("experimental_ast_transforms"):
            raise Unstorable(f"{node.label} runs Python code of its own as it compiles (experimental_ast_transforms)")
        super().fingerprint(reader, node)
        if is_annotated(dispatcher):
            reader.fact(node, "annotations", dispatcher.py_func.__annotations__, False)
        if dispatcher.targetoptions.get("device") and not dispatcher._can_compile:
            reader.fact(node, "signatures", list(dispatcher.overloads), False)

    def options_to_key(self, options: dict[str, object]) -> dict[str, object]:
        """A compile adds the GPU's chip to the options, and lto=False to a device function's."""
        added = {"chip": options.get("chip") in (None, _chip_of_machine()), "lto": options.get("device")}
        return {name: value for name, value in options.items() if not added.get(name)}

    def files_to_key(self, files: Iterable[links.Link]) -> Iterable[links.Link]:
        return sorted(files, key=links.name_of) if isinstance(files, set) else files  # a set's order is arbitrary

    def text(self, reader: Fingerprinter, value: object, node: Node, at_compile_time: bool) -> str | None:
        if isinstance(value, types.Type):
            own = origins.is_toolchain(type(value))
            return f"{reader.text(type(value), node, not own)}({reader.text(value.key, node, not own)})"
        if isinstance(value, type) and issubclass(value, types.Type) and not origins.is_toolchain(value):
            return node.refer(value, True, origins.label(value))
        if isinstance(value, ExternFunction):
            COMPILER.linker.add_to_key(node, self.files_to_key(value.link))
            form = value.name, value.sig.return_type, value.sig.args, value.abi, value.use_cooperative
            return f"declared {reader.text(form, node, False)}"
        return super().text(reader, value, node, at_compile_time)


KEYING = MlirKeying(COMPILER, mlir_target, mlir_data_manager, extending.typing_registry, extending.lowering_registry)


def _chip_of_machine() -> str | None:
    found = devices.capability()
    return found and architectures.name(found) + architectures.suffix(found)


def _digest_now(function: FunctionType) -> str:
    reader, node = keys.Reader(), Node(None, False)
    try:
        reader.function(node, function)
        return reader.graph(reader.sealed(node)).digest
    except Unstorable:
        return ""


def note_what_was_read(dispatcher: MLIRDispatcher, result: CompileResult) -> None:
    """A device function is compiled once, so record a digest of the values that it read at that time."""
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
