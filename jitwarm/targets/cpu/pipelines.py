"""The compiler pipeline itself: times its passes, and sees any compile that no other back end announced."""

from __future__ import annotations

import functools
from typing import Any

from numba.core import compiler, event

from jitwarm.cache.attempt import Attempt
from jitwarm.core.backend import Hooks
from jitwarm.core.compiling import open_requests
from jitwarm.core.errors import Skipped
from jitwarm.core.patches import Patches
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request, Types
from jitwarm.numba_api import lazy_modules
from jitwarm.targets.cpu.base import CpuRequest
from jitwarm.targets.pass_times import time_passes


class PipelineRequest(CpuRequest):
    """A loop or `objmode` block lifted out of a function, or a direct call of the compiler."""

    kind = "block"
    unstorable = "Numba compiles it apart from any jitted function, or in object mode"

    @property
    def function(self) -> Any:
        return self.owner.state.func_id.func

    def ready(self) -> list[Types]:
        return []

    def existing(self) -> None:
        """Numba keeps these in tables of its own, and has looked there already."""

    def run(self) -> None:
        raise Skipped("it is compiled only when the function that holds it reaches it")

    def reasons(self) -> list[Reason]:
        return [Reason("a part of this function is compiled when it is first reached", "lifted-block")]


def compile_unannounced(kind: type[Request], original: Any, pipeline: Any) -> Any:
    if open_requests():
        return original(pipeline)
    with Attempt(kind(pipeline, pipeline.state.args or ())) as attempt:
        attempt.fetch()
        return original(pipeline)


class Pipelines(Hooks):
    def hook_events(self, patches: Patches) -> None:
        patches.wrap(compiler.CompilerBase, "_compile_core", functools.partial(compile_unannounced, PipelineRequest))
        time_passes(patches, event, "numba:run_pass")

    def hook_store(self, patches: Patches) -> None:
        from jitwarm.cache import observing
        from jitwarm.linking import library, references

        for module in (lazy_modules, library, observing, references):
            module.hook(patches)


BACKEND = Pipelines()
