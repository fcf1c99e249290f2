"""Kernels and device functions to bytes and back, without the compiler, the linker or the driver.

A kernel is kept as its cubin. A device function is kept as LLVM IR, for the kernels that are compiled later.
"""

from __future__ import annotations

import copy
import marshal
import os
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cuda.core import ObjectCode
from numba.cuda import types, typing
from numba.cuda.codegen import CUDACodeLibrary
from numba.cuda.compiler import cuda_compile_result
from numba.cuda.core.callconv import CUDACallConv, _MinimalCallHelper
from numba.cuda.cudadrv.linkable_code import CUSource
from numba.cuda.descriptor import cuda_target
from numba.cuda.dispatcher import _Kernel

from jitwarm.core.errors import Unloadable, Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.request import Packer, Request
from jitwarm.targets.gpu import architectures, devices, links, toolkit
from jitwarm.targets.gpu.cuda.compiler import COMPILER, is_own_file

if TYPE_CHECKING:
    from numba.cuda.compiler import CUDACompileResult

    # By error code: the class, its arguments, and the function, file and line that raise it.
    _Exceptions = dict[int, tuple[type[BaseException] | None, tuple[object, ...] | None, tuple[str, str, int] | None]]

_LINKAGE = "\0linkage\0"
_CALLBACKS = dict(zip(links.CALLBACK_KINDS, ("_setup_functions", "_teardown_functions"), strict=True))
_KERNEL_FIELDS = ("cooperative", "entry_name", "debug", "lineinfo", "launch_bounds", "shared_memory_carveout")
_LIBRARY_FIELDS = ("_entry_name", "_max_registers", "_lto", "_nvvm_options", "needs_cudadevrt", "use_cooperative")


class _StoredModule:
    """The text of a module of LLVM IR. It also acts as the module's functions, whose linkage each new caller sets."""

    is_declaration = False

    def __init__(self, text: str, linkage: str) -> None:
        self._text, self.linkage, self.functions = text, linkage, [self]

    def __str__(self) -> str:
        return self._text.replace(_LINKAGE, self.linkage)


class _Annotation:
    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    def __str__(self) -> str:
        return zlib.decompress(self._packed).decode()


class StoredLibrary(CUDACodeLibrary):  # type: ignore[misc]
    """Unpacks its IR only when a new kernel links it, when it is inspected, or for a GPU of another kind."""

    packed: bytes
    _texts: list[_StoredModule] | None = None

    @property
    def modules(self) -> list[_StoredModule]:
        if self._texts is None:
            self._texts = [_StoredModule(*each) for each in marshal.loads(zlib.decompress(self.packed))]
        return self._texts


def dump_kernel(kernel: _Kernel, packer: Packer) -> dict[str, bytes]:
    library = kernel.library
    own = [(links.name_of(link), _source(link)) for link in library._linking_files if is_own_file(link)]
    blobs = _dump_library(library, packer.graph, [(text, "") for text in library.llvm_strs])
    fields = {name: getattr(kernel, name) for name in _KERNEL_FIELDS}
    cubin = library.get_cubin()
    [log] = [library._linkerinfo_cache[each] for each, code in library._cubin_cache.items() if code is cubin]
    nvrtc = toolkit.version("nvrtc") if own else ""
    blobs["kernel"] = packer.dumps((fields, _exceptions(kernel.call_helper), log, nvrtc))
    blobs["sources"] = zlib.compress(marshal.dumps(own), 1)
    return blobs | {"cubin": bytes(cubin.code), "types": _annotation(kernel.type_annotation)}


def _source(link: links.Link) -> str:
    return COMPILER.linker.read(link).decode() if isinstance(link, str) else str(link.data)


def load_kernel(request: Request, blobs: dict[str, bytes], packer: Packer) -> _Kernel:
    fields, exceptions, log, nvrtc = packer.loads(blobs["kernel"])
    if nvrtc and nvrtc != toolkit.version("nvrtc"):
        raise Unloadable("it holds C++ code that another NVRTC compiled")
    library = _load_library(blobs, packer.graph)
    for name, source in marshal.loads(zlib.decompress(blobs["sources"])):
        library.add_linking_file(CUSource(source, name=name))
    capability = devices.capability() or (0, 0)
    device = *capability, architectures.suffix(capability)  # as the library's `_ensure_cc` names it
    library._cubin_cache[device], library._linkerinfo_cache[device] = ObjectCode.from_cubin(blobs["cubin"]), log
    kernel = _Kernel.__new__(_Kernel)
    vars(kernel).update(
        fields,
        objectmode=False,
        entry_point=None,
        py_func=request.function,
        argtypes=request.args,
        signature=typing.signature(types.none, *request.args),
        extensions=request.owner.targetoptions.get("extensions") or [],
        launch_config_sensitive=False,
        call_helper=_call_helper(exceptions, packer.graph),
        target_context=cuda_target.target_context,
        fndesc=None,
        environment=None,
        lifted=[],
        _codelibrary=library,
        _type_annotation=_Annotation(blobs["types"]),
        _referenced_environments=[],
    )
    return kernel


