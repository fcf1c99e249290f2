"""`@jit` and `@njit`."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING

import numba
from numba.core import compiler, errors, sigutils, types
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from jitwarm.cache.attempt import Attempt
from jitwarm.cache.plan import look_up
from jitwarm.core import faults, notes, origins
from jitwarm.core.backend import Recipe, Resolve, Verdict
from jitwarm.core.compiling import finish_warming, shared, taking_notes, thread
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request, Types
from jitwarm.fingerprint import extensions, keys
from jitwarm.numba_api import flags, unpickling
from jitwarm.store.chain import stores
from jitwarm.targets.base import AMBIGUOUS, NO_MATCH, rejected
from jitwarm.targets.cpu.base import CpuBackend
from jitwarm.targets.cpu.jit_request import (
    JitRequest,
    drop_all_offers,
    drop_offers,
    installed,
    is_offered,
    offers,
    options_of,
)

if TYPE_CHECKING:
    from jitwarm.core.protocols import CompileResult, Signature


def _compile(original: Original, dispatcher: Dispatcher, signature: object) -> object:
    args, return_type = sigutils.normalize_signature(signature)
    args = tuple(args)
    if (wait := shared.wait_for_worker) and not global_compiler_lock.is_locked():
        wait(JitRequest(dispatcher, args, return_type))  # `Attempt` would wait too, but with the compiler lock held
    with global_compiler_lock:
        if is_offered(dispatcher, args):
            del dispatcher.overloads[args]
        elif (result := dispatcher.overloads.get(args)) is not None and dispatcher._can_compile:
            _note_use(dispatcher, args)
            return result.entry_point
        if has_failed := (args, return_type) in dispatcher._compiler._failed_cache:
            _note_earlier_failure(dispatcher, args, return_type)
        if has_failed or not dispatcher._can_compile:
            with swapped(dispatcher, "_cache", NullCache()):
                return original(dispatcher, signature)
        attempt = Attempt(JitRequest(dispatcher, args, return_type), dispatcher._cache)
        try:
            with attempt, swapped(dispatcher, "_cache", attempt):
                return original(dispatcher, signature)
        except errors.TypingError as error:
            if attempt.step is not None:  # Numba remembers only the errors of its own compiles
                dispatcher._compiler._failed_cache[args, return_type] = error
            failed = attempt.request.flags, attempt.graph and attempt.graph.digest, attempt.notes
            vars(dispatcher._compiler).setdefault("jitwarm_failures", {})[args, return_type] = failed
            raise


def _note_earlier_failure(dispatcher: Dispatcher, args: Types, return_type: types.Type | None) -> None:
    """Numba raises a callee's error again without compiling. The caller then depends on all that the callee read."""
    if (taken := thread.notes) is None:
        return
    failures = vars(dispatcher._compiler).get("jitwarm_failures", {})
    inherited, key, its_notes = failures.get((args, return_type), (None, None, notes.Notes()))
    taken.absorb(its_notes)
    if not (request := JitRequest(dispatcher, args, return_type, inherited)).is_numbas_own:
        with taking_notes(None):
            if not key or look_up(request).key != key:
                taken.unstorable = f"its callee {request.label} failed to compile earlier, with other values"


def _note_use(dispatcher: Dispatcher, args: Types) -> None:
    taken = thread.notes
    if taken is not None and (id(dispatcher), args) not in taken.uses and args in dispatcher.overloads:
        request = JitRequest(dispatcher, args)
        provenance = notes.provenance_of(request, dispatcher.overloads[args])
        if provenance is not None and not dispatcher._can_compile:
            request.flags = provenance.flags  # a function with explicit signatures inherits no caller's flags
        taken.use(request, provenance)


def _chosen(original: Original, dispatcher: Dispatcher, signature: object) -> object:
    """Numba has picked one of a function's signatures, for a jitted caller or as a first-class function."""
    args = tuple(sigutils.normalize_signature(signature)[0])
    if is_offered(dispatcher, args):
        dispatcher.compile(args)
    result = dispatcher.overloads.get(args) if thread.in_pycc else None
    if result and hasattr(result.library, "jitwarm_provenance"):
        return _for_pycc(original, dispatcher, signature, result)
    found = original(dispatcher, signature)
    _note_use(dispatcher, args)
    takes_a_function = any(isinstance(arg, types.Dispatcher | types.FunctionType) for arg in args)
    if thread.notes and takes_a_function and dispatcher._can_compile and not origins.is_toolchain(dispatcher.py_func):
        from jitwarm.fingerprint.dependencies import FunctionTypeSignatures, note

        note(FunctionTypeSignatures(types.Dispatcher(dispatcher)))
    return found


def _as_first_class(original: Original, dispatcher: Dispatcher, signature: Signature) -> object:
    if is_offered(dispatcher, args := tuple(signature.args)):
        del dispatcher.overloads[args]  # let Numba compile the signature, perhaps with a declared return type
    return _chosen(original, dispatcher, signature)


