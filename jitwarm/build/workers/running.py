"""Run a workload in a worker. Its child processes also fill the store, and report through a spool folder."""

from __future__ import annotations

import atexit
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jitwarm.build.workers.protocol import WorkerConfig, WorkerEvent
from jitwarm.build.workers.reporting import Reporter
from jitwarm.core import program, settings
from jitwarm.core.errors import ResolveError
from jitwarm.core.faults import tolerate
from jitwarm.core.spool import Spool
from jitwarm.manifest.model import Entry, Workload
from jitwarm.manifest.resolve.find import Finder

_CONFIG = "config"


def check(workload: Workload, finder: Finder) -> None:
    """Raise `ResolveError` if the workload cannot be found. Does not run the workload."""
    if not (command := _command(workload)):
        finder.find(Entry(workload.name))
    elif workload.folder and not os.path.isdir(workload.folder):
        raise ResolveError(f"there is no folder {workload.folder}")
    elif command[0] not in program.NO_FILE and not program.exists([os.path.join(workload.folder, command[0])]):
        raise ResolveError("no such file")


def run(workload: Workload, finder: Finder, config: WorkerConfig, reporter: Reporter) -> None:
    finder.scripts.clear()  # the workload may import the scripts for real
    check(workload, finder)
    # Fetching a function by name imports its module, and for a command that import may do the program's work.
    reporter.lists = not workload.command
    with _following_children(config, reporter):
        try:
            if command := _command(workload):
                os.chdir(workload.folder or ".")
                sys.path.insert(0, "")  # for `prepare` to replace
                program.prepare(command)
                program.execute(command)
            else:
                finder.find(Entry(workload.name))()
        finally:
            program.join_threads()
            atexit._run_exitfuncs()  # multiprocessing waits for its children there


def _command(workload: Workload) -> list[str]:
    """The arguments that would follow `python`. Empty if the workload is a callable."""
    words = list(workload.command or [workload.name] * os.path.isabs(workload.name))
    words = [each.replace("${PWD}", workload.folder) for each in words]
    for name in workload.variables:
        if name not in os.environ:
            raise ResolveError(f"its command needs the environment variable {name}")
        words = [each.replace(f"${{{name}}}", os.environ[name]) for each in words]
    return words


@contextmanager
def _following_children(config: WorkerConfig, reporter: Reporter) -> Iterator[None]:
    send, owner = reporter.send, os.getpid()
    folder = tempfile.mkdtemp(prefix="jitwarm-workload-")
    spool = Spool[WorkerEvent](folder)
    Path(folder, _CONFIG).write_bytes(pickle.dumps(config))
    settings.put("WORKLOAD", folder)
    reporter.send = lambda event: send(event) if os.getpid() == owner else spool.add(event)
    try:
        yield
    finally:
        if os.getpid() != owner:  # a fork has come to the end of the program
            os._exit(int(bool(getattr(sys.exc_info()[1], "code", sys.exc_info()[1]))))
        for event in spool.read():
            send(event)
        shutil.rmtree(folder, ignore_errors=True)


def join(folder: str) -> None:
    """Make this child process of a workload fill the store and report its compiles, as the workload's process does."""
    with tolerate(FileNotFoundError):  # the workload is over
        reporter = Reporter(pickle.loads(Path(folder, _CONFIG).read_bytes()), Spool[WorkerEvent](folder).add)
        reporter.in_users_code = True
        reporter.start()
