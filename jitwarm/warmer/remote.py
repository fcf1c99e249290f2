"""Run jobs through a `concurrent.futures` executor, perhaps on other hosts, and bring the entries home."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from jitwarm.store import bundle
from jitwarm.store.disk import Store
from jitwarm.warmer.orders import Job, Order, Reply, Step
from jitwarm.warmer.pool import OnReply, Pool

_ATTEMPTS = 2


def carried_files(order: Order) -> dict[str, bytes]:
    """The scripts and captures that a manifest names. Its modules have to be installed on the other side."""
    found = {}
    for path in {path for entry in order.manifest.entries for path in (entry.script, entry.capture) if path}:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                found[path] = file.read()
    return found


def with_files(order: Order, files: dict[str, bytes], folder: str) -> Order:
    moved: dict[str | None, str] = {}
    for number, (path, content) in enumerate(files.items()):
        if not os.path.exists(path):
            moved[path] = os.path.join(folder, str(number), os.path.basename(path))
            os.makedirs(os.path.dirname(moved[path]), exist_ok=True)
            with open(moved[path], "wb") as file:
                file.write(content)
    entries = [
        replace(each, script=moved.get(each.script, each.script), capture=moved.get(each.capture, each.capture))
        for each in order.manifest.entries
    ]
    return order._replace(manifest=replace(order.manifest, entries=tuple(entries)))


def run_job(order: Order, files: dict[str, bytes], job: Job, limit: float | None) -> tuple[list[Any], bytes]:
    """Runs in the executor. It compiles in a process of its own, so the executor's is left as it was."""
    messages: list[tuple[bool, Step, Reply]] = []
    with tempfile.TemporaryDirectory(prefix="jitwarm-") as folder:
        # Where the file system is shared, so is the store, and then shared callees are still compiled once.
        shared = [path for path in (order.store, order.scratch) if path and os.path.isdir(path) and Store(path).writable]
        store = shared[0] if shared else os.path.join(folder, "store")
        path = [*map(os.path.abspath, sys.path), *order.sys_path]
        order = with_files(order, files, folder)._replace(store=store, scratch=None, sys_path=path)
        on_reply, on_event = (lambda *m: messages.append((False, *m))), (lambda *m: messages.append((True, *m)))
        with Pool(order, 1, on_reply, on_event, limit) as pool:
            pool.run([job])
        pairs = [tuple(pair) for is_event, _, event in messages if is_event for pair in event["kept"]]
        return messages, bundle.pack(Store(store), pairs)


class RemotePool(Pool):
    def __init__(self, order: Order, executor: Executor, on_reply: OnReply, on_event: OnReply, limit: float | None) -> None:
        super().__init__(order, 1, on_reply, on_event, limit)
        from jitwarm.backends.machines import host_cpu

        self._executor = executor
        self._sent = order._replace(cpu=order.cpu or host_cpu())  # the code is for this machine, wherever it is built
        self._files = carried_files(order)
        self._home = next(store for store in map(Store, filter(None, (order.store, order.scratch))) if store.writable)
        self._home.evicts = False
        self._pending: dict[Future[Any], tuple[Job, int]] = {}
        self._finished: SimpleQueue[Future[Any] | None] = SimpleQueue()

    def run(self, jobs: Iterable[Job], *, wanted: Callable[[Step], bool] = lambda step: True) -> None:
        os.makedirs(self._home.path, exist_ok=True)
        for job in jobs:
            self._submit(job, 1)
        while self._pending and (future := self._finished.get()):
            job, attempt = self._pending.pop(future)
            try:
                messages, entries = future.result()
            except BaseException as error:
                self._retry(job, attempt, error)
                continue
            bundle.unpack(self._home, entries)
            for is_event, step, message in messages:
                (self._on_event if is_event else self._on_reply)(step, message)

    def _submit(self, job: Job, attempt: int) -> None:
        try:
            future = self._executor.submit(run_job, self._sent, self._files, job, self._limit)
        except Exception as error:
            self._retry(job, _ATTEMPTS, error)
            return
        self._pending[future] = job, attempt
        future.add_done_callback(self._finished.put)

    def _retry(self, job: Job, attempt: int, error: BaseException) -> None:
        if attempt < _ATTEMPTS and not self._closed:
            self._submit(job, attempt + 1)
            return
        for step in job.steps:
            self._on_reply(step, {"crash": f"the executor failed: {type(error).__name__}: {error}"})

    def close(self) -> None:
        super().close()
        for future in list(self._pending):
            future.cancel()
        self._finished.put(None)
