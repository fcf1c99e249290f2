"""`enable`, `warm` and `disable`: what jitwarm has turned on in this process."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.core import patterns, settings
from jitwarm.core.compiling import shared
from jitwarm.core.errors import StoreError, WarmError
from jitwarm.core.events import Subscriber
from jitwarm.core.on_miss import OnMiss, chosen
from jitwarm.core.settings import StoreChoice, locate
from jitwarm.core.state import Part, process
from jitwarm.monitor import hub
from jitwarm.monitor.counting import Counting
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from jitwarm.build.results import Result, WarmReport
    from jitwarm.manifest.loader import Source
    from jitwarm.monitor.strictness import Guard, Planner
    from jitwarm.numba_api.inventory import Layer
    from jitwarm.store.source import Source as StoreSource

    Sources = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

logger = logging.getLogger("jitwarm")


class _Session(Part):
    def __init__(self) -> None:
        self.undo: list[Callable[[], object]] = []
        self.switching = threading.RLock()  # not `process.lock`, as turning on imports modules
        self.reset()

    def reset(self) -> None:
        self.on = False  # the application has turned the store on, for the whole process
        self.guard: Guard | None = None
        self.reports: list[WarmReport] = []  # of every warm-up so far
        self.log = ""  # the file that events are being appended to
        self.sources: list[str] = []  # the application's
        self.libraries: list[_Library] = []

    def after_fork(self) -> None:
        self.switching = threading.RLock()


class _Library(NamedTuple):
    """What one call of `enable(only=...)` asked for."""

    patterns: tuple[str, ...]
    store: str | None  # None for the default
    sources: list[str]


state = process.add(_Session())


def is_on() -> bool:
    return state.on


def on_disable(action: Callable[[], object]) -> None:
    state.undo.append(action)


def listen(subscriber: Subscriber) -> None:
    hub.attach(subscriber)
    on_disable(lambda: hub.detach(subscriber))


def enable(
    store: StoreChoice = None,
    *,
    only: Iterable[str] | None = None,
    sources: Sources = (),
    on_miss: OnMiss | None = None,
) -> None:
    """Turn the store on. `store` is a folder; by default JITWARM_STORE or the user's cache.

    `sources` are read-only stores to try when that lacks an entry: folders, bundles or URLs. A library passes `only`,
    with patterns such as "geo" for its own functions. The store then serves just those and their callees, and whatever
    the application has chosen, or chooses later, wins. `on_miss` is as for `warm`.
    """
    if only is None:
        choice = chosen(on_miss, strict=False)
        turn_on(store, None, sources=sources)
        obey(choice)
        return
    if on_miss is not None:
        raise ValueError("on_miss is for the whole process, and so for the application: it cannot go with only")
    own = patterns.checked(only, "only"), _checked_store(store), _checked_sources(sources)
    if not settings.is_worker():
        try:
            _turn_on_for_library(*own)
        except StoreError as error:  # a user's bad setting must not break the library's import
            logger.warning("%s; the library runs without the store [library-store]", error)


def turn_on(store: StoreChoice, of_manifest: str | None, *, sources: Sources = (), listed: Iterable[str] = ()) -> None:
    """Turn the store on for the application. `of_manifest` and `listed` are a manifest's store and sources."""
    store, given = _checked_store(store), _checked_sources(sources)
    if settings.is_worker():
        return
    with state.switching:
        _start_log()
        moves = store is not None or of_manifest or not state.on
        main = _opened(locate(store, of_manifest)) if moves else stores.main
        _set_stores(main, [*settings.sources(given, listed), *state.sources], state.libraries, application=True)
        stores.scope = None
        if not state.on:
            state.on = True
            listen(Counting())
            _hold_hooks("store")


def _turn_on_for_library(own: tuple[str, ...], store: StoreChoice, sources: list[str]) -> None:
    with state.switching:
        path = locate(store) if store else None
        libraries = [*state.libraries, _Library(own, path, settings.sources((), sources))]
        if state.on or stores.main is not None:
            main = stores.main
        else:
            main = _opened(locate(None if settings.text("STORE") else store))
        _set_stores(main, state.sources, libraries, application=state.on)
        if not state.on:
            # Each library's patterns are matched apart, so that one library's cannot take back another's.
            stores.scope = lambda label: any(patterns.matches(label, each.patterns) for each in libraries)
            if len(libraries) == 1:
                _hold_hooks("events")
                _hold_hooks("store")


def _set_stores(main: Store | None, sources: list[str], libraries: list[_Library], *, application: bool) -> None:
    """Put these in place, or raise and change nothing. A library's store that is not `main` becomes a source."""
    switched_off = main is None and (application or settings.is_off(settings.text("STORE")))
    extra: list[str | StoreSource] = []
    for each in () if switched_off else libraries:
        path = each.store if application else each.store or locate(None)
        if path and main is not None and path != main.path and os.path.isdir(path):
            from jitwarm.store.source import FolderSource

            extra.append(FolderSource(path, secret=b""))  # it is trusted as a store is, so it needs no signature
        extra += each.sources
    stores.use_sources([*sources, *extra])
    stores.main, state.sources, state.libraries = main, list(dict.fromkeys(sources)), libraries


