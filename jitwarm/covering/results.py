"""What `cover` returns."""

from __future__ import annotations

from typing import NamedTuple

from jitwarm.core.events import Event
from jitwarm.core.reasons import printable


class Call(NamedTuple):
    """One call. `events` are its top-level compiles and loads, as `watch` gives them."""

    variation: str
    events: list[Event]
    error: BaseException | None = None

    @property
    def compiles(self) -> list[Event]:
        """The events in which the compiler ran, whether it succeeded or not."""
        return [event for event in self.events if event.outcome in ("compile", "failed")]

    def __str__(self) -> str:
        functions = ", ".join(dict.fromkeys(event.function for event in self.events))
        outcome = f"{'compiled' if self.compiles else 'loaded'} {functions}" if functions else "needed nothing new"
        if self.error is not None:
            outcome = f"raised {type(self.error).__name__}: {self.error}".partition("\n")[0]
        return printable(f"{self.variation} -> {outcome}")


class CoverReport(list[Call]):
    """The calls in their order. The first has the arguments as they were given."""

    @property
    def compiled(self) -> list[Call]:
        return [call for call in self if call.compiles]

    @property
    def raised(self) -> list[Call]:
        return [call for call in self if call.error is not None]

    def summary(self) -> str:
        loaded = sum(bool(call.events) and not call.compiles for call in self)
        calls = f"{len(self)} call{'s' * (len(self) != 1)}"
        return f"{calls}: {len(self.compiled)} compiled, {loaded} loaded, {len(self.raised)} raised"

    def __str__(self) -> str:
        """Leaves out the calls that needed nothing new."""
        return "\n".join([*(str(call) for call in self if call.events or call.error is not None), self.summary()])

    def __repr__(self) -> str:
        return f"<CoverReport: {self.summary()}>"