def _for_pycc(original: Original, dispatcher: Dispatcher, signature: object, result: CompileResult) -> object:
    """Code made with the store on has symbols that only jitwarm can bind, so a `pycc` module gets a plain copy."""
    args = tuple(result.signature.args)
    if not hasattr(result.library, "jitwarm_plain_copy"):
        with flags.inheriting(result.library.jitwarm_provenance.flags):  # type: ignore[attr-defined]
            vars(result.library)["jitwarm_plain_copy"] = dispatcher._compiler._compile_core(
                args, result.signature.return_type
            )
    with swapped(dispatcher, "overloads", {args: vars(result.library)["jitwarm_plain_copy"]}):
        return original(dispatcher, signature)


def _with_listed_signatures(plain: property) -> property:
    def get(dispatcher: Dispatcher) -> object:
        if not thread.open:
            finish_warming(dispatcher._compiler.py_func)
        return plain.__get__(dispatcher)

    return property(get, doc=plain.__doc__)


def _settle(dispatcher: Dispatcher) -> None:
    for args in offers(dispatcher):
        dispatcher.compile(args)


def _disable_compile(original: Original, dispatcher: Dispatcher, *args: object, **kwargs: object) -> None:
    # From now on Numba converts arguments to fit any signature, so drop signatures that the program never asked for.
    finish_warming(dispatcher._compiler.py_func)
    if installed(dispatcher):
        drop_offers(dispatcher)
    else:
        _settle(dispatcher)
    original(dispatcher, *args, **kwargs)


def _recompile(original: Original, dispatcher: Dispatcher) -> None:
    drop_offers(dispatcher)  # or Numba would compile the offered signatures now, with the current globals
    original(dispatcher)


def _precise(original: Original, function_type: types.UndefinedFunctionType) -> types.FunctionType:
    # A variable that may hold either of two lazy functions gets the type of the first signature that they have.
    for dispatcher in function_type.dispatchers:
        drop_offers(dispatcher)
    for dispatcher in sorted(function_type.dispatchers, key=origins.label) if thread.notes else ():
        from jitwarm.fingerprint.dependencies import FirstSignature, note

        note(FirstSignature(types.Dispatcher(dispatcher)))
    return original(function_type)


def enable_caching(original: Original, owner: object) -> None:
    """Numba raises if `cache=True` finds no folder to cache in. With the store on, no folder is needed."""
    try:
        original(owner)
    except (RuntimeError, OSError) as error:
        faults.expected(error)
        if stores.main is None or not stores.serves(origins.label(owner)):
            raise


def rejit(function: FunctionType, *, signatures: tuple[Signature | Types, ...] = (), **options: object) -> Dispatcher:
    return numba.jit(list(signatures) or None, **options)(function)


