"""Run jobs on worker processes. One that crashes or hangs costs only the step that it was on."""

from __future__ import annotations

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from jitwarm.core import settings
from jitwarm.core.faults import tolerate
from jitwarm.core.state import process
from jitwarm.store.chain import stores
from jitwarm.warmer.workers import frozen, mpi, protocol
from jitwarm.warmer.workers.protocol import (
    BlockedQuery,
    Crashed,
    Deferred,
    Job,
    JobEnded,
    Message,
    MissQuery,
    Order,
    Reply,
    SourceQuery,
    Step,
    WorkerEvent,
)

_M = TypeVar("_M")
OnReply = Callable[[Step, Reply], None]
OnEvent = Callable[[Step, WorkerEvent], None]
OnMiss = Callable[[str, str, bool], bool]
"""Answers a `MissQuery`, given its fields."""

_START = """
import json, sys
parent, sys.path[:] = json.loads(sys.argv.pop())
from jitwarm.warmer.workers.main import main
main(parent)
"""


class _Worker:
    def __init__(self, order: Order, limit: float, on_miss: OnMiss | None) -> None:
        environment = mpi.outside_the_job(settings.worker_environment())
        if order.numba_settings is not None:
            environment = {k: v for k, v in environment.items() if not k.startswith("NUMBA_")} | order.numba_settings
        if order.cpu:
            environment["NUMBA_CPU_NAME"], environment["NUMBA_CPU_FEATURES"] = order.cpu
        self._limit, self._on_miss = limit, on_miss
        self._timed_out = False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.usable = True
        # The bytecode is part of every key, so the worker optimises as this process does.
        options = [frozen.FLAG] if frozen.is_frozen() else [*["-O"] * sys.flags.optimize, "-c", _START]
        command = [sys.executable, *options, json.dumps([os.getpid(), order.sys_path])]
        with process.starting_worker:  # or a fork in another thread would inherit the worker's ends of the pipes
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the parent, which then ends the whole group
            )
        self._write(order._replace(asks_at_miss=on_miss is not None))

    def _write(self, message: object) -> None:
        assert self._process.stdin is not None
        with tolerate(OSError):  # the worker has died, which the next read reports
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def run(
        self, steps: tuple[Step, ...], needs_fork: bool, on_event: OnEvent, has_other_work: Callable[[], bool] = bool
    ) -> Iterator[Reply]:
        """A reply for each step, up to one that crashed. With `needs_fork` the steps must leave the worker as it is."""
        self._write((steps, needs_fork))
        done, errors_before = 0, os.fstat(self._errors.fileno()).st_size
        while not isinstance(message := self._read(), JobEnded):
            if isinstance(message, WorkerEvent):
                on_event(steps[min(done, len(steps) - 1)], message)
            elif isinstance(message, SourceQuery):
                sources = stores.sources[message.source : message.source + 1]  # none after `disable`
                self._write([record for source in sources for record in source.get(message.keys)])
            elif isinstance(message, MissQuery):
                self._write(self._on_miss and self._on_miss(*message))
            elif isinstance(message, BlockedQuery):
                self._write(has_other_work())
            else:
                done += 1
                yield message
        self.usable = message.reusable
        if done < len(steps):
            yield Crashed(self._cause(message.status, errors_before))

    def _read(self) -> Message:
        assert self._process.stdout is not None
        timer = threading.Timer(self._limit, self._expire)
        timer.daemon = True
        timer.start()
        try:
            while line := self._process.stdout.readline():
                if (message := protocol.decode(line)) is not None:
                    return message
        finally:
            timer.cancel()
        return JobEnded(self._process.wait(), reusable=False)

    def _expire(self) -> None:
        self._timed_out = True
        self.kill()

    def _cause(self, status: int, offset: int) -> str:
        if self._timed_out:
            return f"its worker was stopped after {self._limit:g} s (JITWARM_TIMEOUT sets the limit)"
        self._errors.seek(offset)
        last = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2][:200]
        how = f"was killed by {signal.Signals(-status).name}" if -status in range(1, 32) else f"exited with {status}"
        return f"its worker {how}" + (f": {last}" if last else "")

    def kill(self) -> None:
        with tolerate(OSError):
            if self._process.returncode is None or self.usable:
                os.killpg(self._process.pid, signal.SIGKILL) if os.name == "posix" else self._process.kill()

    def close(self) -> None:
        self.kill()
        self.usable = False
        self._process.wait()
        for file in (self._process.stdin, self._process.stdout, self._errors):
            with tolerate(OSError):
                file.close()  # type: ignore[union-attr]


