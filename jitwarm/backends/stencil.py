"""`@stencil`. Numba compiles it anew for every call from Python; with the store on, only when its key changes."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numba
from numba.core import ir, types
from numba.np import numpy_support
from numba.stencils.stencil import StencilFunc

from jitwarm.backends import notes, seam
from jitwarm.backends.base import Backend, Recipe, Request, Resolve, Types, Verdict
from jitwarm.backends.patches import Patches
from jitwarm.reasons import Reason
from jitwarm.store import origins
from jitwarm.store.graph import Node, Unstorable

if TYPE_CHECKING:
    from jitwarm.backends.keys import Reader
    from jitwarm.backends.pickling import Packer

_results: weakref.WeakKeyDictionary[Any, dict[Types, Any]] = weakref.WeakKeyDictionary()


class StencilRequest(Request):
    """The type of `out`, if it is given, follows those of the kernel's parameters."""

    kind = "stencil"

    @property
    def function(self) -> Any:
        return self.owner.kernel_ir.func_id.func

    @property
    def parameters(self) -> list[str]:
        return [*self.owner.kernel_ir.arg_names, "out"]

    def options(self) -> dict[str, Any]:
        return dict(self.owner.options)

    def ready(self) -> list[Types]:
        return list(_results.get(self.owner, ())) if seam.store_is_on() else []

    def existing(self) -> Any:
        """Numba would read the attributes of modules again, so a result serves only while its key holds."""
        result = _results.get(self.owner, {}).get(self.args)
        if result is None or not seam.store_is_on() or (build := notes.build_of(self, result)) is None:
            return None
        from jitwarm.backends.keys import Reader

        try:
            return result if build.entry and Reader().graph_of(self).digest == build.entry[0] else None
        except Unstorable:
            return None

    def reasons(self) -> list[Reason]:
        if seam.store_is_on():
            return super().reasons()
        return [Reason("with the store off, Numba compiles a stencil at every call from Python", "stencil")]

    def run(self) -> None:
        self.result()

    def result(self) -> Any:
        if (result := self.existing()) is not None:
            return result
        stencil, count = self.owner, self.owner.kernel_ir.arg_count
        with seam.Attempt(self) as attempt:
            if (result := attempt.fetch()) is None:
                stencil._targetctx.refresh()
                returned, typemap, calltypes = stencil.get_return_type(self.args[:count])
                out = self.args[count] if len(self.args) > count else None
                result = stencil._stencil_wrapper(out, None, returned, typemap, calltypes, *self.args)
                attempt.keep(result)
        _results.setdefault(stencil, {})[self.args] = result
        return result

    def dump(self, result: Any, packer: Packer, notes: notes.Notes) -> dict[str, bytes]:
        return {**super().dump(result, packer, notes), "neighborhood": packer.dumps(self.owner.neighborhood)}

    def load(self, blobs: dict[str, bytes], packer: Packer) -> Any:
        if self.owner.neighborhood is None:  # compiling works it out, and users read it
            self.owner.neighborhood = packer.loads(blobs["neighborhood"])
        return super().load(blobs, packer)


def _request(stencil: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StencilRequest | None:
    """None for a call that Numba rejects before it compiles."""
    try:
        kinds = [numba.typeof(arg) for arg in args]
        if "out" in kwargs:
            out = kwargs["out"]
            kinds.append(types.Array(numpy_support.from_dtype(out.dtype), out.ndim, numpy_support.map_layout(out)))
    except Exception:
        return None
    if len(args) != stencil.kernel_ir.arg_count or not args or not isinstance(kinds[0], types.Array):
        return None
    if stencil.neighborhood is not None and len(stencil.neighborhood) != kinds[0].ndim:
        return None
    return StencilRequest(stencil, tuple(kinds))


def _call(original: Any, stencil: Any, *args: Any, **kwargs: Any) -> Any:
    if (request := _request(stencil, args, kwargs)) is None:
        return original(stencil, *args, **kwargs)
    return request.result().entry_point(*args, *([kwargs["out"]] if "out" in kwargs else []))


def frozen_values(stencil: Any) -> Iterator[tuple[str, Any]]:
    """A stencil reads its globals and closure when it is defined."""
    for block in stencil.kernel_ir.blocks.values():
        for statement in block.find_insts(ir.Assign):
            if isinstance(statement.value, ir.Global | ir.FreeVar):
                yield statement.value.name, statement.value.value


def restencil(function: FunctionType, **options: Any) -> Any:
    return numba.stencil(function, **options)


class Stencils(Backend):
    def owns(self, thing: Any) -> bool:
        return isinstance(thing, StencilFunc)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(StencilFunc, "__call__", _call)

    def predict(self, thing: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
        if (request := _request(thing, args, kwargs)) is None:
            return Verdict("error", reason=Reason("Numba rejects the arguments of this stencil", "bad-arguments"))
        return Verdict("compile" if request.existing() is None else "ready", request)

    def requests(self, thing: Any, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import expand

        return [StencilRequest(thing, args) for args, _ in expand(text, None, twin=True, resolve=resolve)]

    def present(self, thing: Any) -> list[Request]:
        return [StencilRequest(thing, args) for args in _results.get(thing, ())]

    def fingerprint(self, reader: Reader, node: Node) -> None:
        stencil = node.subject
        function = stencil.kernel_ir.func_id.func
        node.label = origins.label(function)
        reader.function(node, function, dict(frozen_values(stencil)))
        reader.fact(node, "options", (stencil.mode, sorted(stencil.options.items())), True)

    def recipe(self, thing: Any) -> tuple[FunctionType, Recipe]:
        return thing.kernel_ir.func_id.func, Recipe(restencil, dict(thing.options))


BACKEND = Stencils()