class Jit(CpuBackend):
    def owns(self, thing: object) -> bool:
        return isinstance(thing, Dispatcher)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(Dispatcher, "compile", _compile)
        unpickling.hook(patches)

    def hook_store(self, patches: Patches) -> None:
        patches.wrap(Dispatcher, "get_overload", _chosen)
        patches.wrap(Dispatcher, "get_compile_result", _as_first_class)
        patches.wrap(Dispatcher, "disable_compile", _disable_compile)
        patches.wrap(Dispatcher, "recompile", _recompile)
        patches.wrap(types.UndefinedFunctionType, "get_precise", _precise)
        patches.wrap(Dispatcher, "enable_caching", enable_caching)
        for name in ("signatures", "nopython_signatures"):
            patches.set(Dispatcher, name, _with_listed_signatures(getattr(Dispatcher, name)))
        patches.on_restore(drop_all_offers)

    def quick_test(self, thing: Dispatcher) -> Callable[..., object]:
        from jitwarm.targets.cpu.predictor import Predictor

        return Predictor(thing, list(installed(thing)))

    def predict(self, thing: Dispatcher, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        from jitwarm.targets.cpu.predictor import Predictor, type_of

        predictor = Predictor(thing, list(installed(thing)))
        try:
            found = predictor(*args, **kwargs)
            if found:
                return Verdict("ready", JitRequest(thing, predictor.signatures[int(found)]))
            request = JitRequest(thing, tuple(map(type_of, found)))
        except Exception as error:
            faults.expected(error)
            return rejected(error)
        if not thing._can_compile:
            return _converted(request)
        if request.existing() is not None:
            return Verdict("ready", request)
        if (request.args, None) in thing._compiler._failed_cache:
            return Verdict("error", request, Reason("this signature has already failed to compile", "failed-before"))
        return Verdict("compile", request, values=tuple(found))

    def requests(self, thing: Dispatcher, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import expand
        from jitwarm.targets.cpu.containers import helpers_for

        found: list[Request] = []
        for args, _ in expand(text, thing.py_func, also_contiguous=thing._can_compile, resolve=resolve):
            found.append(JitRequest(thing, args))
            # A call passes a plain value first, and the compiler answers that it wants a literal.
            if thing._can_compile and (plain := tuple(map(_unliteral, args))) != args:
                found.append(JitRequest(thing, plain))
                found[-1].optional = True
        return found if origins.is_toolchain(thing.py_func) else found + helpers_for(found[0].args)

    def present(self, thing: Dispatcher) -> list[Request]:
        return [JitRequest(thing, args) for args in list(thing.overloads)]

    def own_requests(self, thing: Dispatcher) -> list[Request]:
        return [] if thing._can_compile else [JitRequest(thing, args) for args in thing.overloads]

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        dispatcher = node.subject
        function, how = dispatcher._compiler.py_func, dispatcher._compiler
        node.has_own_pipeline = how.pipeline_class is not compiler.Compiler
        object_mode = bool(how.targetoptions.get("forceobj"))
        reader.function(node, function, object_mode=object_mode and not node.has_own_pipeline)
        if inspect.isgeneratorfunction(function):
            keys.remembered.generators.setdefault(function, weakref.WeakSet()).add(dispatcher)
        if dispatcher.py_func is not function:  # Numba inlines `py_func`, but compiles `function`
            reader.fact(node, "wrapped function", dispatcher.py_func, False)
        if defaults := [each.default for each in how.pysig.parameters.values() if each.default is not each.empty]:
            reader.fact(node, "defaults as it was jitted", defaults, False)
        reader.fact(node, "options", sorted(options_of(dispatcher).items()), True)
        lifts_loops = object_mode and how.targetoptions.get("looplift", True)
        if lifts_loops or how.targetoptions.get("debug", numba.config.DEBUGINFO_DEFAULT):
            reader.lines(node, function)
        if node.has_own_pipeline or not origins.is_toolchain(type(how)):
            reader.fact(node, "pipeline", (type(how), how.pipeline_class), True)
        node.needs_proof = "pipeline" in node.facts or callable(how.targetoptions.get("inline"))
        # If a subclass types its own calls, a load repeats that typing, so the key needs no signatures.
        if not dispatcher._can_compile and not extensions.own_typing_of(dispatcher):
            signatures = [(result.signature.return_type, args) for args, result in dispatcher.overloads.items()]
            reader.fact(node, "signatures", signatures, False)

    def recipe(self, thing: Dispatcher) -> tuple[FunctionType, Recipe]:
        options = options_of(thing)
        if thing._compiler.pipeline_class is not compiler.Compiler:
            options["pipeline_class"] = thing._compiler.pipeline_class
        if not thing._can_compile:
            results = thing.overloads.values()
            options["signatures"] = tuple(
                r.signature if _has_return_type(thing, r) else r.signature.args for r in results
            )
        return thing.py_func, Recipe(rejit, options)


def _has_return_type(dispatcher: Dispatcher, result: CompileResult) -> bool:
    provenance = getattr(result.library, "jitwarm_provenance", None)
    return provenance is None or provenance.return_type is not None


def _unliteral(arg: types.Type) -> types.Type:
    return arg.literal_type if isinstance(arg, types.Literal) else arg


def _converted(request: JitRequest) -> Verdict:
    """A function with explicit signatures never compiles: it converts the arguments to one of them, or raises."""
    dispatcher = request.owner
    results = list(dispatcher.overloads.values())
    ratings = [(_conversions(dispatcher, request.args, result.signature.args), n) for n, result in enumerate(results)]
    fitting = sorted((rating, number) for rating, number in ratings if rating is not None)
    if len(fitting) > 1 and fitting[0][0] == fitting[1][0]:
        return Verdict("error", request, AMBIGUOUS)
    chosen = results[fitting[0][1]] if fitting else next((result for result in results if result.objectmode), None)
    if chosen is not None:
        return Verdict("ready", request, chosen=tuple(chosen.signature.args))
    return Verdict("error", request, NO_MATCH)


def _conversions(dispatcher: Dispatcher, given: Types, wanted: Types) -> tuple[int, ...] | None:
    """Numba prefers fewer unsafe conversions, then fewer safe ones, then fewer promotions."""
    names = []
    for actual, formal in zip(given, wanted, strict=True):
        if isinstance(actual, types.Dispatcher) and isinstance(formal, types.FunctionType):
            names.append("safe")  # `can_convert` would compile the function that is passed
            continue
        try:
            conversion = dispatcher.typingctx.can_convert(actual, formal)
        except errors.NumbaError:
            return None
        if conversion is None:
            return None
        names.append(conversion.name)
    return tuple(names.count(name) for name in ("unsafe", "safe", "promote"))


BACKEND = Jit()
