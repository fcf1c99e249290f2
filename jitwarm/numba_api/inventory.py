"""Every patch that jitwarm makes to Numba, and every private name and internal module that it uses, with the purpose.

The names are checked before a layer of hooks goes in, so a Numba that lacks one costs the store and one warning.
tests/numba_api/test_inventory.py holds these lists against the source.
"""

from __future__ import annotations

import sys
from importlib import import_module
from operator import attrgetter
from typing import Literal, NamedTuple

Layer = Literal["events", "store", "notes"]
"""The hooks of "events" make compiles visible, for strict mode and logs. Those of "store" are needed to load.

Those of "notes" write down what a compile depends on. They go in before the first compile, so a warm process has none.
"""


class Item(NamedTuple):
    owner: str  # "module" or "module:Class"; for an attribute of an instance, its class
    names: str  # separated by spaces
    purpose: str
    checked: bool = True  # False if only some releases have it, or only some objects


class Inventory(NamedTuple):
    patches: dict[Layer, tuple[Item, ...]]
    private_names: dict[Layer, tuple[Item, ...]]
    modules: dict[str, str]  # the internal modules that jitwarm imports from, with the purpose of each


def check(inventory: Inventory, layer: Layer) -> None:
    """Raise AttributeError for the first private name that is gone. A patch is checked as it is made.

    It imports nothing: a name in a module that is not loaded yet fails where it is used, and is contained there.
    """
    for item in inventory.private_names.get(layer, ()):
        module, _, path = item.owner.partition(":")
        if item.checked and module in sys.modules:
            owner = attrgetter(path)(sys.modules[module]) if path else sys.modules[module]
            for name in item.names.split():
                if not hasattr(owner, name) and not _is_set_by_a_method(owner, name):
                    raise AttributeError(f"{item.owner.replace(':', '.')}.{name}")


def patched(inventory: Inventory, layer: Layer) -> list[tuple[object, str]]:
    """The owner and the name of each attribute that a layer patches."""
    found: list[tuple[object, str]] = []
    for item in inventory.patches[layer]:
        module, _, path = item.owner.partition(":")
        owner = attrgetter(path)(import_module(module)) if path else import_module(module)
        found += [(owner, name) for name in item.names.split()]
    return found


def _is_set_by_a_method(cls: object, name: str) -> bool:
    members = (member for base in getattr(cls, "__mro__", ()) for member in vars(base).values())
    return any(name in member.__code__.co_names for member in members if hasattr(member, "__code__"))


# fmt: off
_DISPATCHER = "numba.core.dispatcher:Dispatcher"
_CFUNC = "numba.core.ccallback:CFunc"
_DUFUNC, _GUFUNC = "numba.np.ufunc.dufunc:DUFunc", "numba.np.ufunc.gufunc:GUFunc"
_BUILDERS, _PARALLEL = "numba.np.ufunc.ufuncbuilder", "numba.np.ufunc.parallel"
_CODEGEN, _TEMPLATES = "numba.core.codegen", "numba.core.typing.templates"
_TARGET, _TYPING = "numba.core.base:BaseContext", "numba.core.typing.context:BaseContext"
_PYTHON_API, _BOXING = "numba.core.pythonapi:PythonAPI", "numba.experimental.jitclass.boxing"

_EVENT_PATCHES = (
    Item(_DISPATCHER, "compile", "Open an attempt for a `@jit` signature."),
    Item(_DISPATCHER, "recompile", "Put its signatures back if strict mode refuses to compile them again."),
    Item("numba.core.dispatcher:LiftedLoop", "compile", "Open an attempt for a loop lifted out of object mode."),
    Item(_CFUNC, "compile", "Open an attempt for a `@cfunc`."),
    Item(_DUFUNC, "_compile_for_argtys", "Open an attempt for a loop of a lazy ufunc."),
    Item(f"{_BUILDERS}:_BaseUFuncBuilder", "add", "Open an attempt for a loop of any other ufunc."),
    Item("numba.stencils.stencil:StencilFunc", "__call__", "Open an attempt for a stencil, and keep its result."),
    Item("numba.core.compiler:CompilerBase", "_compile_core", "See any compile that no other hook announced."),
    Item("numba.core.serialize", "custom_rebuild", "Know that a compile is for a callable that is being unpickled."),
)

