"""Run jobs through a `concurrent.futures` executor, perhaps on other hosts, and copy their entries back."""

from __future__ import annotations

import logging
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, wait

from jitwarm.build.scheduler import SLICE
from jitwarm.build.workers.files import named_files, with_files
from jitwarm.build.workers.pool import OnMessage, Pool
from jitwarm.build.workers.protocol import Reply, Step, WorkerConfig, WorkerEvent
from jitwarm.core import faults, settings
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.core.settings import locate
from jitwarm.store import bundle
from jitwarm.store.disk import Store
from jitwarm.store.folder import make_folder

_ATTEMPTS = 2


def run_job(payload: bytes, nonce: str) -> bytes:
    """Runs in the executor, and compiles in a child process so that the executor's process is left unchanged.

    `payload` is bytes because Dask interprets tuples. `nonce` keeps Dask from reusing the result of an equal call.
    """
    config, files, steps = pickle.loads(payload)
    messages: list[tuple[Step, Reply | WorkerEvent]] = []
    with tempfile.TemporaryDirectory(prefix="jitwarm-") as folder:
        store = _store_here(config) or Store(os.path.join(folder, "store"))
        path = [*map(os.path.abspath, sys.path), *config.sys_path]
        manifest = with_files(config.manifest, files, folder)
        config = config._replace(manifest=manifest, store=store.path, scratch=None, sys_path=path, sources=0)
        with Pool(config, lambda step, message: messages.append((step, message)), forks=False) as pool:
            pool.run(steps) if steps else pool.start()
        pairs = [pair for _, message in messages if isinstance(message, WorkerEvent) for pair in message.used_entries]
        return pickle.dumps((messages, bundle.pack(store, pairs)))


def _store_here(config: WorkerConfig) -> Store | None:
    """This host's JITWARM_STORE, or else the caller's store if this host has it. Jobs share callees through it."""
    given = settings.text("STORE")
    visible = [path for path in (config.store, config.scratch) if path and os.path.isdir(path)]
    for path in filter(None, [locate(None)] if given else visible):
        with tolerate(StoreError):
            if (store := Store(path)).writable:
                return store
    return None


class RemoteWorkers:
    def __init__(self, config: WorkerConfig, executor: Executor, on_message: OnMessage) -> None:
        from jitwarm.numba_api.cpus import host_cpu

        self._executor, self._on_message = executor, on_message
        # The code must suit this machine's CPU and Numba settings, on whichever host it is compiled.
        variables = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
        self._config = config._replace(cpu=config.cpu or host_cpu(), numba_settings=variables)
        self._files = named_files(config.manifest)
        self._store = next(store for store in config.stores() if store.writable)
        with tolerate(OSError):
            make_folder(self._store.path)  # so that an executor on the same file system finds it
        self._lock = threading.Lock()
        self._closed = self._warned = False

    def run(self, steps: Sequence[Step]) -> bool:
        """Run a job, or with no steps only the setup. Returns False if the executor failed."""
        for _ in range(_ATTEMPTS):
            try:
                self._attempt(steps)
                return True
            except Exception as error:
                faults.expected(error)
                cause = printable(f"{type(error).__name__}: {error}")
        with self._lock:
            warned, self._warned = self._warned, True
        if not warned:
            logging.getLogger("jitwarm").warning("the executor failed (%s); compiling here [executor-failed]", cause)
        return False

    def _attempt(self, steps: Sequence[Step]) -> None:
        payload = pickle.dumps((self._config, self._files, steps))
        with self._lock:
            if self._closed:
                return
            future = self._executor.submit(run_job, payload, os.urandom(8).hex())
        while not future.done() and not self._closed:  # `wait` alone does not see that a future was cancelled
            wait([future], SLICE)
        if self._closed:
            future.cancel()
            return
        messages, entries = pickle.loads(future.result())
        with self._lock:
            bundle.unpack(self._store, entries)
        for step, message in messages:
            self._on_message(step, message)

    def close(self) -> None:
        self._closed = True
