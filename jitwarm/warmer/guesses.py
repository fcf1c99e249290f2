"""Compile what a manifest's timings foretell, on all the workers at once, before anything asks for it.

A guess goes through the store like any compile. So a wrong one makes an entry that nobody loads, and nothing worse.
"""

from __future__ import annotations

import heapq
import threading
from collections.abc import Callable, Iterable

from jitwarm.core import faults
from jitwarm.warmer.timings import Name, Timings
from jitwarm.warmer.workers.pool import Pool
from jitwarm.warmer.workers.protocol import Crashed, Guess, Job

# An import goes on after its compiles, for about this many seconds. That should overlap with the other compiles.
_REST_OF_AN_IMPORT = 5.0


class Schedule:
    """Gives out each compile once its callees are finished, and first the one with the longest chain of callers."""

    def __init__(self, timings: Timings) -> None:
        self._timings = timings
        self._callers: dict[Name, list[Name]] = {name: [] for name in timings.compiles}
        self._chain: dict[Name, float] = {}  # seconds from the start of a compile to the end of its last caller
        for name, each in reversed(timings.compiles.items()):
            after = [self._chain[caller] for caller in self._callers[name]]
            self._chain[name] = each.seconds + max([*after, _REST_OF_AN_IMPORT if each.imported_by else 0])
            for callee in each.callees:
                self._callers[callee].append(name)
        self._positions = {name: position for position, name in enumerate(timings.compiles)}
        self._ready: list[tuple[float, int, Name]] = []  # a heap
        self._wanted: set[Name] = set()
        self.unfinished: dict[Name, set[Name]] = {}  # each with its unfinished callees

    def want(self, names: Iterable[Name]) -> bool:
        """Add these compiles and their callees. Return whether any is new."""
        new = [name for name in self._timings.with_callees(names) if name not in self._wanted]
        self._wanted.update(new)
        for name in new:
            self.unfinished[name] = {each for each in self._timings.compiles[name].callees if each in self.unfinished}
            self._release(name)
        return bool(new)

    def _release(self, name: Name) -> None:
        if not self.unfinished[name]:
            heapq.heappush(self._ready, (-self._chain[name], self._positions[name], name))

    def take(self) -> Name | None:
        """None if every unfinished compile is taken already, or waits for a callee."""
        return heapq.heappop(self._ready)[2] if self._ready else None

    def finish(self, name: Name) -> None:
        del self.unfinished[name]
        for caller in self._callers[name]:
            if name in self.unfinished.get(caller, ()):
                self.unfinished[caller].remove(name)
                self._release(caller)


class Guesses:
    """Runs a schedule on a pool, whose workers start only once there is something for them to do."""

    def __init__(self, timings: Timings, pool: Pool) -> None:
        self._timings, self._schedule, self._pool = timings, Schedule(timings), pool
        self._by_signature: dict[tuple[str, str], list[Name]] = {}
        for name, each in timings.compiles.items():
            self._by_signature.setdefault((each.function, each.signature), []).append(name)
        self._missed: list[Name] = []
        self._changed = threading.Condition()
        self._started = self._stopped = False
        self._fault: Exception | None = None

    def start_all(self) -> None:
        self._start(self._timings.compiles)

    def start_missed(self) -> bool:
        """Start on all that `wait_for` has heard of. Return whether any of that is new."""
        return self._start(self._missed)

    def wait_for(self, function: str, signature: str, at_import: bool) -> bool:
        """The store lacks a signature. Wait for any guess at it, and return whether there was one."""
        names = self._by_signature.get((function, signature), [])
        self._missed += names
        if names and at_import:  # the import cannot go on without it, so nobody can tell what else is missing
            self.start_all()
        self._wait_until(lambda: self._schedule.unfinished.keys().isdisjoint(names))
        return bool(names and self._started)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        self._pool.close()

    def finish(self) -> None:
        """Stop, and raise here any fault that JITWARM_DEBUG=raise has raised in a thread that guesses."""
        self.stop()
        if self._fault is not None:
            faults.raise_fault(self._fault)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            while not self._stopped and not condition():
                self._changed.wait(0.2)  # in slices, as Ctrl-C may be delivered to some other thread

    def _start(self, names: Iterable[Name]) -> bool:
        with self._changed:
            is_new = not self._stopped and self._schedule.want(names)
            if is_new and not self._started:
                self._started = True
                self._in_thread(self._start_workers)
            self._changed.notify_all()
        return is_new

    def _in_thread(self, work: Callable[[], None]) -> None:
        """However it ends, the guessing ends with it, so that nothing waits for ever."""

        def run() -> None:
            try:
                work()
            except OSError as error:  # no worker can be started, which the build itself will report
                faults.expected(error)
            except Exception as error:
                if not faults.must_raise(error):
                    raise
                self._fault = error
            finally:
                self.stop()

        threading.Thread(target=run, name="jitwarm-guess", daemon=True).start()

    def _start_workers(self) -> None:
        with self._pool.slots:
            self._pool.start_all()
        for _ in range(self._pool.size - 1):
            self._in_thread(self._serve)
        self._serve()

    def _serve(self) -> None:
        while name := self._take():
            with self._pool.slots:
                replies = self._pool.run_now(Job((Guess(name),), lasting=True))
            if any(isinstance(reply, Crashed) for reply in replies):
                return  # its callers would crash too. The build itself will find the culprit.
            with self._changed:
                self._schedule.finish(name)
                self._changed.notify_all()

    def _take(self) -> Name | None:
        with self._changed:
            while not self._stopped:
                if name := self._schedule.take():
                    return name
                self._changed.wait()
        return None
