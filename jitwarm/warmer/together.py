"""Run several builds at once, within one limit on busy workers."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from jitwarm.warmer.building import Build
from jitwarm.warmer.items import Item
from jitwarm.warmer.results import Result
from jitwarm.warmer.workers.protocol import Order


class _Share(threading.Semaphore):
    """One build's way to the common slots. One is set aside for its first job, or the quickest would take them all."""

    def __init__(self, common: threading.Semaphore) -> None:
        super().__init__(common.acquire(blocking=False))
        self._common = common

    def __enter__(self) -> bool:  # type: ignore[override]
        return self.acquire(blocking=False) or self._common.acquire()

    def __exit__(self, *exception: object) -> None:
        self._common.release()

    def give_back(self) -> None:
        if self.acquire(blocking=False):
            self._common.release()


class Together:
    def __init__(self, jobs: int) -> None:
        self.builds: list[Build] = []
        self._shares: list[_Share] = []
        self._slots = threading.Semaphore(jobs)
        self._made: set[str] = set()
        self._reporting = threading.Lock()

    def add(self, order: Order, items: list[Item], on_result: Callable[[Result], None], **options: Any) -> None:
        """`options` are those of `Build`. No two calls of any `on_result` overlap."""

        def report(result: Result) -> None:
            with self._reporting:
                on_result(result)

        self._shares.append(share := _Share(self._slots))
        self.builds.append(Build(order, items, on_result=report, slots=share, made=self._made, **options))

    def run(self) -> None:
        """An error in one build, or Ctrl-C, stops them all."""
        with ThreadPoolExecutor(len(self.builds), "jitwarm-build") as threads:
            try:
                running = {threads.submit(_run, *each) for each in zip(self.builds, self._shares, strict=True)}
                while running:  # in slices, as Ctrl-C may be delivered to some other thread
                    done, running = wait(running, 0.2, FIRST_EXCEPTION)
                    for each in done:
                        each.result()
            finally:
                for build in self.builds:
                    build.stop()


def _run(build: Build, share: _Share) -> None:
    try:
        build.run()
    finally:
        share.give_back()
