"""A warm-up that goes on in worker processes while the program runs.

Its thread only talks to the workers and the sources. It never holds Numba's lock, and imports only while forks are held
back, so the program may fork at any time.
"""

from __future__ import annotations

import atexit
import logging
import os
import pickle
import select
import tempfile
import threading
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from jitwarm.build.items import items_of
from jitwarm.build.results import Result, WarmReport, result_for
from jitwarm.core import faults, settings
from jitwarm.core.faults import tolerate
from jitwarm.core.state import Part, process
from jitwarm.manifest import varying
from jitwarm.runtime.client import WarmClient

if TYPE_CHECKING:
    from jitwarm.build.ledger import Ledger
    from jitwarm.core.request import Request

logger = logging.getLogger("jitwarm")


class _Backgrounds(Part):
    def __init__(self) -> None:
        self.running: list[Background] = []

    def after_fork(self) -> None:
        for each in self.running:
            each._for_children.leave_to_parent()


running = process.add(_Backgrounds()).running


class _ResultsForChildren:
    """A forked child has no copy of the thread. A pipe tells it when the warm-up ends, and a file has the results."""

    def __init__(self) -> None:
        self._ended, self._open_end = os.pipe()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def give(self, ledger: Ledger) -> None:
        with tolerate(OSError):  # the children then see a warm-up that was cut short
            self._file.write(pickle.dumps(ledger))
        self.leave_to_parent()
        self.close()

    def leave_to_parent(self) -> None:
        if self._open_end >= 0:
            os.close(self._open_end)
            self._open_end = -1

    def has_ended(self, timeout: float | None) -> bool:
        """Also true once the parent has died."""
        poller = select.poll()
        poller.register(self._ended)
        return bool(poller.poll(None if timeout is None else max(timeout, 0) * 1000))

    def take(self) -> Ledger | None:
        # All the children share one file position.
        data = os.pread(self._file.fileno(), os.fstat(self._file.fileno()).st_size, 0)
        with tolerate(EOFError, pickle.UnpicklingError):
            ledger: Ledger = pickle.loads(data)
            return ledger
        return None

    def close(self) -> None:
        os.close(self._ended)
        self._file.close()


class Background:
    def __init__(
        self, client: WarmClient, report: WarmReport, finish: Callable[[list[Result], Collection[Result]], None]
    ) -> None:
        varying.check_count(manifest := client.manifest)
        self._client, self._finish = client, finish
        self._items = [item for item in items_of(manifest) if not manifest.entries[item[0]].made_at_run_time]
        self._numbers = {id(entry): number for number, entry in enumerate(manifest.entries)}
        self._build = client.build(self._items, imports=manifest.imports, workloads=manifest.workloads, varies=True)
        self._owner = os.getpid()
        self._thread = threading.Thread(target=self._run, name="jitwarm-warm", daemon=True)
        self._for_children = _ResultsForChildren()
        self._over = self._stopped = self._finished = False
        if manifest.libraries:  # a failure is explained with their versions, and finding those imports modules
            from jitwarm.manifest import libraries

            libraries.installed(client.planned.modules)
        report.track(self.is_done, self.wait, self._so_far, len(self._items))

    def start(self) -> None:
        atexit.register(stop_all)  # now, so that it runs before a scratch store is removed
        with process.taking_results:
            running.append(self)
            self._thread.start()

    def _run(self) -> None:
        try:
            self._build.run()
            self._client.plan_workloads()
            for result in self._failures():
                logger.warning("cannot warm %s [warm-failed]", result)
        except Exception as error:
            if threading.main_thread().is_alive() or type(error) is not RuntimeError:  # or else Python is exiting
                faults.expected(error)
                logger.warning("the background warm-up broke off: %r [warm-failed]", error)
        finally:
            with process.taking_results:
                self._for_children.give(self._build.ledger)
                self._over = True
                running.remove(self)

    def _failures(self) -> list[Result]:
        report = WarmReport(self._build.ledger.results())
        report.excuse(settings.patterns("IGNORE"))
        return report.failed

    def _so_far(self) -> list[Result]:
        unfinished = [item for item in self._items if item not in self._build.ledger.replies] if self.is_done() else []
        cause = "the background warm-up ended before it got here"
        return [
            *self._build.ledger.results(),
            *(result_for(self._client.manifest, i, "failed", cause) for i in unfinished),
        ]

    def stop(self) -> None:
        self._stopped = True
        if os.getpid() == self._owner:
            self._build.stop()
            self._thread.join(5)  # it collects the killed workers

    def is_done(self, timeout: float | None = 0) -> bool:
        if os.getpid() == self._owner:
            if timeout != 0:
                self._thread.join(timeout)
        elif not self._over and self._for_children.has_ended(timeout):
            self._build.ledger = self._for_children.take() or self._build.ledger
            self._client.plan_workloads()
            self._over = True
        return self._over

    def wait(self, timeout: float | None) -> None:
        if not self.is_done(timeout) or self._stopped:
            return
        with process.taking_results:
            if not self._finished:
                self._client.import_modules()
                results = self._client.run_workloads(again=False, has_run=True)
                results += self._client.warm(self._items, self._build.ledger)
                self._finished = True
                self._finish([*self._build.ledger.others(), *results], self._failures())

    def expedite(self, request: Request) -> bool:
        """Wait for a worker to finish `request`, and return whether the manifest lists it.

        A forked child cannot reach the pool. There the store's lock makes a call wait for a worker that has begun.
        """
        if self.is_done() or os.getpid() != self._owner:
            return False
        from numba.core.compiler_lock import global_compiler_lock

        from jitwarm.cache.plan import look_up

        with global_compiler_lock:
            listed = self._client.planned.listing_of(request)
            if listed is None or request.existing() is not None or look_up(request).step is not None:
                return listed is not None
        self._build.expedite((self._numbers[id(listed[0])], listed[1]))
        return True


def expedite(request: Request) -> bool:
    """Wait for the one signature that a call needs. Return whether any background warm-up lists it."""
    return any(each.expedite(request) for each in list(running))


def stop_all() -> None:
    for each in list(running):
        each.stop()
