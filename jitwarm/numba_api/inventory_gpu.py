"""Every patch that jitwarm makes to a GPU package, and every private name and internal module that it uses.

The lists have the form of those in `inventory`, and this module imports none of the packages. A package that lacks a
name of the "events" layer gets the back end in `targets.gpu.unsupported`, and one that lacks a name of the "store"
layer runs without the store. tests/targets/gpu/test_inventory.py holds these lists against the source.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jitwarm.numba_api.inventory import Inventory, Item


class GpuPackage(NamedTuple):
    name: str  # on PyPI
    versions: str  # that jitwarm works with
    module: str  # all its modules are below this one
    watched: str  # its key in `registry.PACKAGES`
    target: str
    inventory: Inventory
    stand_ins: tuple[Item, ...] = ()  # replaced only in workers and in `jitwarm inspect`, by `devices.stand_in`


# fmt: off
def _shared_stand_ins(root: str, api: str, dispatcher: str) -> tuple[Item, ...]:
    """numba-cuda-mlir holds a copy of numba-cuda, so these differ only in `root`, the module that they are in."""
    return (
        Item(f"{root}.cudadrv.devices:_runtime", "get_or_create_context", "Give the capability, with no context."),
        Item(f"{root}.cudadrv.devices:_runtime", "ensure_context", "Notice that a module really uses the GPU."),
        Item(api, "is_available", "Let a module define the kernels that it guards with this."),
        Item(dispatcher, "compile compile_device", "Where nothing can be built, let explicit signatures pass."),
        Item("cuda.core._program", "driver_version", "Compile C++ with no driver to ask.", checked=False),
    )


def _shared_store_patches(root: str) -> Iterator[Item]:
    for templates in (f"{root}.typing.templates", "numba.core.typing.templates"):
        yield Item(f"{templates}:_OverloadFunctionTemplate", "_get_impl", "Keep an overload's answer past a load.")
        yield Item(f"{templates}:_IntrinsicTemplate", "generic", "The same for an intrinsic.")


def _shared_event_names(root: str) -> tuple[Item, ...]:
    return (
        Item(f"{root}.cudadrv.devices", "_runtime", "Where a worker puts its stand-in for the context."),
        Item(f"{root}.cudadrv.driver", "cached_file_read", "The bytes of a linked file, as the linker has kept them."),
        Item(f"{root}.core.compiler:CompilerBase", "_compile_core", "See the compiles of an unsupported version."),
    )


def _shared_store_names(root: str) -> tuple[Item, ...]:
    return (
        Item(f"{root}.typing.templates", "_OverloadFunctionTemplate _IntrinsicTemplate", "The two that type once."),
        Item(f"{root}.typing.templates", "_overload_func _definition_func", "Their code.", checked=False),
        Item(f"{root}.extending", "_Intrinsic", "Recognise an `@intrinsic`."),
        Item(f"{root}.extending:_Intrinsic", "_defn _ctor_kwargs", "Its code and its options."),
        Item(f"{root}.typing.context:BaseContext", "_registries _lookup_global", "Find what extensions registered."),
        Item(f"{root}.datamodel.manager:DataModelManager", "_handlers", "The same for data models."),
    )


_TOOLKIT_MODULES = {
    "cuda.core": "Wrap a stored cubin, and give a stand-in's capability the class that a real one has.",
    "cuda.bindings": "Ask NVRTC which architectures it knows.",
    "numba.core": "Numba's types and settings, in which jitwarm spells every signature.",
    "numba.np": "Turn a StructRef's fields into the dtype that an error message advises.",
}

# numba-cuda

_DISPATCHERS, _LIBRARY = "numba.cuda.dispatcher", "numba.cuda.codegen:CUDACodeLibrary"
_CUDA, _KERNEL = f"{_DISPATCHERS}:CUDADispatcher", f"{_DISPATCHERS}:_Kernel"
_TYPING, _TARGET = "numba.cuda.typing.context:BaseContext", "numba.cuda.core.base:BaseContext"

_CUDA_EVENT_PATCHES = (
    Item(_CUDA, "compile", "Open an attempt for a kernel."),
    Item(_CUDA, "compile_device", "Open an attempt for a device function."),
    Item("numba.cuda.target:CUDATypingContext", "resolve_value_type", "Learn of a CPU function's device copy."),
    Item("numba.cuda.core.compiler:CompilerBase", "_compile_core", "See a direct compile, such as `compile_ptx`."),
    Item(f"{_DISPATCHERS}:CUDACache", "load_overload save_overload", "On one cache, during an attempt.", checked=False),
    Item(_LIBRARY, "get_cufunc", "On each kernel of a host with several kinds of GPU: see the second.", checked=False),
)

_CUDA_STORE_PATCHES = (
    *_shared_store_patches("numba.cuda"),
    Item(_CUDA, "enable_caching", "Let `cache=True` work with no folder to cache in."),
    Item(_CUDA, "get_overload", "Note which signature of a device function a caller got."),
    Item(_LIBRARY, "add_linking_library", "Note the helpers that an intrinsic links."),
    Item(_TARGET, "compile_subroutine", "Note the `fastmath` of numba-cuda's internal routines."),
    Item(_TARGET, "get_function", "Note which lowerings a compile asks for."),
    Item(_TYPING, "_resolve_builtin_function_type", "Note which functions it types."),
    Item(_TYPING, "find_matching_getattr_template resolve_setattr", "Note which attributes it types."),
    Item(_TYPING, "resolve_value_type", "Note which functions it has no type for."),
    Item("numba.cuda.core.compiler:CompilerBase", "__init__", "Renumber the symbols before a process's first compile."),
    Item("numba.cuda.cudadrv.driver", "cached_file_read", "In a compile ahead of time, keep no bytes.", checked=False),
)

_CUDA_EVENT_NAMES = (
    *_shared_event_names("numba.cuda"),
    Item(_DISPATCHERS, "_Kernel _LaunchConfiguration", "Recognise a compiled kernel, and `kernel[grid, block]`."),
    Item(_CUDA, "_cache _can_compile", "Its own cache, and whether it has explicit signatures."),
    Item(_CUDA, "_compiler _tm _search_new_conversions _insert _cuda_call", "Predict with a second C dispatcher."),
    Item(_CUDA, "_compile_for_args _explain_matching_error _explain_ambiguous", "What that one calls back."),
    Item(_CUDA, "_launch_config_key _launch_config_sensitive", "Predict a kernel that reads its configuration."),
    Item(_CUDA, "_launch_config_default_key _launch_config_specializations", "Find its copy for a configuration."),
    Item(_DISPATCHERS, "_dispatcher", "The C dispatcher."),
    Item("numba.core.types.abstract:Type", "_code", "A type's number in it.", checked=False),
    Item("numba.cuda.vectorizers", "_CUDAGUFuncCallSteps", "Check a gufunc's arguments as its call does."),
    Item("numba.cuda.vectorizers:CUDAGeneralizedUFunc", "_schedule", "Choose its kernel."),
    Item(f"{_DISPATCHERS}:CUDACache", "_enabled _index_key _cache_file", "Predict a hit of `cache=True`."),
    Item("numba.cuda.core.caching:IndexDataCacheFile", "_load_index", "The same."),
    Item("numba.cuda.cudadrv.driver", "_have_nvjitlink", "The default of the `lto` option."),
    Item("numba.core.dispatcher:Dispatcher", "_CUDATypingContext__dispatcher", "Its device copy.", checked=False),
    Item(_LIBRARY, "_cubin_cache", "The architectures for which a kernel has a cubin."),
    Item(_LIBRARY, "_ensure_cc _nvvm_options", "Build one PTX file for `jitwarm inspect`."),
)

_CUDA_STORE_NAMES = (
    *_shared_store_names("numba.cuda"),
    Item(_CUDA, "_clear", "Take a kernel out of the C table again."),
    Item(_KERNEL, "_codelibrary _type_annotation _referenced_environments", "Rebuild a kernel."),
    Item(_LIBRARY, "_module _entry_name _max_registers _lto _linkerinfo_cache _finalized", "Store a library."),
    Item(_LIBRARY, "_linking_files _setup_functions _teardown_functions", "Its linked files, and their callbacks."),
    Item("numba.cuda.cudadrv.linkable_code:LinkableCode", "_data", "Recognise the sources that numba-cuda writes."),
    Item("numba.cuda.core.callconv", "_MinimalCallHelper", "The exceptions that a kernel with `debug=True` raises."),
    Item(_TARGET, "_defns", "The files that `declare_device` links."),
    Item("numba.cuda.core.bytecode:FunctionIdentity", "_unique_ids", "Number symbols apart from other processes'."),
    Item("numba.cuda.cudaimpl", "_unique_smem_id", "The same for shared arrays."),
)

NUMBA_CUDA = GpuPackage(
    "numba-cuda", "0.30.0 and later", "numba.cuda", "numba.cuda", "cuda",
    Inventory(
        {"events": _CUDA_EVENT_PATCHES, "store": _CUDA_STORE_PATCHES},
        {"events": _CUDA_EVENT_NAMES, "store": _CUDA_STORE_NAMES},
        _TOOLKIT_MODULES | {"numba.cuda": "Its dispatchers, compiler, linker and registries."},
    ),
    (
        *_shared_stand_ins("numba.cuda", "numba.cuda", _CUDA),
        Item(_KERNEL, "bind", "End a compile with the cubin, and do not load that on the GPU."),
    ),
)

# numba-cuda-mlir

_COPY, _DESCRIPTOR = "numba_cuda_mlir.numba_cuda", "numba_cuda_mlir.descriptor"
_MLIR, _PLANNERS = f"{_DESCRIPTOR}:MLIRDispatcher", "numba_cuda_mlir._whole_function_planners"

_MLIR_EVENT_PATCHES = (
    Item(_MLIR, "_compile_impl", "Open an attempt for a launch."),
    Item(_MLIR, "_compile_public", "Open an attempt for an explicit signature, or a call of `compile`."),
    Item(_MLIR, "_compile_device_callee", "Open an attempt for a device function."),
)

_MLIR_STORE_PATCHES = (
    *_shared_store_patches(_COPY),
    Item(_MLIR, "enable_caching", "Let `cache=True` work with no folder to cache in."),
    Item(f"{_COPY}.cudadrv.driver", "cached_file_read", "In a compile ahead of time, keep no bytes.", checked=False),
)

_MLIR_EVENT_NAMES = (
    *_shared_event_names(_COPY),
    Item(_DESCRIPTOR, "_ArgMarshaller _ForAll", "Recognise `kernel[grid, block]` and `kernel.forall(n)`."),
    Item(f"{_DESCRIPTOR}:_ArgMarshaller", "_dispatcher _available_launch_config", "Its kernel and configuration."),
    Item(_DESCRIPTOR, "_compile_arg_types", "What the launch in progress has told the compiler."),
    Item(_DESCRIPTOR, "_normalize_available_launch_config", "Find the result for a configuration."),
    Item(_MLIR, "_cache _can_compile", "Its own cache, and whether it has explicit signatures."),
    Item(_MLIR, "_literalize_argtypes _compile_result_for _resolve_overload", "Choose a result as a launch does."),
    Item(_MLIR, "_launch_config_enabled _literal_arg_positions", "Whether its code depends on more than types."),
    Item(_MLIR, "_compile _compile_as_device_callee", "Compile as a launch does, and as a caller does."),
    Item(_MLIR, "_resolve_target_options _propagate_compile_callbacks", "Install a loaded kernel."),
    Item(_MLIR, "_apply_shared_memory_carveout", "The same."),
    Item(_PLANNERS, "_planner_registry", "Planners rewrite kernels in ways that no key covers."),
    Item(f"{_PLANNERS}:_planner_registry", "_planners", "Whether there is one."),
    Item(f"{_COPY}.core.compiler_lock:global_compiler_lock", "_lock", "Take the compiler's lock without waiting."),
)

_MLIR_STORE_NAMES = (
    *_shared_store_names(_COPY),
    Item(_MLIR, "_device_dispatcher", "The copy that is compiled when a kernel is called as a device function."),
    Item("numba_cuda_mlir.mlir_optimization", "_nrt_memsys_setup_callback", "Set up a loaded kernel that allocates."),
)

NUMBA_CUDA_MLIR = GpuPackage(
    "numba-cuda-mlir", "0.6.1", "numba_cuda_mlir", "numba_cuda_mlir.cuda", "cuda",
    Inventory(
        {"events": _MLIR_EVENT_PATCHES, "store": _MLIR_STORE_PATCHES},
        {"events": _MLIR_EVENT_NAMES, "store": _MLIR_STORE_NAMES},
        _TOOLKIT_MODULES | {"numba_cuda_mlir": "Its dispatcher, compiler, linker, registries and types."},
    ),
    (
        *_shared_stand_ins(_COPY, "numba_cuda_mlir.cuda", _MLIR),
        Item(_MLIR, "_apply_shared_memory_carveout", "It would load the cubin on the GPU."),
    ),
)

# numba-dpex

_SPIRV = "numba_dpex.kernel_api_impl.spirv"
_SYCL = f"{_SPIRV}.dispatcher:SPIRVKernelDispatcher"

_DPJIT = "numba_dpex.core.dpjit_dispatcher:DpjitDispatcher"

_DPEX_EVENT_PATCHES = (
    Item(_SYCL, "compile", "Open an attempt for a kernel or a device function."),
    Item(_DPJIT, "compile", "Open an attempt for `call_kernel`, or another `dpjit` function."),
)

_DPEX_EVENT_NAMES = (
    Item(_DPJIT, "_cache", "Its own cache, in whose place an attempt stands."),
    Item(_SYCL, "_can_compile", "Whether it has explicit signatures."),
    Item(_SYCL, "_compilation_mode", "The option that tells a kernel from a device function.", checked=False),
    Item(f"{_SPIRV}.spirv_generator:Module", "_llvm_spirv", "The program that turns SPIR-V into text."),
)

NUMBA_DPEX = GpuPackage(
    "numba-dpex", "0.23.0", "numba_dpex", "numba_dpex", "sycl",
    Inventory(
        {"events": _DPEX_EVENT_PATCHES},
        {"events": _DPEX_EVENT_NAMES},
        {"numba_dpex": "Its dispatchers, and the types of its arrays and ranges.", "numba.core": "Types and locks."},
    ),
)
# fmt: on