_STORE_PATCHES = (
    Item(_DISPATCHER, "get_overload get_compile_result", "Note which signature of a callee a caller got."),
    Item(_DISPATCHER, "disable_compile recompile", "Hide prefetched signatures that the program never called."),
    Item(_DISPATCHER, "signatures nopython_signatures", "Show the listed signatures, which a start may have put off."),
    Item("numba.core.types.function_type:UndefinedFunctionType", "get_precise", "The same, for a choice of functions."),
    Item(_DISPATCHER, "enable_caching", "Let `cache=True` pass where Numba has no folder to cache in."),
    Item(_CFUNC, "enable_caching", "The same for a `@cfunc`."),
    Item(f"{_BUILDERS}:UFuncDispatcher", "enable_caching", "The same for a ufunc."),
    Item(_DUFUNC, "find_ewise_function", "Note which loop of a ufunc a caller got."),
    Item(_GUFUNC, "find_ewise_function", "The same for a gufunc.", checked=False),
    Item(_BUILDERS, "build_ufunc_wrapper build_gufunc_wrapper", "Store the loop that NumPy calls around a kernel."),
    Item(_PARALLEL, "build_ufunc_wrapper build_gufunc_wrapper", "The same for the thread pool."),
    Item(_PARALLEL, "_launch_threads", "Note that a compile starts the thread pool, so that a load does too."),
    Item(_BOXING, "_specialize_box", "Keep a jitclass's getters out of the notes of whoever returns it first."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_get_module_for_linking", "Spare callers the environments they do not use."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_optimize_final_module", "Give the others their usual linkage back."),
    Item("numba.core.runtime.nrt:rtsys.__class__", "_init_guard", "Finish the set-up that a load leaves out."),
    Item(_TARGET, "insert_func_defn", "See a lowering that goes past the registries."),
    Item("numba.stencils.stencil:StencilFunc", "_stencil_wrapper", "Tell an inferred neighborhood from a given one."),
    Item("numba.core.compiler:CompilerBase", "_compile_core", "Notice `pycc`, and note state that few compiles read."),
    Item("numba.core.typing.typeof", "np", "Find the type of an array without importing `numpy.ma`."),
    Item("numba.core.base:OverloadSelector", "find", "Register Numba's own lowerings, which a load leaves out."),
    Item("numba.core.datamodel.manager:DataModelManager", "lookup", "The same for its data models."),
)

