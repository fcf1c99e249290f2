"""`enable`, `warm` and `disable`: what jitwarm has turned on in this process."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from jitwarm.core import settings
from jitwarm.core.compiling import shared
from jitwarm.core.errors import WarmError
from jitwarm.core.events import Subscriber
from jitwarm.core.settings import locate
from jitwarm.core.state import Part, process
from jitwarm.monitor import hub
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from jitwarm.manifest.loader import Source
    from jitwarm.monitor.planned import PlannedCompiles
    from jitwarm.monitor.strictness import Guard
    from jitwarm.warmer.results import Result, WarmReport

    StoreChoice = str | os.PathLike[str] | bool | None

logger = logging.getLogger("jitwarm")


class _Session(Part):
    def __init__(self) -> None:
        self.on = False
        self.obeys_variables = False  # `activation` has read them
        self.guard: Guard | None = None
        self.undo: list[Callable[[], object]] = []
        self.switching = threading.RLock()  # not `process.lock`, as turning on imports modules

    def reset(self) -> None:
        self.on, self.obeys_variables, self.guard = False, False, None

    def after_fork(self) -> None:
        self.switching = threading.RLock()


state = process.add(_Session())


def is_on() -> bool:
    return state.on


def on_disable(action: Callable[[], object]) -> None:
    state.undo.append(action)


def listen(subscriber: Subscriber) -> None:
    hub.attach(subscriber)
    on_disable(lambda: hub.detach(subscriber))


def enable(store: StoreChoice = None) -> None:
    """Turn the store on for the whole process. `store` is a folder; by default JITWARM_STORE or the user's cache."""
    turn_on(store, None)


def turn_on(store: StoreChoice, of_manifest: str | None) -> None:
    if not isinstance(store, str | os.PathLike | bool | None):
        raise TypeError(f"store is a folder, or False for none, not {store!r}")
    if settings.is_worker():
        return
    with state.switching:
        if store is not None or of_manifest or not state.on:
            path = locate(store, of_manifest)
            if path != (stores.main and stores.main.path):
                stores.main = Store(path) if path else None
        if not state.on:
            state.on = True
            listen(Subscriber())
            on_disable(lambda: hooks.release("store"))
            hooks.acquire("store")


def watch_for_misses(planned: PlannedCompiles | None, *, strict: bool, compiles: bool) -> None:
    """Manifests add up, and strict mode stays on once it is."""
    from jitwarm.monitor.strictness import Guard

    with state.switching:
        old = state.guard
        manifests = [*(old.manifests if old else ()), *([planned] if planned else ())]
        new = Guard(manifests, raises=strict or bool(old and old.raises), ignore=settings.patterns("IGNORE"))
        new.compiles, new.refused = compiles, old.refused if old else []
        new.start()
        state.guard = new
        if old is not None:
            old.stop()


def disable() -> None:
    """End what `enable` and `warm` began, and restore every hook. Code that is in use stays."""
    if settings.is_worker():
        return
    with state.switching:
        if state.guard is not None:
            state.guard.stop()
        while state.undo:
            state.undo.pop()()
        process.reset()


def warm(
    manifest: Source,
    *,
    strict: bool = False,
    compile: bool = True,
    jobs: int | None = None,
    background: bool = False,
    store: StoreChoice = None,
    executor: Executor | None = None,
) -> WarmReport:
    """Turn the store on, make every signature in `manifest` ready, and from then on log each compile that it missed.

    `manifest` is a path, a mapping or a list of them. With `strict` a miss raises `UnplannedCompileError`, and a
    signature that cannot be made ready raises `WarmError` once the others are. With `compile=False` what the store
    lacks is a failure. Up to `jobs` worker processes compile, or those of `executor`. With `background` this returns at
    once. `store` is a folder, or False for none.
    """
    from jitwarm.manifest.loader import load
    from jitwarm.monitor.planned import PlannedCompiles
    from jitwarm.warmer.in_process import Warmer
    from jitwarm.warmer.items import items_of
    from jitwarm.warmer.results import WarmReport

    if jobs is not None and (not hasattr(jobs, "__index__") or jobs < 1):
        raise ValueError(f"jobs is a number of processes, at least 1, not {jobs!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor is a concurrent.futures.Executor, not {executor!r}")
    started, report = time.perf_counter(), WarmReport()
    planned = PlannedCompiles(load(manifest))
    planned.finder.add_paths()
    if settings.is_worker():
        return report
    turn_on(store, planned.manifest.store)
    watch_for_misses(planned, strict=strict, compiles=compile)
    warmer = Warmer(planned, compiles=compile, jobs=jobs, executor=executor)

    def finish(results: list[Result], told: Collection[Result] = ()) -> None:
        report.settle(results, time.perf_counter() - started)
        conclude(report, strict=strict, told=told)

    if background and compile:
        from jitwarm.warmer import background as backgrounds

        warmer.plan_workloads()
        shared.wait_for_worker = backgrounds.expedite
        on_disable(backgrounds.stop_all)
        backgrounds.Background(warmer, report, finish).start()
    else:
        finish([*warmer.import_modules(), *warmer.warm(items_of(planned.manifest)), *warmer.run_workloads(again=True)])
    return report


def conclude(report: WarmReport, *, strict: bool, told: Collection[Result] = ()) -> None:
    """`told` holds failures that have been logged already."""
    failed, known = report.failed, set(map(str, told))
    for result in failed:
        if str(result) not in known:
            logger.warning("cannot warm %s [warm-failed]", result)
    if strict and failed:
        lines = "".join(f"\n  {result}" for result in failed[:10]) + "\n  ..." * (len(failed) > 10)
        raise WarmError(f"{len(failed)} of {len(report.results)} signatures are not ready:{lines}", report)
