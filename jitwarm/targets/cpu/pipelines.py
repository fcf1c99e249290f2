"""Hooks on the compiler pipeline: time its passes, and catch lifted loops and compiles that no back end owns."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

from numba.core import compiler, event, sigutils
from numba.core.base import BaseContext
from numba.core.dispatcher import LiftedLoop
from numba.np.ufunc import parallel

from jitwarm.cache.attempt import Attempt
from jitwarm.core import origins
from jitwarm.core.backend import Resolve, Verdict
from jitwarm.core.compiling import open_requests, taking_notes, thread
from jitwarm.core.errors import Skipped
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request, Types
from jitwarm.fingerprint import extensions
from jitwarm.linking import environments, library
from jitwarm.numba_api import compiler_state, lazy_modules
from jitwarm.targets.cpu.base import CpuBackend, CpuRequest
from jitwarm.targets.pass_times import time_passes

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_LIFTED = Reason("a part of this function is compiled when it is first reached", "lifted-block")


class PipelineRequest(CpuRequest):
    """A direct call of the compiler, or an `objmode` block that came from Numba's own cache."""

    kind = "block"
    unstorable = "Numba compiles it apart from any jitted function; call it through one"

    @property
    def function(self) -> Any:
        return self.owner.state.func_id.func

    def ready(self) -> list[Types]:
        return []

    def existing(self) -> None:
        """Always None: Numba keeps such results in its own tables, and has looked there already."""

    def run(self) -> None:
        raise Skipped("it is a block of another function, and compiles only when that function reaches it")

    def reasons(self) -> list[Reason]:
        return [_LIFTED]


def compile_unannounced(kind: type[Request], original: Original, pipeline: Any) -> object:
    if open_requests():
        return original(pipeline)
    with Attempt(kind(pipeline, pipeline.state.args or ())) as attempt:
        attempt.fetch()
        return original(pipeline)


def _run_pipeline(original: Original, pipeline: compiler.CompilerBase) -> object:
    if pipeline.state.targetctx.aot_mode:
        with swapped(thread, "in_pycc", True), taking_notes(None):
            return original(pipeline)
    if thread.notes is None:
        return original(pipeline)
    from jitwarm.fingerprint.dependencies import NumbaState, WithoutSciPy, note

    if pipeline.state.flags.auto_parallel.enabled:
        for name in ("sequential_parfor_lowering", "swap_functions_map"):
            note(NumbaState("numba.parfors.parfor", name))
    if not getattr(sys.modules.get("numba.np.arraymath"), "_HAVE_BLAS", True) and compiler_state.has_scipy():
        note(WithoutSciPy())
    return original(pipeline)


def _inserted(
    original: Original,
    context: BaseContext,
    lowerings: Iterable[tuple[Callable[..., object], object, tuple[object, ...]]],
) -> None:
    """A program can insert a lowering straight into the target context, bypassing the registries."""
    original(context, lowerings := list(lowerings))
    caller = sys._getframe(2)  # skip the frame of `Patches.wrap`'s wrapper
    if lowerings and not origins.is_toolchain_module(caller.f_globals.get("__name__")):
        extensions.index.unregistered.functions += lowerings


def _threads(original: Original) -> None:
    """Not every compile with `parallel=True` starts the thread pool, and a load must do just as the compile did."""
    if (taken := thread.notes) is not None:
        taken.threads = True
    original()


class LiftedLoopRequest(CpuRequest):
    """A loop that Numba has lifted out of an object-mode function, with the types of the variables that enter it."""

    kind = "block"

    @property
    def parameters(self) -> list[str]:
        return list(self.owner.func_ir.arg_names)

    def ready(self) -> list[Types]:
        return list(self.owner.overloads)

    def existing(self) -> Any:
        return self.owner.overloads.get(self.args)

    def run(self) -> None:
        self.owner.compile(self.args)

    def reasons(self) -> list[Reason]:
        return [_LIFTED]


def _compile_loop(original: Original, loop: LiftedLoop, signature: object) -> object:
    request = LiftedLoopRequest(loop, *sigutils.normalize_signature(signature))
    with Attempt(request) as attempt:
        if request.existing() is None and (result := attempt.fetch()) is not None:
            loop.add_overload(result)
        elif request.existing() is None:
            original(loop, signature)
            attempt.keep(request.existing())
        return request.existing().entry_point


class Pipelines(CpuBackend):
    """The back end for lifted loops. A loop has no importable name, so a manifest lists it by a capture."""

    def owns(self, thing: object) -> bool:
        return isinstance(thing, LiftedLoop)

    def predict(self, thing: LiftedLoop, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        request = LiftedLoopRequest(thing, tuple(map(thing.typeof_pyval, args)))
        return Verdict("compile" if request.existing() is None else "ready", request)

    def requests(self, thing: LiftedLoop, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import parse

        return [LiftedLoopRequest(thing, parse(text, resolve).args)]

    def present(self, thing: LiftedLoop) -> list[Request]:
        return [LiftedLoopRequest(thing, args) for args in list(thing.overloads)]

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        from jitwarm.linking import loops

        loop = node.subject
        node.label = origins.label(loop.py_func)
        reader.function(
            node, loop.py_func, {each.value.name: each.value.value for each in loops.frozen_reads(loop.func_ir)}
        )
        reader.lines(node, loop.py_func)
        place = sorted({statement.loc.line for block in loop.func_ir.blocks.values() for statement in block.body})
        reader.fact(node, "options", (place, loop.func_ir.arg_names, loop.flags.values(), loop.locals), False)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(compiler.CompilerBase, "_compile_core", functools.partial(compile_unannounced, PipelineRequest))
        patches.wrap(LiftedLoop, "compile", _compile_loop)
        time_passes(patches, event, "numba:run_pass")

    def hook_store(self, patches: Patches) -> None:
        patches.wrap(compiler.CompilerBase, "_compile_core", _run_pipeline)
        patches.wrap(BaseContext, "insert_func_defn", _inserted)
        patches.wrap(parallel, "_launch_threads", _threads)
        for module in (lazy_modules, library, environments):
            module.hook(patches)


BACKEND = Pipelines()
