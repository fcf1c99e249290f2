"""Run jobs through a `concurrent.futures` executor, perhaps on other hosts, and copy their entries back."""

from __future__ import annotations

import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from queue import SimpleQueue

from jitwarm.core import faults, settings
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.core.settings import locate
from jitwarm.store import bundle
from jitwarm.store.disk import Store
from jitwarm.store.folder import make_folder
from jitwarm.warmer.workers.files import named_files, with_files
from jitwarm.warmer.workers.handle import OnEvent
from jitwarm.warmer.workers.pool import OnReply, Pool
from jitwarm.warmer.workers.protocol import Job, Order, Reply, Step, WorkerEvent, Workload

_ATTEMPTS = 2


def run_job(payload: bytes, nonce: str) -> bytes:
    """Runs in the executor. It compiles in a process of its own, so the executor's is left as it was.

    Dask interprets tuples, so `payload` is bytes. It reuses the result of an equal call, so `nonce` differs.
    """
    order, files, job, limit = pickle.loads(payload)
    messages: list[tuple[Step, Reply | WorkerEvent]] = []
    with tempfile.TemporaryDirectory(prefix="jitwarm-") as folder:
        store = _store_here(order) or Store(os.path.join(folder, "store"))
        path = [*map(os.path.abspath, sys.path), *order.sys_path]
        manifest = with_files(order.manifest, files, folder)
        # A workload's script may have another path on this host, and the caller knows it by the original.
        names = zip(order.manifest.workloads, manifest.workloads, strict=True)
        moved: dict[Step, Step] = {Workload(old.name): Workload(new.name) for old, new in names}
        original = {new: old for old, new in moved.items()}

        def keep(step: Step, message: Reply | WorkerEvent) -> None:
            messages.append((original.get(step, step), message))

        order = order._replace(manifest=manifest, store=store.path, scratch=None, sys_path=path, sources=0)
        with Pool(order, 1, keep, keep, limit) as pool:
            pool.run([job._replace(steps=tuple(moved.get(step, step) for step in job.steps))])
        pairs = [pair for _, message in messages if isinstance(message, WorkerEvent) for pair in message.used_entries]
        return pickle.dumps((messages, bundle.pack(store, pairs)))


def _store_here(order: Order) -> Store | None:
    """This host's JITWARM_STORE, or else the caller's store if this host has it. Jobs share callees through it."""
    given = settings.text("STORE")
    visible = [path for path in (order.store, order.scratch) if path and os.path.isdir(path)]
    for path in filter(None, [locate(None)] if given else visible):
        with tolerate(StoreError):
            if (store := Store(path)).writable:
                return store
    return None


class RemotePool(Pool):
    """What the executor fails to run is compiled on this machine."""

    def __init__(
        self, order: Order, size: int, executor: Executor, on_reply: OnReply, on_event: OnEvent, limit: float | None
    ) -> None:
        super().__init__(order, size, on_reply, on_event, limit)
        from jitwarm.numba_api.cpus import host_cpu

        self._executor = executor
        # The code is for this machine and its settings, wherever it is built.
        variables = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
        self._sent = order._replace(cpu=order.cpu or host_cpu(), numba_settings=variables)
        self._files = named_files(order.manifest)
        self._store = next(store for store in map(Store, filter(None, (order.store, order.scratch))) if store.writable)
        self._store.evicts = False
        self._pending: dict[Future[bytes], tuple[Job, int]] = {}
        self._finished: SimpleQueue[Future[bytes] | None] = SimpleQueue()
        self._given_up: list[Job] = []

    def run(self, jobs: Iterable[Job], *, wanted: Callable[[Step], bool] = lambda step: True) -> None:
        with tolerate(OSError):
            make_folder(self._store.path)  # so that an executor on the same file system finds it
        for job in jobs:
            self._submit(job, 1)
        while self._pending and not self._closed and (future := self._finished.get()):
            job, attempt = self._pending.pop(future)
            try:
                messages, entries = pickle.loads(future.result())
                bundle.unpack(self._store, entries)
            except Exception as error:
                faults.expected(error)
                self._retry(job, attempt, error)
                continue
            for step, message in messages:
                if isinstance(message, WorkerEvent):
                    self._on_event(step, message)
                else:
                    self._on_reply(step, message)
        left, self._given_up = self._given_up, []
        super().run(left, wanted=wanted)

    def _submit(self, job: Job, attempt: int) -> None:
        payload = pickle.dumps((self._sent, self._files, job, self._limit))
        try:
            future = self._executor.submit(run_job, payload, os.urandom(8).hex())
        except Exception as error:
            faults.expected(error)
            self._retry(job, _ATTEMPTS, error)
            return
        self._pending[future] = job, attempt
        future.add_done_callback(self._finished.put)

    def _retry(self, job: Job, attempt: int, error: BaseException) -> None:
        if self._closed:
            return
        if attempt < _ATTEMPTS:
            self._submit(job, attempt + 1)
            return
        if not self._given_up:
            cause = printable(f"{type(error).__name__}: {error}")
            logging.getLogger("jitwarm").warning("the executor failed (%s); compiling here [executor-failed]", cause)
        self._given_up.append(job)

    def close(self) -> None:
        super().close()
        for future in list(self._pending):
            future.cancel()
        self._finished.put(None)
