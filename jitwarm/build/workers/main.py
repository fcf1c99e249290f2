"""A worker process. It imports a manifest's modules once, and then forks for each job, so that all jobs start alike."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Collection, Iterator
from multiprocessing import connection, reduction
from typing import Any, NoReturn

from jitwarm.build.workers.protocol import (
    Crashed,
    Faulted,
    Fork,
    Message,
    Query,
    Reap,
    Returned,
    SourceQuery,
    WorkerConfig,
)
from jitwarm.core import faults
from jitwarm.core.faults import tolerate
from jitwarm.core.state import Part, process
from jitwarm.store.chain import stores
from jitwarm.store.codec import Record
from jitwarm.store.source import Source


class Parent(Part):
    """The connection to the pool. A fork by the user's code closes it, or the two processes' messages would mix."""

    def __init__(self, handle: int) -> None:
        self.connect(handle)

    def after_fork(self) -> None:
        self.connection.close()

    def connect(self, handle: int) -> None:
        self._talking = threading.RLock()
        if sys.platform == "win32":
            self.connection = connection.PipeConnection(handle)
        else:
            os.set_inheritable(handle, False)
            self.connection = connection.Connection(handle)

    def send(self, message: Message) -> None:
        if not self.connection.closed:
            with self._talking:
                self.connection.send(message)

    def ask(self, query: Query) -> Any:
        if self.connection.closed:
            return None
        with self._talking:
            self.connection.send(query)
            return self.connection.recv()

    def fork(self, *, can_fork: bool) -> int | None:
        """Returns the fork's process id, or None without `can_fork`. In the fork, which is reconnected, returns 0."""
        handles = []
        for _ in range(2):
            self.connection.poll(None)
            handles.append(reduction.recv_handle(self.connection))
            os.set_blocking(self.connection.fileno(), True)  # `recv_handle` unsets this if sockets have a timeout
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about the thread that waits for the parent's death
            pid = os.fork() if can_fork else None
        if pid == 0:
            atexit._clear()  # the handlers would clean up what the imports made, which other forks still use
            self.connect(handles.pop(0))
            os.dup2(handles[0], 2)
        for handle in handles:
            os.close(handle)
        return pid


class _ParentsSource(Source):
    """A source read through the parent process, so each file is downloaded once and an outage costs one timeout."""

    def __init__(self, number: int, parent: Parent) -> None:
        super().__init__(f"source {number}")
        self._number, self._parent = number, parent

    def _get(self, names: Collection[str] | None) -> Iterator[Record]:
        yield from self._parent.ask(SourceQuery(self._number, list(names or ()))) or ()


def main(parents_id: int, handle: int) -> NoReturn:
    parent = process.add(Parent(handle))
    threading.Thread(target=_exit_with_parent, args=(parents_id,), daemon=True).start()
    try:
        _serve(parent)
    except (EOFError, ConnectionError) as error:  # the parent has died
        faults.expected(error)
        _end_group()
    except BaseException as error:
        if faults.must_raise(error):  # or the pool would blame the user's code, and fail only the current step
            parent.send(Faulted(traceback.format_exc()))
        traceback.print_exc()
        _leave(1)
    _leave(0)


def _serve(parent: Parent) -> None:
    config: WorkerConfig = parent.connection.recv()
    stores.use_sources(_ParentsSource(number, parent) for number in range(config.sources))
    from jitwarm.build.workers.steps import StepRunner

    def give_up(cause: str) -> None:
        parent.send(Crashed(cause))
        _leave(0)

    runner = StepRunner(config, parent.send, parent.ask, give_up)
    while (step := parent.connection.recv()) is not None:
        if isinstance(step, Fork):
            runner.prepare(step)
            if (pid := parent.fork(can_fork=runner.can_fork())) != 0:
                parent.send(Returned(pid))
        elif isinstance(step, Reap):
            status = 0
            with tolerate(ChildProcessError):  # the user's code ignores SIGCHLD
                status = os.waitstatus_to_exitcode(os.waitpid(step.pid, 0)[1])
            parent.send(Returned(status))
        else:
            parent.send(runner.run(step))


def _leave(status: int) -> NoReturn:
    """Run the modules' exit handlers. A usual exit would also wait for their threads, and free every object."""
    if not status:
        atexit._run_exitfuncs()
    sys.stderr.flush()
    os._exit(status)


def _exit_with_parent(parent: int) -> None:
    """On Windows `getppid` does not change when the parent dies. There the closed connection stops the worker."""
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(0.2)
    _end_group()


def _end_group() -> None:
    """Kill this worker, its forks, and whatever the user's code has started."""
    if os.name == "posix":
        os.killpg(0, signal.SIGKILL)
