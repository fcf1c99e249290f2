"""`@vectorize` and `@guvectorize`, for the CPU and its thread pool.

Each loop is a kernel, which the compiler makes, inside a wrapper (see `ufunc_wrappers`). The owner of a request is the
object that loops are added to: a `DUFunc`, or the builder behind any other ufunc.
"""

from __future__ import annotations

import gc
import inspect
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

import numba
import numpy as np
from numba.core import sigutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.np import numpy_support
from numba.np.ufunc import parallel, ufuncbuilder
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitwarm.cache.attempt import Attempt
from jitwarm.core import faults, notes, origins
from jitwarm.core.backend import Recipe, Resolve, Verdict
from jitwarm.core.compiling import thread
from jitwarm.core.errors import SignatureError
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches, swapped
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Flags, Request, Types
from jitwarm.fingerprint import extensions
from jitwarm.numba_api import compat, flags
from jitwarm.targets.base import rejected
from jitwarm.targets.cpu.base import CpuBackend, CpuRequest
from jitwarm.targets.cpu.jit import enable_caching
from jitwarm.targets.cpu.jit_request import in_cache

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numba.core.compiler import CompileResult
    from numba.core.typing import Signature

    from jitwarm.core.patches import Original

    _Owner: TypeAlias = DUFunc | ufuncbuilder._BaseUFuncBuilder
    _Ufunc: TypeAlias = _Owner | GUFunc | np.ufunc

_Builder = ufuncbuilder._BaseUFuncBuilder
_EXPLICIT = Reason("it was given explicit signatures and compiles no others", "eager")
_CAST = Reason("NumPy casts the arguments safely to a ready loop", "cast")


def _kernels(owner: _Owner) -> ufuncbuilder.UFuncDispatcher:
    """The dispatcher that compiles and keeps the kernel of each loop."""
    return owner._dispatcher if isinstance(owner, DUFunc) else owner.nb_func


def _options(owner: _Owner) -> dict[str, object]:
    kernels = _kernels(owner)
    merged = {**kernels.targetoptions, **getattr(owner, "targetoptions", {})}
    return {name: value for name, value in merged.items() if value is not None}


def _is_parallel(owner: _Owner) -> bool:
    return isinstance(owner, parallel.ParallelUFuncBuilder | parallel.ParallelGUFuncBuilder)


def _identity(owner: _Owner) -> object:
    """The `identity` option, as the decorator took it."""
    if isinstance(owner, DUFunc):
        return "reorderable" if owner.identity is None and compat.is_reorderable(owner) else owner.identity
    return {code: name for name, code in ufuncbuilder._identities.items()}[owner.identity]


class LoopRequest(CpuRequest):
    @property
    def kind(self) -> str:  # type: ignore[override]
        return "guvectorize" if isinstance(self.owner, ufuncbuilder.GUFuncBuilder) else "vectorize"

    @property
    def function(self) -> Any:
        return _kernels(self.owner).py_func

    @property
    def full_signature(self) -> Signature | Types:
        return self.args if self.return_type is None else self.return_type(*self.args)

    def current_flags(self) -> Flags:
        return flags.effective(_kernels(self.owner).targetdescr, _options(self.owner))

    def options(self) -> dict[str, object]:
        return _options(self.owner)

    def ready(self) -> list[Types]:
        return [signature.args for signature in _kernels(self.owner).overloads]

    def existing(self) -> CompileResult | None:
        return next((r for signature, r in _kernels(self.owner).overloads.items() if signature.args == self.args), None)

    def in_numbas_cache(self) -> bool:
        return in_cache(_kernels(self.owner).cache, self.full_signature)

    def run(self) -> None:
        if not isinstance(self.owner, DUFunc):
            self.owner.add(self.full_signature)
        elif self.owner._frozen:
            raise TypeError(str(_EXPLICIT))
        else:
            self.owner._compile_for_argtys(self.args, self.return_type)

    def run_ahead(self) -> None:
        """Compile the kernel, but add no loop: once a float64 loop exists, NumPy casts int64 calls to it."""
        kernels = _kernels(self.owner)
        attempt = Attempt(self)
        with attempt, swapped(kernels, "cache", attempt):
            kernels.compile(self.full_signature, **_options(self.owner))

    def run_fully(self) -> None:
        self.run()
        if not isinstance(self.owner, DUFunc):
            self.owner.build_ufunc()

    def withdraw(self) -> bool:
        result, overloads = self.existing(), _kernels(self.owner).overloads
        if isinstance(self.owner, DUFunc):
            added = self.owner._lower_me.libs
        else:
            added = [each.library for each in self.owner._cres.values()]
        if result is None or result.library in added:
            return False
        del overloads[result.signature]
        return True


def _add(
    original: Original, owner: _Owner, args: Types, return_type: types.Type | None, *arguments: object
) -> CompileResult:
    kernels = _kernels(owner)
    attempt = Attempt(LoopRequest(owner, args, return_type), kernels.cache)
    with global_compiler_lock, attempt, swapped(kernels, "cache", attempt):
        return original(owner, *arguments)