_NOTE_PATCHES = (
    Item("numba.core.types.functions:BaseFunction", "get_call_type", "Note the calls that were typed."),
    Item(_TYPING, "_resolve_builtin_function_type", "The same for operators."),
    Item(_TYPING, "find_matching_getattr_template resolve_setattr", "Note the attributes that were typed."),
    Item(_TYPING, "resolve_value_type", "Note the functions that Numba has no type for."),
    Item(_TARGET, "get_function", "Note the lowerings that were looked up."),
    Item(_TARGET, "compile_subroutine", "Note the `fastmath` that an internal routine got from its first caller."),
    Item(f"{_CODEGEN}:CPUCodeLibrary", "add_linking_library", "Note callees that show only as they are linked."),
    Item(_TARGET, "add_dynamic_addr", "Write a name into the code in place of an address."),
    Item(_TARGET, "call_unresolved", "Note the target of a recursive call."),
    Item(_PYTHON_API, "serialize_object serialize_uncached", "Write a name in place of a pickled class or function."),
    Item(_PYTHON_API, "from_native_value", "Notice an inner function that is returned to Python."),
    Item("numba.core.callconv:CPUCallConv", "build_excinfo_struct", "Keep the place of a `raise` right after a move."),
    Item("numba.core.generators:GeneratorDescriptor", "from_generator_fndesc", "Make a generator's symbols unique."),
    Item("numba.core.generators:LowerYield", "__init__", "Save a generator's variables in a fixed order."),
    Item(_TYPING, "resolve_module_constants", "Note the attributes of modules that type inference reads."),
    Item("numba.core.sigutils", "_parse_signature_string", "Note the types that `objmode` names in a string."),
    Item(f"{_TEMPLATES}:_OverloadFunctionTemplate", "_get_impl", "Note what an `@overload` answers."),
    Item(f"{_TEMPLATES}:_IntrinsicTemplate", "generic", "Note an intrinsic's typing, for a load to replay."),
    Item(f"{_TEMPLATES}:AbstractTemplate", "apply", "The same for a template."),
    Item(f"{_TEMPLATES}:CallableTemplate", "apply", "The same for `@type_callable`."),
    Item(f"{_TEMPLATES}:AttributeTemplate", "resolve", "The same for attributes."),
    Item("numba.core.types.functions:Dispatcher", "get_call_type", "The same for a subclass of a dispatcher."),
    Item("numba.core.pythonapi:_Registry", "lookup", "The same for boxing and unboxing."),
    Item("llvmlite.ir.builder:IRBuilder", "_insert", "Note the instructions that extension code emits."),
    Item("numba.core.types.functions:BoundFunction", "get_call_type", "Note what extension code asks Numba to type."),
    Item(_TYPING, "resolve_function_type", "The same."),
    Item(_PYTHON_API, "emit_environment_sentry", "Leave out of its IR what belongs to the function around it."),
    Item("numba.core.callconv:CPUCallConv", "_get_try_state", "The same."),
    Item("numba.core.pythonapi:EnvironmentManager", "add_const", "Note the constants that it adds."),
    Item(f"{_CODEGEN}:CPUCodeLibrary", "add_llvm_module", "Note the IR that it adds as a module."),
    Item(_TARGET, "get_constant_generic make_constant_array", "Know whose address is being written into the code."),
    Item("numba.core.types", "maybe_literal", "Keep a function's address from being folded into the code."),
    Item("numba.core.pythonapi:ObjModeUtils", "load_dispatcher", "Call an `objmode` block by a name."),
    Item("numba.core.base:OverloadSelector", "find", "Note an extension's lowering."),
    Item(_DISPATCHER, "get_compile_result", "Notice an inner function that becomes a first-class value."),
)

# These are made only while `on_miss` is "interpret".
INTERPRETING_PATCHES = (
    Item("numba.core.registry:CPUDispatcher", "_compile_for_args", "Give a missed call the Python function to run."),
    Item(_DUFUNC, "__call__", "The same for a lazy ufunc."),
    Item(_GUFUNC, "__call__", "The same for a dynamic gufunc."),
)

