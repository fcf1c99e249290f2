"""All that jitwarm keeps in a process: one object, `process`, with one reset and one fork handler.

Each package declares its share as a `Part`, and adds that to `process`. Memos of pure functions are not state.
"""

from __future__ import annotations

import gc
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from typing import TypeVar


class Part:
    """One package's share of the state."""

    def reset(self) -> None:
        """jitwarm is being turned off. What describes code that Numba still holds has to stay."""

    def after_fork(self) -> None:
        """This is a new child, and of its parent's threads only the one that forked lives on."""


_P = TypeVar("_P", bound=Part)


class Process:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.started = time.time()  # when jitwarm was imported
        self.lock = threading.RLock()  # for short changes to the parts; no import may happen under it
        # A fork waits for these two, in this order.
        self.taking_results = threading.RLock()  # a background warm-up's results go in, under Numba's lock
        self.starting_worker = threading.RLock()  # the far ends of a new worker's pipes are open here
        self._collector_is_paused = False

    def add(self, part: _P) -> _P:
        self.parts.append(part)
        return part

    def reset(self) -> None:
        for part in self.parts:
            part.reset()

    @contextmanager
    def collector_paused(self) -> Iterator[None]:
        """For work that makes many objects and no garbage. A full collection costs more than loading a function."""
        if not gc.isenabled():
            yield
            return
        try:
            self._collector_is_paused = True
            gc.disable()
            yield
        finally:
            self._resume_collector()

    def _resume_collector(self) -> None:
        gc.enable()
        self._collector_is_paused = False

    def _before_fork(self) -> None:
        self.taking_results.acquire()
        self.starting_worker.acquire()

    def _after_fork_in_parent(self) -> None:
        self.starting_worker.release()
        self.taking_results.release()

    def _after_fork_in_child(self) -> None:
        self._after_fork_in_parent()
        self.lock = threading.RLock()
        if self._collector_is_paused:
            self._resume_collector()
        for part in self.parts:
            part.after_fork()


process = Process()

if hasattr(os, "register_at_fork"):
    # Python lets go of these last of all. Strong references would keep all of Numba, and the program's functions, alive
    # through the teardown of the modules, which then takes one more full collection.
    _weak = weakref.proxy(process)
    os.register_at_fork(
        before=partial(methodcaller("_before_fork"), _weak),
        after_in_parent=partial(methodcaller("_after_fork_in_parent"), _weak),
        after_in_child=partial(methodcaller("_after_fork_in_child"), _weak),
    )
