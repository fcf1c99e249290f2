"""numba-cuda-mlir's kernels to bytes and back, without the compiler, the linker or the driver."""

from __future__ import annotations

import marshal
import os
import zlib
from types import SimpleNamespace
from typing import Any

from numba_cuda_mlir.caching import CachedCompileResult
from numba_cuda_mlir.numba_cuda import types, typing

from jitwarm.core.request import Packer, Request
from jitwarm.targets.gpu import links
from jitwarm.targets.gpu.mlir import keying
from jitwarm.targets.gpu.mlir.translation import from_numba

_KEPT = (
    *("func_name", "ptx", "ltoir", "mlir_module_optimized", "needs_nrt", "nrt_inline", "use_cooperative"),
    *("has_runtime_sized_shared_memory", "required_dynamic_shared_memory"),
)


def dump(request: Request, result: Any, packer: Packer) -> dict[str, bytes]:
    metadata = result.metadata
    keying.refuse_stale_callees(packer.graph)
    linked = [link for link in metadata.get("linked_external_link_items", ()) if not _is_toolkits(link)]
    fields = {name: metadata[name] for name in _KEPT if name in metadata}
    return {
        "cubin": bytes(metadata["cubin"]),
        "kernel": zlib.compress(marshal.dumps((fields, links.positions(linked, packer.graph))), 1),
    }


def _is_toolkits(link: object) -> bool:
    return isinstance(link, str) and "cudadevrt" in os.path.basename(link)


def load(request: Request, blobs: dict[str, bytes], packer: Packer) -> CachedCompileResult:
    metadata, numbers = marshal.loads(zlib.decompress(blobs["kernel"]))
    linked = [links.in_key(packer.graph)[number].link for number in numbers]
    for kind in ("setup", "teardown"):
        metadata[f"{kind}_callbacks"] = list(filter(None, (getattr(link, f"{kind}_callback", None) for link in linked)))
    if metadata.get("needs_nrt"):
        from numba_cuda_mlir.mlir_optimization import _nrt_memsys_setup_callback

        metadata["setup_callbacks"].append(_nrt_memsys_setup_callback)
    metadata |= {"cubin": blobs["cubin"], "targetoptions": request.owner.targetoptions}
    result = CachedCompileResult(typing.signature(types.none, *map(from_numba, request.args)), metadata)
    result.objectmode, result.library = False, SimpleNamespace()
    return result