def _add_to_dufunc(
    original: Original, ufunc: DUFunc, argtys: Types, return_type: types.Type | None = None
) -> CompileResult:
    return _add(original, ufunc, argtys, return_type, argtys, return_type)


def _add_to_builder(original: Original, builder: ufuncbuilder._BaseUFuncBuilder, sig: object = None) -> CompileResult:
    return _add(original, builder, *sigutils.normalize_signature(sig), sig)


def _find_loop(
    original: Original, ufunc: DUFunc | GUFunc, element_types: Sequence[types.Type]
) -> tuple[Signature | None, CompileResult | None]:
    signature, result = original(ufunc, element_types)
    if result is not None and (taken := thread.notes) is not None:
        request = LoopRequest(_owner(ufunc), signature.args)
        provenance = notes.provenance_of(request, result)
        if provenance is not None and ufunc._frozen:
            request.flags = provenance.flags
        taken.use(request, provenance)
    return signature, result


def _owner(thing: _Owner | GUFunc) -> _Owner:
    return thing.gufunc_builder if isinstance(thing, GUFunc) else thing


def _is_finished_ufunc(thing: object) -> bool:
    """For `target="parallel"` Numba returns a bare NumPy ufunc, which holds a Numba object that frees its loops."""
    return type(thing) is np.ufunc and any(type(each).__module__ == "numba" for each in gc.get_referents(thing))


def empty_ufunc(
    function: FunctionType, *, layout: str | None, signatures: tuple[Signature, ...] = (), **options: object
) -> _Ufunc:
    """With `signatures`, the finished ufunc. Without, the object that loops are added to."""
    from numba.np.ufunc.decorators import GUVectorize, Vectorize

    made = Vectorize(function, **options) if layout is None else GUVectorize(function, layout, **options)
    for signature in signatures:
        made.add(signature)
    if signatures:
        made.disable_compile()
        return made.build_ufunc()
    return made


