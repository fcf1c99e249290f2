"""A pool's end of one worker process: start it, talk to it, and say why it died."""

from __future__ import annotations

import copy
import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from jitwarm.core import faults, settings
from jitwarm.core.faults import tolerate
from jitwarm.core.state import process
from jitwarm.store.chain import stores
from jitwarm.warmer.workers import frozen, mpi, protocol
from jitwarm.warmer.workers.protocol import (
    BlockedQuery,
    Crashed,
    Faulted,
    JobEnded,
    Message,
    MissQuery,
    Order,
    Reply,
    SourceQuery,
    Step,
    WorkerEvent,
)

OnEvent = Callable[[Step, WorkerEvent], None]
OnMiss = Callable[[str, str, bool], bool]
"""Answers a `MissQuery`, given its fields."""

_START = """
import json, sys
parent, sys.path[:] = json.loads(sys.argv.pop())
from jitwarm.warmer.workers.main import main
main(parent)
"""


class _Pipes(NamedTuple):
    to: IO[bytes]
    back: IO[bytes]


class Worker:
    def __init__(self, order: Order, limit: float, on_miss: OnMiss | None, clones: int = 0) -> None:
        """It forks `clones` copies of itself after its first job. They live and die with it."""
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
            pipes = [(os.pipe(), os.pipe()) for _ in range(clones)]  # to each clone, and back
            far_ends = tuple((to[0], back[1]) for to, back in pipes)
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=environment,
                pass_fds=list(itertools.chain(*far_ends)),
                start_new_session=True,  # Ctrl-C is for the parent, which then ends the whole group
            )
            for descriptor in itertools.chain(*far_ends):
                os.close(descriptor)
        assert self._process.stdin is not None and self._process.stdout is not None
        self._pipes = _Pipes(self._process.stdin, self._process.stdout)
        self._clones_pipes = [_Pipes(os.fdopen(to[1], "wb"), os.fdopen(back[0], "rb")) for to, back in pipes]
        self._write(order._replace(asks_at_miss=on_miss is not None, clone_pipes=far_ends))

    def clones(self) -> Iterator[Worker]:
        """There are none if the first job has left the worker unable to fork."""
        while self._clones_pipes:
            clone = copy.copy(self)
            clone._pipes, clone._clones_pipes = self._clones_pipes.pop(), []
            clone._errors = os.fdopen(os.dup(self._errors.fileno()), "r+b")
            if clone._next_message() is None:  # or it is the end of that first job
                clone._close_files()
            else:
                yield clone

    def _write(self, message: object) -> None:
        with tolerate(OSError):  # the worker has died, which the next read reports
            self._pipes.to.write(pickle.dumps(message))
            self._pipes.to.flush()

    def run(
        self, steps: tuple[Step, ...], needs_fork: bool, on_event: OnEvent, has_other_work: Callable[[], bool]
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
            elif isinstance(message, Faulted):
                faults.raise_fault(RuntimeError(f"jitwarm failed in a worker:\n{message.traceback}"))
            else:
                done += 1
                yield message
        self.usable = message.reusable
        if done < len(steps):
            yield Crashed(self._cause(message.status, errors_before))

    def _read(self) -> Message:
        if (message := self._next_message()) is not None:
            return message
        if self._pipes.back is not self._process.stdout:  # a clone has died, and its original has not
            self.kill()
        return JobEnded(self._process.wait(), reusable=False)

    def _next_message(self) -> Message | None:
        timer = threading.Timer(self._limit, self._expire)
        timer.daemon = True
        timer.start()
        try:
            while line := self._pipes.back.readline():
                if (message := protocol.decode(line)) is not None:
                    return message
        finally:
            timer.cancel()
        return None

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
        self._close_files()

    def _close_files(self) -> None:
        for file in (*self._pipes, *itertools.chain(*self._clones_pipes), self._errors):
            with tolerate(OSError):
                file.close()
