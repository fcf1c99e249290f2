"""The loop that NumPy calls around a ufunc's kernel. It needs no Numba pass, but as much LLVM time as the kernel."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc import parallel, ufuncbuilder, wrappers

from jitwarm.core import origins
from jitwarm.core.compiling import taking_notes
from jitwarm.core.digests import digest
from jitwarm.core.entry import EntryMeta, StoreEntry
from jitwarm.core.errors import Unloadable, Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.patches import Patches, swapped
from jitwarm.core.state import Part, process
from jitwarm.linking import library
from jitwarm.numba_api import cpus
from jitwarm.store.chain import stores

if TYPE_CHECKING:
    from jitwarm.core.patches import Original
    from jitwarm.core.protocols import CompileResult


class _Loops(Part):
    is_being_built = False  # changed only under the compiler's lock


_loops = process.add(_Loops())


def hook(patches: Patches) -> None:
    for module in (ufuncbuilder, parallel):
        patches.wrap(module, "build_ufunc_wrapper", functools.partial(_elementwise, module.__name__))
        patches.wrap(module, "build_gufunc_wrapper", functools.partial(_generalised, module.__name__))


def _elementwise(maker: str, original: Original, *args: object, **kwargs: object) -> wrappers._wrapper_info:
    signature, kernel = args[3], kwargs.get("cres") or args[-1]
    return _wrapper(kernel, (maker, str(signature)), lambda: original(*args, **kwargs))


def _generalised(
    maker: str,
    original: Original,
    py_func: Callable[..., object],
    kernel: CompileResult,
    sin: list[tuple[str, ...]],
    sout: list[tuple[str, ...]],
    cache: bool,
    is_parfors: bool,
) -> wrappers._wrapper_info:
    # Numba's cache could pair its wrapper with a kernel from another process, whose symbols differ.
    served = stores.main is not None and stores.serves(origins.label(py_func))
    may_be_stored = served or hasattr(kernel.library, "jitwarm_provenance")
    cache = cache and not may_be_stored
    make = functools.partial(original, py_func, kernel, sin, sout, cache=cache, is_parfors=is_parfors)
    return make() if is_parfors else _wrapper(kernel, (maker, sin, sout), make)


@global_compiler_lock  # type: ignore[untyped-decorator]
def _wrapper(
    kernel: CompileResult, form: tuple[object, ...], make: Callable[[], wrappers._wrapper_info]
) -> wrappers._wrapper_info:
    provenance = getattr(kernel.library, "jitwarm_provenance", None)
    # A parallel loop first makes a serial loop and links its bitcode. A stored loop has no bitcode, so cannot serve.
    if provenance is None or provenance.entry is None or _loops.is_being_built:
        return make()
    # The kernel's symbol is unique to one compile, so having it in the key ties the wrapper to that compile.
    key, machine = digest("wrapper", provenance.entry, kernel.fndesc.mangled_name, form), cpus.cpu()
    for store in stores.readable():
        for entry in filter(None, (store.read(key, variant) for variant in store.variants(key))):
            if machine.rank(entry.meta["machine_identity"]) is not None:
                with tolerate(Unloadable):
                    code = library.load(entry.blobs)
                    stores.touched.add((entry.key, entry.variant))
                    return wrappers._wrapper_info(library=code, env=kernel.environment, name=entry.meta["symbol"])
    started = time.perf_counter()
    with taking_notes(None), swapped(_loops, "is_being_built", True):
        info = make()
    if not info.library._finalized:
        info.library.enable_object_caching()
    with tolerate(Unstorable):
        blobs = library.dump(info.library, library.Symbols(info.library), for_callers=False)
        meta: EntryMeta = {
            "function": provenance.label,
            "signature": "(ufunc loop)",
            "target": "cpu",
            "helper": True,
            "symbol": info.name,
            "machine": machine.name,
            "machine_identity": machine.identity,
            "needs": [provenance.entry],
            "seconds": time.perf_counter() - started,
        }
        entry = StoreEntry(key, machine.identity, meta, blobs)
        if (target := stores.writable()) is not None and target.write(entry):
            stores.touched.add((key, machine.identity))
    return info
