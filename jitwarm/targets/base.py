"""What the requests of every target have in common."""

from __future__ import annotations

import functools

from jitwarm.cache.plan import prefetched
from jitwarm.core.backend import Verdict
from jitwarm.core.compiling import finish_warming
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Machine, Request, Types
from jitwarm.numba_api import compiler_state, cpus
from jitwarm.signature.spell import describe

NO_MATCH = Reason("none of its explicit signatures takes these arguments", "no-match")
AMBIGUOUS = Reason("two of its explicit signatures fit equally well", "ambiguous")


def rejected(error: Exception) -> Verdict:
    return Verdict("error", reason=Reason(f"Numba rejects the arguments: {error}", "bad-arguments"))


class NumbaRequest(Request):
    """A request whose arguments are Numba types. By default it has the host's settings and CPU."""

    @functools.cached_property
    def signature(self) -> str:
        return describe(self.shown_args)

    def nearest(self) -> Types | None:
        finish_warming(self.function)
        others = [args for args in (*self.ready(), *prefetched.signatures.get(self.owner, ())) if args != self.args]
        if not others:
            return None
        from jitwarm.signature.difference import nearest

        return nearest(self.args, others)

    def reasons(self) -> list[Reason]:
        if (near := self.nearest()) is None:
            return [Reason("no signature of this function is ready", "first-call")]
        from jitwarm.signature.difference import differences

        return differences(self.parameters, self.args, near)

    def settings(self) -> dict[str, str]:
        return compiler_state.settings()

    def machine(self) -> Machine:
        return cpus.cpu()