_EVENT_NAMES = (
    Item(_DISPATCHER, "_cache", "An attempt takes its place for the length of a compile."),
    Item(_DISPATCHER, "_can_compile", "Tell a function with explicit signatures from a lazy one."),
    Item(_DISPATCHER, "_compiler", "Read its parameters, its pipeline and its failed signatures."),
    Item("numba.core.dispatcher:_FunctionCompiler", "_failed_cache", "A signature that failed is not compiled again."),
    Item(_DISPATCHER, "_tm _fold_args _insert", "Give a second C dispatcher the same table, to predict a call."),
    Item(_DISPATCHER, "_compile_for_args", "That second dispatcher overrides it, and so never compiles."),
    Item(_DISPATCHER, "_enable_sysmon", "Keep it out of `sys.monitoring`.", checked=False),
    Item(_DISPATCHER, "_make_finalizer _reset_overloads", "Undo a refused `recompile`."),
    Item("numba.core.compiler_lock:_CompilerLock", "_lock", "Ask whether another thread is compiling."),
    Item("numba.core.dispatcher:_FunctionCompiler", "_compile_core", "Compile a copy, to inspect a loaded signature."),
    Item("numba.core.dispatcher", "_dispatcher", "The C dispatcher's module."),
    Item("numba.core.types.abstract:Type", "_code", "The number by which that table knows a type.", checked=False),
    Item("numba.core.caching:Cache", "_enabled _cache_file _index_key", "Predict a hit in Numba's own cache."),
    Item("numba.core.caching:IndexDataCacheFile", "_load_index _data_path", "The same."),
    Item(_CFUNC, "_pyfunc _sig _compiler _targetdescr _cache _library", "What a `@cfunc` is made of."),
    Item(_DUFUNC, "_dispatcher _frozen _lower_me", "A lazy ufunc's kernels, and whether it takes more."),
    Item(_GUFUNC, "_num_args_match _get_ewise_dtypes", "Predict the loop that a dynamic gufunc would compile."),
    Item(_GUFUNC, "_get_function_type _get_signature", "The same; 0.60 renamed it.", checked=False),
    Item(_BUILDERS, "_BaseUFuncBuilder _identities", "Recognise a ufunc's builder, and capture its identity."),
    Item(f"{_BUILDERS}:UFuncBuilder", "_cres", "The loops that it has added."),
    Item("numba.stencils.stencil:StencilFunc", "_stencil_wrapper _targetctx", "Compile a stencil without calling it."),
    Item("numba.experimental.jitclass.base:JitClassType", "_ctor _ctor_sig", "A jitclass's constructor."),
    Item(_BOXING, "_cache_specialized_box _generate_method _generate_setter", "The functions behind its members."),
    Item("numba.experimental.structref", "_StructRefProxy__numba_ctor", "A proxy's constructor.", checked=False),
    Item(_TYPING, "_globals", "Find the class of a jitclass's type."),
    Item("numba.typed.typedlist", "_make_list _length _getitem _append", "Warm what a typed List needs from Python."),
    Item("numba.typed.typeddict", "_make_dict _length _getitem _setitem", "The same for a typed Dict."),
    Item("numba.core.options:DefaultOptions", "_dbg_optnone", "Keep variables in `inspect --debug`.", checked=False),
)

