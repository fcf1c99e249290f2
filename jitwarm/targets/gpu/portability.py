"""Whether a kernel's code is right on another architecture than the one that it was built for."""

from __future__ import annotations

import re
from types import FunctionType

from jitwarm.core import origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.reasons import Reason
from jitwarm.core.state import Part, process
from jitwarm.fingerprint.bytecode import nested_code
from jitwarm.fingerprint.walk import cell_contents
from jitwarm.targets.gpu import devices, links
from jitwarm.targets.gpu.architectures import Capability

# Extension code learns the architecture through one of these names. A needless match costs only one more build.
# Watching the compile would not do, since Numba runs an overload once and keeps its answer for later kernels.
_ASKS = re.compile(
    r"capability|current_device|current_context|list_devices|gpu_target|^(gpus|chip|arch|supports_\w+|is_\w+_supported)$",
    re.IGNORECASE,
)


class _Compiled(Part):
    def __init__(self) -> None:
        self.capabilities: set[Capability | None] = set()  # that this process has compiled or loaded kernels for


_compiled = process.add(_Compiled())


def note_current_gpu() -> None:
    _compiled.capabilities.add(devices.capability())


def refusal(built_for: str, graph: Graph) -> Reason | None:
    """Why an entry does not serve here, although this GPU can run its cubin."""
    if text := _asked_on_another_gpu(graph):
        return Reason(text, "other-machine")
    here = devices.machine().identity
    if built_for != here and (cause := _sees_architecture(graph)):
        return Reason(f"built for another device: {built_for}, and this is {here}; {cause}", "other-machine")
    return None


def refuse_to_store(graph: Graph) -> None:
    if text := _asked_on_another_gpu(graph):
        raise Unstorable(text)


def _asked_on_another_gpu(graph: Graph) -> str:
    """Numba keeps what extension code made for the first GPU, so later kernels are not those of a fresh process."""
    if _compiled.capabilities - {devices.capability(), None} and (asker := _asker(graph)):
        return f"{asker} asks for the compute capability, and this process has also compiled for another one"
    return ""


def _sees_architecture(graph: Graph) -> str:
    if asker := _asker(graph):
        return f"{asker} asks for the compute capability"
    name = next((file.name for file in links.in_key(graph) if file.sees_architecture), "")
    return name and f"its linked file {name} can differ with the architecture"


def _asker(graph: Graph) -> str:
    """The name of a function of extension code that may ask for the architecture, if there is one."""
    functions = (node.function for node in graph.nodes if node.runs_at_compile_time)
    own = (each for each in functions if isinstance(each, FunctionType) and not origins.is_toolchain(each))
    return next((origins.label(each) for each in own if any(map(_ASKS.search, _names(each)))), "")


def _names(function: FunctionType) -> list[str]:
    """Those in its code, and the real names of the functions that it knows under others."""
    codes = list(nested_code(function.__code__))
    names = [name for code in codes for name in code.co_names]
    names += [text for code in codes for text in code.co_consts if isinstance(text, str) and text.isidentifier()]
    cells = map(cell_contents, function.__closure__ or ())
    values = [*map(function.__globals__.get, names), *(function.__defaults__ or ()), *cells]
    return names + [value.__name__ for value in values if isinstance(value, FunctionType)]
