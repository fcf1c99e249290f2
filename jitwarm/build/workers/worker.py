"""A pool's end of one worker process: start it, talk to it, and say why it died."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import connection, reduction
from typing import Any

from jitwarm.build.causes import without_secrets
from jitwarm.build.scheduler import SLICE
from jitwarm.build.workers import environment
from jitwarm.build.workers.protocol import (
    Crashed,
    Faulted,
    Fork,
    Query,
    Reap,
    Reply,
    Returned,
    Step,
    WorkerConfig,
    WorkerEvent,
)
from jitwarm.core import faults, settings
from jitwarm.core.faults import tolerate
from jitwarm.core.state import process

_EXIT_SECONDS = 10  # for the `atexit` handlers of the user's modules


class Worker:
    """Call `start` or `fork_from` first. Any thread may call `kill`."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config, self._limit = config, config.timeout or settings.worker_timeout()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._talking = threading.RLock()
        self._cleanup = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None  # leads a process group, which its forks share
        self._original: Worker | None = None  # if this worker is a fork: the worker that it was forked from
        self._pid = 0  # 0 before the process starts, and after it has been reaped

    def start(self, command: list[str]) -> None:
        config = self._config
        variables = self._cleanup.enter_context(environment.for_worker(config))
        with self._connecting() as handle:
            if sys.platform == "win32":
                os.set_handle_inheritable(handle, True)
                passing = {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
            else:
                passing: dict[str, Any] = {"pass_fds": [handle]}
            self._process = subprocess.Popen(
                [*command, json.dumps([os.getpid(), handle, config.sys_path])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # the program imports the same modules, and prints their output itself
                stderr=self._errors,
                env=variables,
                start_new_session=True,  # Ctrl-C is for the parent, which then ends the whole group
                **passing,
            )
        self._pid = self._process.pid
        self._send(config)

    def fork_from(self, original: Worker, step: Fork) -> bool:
        """False if `original` cannot fork, or has died."""
        with original._talking:
            with self._connecting() as handle, tolerate(OSError):
                original._connection.send(step)
                for each in (handle, self._errors.fileno()):
                    reduction.send_handle(original._connection, each, original._pid)
                # `send_handle` has made the connection non-blocking if sockets have a default timeout.
                os.set_blocking(original._connection.fileno(), True)
            self._original, self._pid = original, original._returned()
        return self.is_alive()

    @contextmanager
    def _connecting(self) -> Iterator[int]:
        """Yields the pipe's far end, under a lock: a concurrent fork that inherited it would hide a worker's death."""
        with process.starting_worker:
            self._connection, far_end = connection.Pipe()
            with far_end:
                for end in (self._connection, far_end) if os.name == "posix" else ():
                    os.set_blocking(end.fileno(), True)  # gevent makes sockets non-blocking
                yield far_end.fileno()

    def is_alive(self) -> bool:
        return bool(self._pid)

    def run(self, step: Step, hear: Callable[[WorkerEvent | Query], object]) -> Reply:
        """Run one step. `hear` gets the worker's events and queries, and returns the answer to each query."""
        with self._talking:
            self._send(step)
            return self._reply(hear)

    def _send(self, message: object) -> None:
        with tolerate(OSError):  # the worker has died, which the next read reports
            self._connection.send(message)

    def _reply(self, hear: Callable[[WorkerEvent | Query], object]) -> Reply:
        while True:
            try:
                if not self._answers_within(self._limit):
                    self._end()
                    return Crashed(f"its worker was stopped after {self._limit:g} s (JITWARM_TIMEOUT sets the limit)")
                message = self._connection.recv()
            except (EOFError, OSError) as error:
                faults.expected(error)
                return Crashed(self._cause_of_death())
            if isinstance(message, Faulted):
                faults.raise_fault(RuntimeError(f"jitwarm failed in a worker:\n{message.traceback}"))
            if isinstance(message, Reply):
                return message
            answer = hear(message)
            if isinstance(message, Query):
                self._send(answer)

    def _returned(self) -> int:
        """The process id or exit status in the reply to `Fork` or `Reap`, or 0."""
        reply = self._reply(lambda message: None)
        return reply.value if isinstance(reply, Returned) and isinstance(reply.value, int) else 0

    def _answers_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not (is_ready := self._connection.poll(SLICE)) and time.monotonic() < deadline:
            pass
        return is_ready

    def _cause_of_death(self) -> str:
        if not self.is_alive():
            return "its worker has ended"
        self._errors.seek(0)
        last = without_secrets(self._errors.read().decode(errors="replace")).strip().rpartition("\n")[2][:200]
        status = self._end()
        how = f"was killed by {signal.Signals(-status).name}" if -status in range(1, 32) else f"exited with {status}"
        return f"its worker {how}" + (f": {last}" if last else "")

    def kill(self) -> None:
        if pid := self._pid:
            with tolerate(OSError):
                if os.name != "posix" and self._process:
                    self._process.kill()
                else:
                    (os.kill if self._original else os.killpg)(pid, signal.SIGKILL)

    def close(self) -> None:
        """Let an idle worker run its exit handlers. A busy worker is killed, and its thread in `run` cleans up."""
        if not self._talking.acquire(timeout=SLICE):
            self.kill()
            return
        try:
            with tolerate(OSError):
                self._connection.send(None)
                self._answers_within(_EXIT_SECONDS)  # returns when the worker's exit closes the connection
            self._end()
        finally:
            self._talking.release()

    def _end(self) -> int:
        """Kill the process if it is still running, and return its exit status."""
        self.kill()
        pid, self._pid = self._pid, 0
        self._connection.close()
        self._errors.close()
        if self._original and pid:
            with self._original._talking:
                self._original._send(Reap(pid))
                return self._original._returned()
        with self._cleanup:
            return self._process.wait() if self._process else 0