_STORE_NAMES = (
    Item("numba.core.compiler_machinery", "_pass_registry", "The one instance of a program's own pass may have state."),
    Item("numba.core.compiler_machinery:_pass_registry", "_registry", "The same."),
    Item(_DISPATCHER, "_clear", "Take a signature out of the C table again."),
    Item("numba.core.types.functions:Dispatcher", "_wr", "The function behind the type of a jitted function."),
    Item("numba.core.types.misc:DeferredType", "_define", "What a deferred type stands for."),
    Item("numba.core.types.abstract:Type", "_intern", "Rebuild an extension's type from a capture.", checked=False),
    Item("numba.core.types.abstract", "_type_reconstructor", "Rebuild a type whose name holds an address."),
    Item("numba.core.types.abstract:Literal", "_literal_type_cache", "A cache, left out of a key.", checked=False),
    Item("numba.core.typing.typeof", "_numba_type_", "How a class can give the type of its instances.", checked=False),
    Item("numba.core.extending", "_Intrinsic", "Recognise an `@intrinsic`."),
    Item("numba.core.extending:_Intrinsic", "_defn _ctor_kwargs", "Its code and its options."),
    Item(_TEMPLATES, "_overload_func _definition_func _attr", "The code behind a template.", checked=False),
    Item(_TEMPLATES, "_jit_options _strict _inline", "The options of an `@overload`, to capture it.", checked=False),
    Item(_TEMPLATES, "_impl_cache _compiled_overloads _inline_overloads _overload_cache", "Caches.", checked=False),
    Item(_TYPING, "_registries _lookup_global", "Find what extensions have registered."),
    Item(_TARGET, "_registries", "The same for lowerings."),
    Item("numba.core.datamodel.manager:DataModelManager", "_handlers", "The same for data models."),
    Item("numba.core.pythonapi", "_boxers _unboxers _reflectors", "The same for boxing."),
    Item("numba.core.registry:CPUTarget", "_toplevel_target_context", "Whether anything has been compiled yet."),
    Item("numba.core.config", "_EnvReloader", "The names of Numba's settings."),
    Item("numba.core.bytecode:FunctionIdentity", "_unique_ids", "Number symbols so that no two processes share one."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_final_module _finalized _ensure_finalized", "Read a library's symbols."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_compiled_object _get_compiled_object _object_caching_enabled", "Its code."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_get_module_for_linking _shared_module", "Its bitcode, which callers link."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_dynamic_globals", "Keep code with our names out of Numba's own cache."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_linking_libraries", "Loaded code has none."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_codegen _sentry_cache_disable_inspection", "Let loaded code be inspected."),
    Item(f"{_CODEGEN}:JITCodeLibrary", "_reload_init", "What Numba's cache must do before a load.", checked=False),
    Item(f"{_CODEGEN}:CPUCodegen", "_engine _rtlinker _tm", "The engine that code is linked into."),
    Item(f"{_CODEGEN}:JitEngine", "_defined_symbols _ee", "Add stored code, and say which symbols it defines."),
    Item(f"{_CODEGEN}:RuntimeLinker", "_defined", "The same, for recursive calls."),
    Item(_TARGET, "_defns _getattrs _setattrs _casts _get_constants", "Find a lowering again, to replay it."),
    Item(_TARGET, "_boundscheck", "Give a replay the switches of the compile."),
    Item("llvmlite.ir.builder:IRBuilder", "_in_try_block", "And its `try`.", checked=False),
    Item(_TEMPLATES, "_IntrinsicTemplate", "Recognise an intrinsic's typing."),
    Item(_DUFUNC, "_type_me", "A subclass may settle its loops there."),
    Item("numba.core.transforms", "_get_with_contextmanager _cfg_nodes_in_region", "Find the `objmode` blocks."),
    Item("numba.np.arraymath", "_HAVE_BLAS", "Whether SciPy imported."),
    Item("numba.np.ufunc_db", "_ufunc_db _fill_ufunc_db", "A table in which a program may replace code."),
    Item(_TEMPLATES, "_OverloadFunctionTemplate", "Recognise an `@overload`."),
    Item(f"{_TEMPLATES}:_OverloadFunctionTemplate", "_get_jit_decorator", "Jit its answer as Numba would."),
    Item("numba.core.pythonapi", "_Registry", "The class of the tables for boxing."),
    Item("numba.core.ir:Loc", "_get_path", "Spell a file in a warning as Numba does."),
    Item("numba.core.ir:FunctionIR", "_definitions _consts _reset_analysis_variables", "Rebuild a lifted loop."),
    Item("numba.core.runtime.nrtdynmod", "_disable_atomicity", "A switch that is in the key."),
    Item("numba.core.environment:Environment", "_memo", "The Python constants that loaded code refers to."),
    Item("numba.core.runtime", "_nrt_python", "Give the runtime's functions their symbols without compiling."),
    Item("numba.core.runtime.nrt:rtsys", "_init", "Whether Numba has done that itself."),
    Item("numba.core.typed_passes", "_reload_parfors", "The step that parallel code needs before it is loaded."),
    Item(_PARALLEL, "_launch_threads _is_initialized", "Start the thread pool when a compile would have, not before."),
    Item("numba.np.ufunc.wrappers", "_wrapper_info", "Hand Numba a loaded ufunc loop."),
)

_MODULES = {
    "numba.core": "The compiler, its settings, its types and its errors.",
    "numba.experimental.jitclass": "Recognise jitclasses, and the functions that Numba generates for them.",
    "numba.np": "Recognise and rebuild ufuncs, start the thread pool, and turn dtypes into types.",
    "numba.stencils": "Recognise stencils.",
}
# fmt: on

NUMBA = Inventory(
    {"events": _EVENT_PATCHES, "store": _STORE_PATCHES, "notes": _NOTE_PATCHES},
    {"events": _EVENT_NAMES, "store": _STORE_NAMES},
    _MODULES,
)
