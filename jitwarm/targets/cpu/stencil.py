"""`@stencil`. Numba compiles it anew for every call from Python; with the store on, only when its key changes."""

from __future__ import annotations

import weakref
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numba
from numba.core import types
from numba.np import numpy_support
from numba.stencils.stencil import StencilFunc

from jitwarm.cache.attempt import Attempt
from jitwarm.core import faults, notes, origins
from jitwarm.core.backend import Recipe, Resolve, Verdict
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Packer, Request, Types
from jitwarm.core.state import Part, process
from jitwarm.numba_api import hooks
from jitwarm.targets.cpu.base import CpuBackend, CpuRequest

if TYPE_CHECKING:
    from numba.core.compiler import CompileResult

    from jitwarm.core.patches import Original


class _Stencils(Part):
    def __init__(self) -> None:
        self.results: weakref.WeakKeyDictionary[StencilFunc, dict[Types, CompileResult]] = weakref.WeakKeyDictionary()


_stencils = process.add(_Stencils())


class StencilRequest(CpuRequest):
    """`args` has the types of the kernel's parameters, and then the type of `out` if the call passes it."""

    kind = "stencil"

    @property
    def function(self) -> Any:
        return self.owner.kernel_ir.func_id.func

    @property
    def parameters(self) -> list[str]:
        return [*self.owner.kernel_ir.arg_names, "out"]

    def options(self) -> dict[str, object]:
        return dict(self.owner.options)

    def ready(self) -> list[Types]:
        return list(_stencils.results.get(self.owner, ())) if hooks.store_is_on() else []

    def existing(self) -> CompileResult | None:
        """Numba would read the attributes of modules again, so reuse a result only while its key is the same."""
        result = _stencils.results.get(self.owner, {}).get(self.args)
        if result is None or not hooks.store_is_on() or (provenance := notes.provenance_of(self, result)) is None:
            return None
        from jitwarm.fingerprint.keys import Reader

        try:
            return result if provenance.entry and Reader().graph_of(self).digest == provenance.entry[0] else None
        except Unstorable:
            return None

    def reasons(self) -> list[Reason]:
        if hooks.store_is_on():
            return super().reasons()
        return [Reason("with the store off, Numba compiles a stencil at every call from Python", "stencil")]

    def run(self) -> None:
        self.result()

    def result(self) -> CompileResult:
        if (result := self.existing()) is not None:
            return result
        stencil, count = self.owner, self.owner.kernel_ir.arg_count
        with Attempt(self) as attempt:
            if (result := attempt.fetch()) is None:
                stencil._targetctx.refresh()
                returned, typemap, calltypes = stencil.get_return_type(self.args[:count])
                out = self.args[count] if len(self.args) > count else None
                result = stencil._stencil_wrapper(out, None, returned, typemap, calltypes, *self.args)
                attempt.keep(result)
        _stencils.results.setdefault(stencil, {})[self.args] = result
        return result

    def dump(self, result: CompileResult, packer: Packer) -> dict[str, bytes]:
        return {**super().dump(result, packer), "neighborhood": packer.dumps(self.owner.neighborhood)}

    def load(self, blobs: dict[str, bytes], packer: Packer) -> object:
        if self.owner.neighborhood is None:  # a compile would infer the neighborhood, and users read it
            self.owner.neighborhood = self.owner.jitwarm_inferred = packer.loads(blobs["neighborhood"])
        return super().load(blobs, packer)


def _request(stencil: StencilFunc, args: tuple[object, ...], kwargs: dict[str, Any]) -> StencilRequest | None:
    """None for a call that Numba rejects before it compiles."""
    try:
        kinds = [numba.typeof(arg) for arg in args]
        if "out" in kwargs:
            out = kwargs["out"]
            kinds.append(types.Array(numpy_support.from_dtype(out.dtype), out.ndim, numpy_support.map_layout(out)))
    except Exception as error:
        faults.expected(error, AttributeError)  # `out` may be no array
        return None
    if len(args) != stencil.kernel_ir.arg_count or not args or not isinstance(kinds[0], types.Array):
        return None
    if stencil.neighborhood is not None and len(stencil.neighborhood) != kinds[0].ndim:
        return None
    return StencilRequest(stencil, tuple(kinds))


def _call(original: Original, stencil: StencilFunc, *args: object, **kwargs: object) -> object:
    if (request := _request(stencil, args, kwargs)) is None:
        return original(stencil, *args, **kwargs)
    return request.result().entry_point(*args, *([kwargs["out"]] if "out" in kwargs else []))


def _wrapper(original: Original, stencil: StencilFunc, *args: object) -> object:
    """Mark a neighborhood that Numba infers from the kernel. The key covers only a neighborhood set by the program."""
    given = stencil.neighborhood
    result = original(stencil, *args)
    if given is None:
        stencil.jitwarm_inferred = stencil.neighborhood
    return result


def restencil(function: FunctionType, **options: object) -> StencilFunc:
    return numba.stencil(function, **options)


class Stencils(CpuBackend):
    def owns(self, thing: object) -> bool:
        return isinstance(thing, StencilFunc)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(StencilFunc, "__call__", _call)

    def hook_store(self, patches: Patches) -> None:
        patches.wrap(StencilFunc, "_stencil_wrapper", _wrapper)

    def predict(self, thing: StencilFunc, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        if (request := _request(thing, args, kwargs)) is None:
            return Verdict("error", reason=Reason("Numba rejects the arguments of this stencil", "bad-arguments"))
        return Verdict("compile" if request.existing() is None else "ready", request)

    def requests(self, thing: StencilFunc, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import expand

        return [StencilRequest(thing, args) for args, _ in expand(text, None, also_contiguous=True, resolve=resolve)]

    def present(self, thing: StencilFunc) -> list[Request]:
        return [StencilRequest(thing, args) for args in _stencils.results.get(thing, ())]

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        from jitwarm.linking import loops

        stencil = node.subject
        function = stencil.kernel_ir.func_id.func
        node.label = origins.label(function)
        frozen = loops.frozen_reads(stencil.kernel_ir)  # a stencil reads its globals and closure when it is defined
        reader.function(node, function, {each.value.name: each.value.value for each in frozen})
        reader.fact(node, "options", (stencil.mode, sorted(stencil.options.items())), True)
        if stencil.neighborhood is not vars(stencil).get("jitwarm_inferred"):
            reader.fact(node, "neighborhood", stencil.neighborhood, True)

    def recipe(self, thing: StencilFunc) -> tuple[FunctionType, Recipe]:
        return thing.kernel_ir.func_id.func, Recipe(restencil, dict(thing.options))


BACKEND = Stencils()
