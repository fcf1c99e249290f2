"""`@cfunc`, which compiles its one signature as it is defined."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

from numba.core import compiler
from numba.core.ccallback import CFunc

from jitwarm.cache.attempt import Attempt
from jitwarm.core import addresses
from jitwarm.core.backend import Recipe, Resolve, Verdict
from jitwarm.core.errors import SignatureError
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Flags, Request, Types
from jitwarm.numba_api import flags
from jitwarm.targets.cpu.base import CpuBackend, CpuRequest
from jitwarm.targets.cpu.jit import enable_caching

if TYPE_CHECKING:
    from numba.core import types

    from jitwarm.core.protocols import CodeLibrary


class CFuncRequest(CpuRequest):
    kind = "cfunc"

    @property
    def function(self) -> Any:
        return self.owner._pyfunc

    def current_flags(self) -> Flags:
        return flags.effective(self.owner._targetdescr, self.owner._compiler.targetoptions)

    def options(self) -> dict[str, object]:
        return dict(self.owner._compiler.targetoptions)

    def ready(self) -> list[Types]:
        return [self.args] if self.owner.address else []

    def existing(self) -> _Linked | None:
        return _Linked(self.owner._library) if self.owner.address else None

    def compile_copy(self) -> compiler.CompileResult:
        return self.owner._compiler._compile_core(self.args, self.return_type)

    def run(self) -> None:
        self.owner.compile()


class _Linked:
    """A cfunc keeps only the library of its result."""

    def __init__(self, library: CodeLibrary) -> None:
        self.library = library


def _request(callback: CFunc) -> CFuncRequest:
    return CFuncRequest(callback, callback._sig.args, callback._sig.return_type)


def _compile(original: Original, callback: CFunc) -> None:
    attempt = Attempt(_request(callback), callback._cache)
    with attempt, swapped(callback, "_cache", attempt):
        original(callback)
    addresses.add(callback.address)


def uncompiled(
    function: FunctionType,
    *,
    signature: tuple[Types, types.Type],
    locals: dict[str, types.Type],
    options: dict[str, object],
    pipeline_class: type[compiler.CompilerBase],
) -> CFunc:
    return CFunc(function, signature, locals, options, pipeline_class)


class CFuncs(CpuBackend):
    def owns(self, thing: object) -> bool:
        return isinstance(thing, CFunc)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(CFunc, "compile", _compile)

    def hook_store(self, patches: Patches) -> None:
        patches.wrap(CFunc, "enable_caching", enable_caching)

    def predict(self, thing: CFunc, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        return Verdict("ready", _request(thing), Reason("a cfunc is compiled when it is defined", "eager"))

    def requests(self, thing: CFunc, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import parse

        request = _request(thing)
        if parse(text, resolve).args != request.args:
            raise SignatureError(f"this cfunc has only the signature {request.signature}")
        return [request]

    def own_requests(self, thing: CFunc) -> list[Request]:
        return [_request(thing)]

    def present(self, thing: CFunc) -> list[Request]:
        return [_request(thing)]

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        callback, how = node.subject, node.subject._compiler
        node.has_own_pipeline = how.pipeline_class is not compiler.Compiler
        reader.function(node, callback._pyfunc)
        reader.fact(node, "options", (sorted(how.targetoptions.items()), flags.declared_locals(how.locals)), True)
        reader.fact(node, "signatures", (callback._sig.return_type, callback._sig.args), False)
        if node.has_own_pipeline:
            node.needs_proof = True
            reader.fact(node, "pipeline", how.pipeline_class, True)

    def recipe(self, thing: CFunc) -> tuple[FunctionType, Recipe]:
        how = thing._compiler
        options = {
            "signature": (thing._sig.args, thing._sig.return_type),
            "locals": flags.declared_locals(how.locals),
            "options": how.targetoptions,
            "pipeline_class": how.pipeline_class,
        }
        return thing._pyfunc, Recipe(uncompiled, options)


BACKEND = CFuncs()
