"""Run tasks in threads: after their prerequisites, highest priority first, and a limited number at a time."""

from __future__ import annotations

import heapq
import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

SLICE = 0.2
"""Waits are cut into slices of this many seconds, since Ctrl-C may reach another thread and not end the wait."""


@dataclass(eq=False)
class Task:
    work: Callable[[], object]
    priority: float
    slots: float
    needs: set[Task]  # the prerequisites that are not done yet
    followers: list[Task] = field(default_factory=list)
    done: bool = False


class Scheduler:
    def __init__(self, size: int) -> None:
        self.size = size
        self._taken = 0.0  # slots
        self._ready: list[tuple[float, int, Task]] = []  # a heap
        self._arrivals = itertools.count()
        self._changed = threading.Condition()
        self._running = threading.local()
        self._error: BaseException | None = None

    def add(
        self, work: Callable[[], object], *, priority: float = 0, after: Iterable[Task] = (), slots: float = 1
    ) -> Task:
        """A task that takes no slot starts as soon as it is ready."""
        with self._changed:
            task = Task(work, priority, slots, {each for each in after if not each.done})
            for needed in task.needs:
                needed.followers.append(task)
            self._release(task)
            self._fill_slots()
        return task

    def wait(self, tasks: Iterable[Task]) -> None:
        """Raises the first error of any task. A task that waits lends its slot to others meanwhile."""
        lent = getattr(self._running, "slots", 0)
        with self._changed:
            self._taken -= lent
            self._fill_slots()
            try:
                for task in tasks:
                    while not task.done and self._error is None:
                        self._changed.wait(SLICE)
            finally:
                self._taken += lent
        if self._error is not None:
            raise self._error

    def has_ready(self, above: float) -> bool:
        """Whether a task with a priority higher than `above` is waiting for a slot."""
        with self._changed:
            return bool(self._ready) and self._ready[0][2].priority > above

    def _release(self, task: Task) -> None:
        if not task.needs and task.slots:
            heapq.heappush(self._ready, (-task.priority, next(self._arrivals), task))
        elif not task.needs:
            self._start(task)

    def _fill_slots(self) -> None:
        while self._ready and self._taken + self._ready[0][2].slots <= self.size and self._error is None:
            self._start(heapq.heappop(self._ready)[2])

    def _start(self, task: Task) -> None:
        self._taken += task.slots
        try:
            threading.Thread(target=self._run, args=(task,), name="jitwarm-build", daemon=True).start()
        except RuntimeError as error:  # Python 3.12 starts no thread once the program has ended
            self._error = self._error or error

    def _run(self, task: Task) -> None:
        self._running.slots = task.slots
        try:
            task.work()
        except BaseException as error:
            self._error = self._error or error
        with self._changed:
            task.done, self._taken = True, self._taken - task.slots
            for follower in task.followers:
                follower.needs.remove(task)
                self._release(follower)
            self._fill_slots()
            self._changed.notify_all()
