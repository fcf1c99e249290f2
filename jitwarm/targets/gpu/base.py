"""What the back ends for numba-cuda and numba-cuda-mlir have in common."""

from __future__ import annotations

from collections.abc import Iterable

from jitwarm.core.backend import Verdict
from jitwarm.core.errors import SignatureError
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Machine, Request
from jitwarm.targets.base import NumbaRequest
from jitwarm.targets.gpu import devices

NO_MATCH = Reason("none of its explicit signatures takes these arguments", "no-match")
AMBIGUOUS = Reason("two of its explicit signatures fit equally well", "ambiguous")
EXPLICIT = Reason("it was given explicit signatures and compiles no others", "eager")


class GpuRequest(NumbaRequest):
    target = "cuda"

    def machine(self) -> Machine:
        return devices.machine()


def rejected(error: Exception) -> Verdict:
    return Verdict("error", reason=Reason(f"Numba rejects the arguments: {error}", "bad-arguments"))


def not_among(explicit: Iterable[Request]) -> SignatureError:
    """The error for a manifest's signature that a function with explicit ones would never compile."""
    return SignatureError(f"{EXPLICIT}: {', '.join(request.signature for request in explicit)}")
