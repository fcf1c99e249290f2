"""`@jit` and `@njit`."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numba
from numba.core import compiler, errors, sigutils, types
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

from jitwarm.backends import flags, notes, registry, seam, stores, unpickling
from jitwarm.backends.base import Backend, Flags, Recipe, Request, Resolve, Types, Verdict
from jitwarm.backends.patches import Patches, swapped
from jitwarm.backends.twin import Twin, type_of
from jitwarm.reasons import Reason
from jitwarm.store import origins

if TYPE_CHECKING:
    from jitwarm.backends.keys import Reader
    from jitwarm.store.graph import Node

# Results that `warm` has put among a function's signatures but not in its C table. The first call of each still comes
# to the seam, which checks that the globals and callees are what they were, and only then installs it.
_offered: weakref.WeakKeyDictionary[Any, dict[Types, Any]] = weakref.WeakKeyDictionary()


def _is_offered(dispatcher: Any, args: Types) -> bool:
    result = _offered.get(dispatcher, {}).get(args)
    return result is not None and dispatcher.overloads.get(args) is result


def installed(dispatcher: Any) -> dict[Types, Any]:
    return {args: result for args, result in list(dispatcher.overloads.items()) if not _is_offered(dispatcher, args)}


class JitRequest(Request):
    kind = "jit"

    @functools.cached_property
    def _member(self) -> tuple[str, Types] | None:
        from jitwarm.backends.jitclass import member_of_class

        return member_of_class(self.function, self.args)

    @functools.cached_property
    def label(self) -> str:
        return self._member[0] if self._member else origins.label(self.function)

    @property
    def shown_args(self) -> Types:
        return self._member[1] if self._member else self.args

    @property
    def unstorable(self) -> str:  # type: ignore[override]
        return "" if self.owner.targetdescr is cpu_target else "it is compiled for a target that jitwarm does not know"

    def current_flags(self) -> Flags:
        return flags.effective(self.owner.targetdescr, self.owner.targetoptions)

    def options(self) -> dict[str, Any]:
        return _options(self.owner)

    def ready(self) -> list[Types]:
        return list(self.owner.overloads)

    def existing(self) -> Any:
        return None if _is_offered(self.owner, self.args) else self.owner.overloads.get(self.args)

    def in_numbas_cache(self) -> bool:
        return in_cache(self.owner._cache, self.args)

    def run(self) -> None:
        if not self.owner._can_compile:
            signatures = ", ".join(JitRequest(self.owner, args).signature for args in self.owner.overloads)
            raise TypeError(f"it was given explicit signatures and compiles no others: {signatures}")
        self.owner.compile(self.args if self.return_type is None else self.return_type(*self.args))

    def offer(self, result: Any) -> None:
        if self.owner._can_compile and not result.objectmode and self.args not in self.owner.overloads:
            _offered.setdefault(self.owner, {})[self.args] = self.owner.overloads[self.args] = result

    def withdraw(self) -> bool:
        if not self.owner._can_compile or self.args not in self.owner.overloads:
            return False
        del self.owner.overloads[self.args]
        registry.quick_tests.pop(id(self.owner), None)
        self.owner._clear()
        for args, result in installed(self.owner).items():
            self.owner._insert([arg._code for arg in args], result.entry_point, result.objectmode)
        return True


def in_cache(cache: Any, signature: Any) -> bool:
    """Whether Numba's own cache would serve this signature. Loads no code."""
    if not getattr(cache, "_enabled", False):
        return False
    with suppress(Exception):
        name = cache._cache_file._load_index().get(cache._index_key(signature, cpu_target.target_context.codegen()))
        with open(cache._cache_file._data_path(name), "rb"):
            return True
    return False


def _options(dispatcher: Any) -> dict[str, Any]:
    options = {name: value for name, value in dispatcher.targetoptions.items() if value is not None}
    return options | ({"locals": flags.declared_locals(dispatcher.locals)} if dispatcher.locals else {})


