"""Turn a manifest's timings into tasks, which compile callees and explicit signatures before anything asks for them.

A guess goes through the store like any compile, so a wrong guess only makes an entry that nobody loads.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Iterable

from jitwarm.build.scheduler import Scheduler, Task
from jitwarm.build.timings import Name, Timings
from jitwarm.build.workers.pool import Pool
from jitwarm.build.workers.protocol import Crashed, Done, Guess

_REST_OF_AN_IMPORT = 5.0
"""The seconds that an import is assumed to run on after its compiles, which therefore get a higher priority."""


def priorities(timings: Timings) -> dict[Name, float]:
    """For each compile, the seconds from its start to the end of its last caller. The longest chain goes first."""
    after = {name: _REST_OF_AN_IMPORT if each.imported_by else 0 for name, each in timings.compiles.items()}
    chains = {}
    for name, each in reversed(timings.compiles.items()):
        chains[name] = each.seconds + after[name]
        for callee in each.callees:
            after[callee] = max(after[callee], chains[name])
    return chains


class Guesses:
    """The tasks that compile guesses. The workers of `pool` start only with the first task."""

    def __init__(self, timings: Timings, scheduler: Scheduler, pool: Pool) -> None:
        self.timings, self.pool, self._scheduler = timings, pool, scheduler
        self.at_import = [name for name, each in timings.compiles.items() if each.imported_by]
        self.failures: list[str] = []
        self._priorities = priorities(timings)
        self._tasks: dict[Name, Task] = {}
        self._has_crashed = False
        self._setup: Task | None = None
        self._adding = threading.Lock()

    def start(self, names: Iterable[Name]) -> list[Task]:
        """The tasks for these compiles and their callees. New tasks are added to the scheduler."""
        wanted = self.timings.with_callees(names)
        with self._adding:
            for name in (each for each in wanted if each not in self._tasks):
                self._setup = self._setup or self._scheduler.add(self.pool.start, priority=math.inf)
                after = [self._setup, *(self._tasks[callee] for callee in self.timings.compiles[name].callees)]
                work = functools.partial(self._guess, name)
                self._tasks[name] = self._scheduler.add(work, priority=self._priorities[name], after=after)
        return [self._tasks[name] for name in wanted]

    def wait_for(self, function: str, signature: str) -> bool:
        """Wait for the guess at a signature that an import needs and the store lacks. False if there is no guess."""
        compiles = self.timings.compiles
        if names := [
            name for name, each in compiles.items() if (each.function, each.signature) == (function, signature)
        ]:
            self.start(compiles)  # the import is blocked, so what else it lacks is unknown: start every guess
            self._scheduler.wait(self.start(names))
        return bool(names)

    def give_up(self, cause: str) -> None:
        """Stop guessing. The build's ordinary jobs compile whatever is left."""
        self.failures.append(cause)
        self.pool.close()

    def _guess(self, name: Name) -> None:
        if self._has_crashed:
            return
        guess = self.timings.compiles[name]
        match self.pool.run([Guess(name)], keeps_worker=True):
            case [Crashed(cause)]:  # the function's callers would crash too; running guesses may finish
                self._has_crashed = True
                self.failures.append(f"{guess.function} {guess.signature}: {cause}")
            case [Done(error)] if error:
                self.failures.append(f"{guess.function} {guess.signature}: {error}")
