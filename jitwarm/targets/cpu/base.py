"""What the CPU's back ends have in common: each compiles to a `CompileResult`."""

from __future__ import annotations

import functools
import weakref
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numba

from jitwarm.cache.attempt import Attempt
from jitwarm.core.backend import Backend
from jitwarm.core.request import Flags, Packer, Request, Types
from jitwarm.linking import results
from jitwarm.numba_api import flags
from jitwarm.targets.base import NumbaRequest

if TYPE_CHECKING:
    from numba.core import types
    from numba.core.compiler import CompileResult


class CpuRequest(NumbaRequest):
    def dump(self, result: CompileResult, packer: Packer) -> dict[str, bytes]:
        from jitwarm.linking import dumping

        return dumping.dump(self, result, packer)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> object:
        # A result must not keep its callable alive.
        again = type(self), weakref.ref(self.owner), self.args, self.return_type, self.flags
        parts, recompile = packer.loads(blobs["result"]), functools.partial(_recompile, *again)
        return results.link(self.function, blobs, parts, recompile, packer.graph.values_to_keep_alive())

    def compile_unreported(self) -> CompileResult:
        """Like `compile_copy`, and nothing is refused, logged or stored."""
        from jitwarm.cache import prefetch

        with Attempt(self) as attempt, flags.inheriting(self.flags):
            attempt.compile_quietly()
            # If the program has not called this signature yet, undo the compiles of its callees afterwards.
            with prefetch.undone(self) if self.existing() is None else nullcontext():
                return self.compile_copy()

    def compile_copy(self) -> CompileResult:
        """Compile, without installing the result. A loaded result gets its inferred types and metadata this way."""
        from jitwarm.targets.cpu import listings

        copy = numba.jit(**listings.jit_options(self))(self.function)
        return copy._compiler._compile_core(self.args, self.return_type)


def _recompile(
    kind: type[CpuRequest], owner: weakref.ref[object], args: Types, return_type: types.Type | None, inherited: Flags
) -> CompileResult:
    return kind(owner(), args, return_type, inherited).compile_unreported()


class CpuBackend(Backend):
    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        from jitwarm.targets.cpu import listings

        return listings.of(request, show, debug)
