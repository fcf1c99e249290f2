"""The worker processes that compile misses: how many run, what they share, and how they end."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from jitwarm.build.workers.pool import Pool
from jitwarm.build.workers.protocol import Call, Crashed, ImportModule, Returned, config_for
from jitwarm.build.workers.resources import default_jobs
from jitwarm.core import faults
from jitwarm.core.state import Part, process
from jitwarm.manifest.model import Manifest
from jitwarm.store.chain import stores

if TYPE_CHECKING:
    from jitwarm.interpret.parcel import Parcel

Job = Future[str]
"""A compile in a worker. The result says what went wrong, if anything did."""

_TRIES = 3


class Workers(Part):
    def __init__(self) -> None:
        self.after_fork()

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._queues: list[ThreadPoolExecutor] = []
        self._pools: dict[Pool, list[Job]] = {}
        # The pool that has imported the program's modules. It stays open, so that later misses only fork it.
        self._importer: Pool | None = None
        self._imported: tuple[str, ...] = ()
        self._importers_settings: object = None

    def submit(self, parcel: Parcel, *, is_awaited: bool) -> Job:
        """Jobs that a call waits for have their own queue, apart from jobs whose calls already ran as Python."""
        with self._lock:
            try:
                if not self._queues:
                    threading._register_atexit(self._finish)  # type: ignore[attr-defined]  # `atexit` is too late
                    count = max(2, default_jobs())
                    self._queues = [ThreadPoolExecutor(each, "jitwarm-miss") for each in (-(-count // 2), count // 2)]
                pool = self._pool_for(parcel.imports)
                job = self._queues[is_awaited].submit(_build, pool, parcel)
            except RuntimeError as error:  # Python is shutting down
                faults.expected(error)
                (job := Job()).set_result(str(error))
                return job
            self._pools.setdefault(pool, []).append(job)
        job.add_done_callback(lambda _: self._close_idle_pools())
        return job

    def _pool_for(self, imports: tuple[str, ...]) -> Pool:
        config = config_for(Manifest(), stores.main, stores.scratch)
        if not imports or sys.platform != "linux":
            return Pool(config, forks=False)
        self._imported = tuple(dict.fromkeys((*self._imported, *imports)))
        config = config._replace(setup=tuple(map(ImportModule, self._imported)))
        if self._importer is None or self._importers_settings != (config, os.environ):
            self._importer, self._importers_settings = Pool(config), (config, dict(os.environ))
        return self._importer

    def _close_idle_pools(self) -> None:
        with self._lock:
            pools = self._pools
            self._pools = {
                pool: busy
                for pool, jobs in pools.items()
                if (busy := [job for job in jobs if not job.done()]) or pool is self._importer
            }
            idle = pools.keys() - self._pools.keys()
        for pool in idle:
            pool.close()

    def _finish(self) -> None:
        """At exit, wait for all jobs, unless Ctrl-C has ended the program or interrupts the wait."""
        try:
            if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
                wait_for([job for jobs in self._pools.copy().values() for job in jobs])
        finally:
            self.stop()

    def stop(self) -> None:
        """Kill the workers. The jobs in the queues then end at once, as their pools are closed."""
        with self._lock:
            queues, pools = self._queues, self._pools
            self._queues, self._pools, self._importer = [], {}, None
        for pool in reversed(pools):  # newest first, or a freed thread would start a later pool's job
            pool.close()
        for queue in queues:
            queue.shutdown()


workers = process.add(Workers())


def wait_for(jobs: Iterable[Job]) -> None:
    while jobs := wait(jobs, 0.2).not_done:
        pass  # in slices, as Ctrl-C may be delivered to some other thread


def _build(pool: Pool, parcel: Parcel) -> str:
    """A worker may be killed through no fault of its job, as when memory is short."""
    for tries in range(1, _TRIES + 1):
        try:
            replies = pool.run([Call(parcel.build)])
        except OSError as error:
            faults.expected(error)
            return f"no worker could be started: {error}"
        match replies:
            case [Returned(cause)]:
                return str(cause)
            case [Crashed(cause)] if tries == _TRIES or "JITWARM_TIMEOUT" in cause:
                return cause
    return ""  # the pool has been closed
