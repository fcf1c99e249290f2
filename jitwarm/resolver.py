"""Say what a call would do, without making it."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jitwarm.core import faults, notes, registry
from jitwarm.core.backend import Predicted, Verdict
from jitwarm.core.origins import label
from jitwarm.core.reasons import Reason, assumption, cure_for, printable
from jitwarm.core.registry import quick_tests
from jitwarm.core.request import Request, Types
from jitwarm.store.chain import stores

_HEADLINES: dict[Predicted, str] = {
    "ready": "is ready",
    "load": "would be loaded",
    "compile": "would compile",
    "error": "would be rejected",
    "interpreted": "would be interpreted",
}


@dataclass(frozen=True)
class Prediction:
    """What a call would do: `outcome` is "ready", "load", "compile", "error" or "interpreted".

    `signature` is the call's signature as a manifest spells it, and `types` holds its Numba types. `nearest` is the
    closest ready signature, or the signature to which the arguments would be converted. `assumed` lists the names
    whose state the key does not check, on the author's word.
    """

    outcome: Predicted
    function: str
    signature: str = ""
    nearest: str | None = None
    reasons: tuple[Reason, ...] = ()
    types: Types = ()
    assumed: tuple[str, ...] = ()

    def _details(self) -> list[str]:
        nearest = [f"nearest ready signature: {self.nearest}"] if self.nearest not in (None, self.signature) else []
        cure = cure_for(self.reasons)
        assumed = [assumption(self.assumed)] if self.assumed else []
        return [*nearest, *self.reasons, *assumed, *([f"{cure}."] if cure else [])]

    def _headline(self) -> str:
        return f"{self.function} {_HEADLINES[self.outcome]}" + (f" for {self.signature}" if self.signature else "")

    def __str__(self) -> str:
        return printable("\n  ".join([self._headline(), *self._details()]))

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(line)}</li>" for line in self._details())
        return f"<div><code>{html.escape(self._headline())}</code><ul>{items}</ul></div>"


def will_compile(f: Any, /, *args: object, **kwargs: object) -> bool:
    """Whether `f(*args, **kwargs)` would run the compiler on `f` now. Neither compiles, loads nor calls it."""
    try:
        if (quick_tests[id(f)](*args, **kwargs) if kwargs else quick_tests[id(f)](*args)) and f.overloads:
            return False
    except Exception as error:
        faults.expected(error, KeyError)  # the slow path says why
    return _outcome(_verdict(f, args, kwargs)[0]).name == "compile"


def explain(f: object, /, *args: object, **kwargs: object) -> Prediction:
    """What `f(*args, **kwargs)` would do now, and why. Neither compiles, loads nor calls it."""
    from jitwarm.signature.spell import describe

    verdict, function = _verdict(f, args, kwargs)
    outcome, request, reasons, assumed = _outcome(verdict)
    if request is None:
        return Prediction(outcome, label(function), reasons=tuple(reasons))
    nearest = verdict.chosen or (request.args if outcome == "ready" and not reasons else request.nearest())
    if outcome in ("compile", "load") or (outcome == "error" and nearest is not None):
        reasons = [*request.reasons(), *reasons]
    shown = None
    if nearest is not None:
        shown = request.signature if nearest == request.args else describe(nearest)
    assumed = tuple(assumed or _assumed_in_memory(request))
    reasons = list(dict.fromkeys(reasons))
    return Prediction(outcome, request.label, request.signature, shown, tuple(reasons), request.args, assumed)


def _verdict(f: object, args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[Verdict, object]:
    backend, function, args, kwargs = registry.unwrap(f, args, kwargs)
    if backend is None:
        import numba

        from jitwarm.targets.cpu import ufunc_methods

        if callable(function) and numba.config.DISABLE_JIT:
            return Verdict("interpreted", reason=Reason("NUMBA_DISABLE_JIT is set", "jit-disabled")), function
        if found := ufunc_methods.predict(function, args, kwargs):
            return found
        raise registry.not_jitted(function)
    verdict = backend.predict(function, args, kwargs)
    if verdict.outcome == "ready" and function is f and (test := backend.quick_test(f)):
        registry.keep_quick_test(f, test)
    return verdict, function


class _Outcome(NamedTuple):
    name: Predicted
    request: Request | None
    reasons: list[Reason]
    assumed: Sequence[str] = ()


def _outcome(verdict: Verdict) -> _Outcome:
    """If no signature in memory fits the call, ask the store and Numba's cache."""
    request, reasons = verdict.request, [verdict.reason] if verdict.reason else []
    if verdict.outcome != "compile" or request is None:
        return _Outcome(verdict.outcome, request, reasons)
    from jitwarm.cache import admission
    from jitwarm.cache.plan import Lookup, is_warmed, look_up

    found = look_up(request) if stores.serves(request.label) else Lookup()
    if found.step is not None and "literals" in found.step.entry.meta:
        return _outcome(_with_literals(verdict, request, found.step.entry.meta["literals"]))
    if found.step is not None and "error" in found.step.entry.meta:
        stored = Reason(f"it failed to compile before, with {found.step.entry.meta['error']}", "failed-before")
        return _Outcome("error", request, [stored])
    if found.step is not None:
        return _Outcome("ready" if is_warmed(request, found) else "load", request, reasons, found.assumed)
    reasons += found.reasons
    if found.unstorable:
        reasons.append(Reason(f"it cannot be stored: {found.unstorable}", "unstorable"))
    return _Outcome("load" if admission.source_of(request, found) else "compile", request, reasons)


def _assumed_in_memory(request: Request) -> list[str]:
    provenance = None if (result := request.existing()) is None else notes.provenance_of(request, result)
    return sorted(provenance.notes.assumed) if provenance else []


def _with_literals(verdict: Verdict, plain: Request, positions: list[int]) -> Verdict:
    """The call as Numba would repeat it, with literal types at the `positions` that the store has recorded."""
    from numba import types

    try:
        args = [types.literal(verdict.values[n]) if n in positions else arg for n, arg in enumerate(plain.args)]
    except Exception as error:
        faults.expected(error)
        return Verdict("error", plain, Reason(f"Numba rejects the arguments: {error}", "bad-arguments"))
    request = type(plain)(plain.owner, tuple(args))
    if request.args == plain.args:
        return Verdict(
            "error", plain, Reason("it calls `literally` on a value that is already a literal", "bad-arguments")
        )
    return verdict._replace(outcome="compile" if request.existing() is None else "ready", request=request)
