"""`enable`, `warm` and `disable`: what jitwarm has turned on in this process."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from jitwarm.backends import hooks, stores
from jitwarm.backends.events import Subscriber
from jitwarm.errors import WarmError
from jitwarm.monitor import hub
from jitwarm.store.disk import Store, locate

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from jitwarm.manifest.loader import Source
    from jitwarm.monitor.roster import Roster
    from jitwarm.monitor.strictness import Guard
    from jitwarm.warmer.results import Result, WarmReport

    StoreChoice = str | os.PathLike[str] | bool | None

logger = logging.getLogger("jitwarm")

guard: Guard | None = None
_undo: list[Callable[[], object]] = []
_on = False
_switching = threading.RLock()


def _in_worker() -> bool:
    return "JITWARM_WORKER" in os.environ


def is_on() -> bool:
    return _on


def on_disable(action: Callable[[], object]) -> None:
    _undo.append(action)


def listen(subscriber: Subscriber) -> None:
    hub.attach(subscriber)
    on_disable(lambda: hub.detach(subscriber))


def enable(store: StoreChoice = None) -> None:
    """Turn the store on for the whole process. `store` is a folder; by default JITWARM_STORE or the user's cache."""
    turn_on(store, None)


def turn_on(store: StoreChoice, of_manifest: str | None) -> None:
    global _on
    if not isinstance(store, str | os.PathLike | bool | None):
        raise TypeError(f"store is a folder, or False for none, not {store!r}")
    if _in_worker():
        return
    with _switching:
        if store is not None or of_manifest or not _on:
            path = locate(store, of_manifest)
            if path != (stores.main and stores.main.path):
                stores.main = Store(path) if path else None
        if not _on:
            _on = True
            listen(Subscriber())
            on_disable(lambda: hooks.release("store"))
            hooks.acquire("store")


def watch_for_misses(roster: Roster | None, *, strict: bool, compiles: bool) -> None:
    """Manifests add up, and strict mode stays on once it is."""
    global guard
    from jitwarm.monitor.strictness import Guard

    with _switching:
        old = guard
        rosters = [*(old.rosters if old else ()), *([roster] if roster else ())]
        new = Guard(rosters, raises=strict or bool(old and old.raises))
        new.compiles, new.refused = compiles, old.refused if old else []
        new.start()
        guard = new
        if old is not None:
            old.stop()


def disable() -> None:
    """End what `enable` and `warm` began, and restore every hook. Code that is in use stays."""
    global guard, _on
    if _in_worker():
        return
    with _switching:
        if guard is not None:
            guard.stop()
        while _undo:
            _undo.pop()()
        guard, _on = None, False
        stores.main = stores.scratch = stores.before_compile = None
    if "jitwarm.backends.ahead" in sys.modules:
        sys.modules["jitwarm.backends.ahead"].forget()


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
    from jitwarm.monitor.roster import Roster
    from jitwarm.warmer.local import Warmer
    from jitwarm.warmer.orders import items_of
    from jitwarm.warmer.results import WarmReport

    if jobs is not None and (not hasattr(jobs, "__index__") or jobs < 1):
        raise ValueError(f"jobs is a number of processes, at least 1, not {jobs!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor is a concurrent.futures.Executor, not {executor!r}")
    started, report = time.perf_counter(), WarmReport()
    roster = Roster(load(manifest))
    roster.finder.add_paths()
    if _in_worker():
        return report
    turn_on(store, roster.manifest.store)
    watch_for_misses(roster, strict=strict, compiles=compile)
    warmer = Warmer(roster, compiles=compile, jobs=jobs, executor=executor)

    def finish(results: list[Result], told: Collection[Result] = ()) -> None:
        report.settle(results, time.perf_counter() - started)
        conclude(report, strict=strict, told=told)

    if background and compile:
        from jitwarm.warmer import background as backgrounds

        warmer.plan_workloads()
        stores.before_compile = backgrounds.expedite
        on_disable(backgrounds.stop_all)
        backgrounds.Background(warmer, report, finish).start()
    else:
        finish([*warmer.import_modules(), *warmer.warm(items_of(roster.manifest)), *warmer.run_workloads(again=True)])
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


def _after_fork() -> None:
    global _switching
    _switching = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
