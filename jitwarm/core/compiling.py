"""The compiles that each thread is in the middle of, and what earlier ones have settled for the whole process."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from jitwarm.core import origins
from jitwarm.core.events import Event
from jitwarm.core.graph import Graph, Node
from jitwarm.core.notes import Dependency, Notes, Provenance, RoutineFastmath, Use
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process


class OpenRequest:
    """What a hook deep in the compiler can see of a request that is being compiled or loaded. See `cache.attempt`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.notes = Notes()
        self.graph: Graph | None = None  # all that the request's key covers
        self.event: Event | None = None
        self.frames = 0  # how many of jitwarm's frames were on the stack when the request began
        self.warning_filters = warnings.filters  # the list at the start: `catch_warnings` swaps in another list
        # These three are kept by the top-level request alone.
        self.answers: dict[object, Any] = {}  # what extension code answered during lookups
        self.states: dict[object, Any] = {}  # what each piece of extension code could reach before it ran
        self.nested_results: list[tuple[object, object]] = []  # the callables and results of the nested requests
        self.result: Any = None
        self.provenance: Provenance | None = None


class _Thread(Part, threading.local):
    def __init__(self) -> None:
        self.open: list[OpenRequest] = []  # outermost first
        self.notes: Notes | None = None  # where the hooks write; None while no compile is being observed
        self.journal: list[OpenRequest] | None = None  # if set, it collects each request that ends with a result
        self.in_pycc = False  # `numba.pycc` is building a module, which must hold nothing of jitwarm's
        self.unpickling = False  # Numba is rebuilding a pickled callable, and compiles the signatures that came along
        self.unpickling_eager = False  # and the callable that was pickled had explicit signatures


class _Shared(Part):
    def __init__(self) -> None:
        # By internal routine: its `fastmath` in this process, and the top-level function that it inherited that from.
        self.routine_fastmath: dict[str, tuple[tuple[str, ...], str]] = {}
        # Each dependency's first value. Numba keeps much of what it compiles, even if the globals change afterwards.
        self.first_readings: dict[Dependency, Node] = {}
        self.routine_globals: dict[str, dict[str, object]] = {}  # of the routines that only loaded code has used so far
        # Set during a background warm-up. Waits for the worker that is building a request; False if no worker is.
        self.wait_for_worker: Callable[[Request], bool] | None = None
        # Set after a start that skipped the keys. Warms the function with the given label, or all functions for None.
        self.warm_now: Callable[[str | None], None] | None = None

    def reset(self) -> None:
        self.wait_for_worker = self.warm_now = None


thread = process.add(_Thread())
shared = process.add(_Shared())


def open_requests() -> list[OpenRequest]:
    """This thread's open requests, innermost first."""
    return thread.open[::-1]


def finish_warming(function: object = None) -> None:
    """Call this before showing or comparing a function's signatures. None stands for all functions."""
    if shared.warm_now is not None and len(thread.open) <= 1 and thread.notes is None:  # no compile is under way
        shared.warm_now(None if function is None else origins.label(function))


def top_level_label() -> str:
    return thread.open[0].request.label if thread.open else ""


def nodes_in_sight() -> Iterator[Node]:
    """The nodes in the key graphs of this thread's open requests."""
    return (node for each in open_requests() if each.graph is not None for node in each.graph.nodes)


@contextmanager
def taking_notes(notes: Notes | None) -> Iterator[None]:
    outer = thread.notes
    try:
        thread.notes = notes
        yield
    finally:
        thread.notes = outer


def predecessors(provenance: Provenance) -> list[str]:
    """The functions that compiled earlier, and so set the flags of this result's callees or routines."""
    found = set()
    for use in provenance.notes.walk():
        if isinstance(use, RoutineFastmath) and use.asked != use.actual:
            found.add(shared.routine_fastmath.get(use.name, ((), ""))[1])
        elif isinstance(use, Use) and use.provenance is not None and use.asked != use.provenance.flags:
            found.add(use.provenance.first_caller)
    return sorted(found - {"", provenance.label})