def _compile(original: Any, dispatcher: Any, signature: Any) -> Any:
    args, return_type = sigutils.normalize_signature(signature)
    args = tuple(args)
    if (wait := stores.before_compile) and not global_compiler_lock.is_locked():
        wait(JitRequest(dispatcher, args, return_type))  # the seam would too, but holding up every other thread
    with global_compiler_lock:
        if _is_offered(dispatcher, args):
            del dispatcher.overloads[args], _offered[dispatcher][args]
        elif (result := dispatcher.overloads.get(args)) is not None and dispatcher._can_compile:
            _note_use(dispatcher, args)
            return result.entry_point
        if not dispatcher._can_compile or (args, return_type) in dispatcher._compiler._failed_cache:
            with swapped(dispatcher, "_cache", NullCache()):
                return original(dispatcher, signature)
        attempt = seam.Attempt(JitRequest(dispatcher, args, return_type), dispatcher._cache)
        with attempt, swapped(dispatcher, "_cache", attempt):
            return original(dispatcher, signature)


def _note_use(dispatcher: Any, args: Types) -> None:
    taken = notes.thread.notes
    if taken is not None and (id(dispatcher), args) not in taken.uses and args in dispatcher.overloads:
        request = JitRequest(dispatcher, args)
        build = notes.build_of(request, dispatcher.overloads[args])
        if build is not None and not dispatcher._can_compile:
            request.flags = build.flags  # no caller has a say in an eager function's flags
        taken.use(request, build)


def _chosen(original: Any, dispatcher: Any, signature: Any) -> Any:
    """Numba has picked one of a function's signatures, for a jitted caller or as a first-class function."""
    args = tuple(sigutils.normalize_signature(signature)[0])
    if _is_offered(dispatcher, args):
        dispatcher.compile(args)
    found = original(dispatcher, signature)
    _note_use(dispatcher, args)
    return found


def _settle(dispatcher: Any) -> None:
    for args in list(_offered.get(dispatcher, ())):
        if _is_offered(dispatcher, args):
            dispatcher.compile(args)


def _disable_compile(original: Any, dispatcher: Any, *args: Any, **kwargs: Any) -> None:
    # From here on Numba converts arguments to fit any signature, so one that the program never asked for must go.
    if installed(dispatcher):
        drop_offers(dispatcher)
    else:
        _settle(dispatcher)
    original(dispatcher, *args, **kwargs)


def _recompile(original: Any, dispatcher: Any) -> None:
    drop_offers(dispatcher)  # or they would be compiled now, with the globals of this moment
    original(dispatcher)


def _precise(original: Any, function_type: Any) -> Any:
    # A variable that may hold either of two lazy functions gets the type of the first signature that they have.
    for dispatcher in function_type.dispatchers:
        drop_offers(dispatcher)
    return original(function_type)


def drop_offers(dispatcher: Any) -> None:
    for args in list(_offered.get(dispatcher, ())):
        if _is_offered(dispatcher, args):
            del dispatcher.overloads[args]
    _offered.pop(dispatcher, None)


def _drop_all_offers() -> None:
    for dispatcher in list(_offered):
        drop_offers(dispatcher)


def enable_caching(original: Any, owner: Any) -> None:
    """Numba raises where it has no folder to cache in. With the store on it needs none."""
    try:
        original(owner)
    except (RuntimeError, OSError):
        if stores.main is None:
            raise


def rejit(function: FunctionType, *, signatures: tuple[Any, ...] = (), **options: Any) -> Any:
    return numba.jit(list(signatures) or None, **options)(function)


