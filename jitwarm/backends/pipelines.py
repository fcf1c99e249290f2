"""The compiler pipeline itself: times its passes, and sees any compile that no other back end announced."""

from __future__ import annotations

import functools
import time
from typing import Any

from numba.core import compiler, event

from jitwarm.backends import seam
from jitwarm.backends.base import Backend, Request
from jitwarm.backends.patches import Patches
from jitwarm.reasons import Reason


class PipelineRequest(Request):
    """A loop or `objmode` block lifted out of a function, or a direct call of the compiler."""

    kind = "block"
    unstorable = "Numba compiles it apart from any jitted function, or in object mode"

    @property
    def function(self) -> Any:
        return self.owner.state.func_id.func

    def reasons(self) -> list[Reason]:
        return [Reason("a part of this function is compiled when it is first reached", "lifted-block")]


class PassTimer(event.Listener):  # type: ignore[misc]
    def on_start(self, notice: Any) -> None:
        notice.data["jitwarm_start"] = time.perf_counter()

    def on_end(self, notice: Any) -> None:
        current = next((attempt.event for attempt in seam.attempts() if attempt.event is not None), None)
        if current is not None and (start := notice.data.pop("jitwarm_start", None)) is not None:
            name = notice.data["name"].partition(" [")[0]
            current.passes.append((name, start - current.started, time.perf_counter() - start))


def compile_unannounced(kind: type[Request], original: Any, pipeline: Any) -> Any:
    if seam.attempts():
        return original(pipeline)
    with seam.Attempt(kind(pipeline, pipeline.state.args or ())) as attempt:
        attempt.fetch()
        return original(pipeline)


class Pipelines(Backend):
    def hook_events(self, patches: Patches) -> None:
        patches.wrap(compiler.CompilerBase, "_compile_core", functools.partial(compile_unannounced, PipelineRequest))
        timer = PassTimer()
        event.register("numba:run_pass", timer)
        patches.on_restore(lambda: event.unregister("numba:run_pass", timer))

    def hook_store(self, patches: Patches) -> None:
        from jitwarm.backends import late, library, observing, references

        for module in (late, library, observing, references):
            module.hook(patches)


BACKEND = Pipelines()
