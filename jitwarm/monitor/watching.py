"""`watch`: collect the compiles and loads of a block of code."""

from __future__ import annotations

from jitwarm.core.events import Event, Subscriber
from jitwarm.core.request import Request
from jitwarm.monitor import hub


class Watch(Subscriber):
    """`events` has the top-level events of every thread, in the order in which they ended."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._depth = 0

    @property
    def compiles(self) -> list[Event]:
        """The events in which the compiler ran, whether it succeeded or not."""
        return [event for event in self.events if event.outcome in ("compile", "failed")]

    def finished(self, event: Event, request: Request) -> None:
        self.events.append(event)

    def __repr__(self) -> str:
        return f"<Watch: {self.events}>"

    def __enter__(self) -> Watch:
        if not self._depth:
            hub.attach(self)
        self._depth += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if not self._depth:
            hub.detach(self)


def watch() -> Watch:
    """A context manager that collects every compile and load, in `.events` and `.compiles`."""
    return Watch()