class Jit(Backend):
    def owns(self, thing: Any) -> bool:
        return isinstance(thing, Dispatcher)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(Dispatcher, "compile", _compile)
        unpickling.hook(patches)

    def hook_store(self, patches: Patches) -> None:
        patches.wrap(Dispatcher, "get_overload", _chosen)
        patches.wrap(Dispatcher, "get_compile_result", _chosen)
        patches.wrap(Dispatcher, "disable_compile", _disable_compile)
        patches.wrap(Dispatcher, "recompile", _recompile)
        patches.wrap(types.UndefinedFunctionType, "get_precise", _precise)
        patches.wrap(Dispatcher, "enable_caching", enable_caching)
        patches.on_restore(_drop_all_offers)

    def quick_test(self, thing: Any) -> Callable[..., Any]:
        return Twin(thing, list(installed(thing)))

    def predict(self, thing: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
        twin = Twin(thing, list(installed(thing)))
        try:
            found = twin(*args, **kwargs)
            if found:
                return Verdict("ready", JitRequest(thing, twin.signatures[int(found)]))
            request = JitRequest(thing, tuple(map(type_of, found)))
        except Exception as error:
            return Verdict("error", reason=Reason(f"Numba rejects the arguments: {error}", "bad-arguments"))
        if not thing._can_compile:
            return _converted(request)
        if request.existing() is not None:
            return Verdict("ready", request)
        if (request.args, None) in thing._compiler._failed_cache:
            return Verdict("error", request, Reason("this signature has already failed to compile", "failed-before"))
        return Verdict("compile", request, values=tuple(found))

    def requests(self, thing: Any, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.backends.containers import helpers_for
        from jitwarm.signature.build import expand

        found: list[Request] = []
        for args, _ in expand(text, thing.py_func, twin=thing._can_compile, resolve=resolve):
            found.append(JitRequest(thing, args))
            # A call passes a plain value first, and the compiler answers that it wants a literal.
            if thing._can_compile and (plain := tuple(map(_unliteral, args))) != args:
                found.append(JitRequest(thing, plain))
                found[-1].optional = True
        return found if origins.is_versioned(thing.py_func) else found + helpers_for(found[0].args)

    def present(self, thing: Any) -> list[Request]:
        return [JitRequest(thing, args) for args in list(thing.overloads)]

    def own_requests(self, thing: Any) -> list[Request]:
        return [] if thing._can_compile else [JitRequest(thing, args) for args in thing.overloads]

    def fingerprint(self, reader: Reader, node: Node) -> None:
        dispatcher = node.subject
        reader.function(node, dispatcher.py_func)
        reader.fact(node, "options", sorted(_options(dispatcher).items()), True)
        if dispatcher.targetoptions.get("debug", numba.config.DEBUGINFO_DEFAULT):
            reader.lines(node, dispatcher.py_func)
        if dispatcher._compiler.pipeline_class is not compiler.Compiler or type(dispatcher).__name__ != "CPUDispatcher":
            reader.fact(node, "pipeline", (type(dispatcher), dispatcher._compiler.pipeline_class), True)
        if not dispatcher._can_compile:
            reader.fact(
                node, "signatures", [(r.signature.return_type, a) for a, r in dispatcher.overloads.items()], False
            )

    def recipe(self, thing: Any) -> tuple[FunctionType, Recipe]:
        options = _options(thing)
        if thing._compiler.pipeline_class is not compiler.Compiler:
            options["pipeline_class"] = thing._compiler.pipeline_class
        if not thing._can_compile:
            results = thing.overloads.values()
            options["signatures"] = tuple(
                r.signature if _has_return_type(thing, r) else r.signature.args for r in results
            )
        return thing.py_func, Recipe(rejit, options)


def _has_return_type(dispatcher: Any, result: Any) -> bool:
    build = getattr(result.library, "jitwarm_build", None)
    return build is None or build.return_type is not None


def _unliteral(arg: Any) -> Any:
    return arg.literal_type if isinstance(arg, types.Literal) else arg


def _converted(request: JitRequest) -> Verdict:
    """A function with explicit signatures never compiles: it converts the arguments to one of them, or raises."""
    dispatcher = request.owner
    results = list(dispatcher.overloads.values())
    ratings = [(_conversions(dispatcher, request.args, result.signature.args), n) for n, result in enumerate(results)]
    fitting = sorted((rating, number) for rating, number in ratings if rating is not None)
    if len(fitting) > 1 and fitting[0][0] == fitting[1][0]:
        return Verdict("error", request, Reason("two of its explicit signatures fit equally well", "ambiguous"))
    chosen = results[fitting[0][1]] if fitting else next((result for result in results if result.objectmode), None)
    if chosen is not None:
        return Verdict("ready", request, chosen=tuple(chosen.signature.args))
    return Verdict("error", request, Reason("none of its explicit signatures takes these arguments", "no-match"))


def _conversions(dispatcher: Any, given: Types, wanted: Types) -> tuple[int, ...] | None:
    """Numba prefers fewer unsafe conversions, then fewer safe ones, then fewer promotions."""
    names = []
    for actual, formal in zip(given, wanted, strict=True):
        if isinstance(actual, types.Dispatcher) and isinstance(formal, types.FunctionType):
            names.append("safe")  # to ask Numba would compile the argument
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
