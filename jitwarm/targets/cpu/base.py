"""What the CPU's back ends have in common: each compiles to a `CompileResult`."""

from __future__ import annotations

from jitwarm.core.backend import Backend
from jitwarm.core.protocols import CompileResult
from jitwarm.core.request import Packer, Request
from jitwarm.linking import results
from jitwarm.targets.base import NumbaRequest


class CpuRequest(NumbaRequest):
    def dump(self, result: CompileResult, packer: Packer) -> dict[str, bytes]:
        return results.dump(self, result, packer)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> object:
        return results.load(self, blobs, packer)


class CpuBackend(Backend):
    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        from jitwarm.targets.cpu import listings

        return listings.of(request, show, debug)
