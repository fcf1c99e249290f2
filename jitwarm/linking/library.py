"""Machine code to bytes and back, without the compiler's slow set-up."""

from __future__ import annotations

import functools
import importlib
import marshal
import zlib
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
from numba.core import config
from numba.core.base import OverloadSelector
from numba.core.codegen import CodeLibrary as BaseLibrary
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.datamodel.manager import DataModelManager
from numba.core.imputils import builtin_registry
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python, rtsys
from numba.np.ufunc import parallel

from jitwarm.core.entry import compress
from jitwarm.core.errors import Unloadable, Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.patches import Original, Patches
from jitwarm.core.state import Part, process
from jitwarm.linking import bindings, environments
from jitwarm.numba_api import compiler_state

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numba.core.codegen import JITCPUCodegen

    from jitwarm.core.protocols import CodeLibrary

LINEAR_ALGEBRA = "numba_xx", "numba_ez_", "numba_xgesv"  # as numba/_helpermod.c exports them
_THREAD_SYMBOLS = frozenset({"numba_parallel_for", "get_num_threads", "get_thread_id", "get_parallel_chunksize"})
_HASH_SECRET = "numba_hashsecret"  # a part of the symbols that numba/cpython/hashing.py adds


class StoredLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Parses its bitcode only when a caller being compiled links it, or someone inspects it."""

    environments: list[object]  # the code points at these objects but owns no reference, so keep them alive

    def __init__(self, codegen: JITCPUCodegen, name: str, blobs: dict[str, bytes]) -> None:
        BaseLibrary.__init__(self, codegen, name)  # the subclass would have LLVM make an empty module
        self._linking_libraries: list[object] = []
        self._blobs, self._finalized = blobs, True

    @functools.cached_property
    def _final_module(self) -> llvm.ModuleRef:
        return llvm.parse_bitcode(bitcode_of(self._blobs))

    def _get_module_for_linking(self) -> llvm.ModuleRef:
        return self._final_module

    def _get_compiled_object(self) -> bytes:
        return zlib.decompress(self._blobs["object"])

    def get_defined_functions(self) -> Iterator[llvm.ValueRef]:
        return (function for function in self._get_module_for_linking().functions if not function.is_declaration)

    def get_function(self, name: str) -> llvm.ValueRef:
        return self._get_module_for_linking().get_function(name)

    def get_llvm_str(self) -> str:
        return str(self._get_module_for_linking())

    def get_asm_str(self) -> str:
        return str(self._codegen._tm.emit_assembly(self._get_module_for_linking().clone()))

    def _sentry_cache_disable_inspection(self) -> None:
        pass


class Symbols:
    def __init__(self, library: CodeLibrary) -> None:
        library._ensure_finalized()
        self.defined: list[str] = []
        self.needed: list[str] = []
        self.holds_address = self.has_state = False
        module = library._final_module
        for value in (*module.functions, *module.global_variables):
            if (name := value.name).startswith(("llvm.", ".const.")):  # most are, and each call into LLVM is slow
                continue
            if name.startswith("numba.dynamic.globals") and not name.startswith(bindings.PREFIX):
                self.holds_address = True
            elif value.is_declaration:
                self.needed.append(name)
            else:
                self.defined.append(name)
                self.has_state |= value.is_global and _is_state(name, value)
        self.threads = not _THREAD_SYMBOLS.isdisjoint(self.needed)


def _is_state(name: str, variable: llvm.ValueRef) -> bool:
    """A variable that lasts from one call to the next, other than those that Numba and jitwarm fill as they link."""
    filled = environments.PREFIX, bindings.PREFIX, bindings.RECURSION
    return not name.startswith(filled) and " constant " not in str(variable)


def dump(library: CodeLibrary, symbols: Symbols, *, for_callers: bool = True) -> dict[str, bytes]:
    """`for_callers` adds the bitcode, which Numba links into each function that calls this one."""
    if symbols.holds_address:
        raise Unstorable(
            "extension code put an address of this process into it; pass the address or the array as an argument"
        )
    if not library._object_caching_enabled or library._compiled_object is None:
        raise Unstorable("its pipeline keeps no object code; have it call enable_object_caching() on its library")
    blobs = {
        "symbols": marshal.dumps((library.name, symbols.defined, symbols.needed, symbols.threads)),
        "object": library._get_compiled_object(),
        "bitcode": library._get_module_for_linking().as_bitcode() if for_callers else b"",
    }
    return {name: blob and compress(blob) for name, blob in blobs.items()}


def bitcode_of(blobs: dict[str, bytes]) -> bytes:
    return zlib.decompress(blobs["bitcode"])


class _Linked(Part):
    """Machine code is never unloaded, so none of this is ever reset."""

    def __init__(self) -> None:
        self.code: set[bytes] = set()  # by its symbols
        self.symbols: set[str] = set()  # the symbols that stored code has needed, and that were found
        self.runtime = False  # whether the functions of Numba's runtime have their symbols


linked = process.add(_Linked())


def load(blobs: dict[str, bytes]) -> StoredLibrary:
    """A library for stored code. The code is linked only once, as a second copy would have the same symbols.

    Each step can be repeated, so an interrupt at any point leaves the entry usable.
    """
    name, defined, needed, threads = marshal.loads(zlib.decompress(blobs["symbols"]))
    codegen = cpu_target.target_context.codegen()
    if blobs["symbols"] not in linked.code:
        if threads:
            parallel._launch_threads()
        _import_providers(needed)
        _require(needed)
        codegen._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(zlib.decompress(blobs["object"])))
        linked.code.add(blobs["symbols"])
    codegen._engine.finalize_object()
    codegen._engine._defined_symbols.update(defined)
    codegen._rtlinker._defined.update(defined)
    codegen._rtlinker.resolve(codegen._engine)
    library = StoredLibrary(codegen, name, blobs)
    library._dynamic_globals = [symbol for symbol in (*defined, *needed) if symbol.startswith(bindings.PREFIX)]
    return library


def prepare(blobs: dict[str, bytes]) -> None:
    """Import what `load` would for this code. It links nothing and starts no threads."""
    _, _, needed, threads = marshal.loads(zlib.decompress(blobs["symbols"]))
    # Only a load binds the references, and only the thread pool has the symbols that parallel code lacks.
    names = [name for name in needed if not name.startswith((bindings.PREFIX, bindings.RECURSION))]
    with tolerate(Unloadable):  # the call will report the problem, unless the program has fixed it by then
        _import_providers(names)
        if not threads:
            _require(names)


def lacks_blas(blobs: dict[str, bytes]) -> bool:
    """Whether `load` would refuse this code, as it calls BLAS or LAPACK and SciPy does not import."""
    _, _, needed, _ = marshal.loads(zlib.decompress(blobs["symbols"]))
    return _lacks_blas(needed)


def _lacks_blas(needed: list[str]) -> bool:
    return any(name.startswith(LINEAR_ALGEBRA) for name in needed) and not compiler_state.scipy_imports()


def _import_providers(needed: list[str]) -> None:
    if any(_HASH_SECRET in name for name in needed):
        importlib.import_module("numba.cpython.hashing")
    if _lacks_blas(needed):
        raise Unloadable("it calls BLAS or LAPACK, and SciPy does not import")


def _require(needed: list[str]) -> None:
    _link_runtime()
    if _missing(needed):
        with global_compiler_lock:
            cpu_target.target_context.refresh()  # it loads the `numba_extensions` entry points, which may add symbols
        if missing := _missing(needed):
            raise Unloadable(f"it calls {missing[0]}, which this process has not loaded")


def _missing(names: list[str]) -> list[str]:
    engine = cpu_target.target_context.codegen()._engine
    unknown = [name for name in names if name not in linked.symbols]
    linked.symbols.update(name for name in unknown if engine.is_symbol_defined(name) or llvm.address_of_symbol(name))
    return [name for name in unknown if name not in linked.symbols]


def _link_runtime() -> None:
    """The part of `rtsys.initialize` that stored code needs. The rest compiles a module, which stored code holds."""
    if not linked.runtime and not rtsys._init:
        if config.NRT_STATS:
            _nrt_python.memsys_enable_stats()
        for name, address in _nrt_python.c_helpers.items():
            llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    linked.runtime = True


def hook(patches: Patches) -> None:
    """After a load, the program and Numba may count on all the set-up that a compile would have done."""
    context, plain_lookup = cpu_target.target_context, DataModelManager.lookup

    def find(original: Original, selector: OverloadSelector, *args: object) -> object:
        if builtin_registry not in context._registries:  # such as for the loop around a loaded kernel
            context.refresh()
        return original(selector, *args)

    def data_model(manager: DataModelManager, numba_type: object) -> object:
        """Not through `wrap`, which would slow down every compile."""
        try:
            return plain_lookup(manager, numba_type)
        except KeyError:
            if builtin_registry in context._registries:
                raise
        context.refresh()  # such as for the result of a loaded function that is passed as an argument
        return plain_lookup(manager, numba_type)

    def finish_runtime() -> None:
        if linked.runtime:
            rtsys.initialize(cpu_target.target_context)

    def guard(original: Original, runtime: Any) -> None:
        if not runtime._init:
            finish_runtime()
        original(runtime)

    patches.wrap(type(rtsys), "_init_guard", guard)
    patches.wrap(OverloadSelector, "find", find)
    patches.set(DataModelManager, "lookup", data_model)
    patches.on_restore(finish_runtime)
    patches.on_restore(lambda: context.refresh() if linked.code else None)
