"""How a worker carries out each kind of step."""

from __future__ import annotations

import gc
import importlib
import os
import runpy
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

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
from jitwarm.store.disk import Store
from jitwarm.targets.gpu import devices
from jitwarm.warmer.causes import lack_of, short_cause
from jitwarm.warmer.timings import Name, Timings
from jitwarm.warmer.workers.making import ItemMaker, write_error
from jitwarm.warmer.workers.protocol import (
    Call,
    DefineFunction,
    Done,
    Guess,
    ImportModule,
    MakeReady,
    MissQuery,
    Order,
    Query,
    Reply,
    Returned,
    StartGuessing,
    Step,
    WorkerEvent,
    Workload,
)

if TYPE_CHECKING:
    from jitwarm.core.request import Request
    from jitwarm.warmer.workers.guessing import Guesser

# Imports and compiles make many objects and little garbage. At Python's usual rate, collecting is 8% of their time.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


class StepRunner(Subscriber):
    def __init__(self, order: Order, send: Callable[[WorkerEvent], None], ask: Callable[[Query], object]) -> None:
        self._order, self._send, self._ask = order, send, ask
        self._usual_collections = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        settings.add_patterns("ASSUME_STABLE", order.manifest.assume_stable)
        self._finder = find.Finder(order.manifest.paths)
        self._finder.add_paths()
        self._maker = ItemMaker(order, self._finder, ask)
        self._guesser: Guesser | None = None
        self._in_users_code = False
        self._reported: set[Pair] = set()
        # Only the parent knows all the entries that must stay, so it does the evicting.
        found = [Store(path, evicts=False) for path in (order.store, order.scratch) if path]
        stores.main, stores.scratch = [*found, None, None][:2]
        stores.read_only = order.mode != "compile"
        self._at_import = SeenAtImport()
        events.subscribe(self._at_import)
        events.subscribe(self._maker)
        events.subscribe(self)
        hooks.acquire("events")
        hooks.acquire("store")
        devices.stand_in(order.cuda_arch)
        if order.asks_at_miss:
            compiling.shared.wait_for_worker = self._wait_for_guess

    def can_fork(self) -> bool:
        return sys.platform == "linux" and devices.forkable()

    def prepare_for(self, steps: tuple[Step, ...]) -> None:
        """Do once, before forking, what each job would otherwise do before its first load or compile."""
        making = [step for step in steps if isinstance(step, MakeReady)]
        if making and self._order.mode != "resolve":
            self.prepare(compiler=self._order.mode == "compile" and not making[0].only_loads)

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
            case Workload(name):
                return self._find_workload(name) if self._order.mode == "resolve" else self._run_workload(name)
            case MakeReady():
                return self._maker.run(step, is_fork=self.can_fork())
            case Call(task):
                return Returned(task(self._finder))

    def _wait_for_guess(self, request: Request) -> bool:
        is_a_miss = bool(compiling.thread.open)  # a `@jit` function also calls this before it has been looked up
        may_wait = self._maker.only_loads or self._in_users_code  # a job that a call is waiting for compiles at once
        query = MissQuery(request.label, request.signature, self._in_users_code) if is_a_miss and may_wait else None
        return bool(query and self._ask(query))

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
        if done.error or self._order.mode != "stored":
            return done
        return Done(self._at_import.complaint(self._order.manifest.at_import.get(name, ())))

    def prepare(self, *, compiler: bool) -> None:
        from jitwarm.cache import prefetch

        prefetch.prepare(compiler=compiler)
        gc.freeze()  # a collection in a forked child would otherwise copy every page

    def _start_guessing(self, timings: Timings) -> Done:
        importlib.import_module("numba")  # first, as hooking it imports some of what the next line does
        from jitwarm.warmer.workers.guessing import Guesser

        self._guesser = Guesser(timings, self._finder, self._order.manifest)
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
