"""Run jobs on worker processes. One that crashes or hangs costs only the step that it was on."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

from jitwarm.core import settings
from jitwarm.core.faults import tolerate
from jitwarm.warmer.workers import frozen
from jitwarm.warmer.workers.handle import OnEvent, OnMiss, Worker
from jitwarm.warmer.workers.protocol import Crashed, Deferred, Job, Order, Reply, Step

_M = TypeVar("_M")
OnReply = Callable[[Step, Reply], None]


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
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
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

        def run(job: Job) -> None:
            replies = self.run_now(job, lambda: not job.was_deferred and any(not j.was_deferred for j in queue.copy()))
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

    def run_now(self, job: Job, has_other_work: Callable[[], bool] = lambda: False) -> list[Reply]:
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
            if worker.usable and not job.alone and not self._closed:
                self._idle.append(worker)
            else:
                worker.close()
        return replies

    def start_all(self) -> None:
        """Do the setup in one worker, and fork it into as many as the pool may have. Only Linux can."""
        if sys.platform == "linux" and (worker := self._start(self._order.setup, clones=self.size - 1)):
            clones = list(worker.clones())
            self._workers += clones
            self._idle += [*clones, worker]

    def _take_worker(self) -> Worker | None:
        with tolerate(IndexError):
            return self._idle.pop()
        return self._start(self._order.setup)

    def _start(self, setup: tuple[Step, ...], clones: int = 0) -> Worker | None:
        """Start a worker. If a step of the setup kills it, start another without that step."""
        while True:
            with self._lock:
                if self._closed:
                    return None
                order = self._order
                self._workers.append(worker := Worker(order, self._limit, self.on_miss, clones))
            steps = tuple(step for step in setup if step not in dict(order.broken))
            for number, reply in enumerate(worker.run(steps, False, self._on_event, lambda: False) if steps else ()):
                self._on_reply(steps[number], reply)
                if isinstance(reply, Crashed):
                    with self._lock:
                        self._order = self._order._replace(broken=(*self._order.broken, (steps[number], reply.cause)))
            if worker.usable:
                return worker
            worker.close()
            clones = 0  # in case it was the forking

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._workers:
            worker.kill()
        with tolerate(IndexError):  # several threads may be closing it
            while True:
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
