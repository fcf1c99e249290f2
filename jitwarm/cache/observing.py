"""The hooks that fill a compile's notes: what it asked of the registries, and which internal routines it linked.

The CUDA back end uses some of these hooks too, and passes them its own copies of Numba's classes.
"""

from __future__ import annotations

import inspect
import re
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from numba.core import config, cpu_options, sigutils, types
from numba.core.base import BaseContext
from numba.core.codegen import CPUCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.core.typing.context import BaseContext as TypingContext
from numba.np.ufunc import parallel

from jitwarm.cache import helpers
from jitwarm.core import origins
from jitwarm.core.compiling import shared, taking_notes, thread, top_level_label
from jitwarm.core.digests import digest
from jitwarm.core.notes import Notes, RoutineFastmath
from jitwarm.core.patches import Original, Patches
from jitwarm.fingerprint import answers, extensions
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.dependencies import Globals, ModuleAttribute, NumbaState, note
from jitwarm.fingerprint.keys import ADDRESS, Reader
from jitwarm.linking.pickling import plain_pickle
from jitwarm.numba_api import flags

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from llvmlite import ir
    from numba.core.codegen import CodeLibrary
    from numba.core.compiler import CompileResult
    from numba.core.typing.templates import Signature

    from jitwarm.core.protocols import KeywordTypes

_ARITHMETIC = ("binop", "inplace_binop", "unary", "call", "arrayexpr")


def hook(patches: Patches) -> None:
    patches.wrap(types.BaseFunction, "get_call_type", _call_type)
    hook_questions(patches, TypingContext, BaseContext)
    patches.wrap(templates._OverloadFunctionTemplate, "_get_impl", answers.note)
    patches.wrap(TypingContext, "resolve_module_constants", _module_attribute)
    patches.wrap(sigutils, "_parse_signature_string", _type_by_name)
    patches.wrap(BaseContext, "compile_subroutine", _subroutine)
    patches.wrap(CPUCodeLibrary, "add_linking_library", _link)
    if "_toplevel_target_context" in vars(cpu_target):
        for key, result in cpu_target.target_context.cached_internal_func.items():
            if _depends_on_fastmath(result):
                name = _routine_name(getattr(inspect.getmodule(key[0]), "__name__", None), *key)
                shared.routine_fastmath.setdefault(name, (flags.fastmath_of(result.target_context), ""))


def hook_questions(patches: Patches, typing_context: type, target_context: type) -> None:
    patches.wrap(typing_context, "_resolve_builtin_function_type", _builtin_call_type)
    patches.wrap(typing_context, "find_matching_getattr_template", _attribute)
    patches.wrap(typing_context, "resolve_setattr", _attribute)
    patches.wrap(typing_context, "resolve_value_type", _value_type)
    patches.wrap(target_context, "get_function", _lowering)


def _module_attribute(
    original: Original, context: TypingContext, module_type: types.Module, name: str
) -> types.Type | None:
    """Note the attribute. The walk sees `module.name`, but not `getattr(module, NAME)` or a module in a variable."""
    module, request = module_type.pymod, thread.open[-1] if thread.open else None
    if thread.notes is not None and request and request.graph and (id(module), name) not in request.graph.attributes:
        numbas_code = request.request.is_numbas_own or thread.notes is not request.notes
        numbas_code = numbas_code and module_type not in request.request.args  # Numba's `getattr` is passed a module
        if not origins.is_toolchain(module) or module is config or not (numbas_code or _is_code(module, name)):
            note(ModuleAttribute(module, (name,)))
    return original(context, module_type, name)


def _type_by_name(original: Original, text: str) -> object:
    """`objmode(y="name")` looks the name up in `numba.types`, where a program may put types of its own."""
    parsed = original(text)
    for name in re.findall(r"[^\W\d]\w*", text) if thread.notes is not None else ():
        if isinstance(vars(types).get(name), types.Type):
            note(ModuleAttribute(types, (name,)))
    return parsed


def _is_code(module: ModuleType, name: str) -> bool:
    """Whether the attribute is a function, class or module that the toolchain's version covers."""
    value = vars(module).get(name)
    return getattr(value, "__name__", "").rpartition(".")[2] == name and origins.is_toolchain(value)


def _ask(key: object, args: Sequence[object], kwargs: KeywordTypes) -> None:
    if (taken := thread.notes) is not None and (name := extensions.question(key)):
        kwargs = dict(kwargs)
        pickles = tuple(map(plain_pickle, (*args, *kwargs.values())))
        if key is parallel.set_num_threads or key is parallel.snt_check:  # their code holds this process's thread limit
            note(NumbaState(config.__name__, "NUMBA_NUM_THREADS"))
        taken.asked.add(name)
        taken.queries.add((name, None if None in pickles else pickles, tuple(kwargs)))  # type: ignore[arg-type]


def _value_type(original: Original, self: TypingContext, value: object) -> types.Type:
    """Note a function that has no registration: Numba rejects such a function here, before it types any call."""
    try:
        return original(self, value)
    except Exception:
        if (taken := thread.notes) is not None and callable(value) and (name := extensions.question(value)):
            taken.asked.add(name)
            taken.queries.add((name, None, ()))
        raise


def _call_type(
    original: Original, self: types.BaseFunction, context: TypingContext, args: Sequence[object], kws: KeywordTypes
) -> Signature | None:
    _ask(self.typing_key, args, kws)
    return original(self, context, args, kws)


def _builtin_call_type(
    original: Original, self: TypingContext, func: object, args: Sequence[object], kws: KeywordTypes
) -> Signature | None:
    _ask(func, args, kws)
    return original(self, func, args, kws)


