"""Workers that have all done the same setup. A worker that crashes or hangs costs only its current step.

On Linux one process does the setup, and each worker is a fork of it. Elsewhere each worker repeats the setup.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence

from jitwarm.build.workers.protocol import (
    BlockedQuery,
    Crashed,
    Deferred,
    Fork,
    Guess,
    MakeReady,
    MissQuery,
    Query,
    Reply,
    RunWorkload,
    SourceQuery,
    Step,
    WorkerConfig,
    WorkerEvent,
)
from jitwarm.build.workers.worker import Worker
from jitwarm.core import interpreter
from jitwarm.store.chain import stores

OnMessage = Callable[[Step, Reply | WorkerEvent], None]

_NO_PYTHON = Crashed("it needs a worker process, and this application has no Python interpreter to start")


class Pool:
    """Thread-safe: callbacks run in the thread that called the pool. `on_import_miss` answers a `MissQuery`."""

    def __init__(
        self,
        config: WorkerConfig,
        on_message: OnMessage = lambda step, message: None,
        *,
        on_import_miss: Callable[[str, str], bool] | None = None,
        forks: bool = True,
    ) -> None:
        self._config, self._on_message, self._on_import_miss = config, on_message, on_import_miss
        self._forks = forks and sys.platform == "linux"
        self._template: Worker | None = None  # the worker to fork from: it has done the setup, and nothing else
        self._workers: list[Worker] = []  # in the order of their starts
        self._kept: list[Worker] = []
        self._starting, self._lock = threading.RLock(), threading.Lock()
        self._closed = False

    def start(self) -> None:
        """Do the setup now, if it has not been done."""
        with self._starting:
            if self._template is None or not self._template.is_alive():
                self._template = self._new_worker(self._config.setup)

    def run(
        self, steps: Sequence[Step], *, keeps_worker: bool = False, should_defer: Callable[[], bool] = lambda: False
    ) -> list[Reply]:
        """Run steps in order, in a fresh worker or in a worker that an earlier call kept with `keeps_worker`.

        After a crash the remaining steps run in a new worker. A deferred step or `close` cuts the replies short.
        """
        replies: list[Reply] = []
        worker = None
        for step in steps:
            worker = worker if worker and worker.is_alive() else self._worker_for(step)
            if self._closed:
                break
            replies.append(self._run_step(worker, step, should_defer))
            if isinstance(replies[-1], Deferred):
                break
        if worker and keeps_worker and worker.is_alive() and not self._closed:
            self._kept.append(worker)
        elif worker:
            worker.close()
        return replies

    def _run_step(self, worker: Worker | None, step: Step, should_defer: Callable[[], bool] = lambda: False) -> Reply:
        def hear(message: WorkerEvent | Query) -> object:
            match message:
                case SourceQuery(number, keys):  # there is no source after `disable`
                    return [record for source in stores.sources[number : number + 1] for record in source.get(keys)]
                case MissQuery(function, signature):
                    return self._on_import_miss and self._on_import_miss(function, signature)
                case BlockedQuery():
                    return self._forks and should_defer()  # with no forks, a new worker would cost new imports
            self._report(step, message)
            return None

        self._report(step, reply := worker.run(step, hear) if worker else _NO_PYTHON)
        return reply

    def _report(self, step: Step, message: Reply | WorkerEvent) -> None:
        if not self._closed:
            self._on_message(step, message)

    def _worker_for(self, step: Step) -> Worker | None:
        if isinstance(step, RunWorkload):  # a workload runs the user's program, which does its own imports
            return self._new_worker(())
        with self._lock:
            if self._kept:
                return self._kept.pop()
        with self._starting:
            if self._forks:
                self.start()
            if self._template and self._forks and not self._closed:
                if (fork := Worker(self._config)).fork_from(self._template, self._preparation(step)):
                    return self._added(fork)
                fork.close()
                self._forks = False
            template, self._template = self._template, None
        return template if template and template.is_alive() else self._new_worker(self._config.setup)

    def _preparation(self, step: Step) -> Fork:
        if not isinstance(step, MakeReady | Guess) or self._config.mode == "resolve":
            return Fork("nothing")
        only_loads = isinstance(step, MakeReady) and (step.only_loads or step.is_guessed or not step.replays)
        return Fork("loading" if only_loads or self._config.mode == "stored" else "compiling")

    def _new_worker(self, setup: tuple[Step, ...]) -> Worker | None:
        """If a step of the setup kills the worker, start another without that step."""
        while not self._closed and (command := interpreter.command()):
            (worker := Worker(self._config)).start(command)
            self._added(worker)
            for step in (each for each in setup if each not in dict(self._config.broken)):
                if isinstance(reply := self._run_step(worker, step), Crashed):
                    self._config = self._config._replace(broken=(*self._config.broken, (step, reply.cause)))
                    worker.close()
                    break
            else:
                return worker
        return None

    def _added(self, worker: Worker) -> Worker:
        with self._lock:
            self._workers = [*filter(Worker.is_alive, self._workers), worker]
        if self._closed:
            worker.close()
        return worker

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in reversed(self._workers):  # each fork before its original
            worker.close()

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
