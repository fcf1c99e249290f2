"""A worker process. It imports a manifest's modules once, and then forks for each job, so that all jobs start alike.
One that guesses forks only once, into the other workers of its pool.

It reads pickles from its standard input, and writes `protocol` messages to its standard output.
"""

from __future__ import annotations

import itertools
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader, BufferedWriter
from typing import Any

from jitwarm.core import faults
from jitwarm.store.chain import stores
from jitwarm.store.codec import Record
from jitwarm.store.source import Source
from jitwarm.warmer.workers import protocol
from jitwarm.warmer.workers.protocol import Faulted, JobEnded, Message, Order, Query, SourceQuery, Step


class _Pipes:
    def __init__(self) -> None:
        self.incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self.for_clones: list[tuple[BufferedReader, BufferedWriter]] = []
        self.reader = os.getpid()  # the one process that may read now
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(nowhere, 1)  # the program imports the same modules, and their output belongs there

    def send(self, message: Message) -> None:
        self._outgoing.write(protocol.encode(message))
        self._outgoing.flush()

    def keep_for_clones(self, descriptors: Iterable[tuple[int, int]]) -> None:
        for incoming, outgoing in descriptors:
            os.set_inheritable(incoming, False)
            os.set_inheritable(outgoing, False)
            self.for_clones.append((os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")))

    def clone(self, *, can_fork: bool) -> None:
        """Returns in this process and in each clone. Each keeps only its own pipes open, so that its death shows."""
        others, self.for_clones = self.for_clones, []
        for number, pipes in enumerate(others if can_fork else ()):
            if not _fork():
                others[number] = self.incoming, self._outgoing
                self.incoming, self._outgoing = pipes
                break
        for file in itertools.chain(*others):
            file.close()

    def ask(self, query: Query) -> Any:
        """None in a child process of the user's code, as several of those would take each other's answers."""
        if os.getpid() != self.reader:
            return None
        self.send(query)
        return pickle.load(self.incoming)


class _ParentsSource(Source):
    """Only the parent talks to a source. So each file is downloaded once, and one that is down costs one wait."""

    def __init__(self, number: int, pipes: _Pipes) -> None:
        super().__init__(f"source {number}")
        self._number, self._pipes = number, pipes

    def _get(self, names: Collection[str] | None) -> Iterator[Record]:
        yield from self._pipes.ask(SourceQuery(self._number, list(names or ()))) or ()


def main(parent: int) -> None:
    pipes = _Pipes()
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    with _reporting_faults(pipes):
        _serve(pipes)


@contextmanager
def _reporting_faults(pipes: _Pipes) -> Iterator[None]:
    """The pool would otherwise take a fault for a crash of the user's code, which costs only one step."""
    try:
        yield
    except Exception as error:
        if faults.must_raise(error):
            pipes.send(Faulted(traceback.format_exc()))
        raise


def _serve(pipes: _Pipes) -> None:
    order: Order = pickle.load(pipes.incoming)
    pipes.keep_for_clones(order.clone_pipes)
    stores.use_sources(_ParentsSource(number, pipes) for number in range(order.sources))
    from jitwarm.warmer.workers.steps import StepRunner

    runner = StepRunner(order, pipes.send, pipes.ask)

    def run(steps: tuple[Step, ...]) -> None:
        pipes.reader = os.getpid()
        for step in steps:
            pipes.send(runner.run(step))

    while True:
        steps, needs_fork = pickle.load(pipes.incoming)
        if not needs_fork or not runner.can_fork():
            run(steps)
            if pipes.for_clones:
                runner.prepare(compiler=True)
                pipes.clone(can_fork=runner.can_fork())
            pipes.send(JobEnded(0, reusable=not needs_fork))
            continue
        runner.prepare_for(steps)
        if not (child := _fork()):
            try:
                with _reporting_faults(pipes):
                    run(steps)
            except BaseException:
                traceback.print_exc()
                sys.stderr.flush()
                os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        # A child that died may have left the answer to a query in the pipe.
        pipes.send(JobEnded(status, reusable=not status))


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about the thread below, which holds no lock
        return os.fork()


def _exit_with_parent(parent: int) -> None:
    """On Windows a parent's id stays after it has gone. There the end of standard input stops the worker."""
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)