class Pool:
    """The callbacks run in the pool's threads, one at a time. Pools may share `slots`, a limit on busy workers."""

    def __init__(
        self,
        order: Order,
        size: int,
        on_reply: OnReply,
        on_event: OnEvent,
        limit: float | None = None,
        slots: threading.Semaphore | None = None,
    ) -> None:
        self.size, self.slots = size, slots or threading.Semaphore(size)
        self.on_miss: OnMiss | None = None  # unlike the other callbacks, it may block
        self._order = order
        self._limit = limit or settings.worker_timeout()
        self._lock = threading.RLock()
        self._on_reply, self._on_event = self._serialised(on_reply), self._serialised(on_event)
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False

    def _serialised(self, callback: Callable[[Step, _M], None]) -> Callable[[Step, _M], None]:
        def call(step: Step, message: _M) -> None:
            with self._lock:
                if not self._closed:
                    callback(step, message)

        return call

    def run(self, jobs: Iterable[Job], *, wanted: Callable[[Step], bool] = lambda step: True) -> None:
        """Start the jobs in order, less the steps that are no longer `wanted`, and return when all are done.

        A job that has to wait for another's callee goes to the back of the queue, once.
        """
        queue = deque(jobs)
        errors: list[BaseException] = []

        def has_other_work() -> bool:
            return not all(job.was_deferred for job in queue.copy())

        def run(job: Job) -> None:
            replies = self.run_now(job, bool if job.was_deferred else has_other_work)
            if left := tuple(step for step, reply in zip(job.steps, replies, strict=False) if type(reply) is Deferred):
                queue.append(Job(left, was_deferred=True))

        def serve() -> None:
            try:
                while not self._closed and (job := _take(queue)):
                    with self.slots:
                        run(job._replace(steps=tuple(filter(wanted, job.steps))))
            except BaseException as error:
                errors.append(error)

        count = min(self.size, len(queue))
        threads = [threading.Thread(target=serve, name="jitwarm-pool", daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(0.2)  # in slices, as Ctrl-C may be delivered to some other thread
        if errors:
            raise errors[0]

    def run_now(self, job: Job, has_other_work: Callable[[], bool] = bool) -> list[Reply]:
        """Run a job from this thread, and start one more worker if none is idle. Closing cuts the replies short."""
        replies: list[Reply] = []

        def note(reply: Reply) -> None:
            if not isinstance(reply, Deferred):
                self._on_reply(job.steps[len(replies)], reply)
            replies.append(reply)

        for _ in () if frozen.can_start_workers() else job.steps:
            note(Crashed("it needs a worker process, which this frozen application cannot start"))
        while len(replies) < len(job.steps) and (worker := self._start(()) if job.alone else self._take_worker()):
            needs_fork = not (job.alone or job.lasting)
            for reply in worker.run(job.steps[len(replies) :], needs_fork, self._on_event, has_other_work):
                note(reply)
            if worker.usable and not job.alone:
                self._idle.append(worker)
            else:
                worker.close()
        return replies

    def _take_worker(self) -> _Worker | None:
        with tolerate(IndexError):
            return self._idle.pop()
        return self._start(self._order.setup)

    def _start(self, setup: tuple[Step, ...]) -> _Worker | None:
        """Start a worker. If a step of the setup kills it, start another without that step."""
        while True:
            with self._lock:
                if self._closed:
                    return None
                order = self._order
                self._workers.append(worker := _Worker(order, self._limit, self.on_miss))
            steps = tuple(step for step in setup if step not in dict(order.broken))
            for number, reply in enumerate(worker.run(steps, False, self._on_event) if steps else ()):
                self._on_reply(steps[number], reply)
                if isinstance(reply, Crashed):
                    with self._lock:
                        self._order = self._order._replace(broken=(*self._order.broken, (steps[number], reply.cause)))
            if worker.usable:
                return worker
            worker.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._workers:
            worker.kill()
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _take(queue: deque[Job]) -> Job | None:
    try:
        return queue.popleft()
    except IndexError:
        return None
