"""How a worker carries out each kind of step."""

from __future__ import annotations

import gc
import importlib
import os
import runpy
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from jitwarm.build.causes import lack_of, short_cause
from jitwarm.build.timings import Name, Timings
from jitwarm.build.workers.making import ItemMaker, write_error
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
from jitwarm.core import compiling, events, faults, settings
from jitwarm.core.entry import Pair
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.faults import tolerate
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import find
from jitwarm.manifest.resolve.at_import import SeenAtImport
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores
from jitwarm.targets.gpu import devices

if TYPE_CHECKING:
    from jitwarm.build.workers.guessing import Guesser
    from jitwarm.core.request import Request

# Imports and compiles make many objects and little garbage. At Python's usual rate, collecting is 8% of their time.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


class StepRunner(Subscriber):
    def __init__(
        self,
        config: WorkerConfig,
        send: Callable[[WorkerEvent], None],
        ask: Callable[[Query], object],
        give_up: Callable[[str], None],
    ) -> None:
        self._config, self._send, self._ask, self._give_up = config, send, ask, give_up
        self._usual_collections = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        settings.add_patterns("ASSUME_STABLE", config.manifest.assume_stable)
        self._finder = find.Finder(config.manifest.paths)
        self._finder.add_paths()
        self._maker = ItemMaker(config, self._finder, ask)
        self._guesser: Guesser | None = None
        self._in_users_code = False
        self._prepared: set[Fork] = set()
        self._reported: set[Pair] = set()
        stores.main, stores.scratch = [*config.stores(), None, None][:2]
        stores.read_only = config.mode != "compile"
        self._at_import = SeenAtImport()
        events.subscribe(self._at_import)
        events.subscribe(self._maker)
        events.subscribe(self)
        hooks.acquire("events")
        hooks.acquire("store")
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
            case Guess(name):
                return self._guess(name)
            case RunWorkload(name):
                return self._find_workload(name) if self._config.mode == "resolve" else self._run_workload(name)
            case MakeReady():
                return self._maker.run(step)
            case Call(task):
                return Returned(task(self._finder))
        raise ValueError(f"{step} is no step for a runner")

    def _wait_for_guess(self, request: Request) -> bool:
        is_a_miss = bool(compiling.thread.open)  # a `@jit` function also calls this before it has been looked up
        return is_a_miss and self._in_users_code and bool(self._ask(MissQuery(request.label, request.signature)))

    def finished(self, event: Event, request: Request) -> None:
        compiled = [each.key for each in event.walk() if each.outcome == "compile" and each.key and not each.helper]
        used = sorted(stores.touched - self._reported)
        self._reported.update(used)
        is_result = self._in_users_code and event.outcome in ("compile", "load") and not event.wants_literals
        self._send(
            WorkerEvent(
                function=event.function,
                signature=event.signature,
                target=request.target,
                outcome=event.outcome,
                seconds=event.seconds,
                key=event.key,
                unstored=event.unstored,
                write_error=event.unstored and write_error(),
                lack=lack_of(event.reasons, event.unstored),
                compiled_keys=compiled + [event.key] * (event.outcome == "compile"),
                used_entries=used,
                is_result=is_result,
                listing=_listing(request) if is_result else None,
            )
        )

    def _run_users_code(self, action: Callable[[], object]) -> Done:
        self._in_users_code = True
        try:
            action()
        except (Exception, SystemExit) as error:
            faults.expected(error)
            if not isinstance(error, SystemExit) or error.code:
                return Done(short_cause(error))
        finally:
            self._in_users_code = False
        return Done()

    def _import(self, name: str) -> Done:
        done = self._run_users_code(lambda: self._finder.import_module(name))
        if done.error or self._config.mode != "stored":
            return done
        return Done(self._at_import.complaint(self._config.manifest.at_import.get(name, ())))

    def _start_guessing(self, timings: Timings) -> Done:
        importlib.import_module("numba")  # first, as hooking it imports some of what the next line does
        from jitwarm.build.workers.guessing import Guesser

        self._guesser = Guesser(timings, self._finder, self._config.manifest, self._give_up)
        return Done()

    def _guess(self, name: Name) -> Done:
        assert self._guesser is not None
        try:
            self._guesser.guess(name)
        except (Exception, SystemExit) as error:
            faults.expected(error)
            return Done(short_cause(error))
        return Done()

    def _find_workload(self, name: str) -> Done:
        if os.path.isabs(name):
            return Done("" if os.path.isfile(name) else "no such file")
        return self._run_users_code(lambda: self._finder.find(Entry(name)))

    def _run_workload(self, name: str) -> Done:
        devices.use_real_gpu()
        gc.set_threshold(*self._usual_collections)  # a program's garbage may hold large arrays

        def run() -> None:
            if not os.path.isabs(name):
                self._finder.find(Entry(name))()
                return
            sys.argv[:], sys.path[:0] = [name], [os.path.dirname(name)]
            runpy.run_path(name, run_name="__main__")

        return self._run_users_code(run)


def _listing(request: Request) -> tuple[str, str] | None:
    """A function and a signature as a manifest would list them. With these the program fetches a workload's code."""
    from jitwarm.manifest.resolve import naming
    from jitwarm.signature.names import importable_name

    with tolerate(JitwarmError):
        name, text = importable_name(request.owner), naming.signature_text(request, importable_name)
        if name and "__main__" not in name + text:
            return name, text
    return None
