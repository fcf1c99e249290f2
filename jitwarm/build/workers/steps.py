"""How a worker carries out each kind of step."""

from __future__ import annotations

import gc
import importlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from jitwarm.build.causes import short_cause
from jitwarm.build.timings import Timings
from jitwarm.build.workers.making import ItemMaker
from jitwarm.build.workers.protocol import (
    Call,
    DefineFunction,
    Done,
    Fork,
    Guess,
    ImportModule,
    MakeReady,
    MissQuery,
    Query,
    Reply,
    Returned,
    RunWorkload,
    StartGuessing,
    Step,
    WorkerConfig,
    WorkerEvent,
)
from jitwarm.build.workers.reporting import Reporter
from jitwarm.core import compiling, events, faults
from jitwarm.core.patches import Patches, swapped
from jitwarm.manifest.model import Workload
from jitwarm.manifest.resolve import find
from jitwarm.manifest.resolve.at_import import SeenAtImport
from jitwarm.targets.gpu import devices

if TYPE_CHECKING:
    from jitwarm.build.workers.guessing import Guesser
    from jitwarm.core.request import Request

# Imports and compiles make many objects and little garbage. At Python's usual rate, collecting is 8% of their time.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def _log_to_stderr_only(logger: logging.Logger, record: logging.LogRecord) -> None:
    """Keep a worker's imports out of the program's log files and services. Its stderr may explain a crash."""
    if logging.lastResort and record.levelno >= logging.lastResort.level:
        logging.lastResort.handle(record)


def _attempt(action: Callable[[], object]) -> Done:
    try:
        action()
    except (Exception, SystemExit) as error:
        faults.expected(error)
        if not isinstance(error, SystemExit) or error.code:
            return Done(short_cause(error))
    return Done()


class StepRunner:
    def __init__(
        self,
        config: WorkerConfig,
        send: Callable[[WorkerEvent], None],
        ask: Callable[[Query], object],
        give_up: Callable[[str], None],
    ) -> None:
        self._config, self._ask, self._give_up = config, ask, give_up
        self._usual_collections = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._quiet_logging = Patches()
        self._quiet_logging.set(logging.Logger, "callHandlers", _log_to_stderr_only)
        self._finder = find.Finder(config.manifest.paths, config.manifest.scripts)
        self._finder.add_paths()
        self._finder.rebuild_scripts()
        self._maker = ItemMaker(config, self._finder, ask)
        self._guesser: Guesser | None = None
        self._prepared: set[Fork] = set()
        self._at_import = SeenAtImport()
        events.subscribe(self._at_import)
        events.subscribe(self._maker)
        self._reporter = Reporter(config, send)
        self._reporter.start()
        devices.stand_in(config.cuda_arch)
        compiling.shared.wait_for_worker = self._wait_for_guess

    def can_fork(self) -> bool:
        return devices.forkable()

    def prepare(self, step: Fork) -> None:
        """Do once, before forking, what each job would otherwise do before its first load or compile."""
        if step.prepares != "nothing" and step not in self._prepared:
            from jitwarm.cache import prefetch

            self._prepared.add(step)
            prefetch.prepare(compiler=step.prepares == "compiling")
            gc.freeze()  # a collection in a forked child would otherwise copy every page

    def run(self, step: Step) -> Reply:
        match step:
            case ImportModule(name):
                return self._import(name)
            case DefineFunction(entry):
                return self._run_users_code(lambda: self._maker.find(entry))
            case StartGuessing(timings):
                return self._start_guessing(timings)
            case Guess(name) if guesser := self._guesser:
                return _attempt(lambda: guesser.guess(name))
            case RunWorkload(number):
                return self._run_workload(self._config.manifest.workloads[number])
            case MakeReady():
                return self._maker.run(step)
            case Call(task):
                return Returned(task(self._finder))
        raise ValueError(f"{step} is no step for a runner")

    def _wait_for_guess(self, request: Request) -> bool:
        is_a_miss = bool(compiling.thread.open)  # `@jit` also calls this hook earlier, before the store is searched
        is_waiting = is_a_miss and self._reporter.in_users_code
        return is_waiting and bool(self._ask(MissQuery(request.label, request.signature)))

    def _run_users_code(self, action: Callable[[], object]) -> Done:
        with swapped(self._reporter, "in_users_code", True):
            return _attempt(action)

    def _import(self, name: str) -> Done:
        done = self._run_users_code(lambda: self._finder.import_module(name))
        if done.error or self._config.mode != "stored" or name in self._finder.scripts:
            return done
        return Done(self._at_import.complaint(self._config.manifest.at_import.get(name, ())))

    def _start_guessing(self, timings: Timings) -> Done:
        importlib.import_module("numba")  # first, as hooking Numba imports modules that the next line imports too
        from jitwarm.build.workers.guessing import Guesser

        self._guesser = Guesser(timings, self._finder, self._config.manifest, self._give_up)
        return Done()

    def _run_workload(self, workload: Workload) -> Done:
        from jitwarm.build.workers import running

        if self._config.mode == "resolve":
            return self._run_users_code(lambda: running.check(workload, self._finder))
        devices.use_real_gpu()
        self._quiet_logging.restore()
        gc.set_threshold(*self._usual_collections)  # a program's garbage may hold large arrays
        return self._run_users_code(lambda: running.run(workload, self._finder, self._config, self._reporter))