def _opened(path: str | None) -> Store | None:
    if stores.main is not None and stores.main.path == path:
        return stores.main
    return Store(path) if path else None


def _hold_hooks(layer: Layer) -> None:
    on_disable(lambda: hooks.release(layer))
    hooks.acquire(layer)


def _start_log() -> None:
    if (path := settings.text("LOG")) and not state.log:
        from jitwarm.monitor import logfile

        logfile.check(path)
        state.log = path
        listen(logfile.LogFile(path))


def _checked_store(store: StoreChoice) -> StoreChoice:
    if not isinstance(store, str | os.PathLike | bool | None):
        raise TypeError(f"store is a folder, or False for none, not {store!r}")
    return store


def _checked_sources(sources: Sources) -> list[str]:
    found = list(sources) if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    if not all(isinstance(each, str | os.PathLike) for each in found):
        raise TypeError("sources takes folders, bundles and URLs, as text or as paths")
    return [os.fspath(each) for each in found]


def assume_stable(patterns: Sequence[str]) -> None:
    """Add a manifest's patterns to the variable that keys are made with, until `disable`."""
    if patterns:
        before = settings.text("ASSUME_STABLE")
        on_disable(lambda: settings.put("ASSUME_STABLE", before))
        settings.add_patterns("ASSUME_STABLE", patterns)


def watch_for_misses(planned: Planner | None, *, strict: bool, compiles: bool) -> None:
    """Log or refuse the compiles that no manifest plans. Manifests add up, and strict mode stays once it is on."""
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


def obey(on_miss: OnMiss) -> None:
    """Like strict mode, interpreting stays once it is on."""
    if settings.is_worker():
        return
    if on_miss == "interpret":
        from jitwarm.interpret import mode

        with state.switching:
            on_disable(mode.start())
    elif on_miss == "raise":
        watch_for_misses(None, strict=True, compiles=state.guard is None or state.guard.compiles)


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
    sources: Sources = (),
    executor: Executor | None = None,
    on_miss: OnMiss | None = None,
) -> WarmReport:
    """Turn the store on, make every signature in `manifest` ready, and from then on log each compile that it missed.

    `manifest` is a path, a mapping or a list of them. With `strict` a miss raises `UnplannedCompileError`, and a
    signature that cannot be made ready raises `WarmError` once the others are. With `compile=False` what the store
    lacks is a failure. Up to `jobs` worker processes compile, or those of `executor`. With `background` this returns at
    once. `store` is a folder, or False for none. `sources` are read-only stores behind it. `on_miss` is "compile",
    "raise" (the same as `strict`) or "interpret", which runs a missed call as Python while a worker compiles it.
    """
    from jitwarm.build import key_lists
    from jitwarm.build.items import items_of
    from jitwarm.build.results import WarmReport
    from jitwarm.core import interpreter
    from jitwarm.manifest.loader import load
    from jitwarm.monitor.planned import PlannedCompiles
    from jitwarm.runtime.client import WarmClient

    if jobs is not None and (not hasattr(jobs, "__index__") or jobs < 1):
        raise ValueError(f"jobs is a number of processes, at least 1, not {jobs!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor is a concurrent.futures.Executor, not {executor!r}")
    choice = chosen(on_miss, strict=strict)
    started, report = time.perf_counter(), WarmReport()
    planned = PlannedCompiles(load(manifest))
    planned.finder.add_paths()
    if settings.is_worker():
        return report
    strict = choice == "raise" or settings.flag("STRICT")
    turn_on(store, planned.manifest.store, sources=sources, listed=planned.manifest.sources)
    assume_stable(planned.manifest.assume_stable)
    state.reports.append(report)
    watch_for_misses(planned, strict=strict, compiles=compile)
    obey(choice)
    client = WarmClient(planned, compiles=compile, jobs=jobs, executor=executor)

    def finish(results: list[Result], already_logged: Collection[Result] = ()) -> None:
        report.settle(results, time.perf_counter() - started)
        conclude(report, strict=strict, already_logged=already_logged)

    if background and compile and interpreter.command():
        from jitwarm.runtime import background as backgrounds

        client.plan_workloads()
        shared.wait_for_worker = backgrounds.expedite
        on_disable(backgrounds.stop_all)
        backgrounds.Background(client, report, finish).start()
    else:
        key_lists.fetch(planned.manifest)
        finish([*client.import_modules(), *client.warm(items_of(planned.manifest)), *client.run_workloads(again=True)])
    return report


def conclude(report: WarmReport, *, strict: bool, already_logged: Collection[Result] = ()) -> None:
    """Log the failures that are not in `already_logged`, and raise if `strict` and there are any."""
    report.excuse(settings.patterns("IGNORE"))
    failed, known = report.failed, set(map(str, already_logged))
    for result in failed:
        if str(result) not in known:
            logger.warning("cannot warm %s [warm-failed]", result)
    if strict and failed:
        lines = "".join(f"\n  {result}" for result in failed[:10]) + "\n  ..." * (len(failed) > 10)
        raise WarmError(f"{len(failed)} of {len(report.results)} signatures are not ready:{lines}", report)