def _attribute(original: Original, self: TypingContext, *args: Any, **kwargs: Any) -> object:
    if (taken := thread.notes) is not None:
        taken.asked.add(extensions.attribute_question(kwargs.get("attr") or args[1]))
    return original(self, *args, **kwargs)


def _lowering(original: Original, self: BaseContext, fn: object, sig: Signature, **kwargs: object) -> object:
    if (taken := thread.notes) is not None and (name := extensions.question(getattr(fn, "typing_key", fn))):
        taken.asked.add(name)
    return original(self, fn, sig, **kwargs)


def _link(original: Original, self: CPUCodeLibrary, library: CodeLibrary) -> object:
    """Note a linked helper. An intrinsic is typed once per process, so later compiles see its helpers only here."""
    provenance = getattr(library, "jitwarm_provenance", None)
    if provenance and (taken := thread.notes) and (provenance.kind.kind, provenance.kind.target) == ("jit", "cpu"):
        if (request := provenance.request()) is not None:
            taken.use(request, provenance)
        else:
            taken.absorb(provenance.notes)
    return original(self, library)


def _subroutine(
    original: Original,
    context: BaseContext,
    builder: ir.IRBuilder,
    impl: FunctionType,
    sig: Signature,
    *args: Any,
    **kwargs: Any,
) -> CompileResult:
    def compile_with(function: FunctionType, fastmath: tuple[str, ...] | None) -> CompileResult:
        chosen = context if fastmath is None else context.subtarget(fastmath=cpu_options.FastMathOptions(set(fastmath)))
        return original(chosen, builder, function, sig, *args, **kwargs)

    if thread.notes is None or context.codegen() is not cpu_target.target_context.codegen():
        return compile_with(impl, None)
    return note_routine(compile_with, context, impl, sig, kwargs.get("caching", args[2] if len(args) > 2 else True))


def note_routine(
    compile_with: Callable[[FunctionType, tuple[str, ...] | None], CompileResult],
    context: BaseContext,
    impl: FunctionType,
    sig: Signature,
    cached: bool,
    *target: str,
) -> CompileResult:
    """Compile an internal routine and note it. `compile_with` takes the routine and a `fastmath` (None inherits)."""
    taken = thread.notes
    assert taken is not None
    cells = [cell.cell_contents for cell in impl.__closure__ or ()]
    name = _routine_name(origins.home(impl), impl.__code__, sig, type(context.error_model), *cells, *target)
    asked = flags.fastmath_of(context)
    # If loaded code needed the routine first, plain Numba would have compiled it with that code's `fastmath`.
    fixed = shared.routine_fastmath[name][0] if cached and name in shared.routine_fastmath else asked
    known = len(context.cached_internal_func)
    inner = Notes()
    with taking_notes(inner), helpers.as_first_needed(name):
        if not origins.is_toolchain(impl):
            impl = with_first_globals(impl, name if cached else "", inner)
        result = compile_with(impl, None if fixed == asked else fixed)
        if not hasattr(result.library, "jitwarm_notes"):
            inner.unobserved |= cached and len(context.cached_internal_func) == known
            nested = any(isinstance(use, RoutineFastmath) for use in inner.uses.values())
            result.library.jitwarm_notes = inner, nested or _depends_on_fastmath(result)
            if cached and thread.open:
                helpers.made(name, inner, Reader().toolchain_of(thread.open[-1].request))
    now, (inner, sensitive) = inner, result.library.jitwarm_notes
    if any(inner.dependencies.get(each, node).digest != node.digest for each, node in now.dependencies.items()):
        taken.unstorable = (
            f"what {origins.label(impl)} reads has changed since it was compiled; set it before the first call"
        )
    if cached and sensitive:
        actual = flags.fastmath_of(result.target_context)
        shared.routine_fastmath.setdefault(name, (actual, top_level_label()))
        taken.uses.setdefault(name, RoutineFastmath(name, asked, actual))
    taken.absorb(inner)
    return result


def with_first_globals(routine: FunctionType, name: str, notes: Notes) -> FunctionType:
    """If loaded code needed the routine first, plain Numba would have compiled it with the globals of that moment."""
    note(dependency := Globals.of(routine, routine=name))
    now = notes.dependencies[dependency]
    if not name or shared.first_readings.setdefault(dependency, now).digest == now.digest:
        return routine
    notes.unstorable = f"what {now.label} reads has changed since it was first needed; set it before the first call"
    namespace = routine.__globals__ | shared.routine_globals.get(name, {})
    return FunctionType(routine.__code__, namespace, routine.__name__, routine.__defaults__, routine.__closure__)


def _routine_name(module: str | None, code: CodeType, signature: Signature, error_model: type, *cells: object) -> str:
    texts = [origins.label(cell) if callable(cell) and hasattr(cell, "__name__") else repr(cell) for cell in cells]
    if not origins.is_toolchain_module(module):  # the same code elsewhere has other globals
        texts += origins.module_name(module), getattr(code, "co_qualname", str(code.co_firstlineno))
    details = ADDRESS.sub("", f"{signature} {error_model.__name__} {texts}")
    return f"{code.co_name} {digest(reads(code).digest, details)[:12]}"


def _depends_on_fastmath(result: CompileResult) -> bool:
    """Whether `fastmath` could change what a routine computes."""
    calls = (result.fndesc.calltypes or {}).items()
    return any(
        getattr(expression, "op", None) in _ARITHMETIC and any(map(_holds_floats, (call.return_type, *call.args)))
        for expression, call in calls
        if call is not None
    )


def _holds_floats(numba_type: types.Type) -> bool:
    if isinstance(numba_type, types.Float | types.Complex):
        return True
    parts = getattr(numba_type, "types", None) or [getattr(numba_type, name, None) for name in ("dtype", "type")]
    return any(isinstance(part, types.Type) and part is not numba_type and _holds_floats(part) for part in parts)
