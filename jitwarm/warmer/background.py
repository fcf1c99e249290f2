"""A warm-up that goes on in worker processes while the program runs.

Its thread only talks to the workers. It imports nothing and never holds Numba's lock, so the program may fork at any time.
"""

from __future__ import annotations

import atexit
import os
import select
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from jitwarm.warmer.local import Warmer
from jitwarm.warmer.orders import items_of
from jitwarm.warmer.results import Result, WarmReport

if TYPE_CHECKING:
    from jitwarm.backends.base import Request

running: list[Background] = []
# Held while results are taken into this process, which does hold Numba's lock.
_finishing = threading.RLock()


class Background:
    def __init__(self, warmer: Warmer, report: WarmReport, finish: Callable[[list[Result]], None]) -> None:
        manifest = warmer.manifest
        self._warmer, self._report, self._finish = warmer, report, finish
        self._items = items_of(manifest)
        self._numbers = {id(entry): number for number, entry in enumerate(manifest.entries)}
        self._build = warmer.build(self._items, imports=manifest.imports, workloads=manifest.workloads)
        self._owner = os.getpid()
        self._over = threading.Event()
        self._finished = False
        # A forked child has no copy of the thread. It learns of the end when this pipe closes.
        self._signal, self._open_end = os.pipe()
        report.follow(self.is_done, self.wait, self._build.results)

    def start(self) -> None:
        running.append(self)
        atexit.register(self.stop)
        threading.Thread(target=self._run, name="jitwarm-warm", daemon=True).start()

    def _run(self) -> None:
        try:
            self._build.run()
            self._warmer.plan_workloads()
        finally:
            with _finishing:
                self._close_end()
            self._over.set()

    def _close_end(self) -> None:
        if self._open_end >= 0:
            os.close(self._open_end)
            self._open_end = -1

    def stop(self) -> None:
        if os.getpid() == self._owner:
            self._build.stop()

    def is_done(self, timeout: float | None = 0) -> bool:
        if os.getpid() == self._owner:
            return self._over.wait(timeout)
        poller = select.poll()
        poller.register(self._signal)
        return bool(poller.poll(None if timeout is None else timeout * 1000))

    def wait(self, timeout: float | None) -> None:
        if not self.is_done(timeout):
            return
        with _finishing:
            if not self._finished:
                self._warmer.import_modules()
                results = self._warmer.run_workloads(again=False, done=self._build)
                results += self._warmer.warm(self._items, self._build)
                self._finished = True
                self._finish([*self._build.others(), *results])

    def expedite(self, request: Request) -> bool:
        if os.getpid() != self._owner or self._over.is_set():
            return False
        if (listed := self._warmer.roster.listing_of(request)) is not None:
            self._build.expedite((self._numbers[id(listed[0])], listed[1]))
        return listed is not None


def expedite(request: Request) -> bool:
    """Wait for the one signature that a call needs. Say whether a worker had it."""
    return any(each.expedite(request) for each in list(running))


def stop_all() -> None:
    while running:
        running.pop().stop()


def _after_fork() -> None:
    _finishing.release()
    for each in running:
        each._close_end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finishing.acquire, after_in_parent=_finishing.release, after_in_child=_after_fork)