def dump_function(result: CUDACompileResult, packer: Packer) -> dict[str, bytes]:
    library = result.library
    if any(map(is_own_file, library._linking_files)):
        raise Unstorable("it calls C++ code that numba-cuda writes as it compiles; the kernels that call it are stored")
    blobs = _dump_library(library, packer.graph, list(dict.fromkeys(_texts(library))))
    descriptor = copy.copy(result.fndesc)
    descriptor.typemap = descriptor.calltypes = descriptor.global_dict = descriptor.call_conv = None
    descriptor.doc = ""
    blobs["function"] = packer.dumps((descriptor, result.signature.return_type, _exceptions(result.call_helper)))
    return blobs | {"types": _annotation(result.type_annotation)}


def load_function(request: Request, blobs: dict[str, bytes], packer: Packer) -> CUDACompileResult:
    descriptor, return_type, exceptions = packer.loads(blobs["function"])
    context = cuda_target.target_context
    descriptor.call_conv = CUDACallConv(context)
    return cuda_compile_result(
        typing_context=cuda_target.typing_context,
        target_context=context,
        type_annotation=_Annotation(blobs["types"]),
        library=_load_library(blobs, packer.graph),
        call_helper=_call_helper(exceptions, packer.graph),
        signature=typing.signature(return_type, *request.args),
        fndesc=descriptor,
        metadata={},
    )


def _texts(library: CUDACodeLibrary) -> Iterator[tuple[str, str]]:
    """The arguments of a `_StoredModule` for each of the library's modules."""
    for module in library.modules:
        functions = [function for function in module.functions if not function.is_declaration]
        linkages = [function.linkage for function in functions]
        for function in functions:
            function.linkage = _LINKAGE
        try:
            yield str(module), "" if module is library._module else "linkonce_odr"
        finally:
            for function, linkage in zip(functions, linkages, strict=True):
                function.linkage = linkage


def _dump_library(library: CUDACodeLibrary, graph: Graph, texts: list[tuple[str, str]]) -> dict[str, bytes]:
    callbacks = [links.dump_callbacks(_users_callbacks(library, kind), kind, graph) for kind in _CALLBACKS]
    numbers = links.positions((link for link in library._linking_files if not is_own_file(link)), graph)
    fields = {name: getattr(library, name) for name in _LIBRARY_FIELDS}
    return {
        "library": marshal.dumps((library.name, fields, sorted(numbers), callbacks)),
        "llvm": zlib.compress(marshal.dumps(texts), 1),
    }


def _users_callbacks(library: CUDACodeLibrary, kind: links.CallbackKind) -> list[links.Callback]:
    """Leaves out the callback of numba-cuda's float16 source, which only warns that link-time optimisation is off."""
    own = [getattr(link, kind, None) for link in library._linking_files if is_own_file(link)]
    return [callback for callback in getattr(library, _CALLBACKS[kind]) if callback not in own]


def _load_library(blobs: dict[str, bytes], graph: Graph) -> StoredLibrary:
    name, fields, numbers, callbacks = marshal.loads(blobs["library"])
    library = StoredLibrary(cuda_target.target_context.codegen(), name)
    library.__dict__.update(fields, packed=blobs["llvm"], _finalized=True)
    known = links.in_key(graph)
    library._linking_files.update(known[number].link for number in numbers)
    for (kind, attribute), dumped in zip(_CALLBACKS.items(), callbacks, strict=True):
        setattr(library, attribute, links.load_callbacks(dumped, kind, graph))
    return library


def _annotation(annotation: object) -> bytes:
    return zlib.compress(str(annotation).encode(errors="replace"), 1)


def _exceptions(helper: _MinimalCallHelper) -> _Exceptions:
    """The exceptions that a kernel built with `debug=True` raises, with the folder left out of each file name."""
    return {
        code: (kind, args, place and (place[0], os.path.basename(place[1]), place[2]))
        for code, (kind, args, place) in helper.exceptions.items()
    }


def _call_helper(exceptions: _Exceptions, graph: Graph) -> _MinimalCallHelper:
    paths = [node.function.__code__.co_filename for node in graph.nodes if node.function is not None]
    files = {os.path.basename(path): path for path in reversed(paths)}
    helper = _MinimalCallHelper()
    helper.exceptions = {
        code: (kind, args, place and (place[0], files.get(place[1], place[1]), place[2]))
        for code, (kind, args, place) in exceptions.items()
    }
    return helper