class Ufuncs(CpuBackend):
    def owns(self, thing: object) -> bool:
        return isinstance(thing, DUFunc | GUFunc | _Builder) or _is_finished_ufunc(thing)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(DUFunc, "_compile_for_argtys", _add_to_dufunc)
        patches.wrap(_Builder, "add", _add_to_builder)

    def hook_store(self, patches: Patches) -> None:
        from jitwarm.targets.cpu import ufunc_wrappers

        patches.wrap(ufuncbuilder.UFuncDispatcher, "enable_caching", enable_caching)
        for cls in compat.ufuncs_callable_when_jitted():
            patches.wrap(cls, "find_ewise_function", _find_loop)
        ufunc_wrappers.hook(patches)

    def predict(self, thing: _Ufunc, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        try:
            if isinstance(thing, DUFunc):
                return _predict_elementwise(thing, args, kwargs)
            if isinstance(thing, GUFunc) and thing.is_dynamic and not thing._frozen:
                return _predict_dynamic(thing, (*args, *([kwargs["out"]] if "out" in kwargs else [])))
            _resolve_loop(getattr(thing, "ufunc", thing), args, kwargs)
        except Exception as error:
            faults.expected(error)
            return rejected(error)
        return Verdict("ready", reason=_EXPLICIT)

    def requests(self, thing: _Ufunc, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import parse

        args = parse(text, resolve).args
        if type(thing) is np.ufunc:
            codes = "".join(numpy_support.as_dtype(getattr(arg, "dtype", arg)).char for arg in args)
            if not any(loop.replace("->", "").startswith(codes) for loop in thing.types):
                raise SignatureError(f"{_EXPLICIT}: {', '.join(thing.types)}")
            return []
        wanted = _kernels(_owner(thing)).py_func.__code__
        if len(args) != wanted.co_argcount and not wanted.co_flags & inspect.CO_VARARGS:
            names = ", ".join(wanted.co_varnames[: wanted.co_argcount])
            raise SignatureError(f"it needs one type for each of ({names}), but the signature has {len(args)}")
        if isinstance(thing, GUFunc) and thing.is_dynamic:
            # A dynamic gufunc always compiles for writable arrays of layout "A", whatever arrays the call passes.
            args = tuple(arg.copy(layout="A", readonly=False) if isinstance(arg, types.Array) else arg for arg in args)
            return [LoopRequest(thing.gufunc_builder, args, types.none)]
        if isinstance(thing, DUFunc) and any(isinstance(arg, types.Array) for arg in args):
            args = tuple(getattr(arg, "dtype", arg) for arg in args)
        request = LoopRequest(_owner(thing), args)
        if getattr(thing, "_frozen", False) and request.existing() is None:
            listed = ", ".join(each.signature for each in self.present(thing))
            raise SignatureError(f"{_EXPLICIT}: {listed}")
        return [request]

    def own_requests(self, thing: _Ufunc) -> list[Request]:
        return self.present(thing) if getattr(thing, "_frozen", False) else []

    def present(self, thing: _Ufunc) -> list[Request]:
        if type(thing) is np.ufunc:
            return []
        return [LoopRequest(_owner(thing), signature.args) for signature in _kernels(_owner(thing)).overloads]

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        owner = node.subject
        if type(owner) is np.ufunc:
            return  # compiled code cannot call a bare ufunc that Numba built
        # If a subclass types its own calls, a load repeats that typing, so the key needs no signatures.
        if getattr(owner, "_frozen", False) and not extensions.own_typing_of(owner):
            loops = [(each.return_type, each.args) for each in _kernels(_owner(owner)).overloads]
            reader.fact(node, "signatures", loops, False)
        if isinstance(owner, GUFunc):
            reader.fact(node, "builder", owner.gufunc_builder, False)
            return
        kernels = _kernels(owner)
        node.label = origins.label(kernels.py_func)
        reader.function(node, kernels.py_func)
        form = type(owner).__name__, getattr(owner, "signature", None), owner.identity, compat.is_reorderable(owner)
        options = sorted(_options(owner).items())
        reader.fact(node, "options", (options, flags.declared_locals(kernels.locals), form), True)

    def recipe(self, thing: _Ufunc) -> tuple[FunctionType, Recipe] | None:
        if type(thing) is np.ufunc:
            return None
        owner = _owner(thing)
        options = _options(owner) | {"identity": _identity(owner)}
        options["target"] = "parallel" if _is_parallel(owner) else "cpu"
        options["layout"] = None
        if declared := flags.declared_locals(_kernels(owner).locals):
            options["locals"] = declared
        if isinstance(owner, ufuncbuilder.GUFuncBuilder):
            options |= {"layout": owner.signature, "writable_args": owner.writable_args}
        if getattr(thing, "is_dynamic", False):
            options["is_dynamic"] = True
        if getattr(thing, "_frozen", False):
            options["signatures"] = tuple(_kernels(owner).overloads)
        return _kernels(owner).py_func, Recipe(empty_ufunc, options)


# Predicting a call


def _resolve_loop(ufunc: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Have NumPy choose a loop, or raise, for operands with no elements. So no kernel runs."""

    def emptied(value: object) -> Any:
        if isinstance(value, tuple):
            return tuple(map(emptied, value))
        if value is None or np.isscalar(value):
            return value
        array = np.asarray(value)
        return np.empty(0, array.dtype) if array.ndim else array.copy()

    if ufunc.signature is not None:
        if not ufunc.nin <= len(args) <= ufunc.nargs:
            raise TypeError(f"it takes {ufunc.nin} inputs")
        if hasattr(ufunc, "resolve_dtypes"):
            given = args[: ufunc.nin]
            kinds = [type(arg) if type(arg) in (int, float, complex) else np.asarray(arg).dtype for arg in given]
            ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), casting=kwargs.get("casting", "same_kind"))
        return
    outputs = args[ufunc.nin :] or kwargs.get("out")
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    if not all(each is None or isinstance(each, np.ndarray) for each in outputs):
        raise TypeError("return arrays must be of ArrayType")
    out = tuple(None if each is None else np.empty(0, each.dtype) for each in outputs)
    inputs = [emptied(np.asarray(arg) if isinstance(arg, tuple) else arg) for arg in args[: ufunc.nin]]
    if not any(np.ndim(each) for each in inputs):  # if all are scalars, only their dtypes choose the loop
        inputs = [np.empty(0, np.asarray(each).dtype) for each in inputs]
    ufunc(*inputs, **{**{name: value for name, value in kwargs.items() if name != "where"}, "out": out})


def _predict_elementwise(ufunc: DUFunc, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
    def element(value: object) -> types.Type:
        kind = numba.typeof(value)
        return kind.dtype if isinstance(kind, types.Array) else numpy_support.map_arrayscalar_type(value)

    # A wrapper such as a pandas Series unwraps itself and calls the ufunc again.
    plain = np.ndarray.__array_ufunc__
    args = tuple(arg if getattr(type(arg), "__array_ufunc__", plain) is plain else np.asarray(arg) for arg in args)
    try:
        _resolve_loop(ufunc.ufunc, args, kwargs)
    except TypeError:
        if ufunc._frozen or kwargs.keys() - {"out"} or len(args) + len(kwargs) not in (ufunc.nin, ufunc.nargs):
            raise
        request = LoopRequest(ufunc, tuple(map(element, args[: ufunc.nin])))
        if request.existing() is not None:
            raise
        return Verdict("compile", request)
    try:
        request = LoopRequest(ufunc, tuple(map(element, args[: ufunc.nin])))
    except Exception as error:
        faults.expected(error)
        return Verdict("ready")
    return Verdict("ready", request, _CAST if request.existing() is None else None)


def _predict_dynamic(gufunc: GUFunc, args: tuple[object, ...]) -> Verdict:
    if not gufunc._num_args_match(*args):
        raise TypeError("a dynamic gufunc needs its outputs passed")
    elements = gufunc._get_ewise_dtypes(args)
    request = LoopRequest(gufunc.gufunc_builder, compat.gufunc_signature(gufunc, args).args, types.none)
    ready = gufunc.ufunc and numpy_support.ufunc_find_matching_loop(gufunc.ufunc, elements)
    return Verdict("ready" if ready or compat.gufunc_has_loop(gufunc, elements) else "compile", request)


BACKEND = Ufuncs()
