"""Run jobs through a `concurrent.futures` executor, perhaps on other hosts, and bring the entries home."""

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
from jitwarm.warmer.workers.files import carried_files, with_files
from jitwarm.warmer.workers.pool import OnReply, Pool
from jitwarm.warmer.workers.protocol import Job, Order, Reply, Step

_ATTEMPTS = 2


def run_job(payload: bytes, nonce: str) -> bytes:
    """Runs in the executor. It compiles in a process of its own, so the executor's is left as it was.

    An executor may look into tuples and may reuse the result of an equal call. Hence the bytes, and the `nonce`.
    """
    order, files, job, limit = pickle.loads(payload)
    messages: list[tuple[bool, Step, Reply]] = []
    with tempfile.TemporaryDirectory(prefix="jitwarm-") as folder:
        store = _store_here(order) or Store(os.path.join(folder, "store"))
        path = [*map(os.path.abspath, sys.path), *order.sys_path]
        manifest = with_files(order.manifest, files, folder)
        names = {old.name: new.name for old, new in zip(order.manifest.workloads, manifest.workloads, strict=True)}
        steps = tuple((kind, names[what] if kind == "workload" else what) for kind, what in job.steps)
        asked = dict(zip(steps, job.steps, strict=True))

        def keeper(is_event: bool) -> OnReply:
            return lambda step, message: messages.append((is_event, asked.get(step, step), message))

        order = order._replace(manifest=manifest, store=store.path, scratch=None, sys_path=path)
        with Pool(order, 1, keeper(False), keeper(True), limit) as pool:
            pool.run([job._replace(steps=steps)])
        pairs = [tuple(pair) for is_event, _, event in messages if is_event for pair in event["kept"]]
        return pickle.dumps((messages, bundle.pack(store, pairs)))


def _store_here(order: Order) -> Store | None:
    """The one that this process was given, or else the caller's if that is in sight. Jobs share callees through it."""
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
        self, order: Order, size: int, executor: Executor, on_reply: OnReply, on_event: OnReply, limit: float | None
    ) -> None:
        super().__init__(order, size, on_reply, on_event, limit)
        from jitwarm.numba_api.machines import host_cpu

        self._executor = executor
        # The code is for this machine and its settings, wherever it is built.
        variables = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
        self._sent = order._replace(cpu=order.cpu or host_cpu(), numba_settings=variables)
        self._files = carried_files(order.manifest)
        self._home = next(store for store in map(Store, filter(None, (order.store, order.scratch))) if store.writable)
        self._home.evicts = False
        self._pending: dict[Future[bytes], tuple[Job, int]] = {}
        self._finished: SimpleQueue[Future[bytes] | None] = SimpleQueue()
        self._given_up: list[Job] = []

    def run(self, jobs: Iterable[Job], *, wanted: Callable[[Step], bool] = lambda step: True) -> None:
        with tolerate(OSError):
            make_folder(self._home.path)  # so that an executor on the same file system finds it
        for job in jobs:
            self._submit(job, 1)
        while self._pending and not self._closed and (future := self._finished.get()):
            job, attempt = self._pending.pop(future)
            try:
                messages, entries = pickle.loads(future.result())
                bundle.unpack(self._home, entries)
            except Exception as error:
                faults.expected(error)
                self._retry(job, attempt, error)
                continue
            for is_event, step, message in messages:
                (self._on_event if is_event else self._on_reply)(step, message)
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
