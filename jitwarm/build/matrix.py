"""`jitwarm warm` and `jitwarm check`: fill or examine a store for every CPU and GPU that a manifest names."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitwarm.build.building import Build
from jitwarm.build.items import Item, items_of
from jitwarm.build.ledger import Ledger
from jitwarm.build.results import Result, WarmReport
from jitwarm.build.scheduler import Scheduler
from jitwarm.build.workers.protocol import Mode, WorkerConfig, config_for
from jitwarm.build.workers.resources import default_jobs
from jitwarm.core.errors import Fault, ManifestError, StoreError
from jitwarm.manifest import varying
from jitwarm.manifest.model import Manifest
from jitwarm.store.cpus import LEVELS
from jitwarm.store.disk import Store
from jitwarm.store.ready import Ready
from jitwarm.targets.gpu import architectures, gpus


class Progress:
    def stage(self, name: str, total: int) -> None:
        """`total` signatures are about to be worked on."""

    def result(self, result: Result) -> None:
        """May be called from any thread, and also for signatures that compile at import."""


class _BuildTarget(NamedTuple):
    """The work for one kind of CPU or GPU."""

    config: WorkerConfig
    items: list[Item]
    name: str = ""  # none for the first, which is this machine's CPU with the first architecture
    whole: bool = True  # with the manifest's imports and workloads
    declared: bool = True  # False for a GPU that is only present

    @property
    def is_further_gpu(self) -> bool:
        return bool(self.name) and self.config.cpu is None


def deploy(
    manifest: Manifest,
    store: Store | None,
    mode: Mode,
    report: WarmReport,
    progress: Progress,
    *,
    cpus: Sequence[str] = (),
    archs: Sequence[str] = (),
    target: str | None = None,
    jobs: int | None = None,
    limit: float | None = None,
) -> dict[int, Ready]:
    """Fills `report` as it goes, so that it holds what was done also after Ctrl-C. Returns what `Ledger.ready` does."""
    cpus = cpu_levels(manifest, cpus)
    archs = [] if target == "cpu" else _architectures(manifest, archs)
    _check_store(store, mode)
    varying.check_count(manifest)
    started = time.perf_counter()
    # Declared architectures replace the GPU that is present. The first is built along with the CPU's code.
    config = config_for(manifest, store)._replace(
        mode=mode, target=target, cuda_arch=next(iter(archs), None), timeout=limit
    )
    items, run = items_of(manifest), _Run(report, progress, Scheduler(jobs or default_jobs()))
    try:
        further = [_for_gpu(config, items, arch) for arch in archs[1:] if mode != "resolve"]
        first = run.side_by_side([_BuildTarget(config, items), *further])
        if mode == "resolve":
            return {}
        ready = [item for item in items if item in first.replies and first.result(item).outcome != "failed"]
        on_cpu = [
            item for item in ready if first.replies[item].target == "cpu" and first.result(item).outcome != "skipped"
        ]
        for cpu in cpus if target in (None, "cpu") else ():
            run.side_by_side([_BuildTarget(config._replace(cpu=(cpu, "")), on_cpu, cpu)])
        on_gpu = [item for item in ready if first.replies[item].target == "cuda"]
        if on_gpu and not archs and target != "cpu" and (present := list(map(architectures.name, gpus.kinds()[1:]))):
            run.side_by_side([_for_gpu(config, on_gpu, arch)._replace(declared=False) for arch in present])
        return first.ready()
    finally:
        report.seconds = time.perf_counter() - started


def _for_gpu(config: WorkerConfig, items: list[Item], arch: str) -> _BuildTarget:
    """Imports may hold kernels with explicit signatures. Workloads are left out, as they need a real GPU."""
    manifest = replace(config.manifest, workloads=())
    return _BuildTarget(config._replace(cuda_arch=arch, target="cuda", manifest=manifest), items, arch)


def cpu_levels(manifest: Manifest, more: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys((*manifest.cpu, *more)))
    if unknown := next((name for name in names if name not in LEVELS), None):
        message = f"cannot build for the CPU {unknown}; choose from {', '.join(LEVELS)}"
        raise _fault(manifest if unknown in manifest.cpu else "--cpu", message)
    for name in names:
        if name != "generic" and (host := _host_architecture()) != "x86_64":
            message = f"cannot build for {name} on {host}; warm on an x86-64 machine, or choose generic"
            raise _fault(manifest if name in manifest.cpu else "--cpu", message)
    return names


def _host_architecture() -> str:
    """The one that Numba builds for, which under an emulator is not the hardware's."""
    from llvmlite.binding import get_process_triple

    return str(get_process_triple()).partition("-")[0]


def _architectures(manifest: Manifest, more: Sequence[str]) -> list[str]:
    names: list[str] = []
    for arch in (*manifest.cuda_arch, *more):
        try:
            names += architectures.expand(arch)
        except architectures.DeviceError as error:
            raise _fault(manifest if arch in manifest.cuda_arch else "--cuda-arch", str(error)) from None
    return list(dict.fromkeys(names))


def _fault(source: Manifest | str, message: str) -> ManifestError:
    place = source if isinstance(source, str) else next(iter(source.files), "<mapping>")
    return ManifestError([Fault(place, 0, message)])


def _check_store(store: Store | None, mode: Mode) -> None:
    if mode == "compile" and store is None:
        raise StoreError("the store is off, so there is nowhere to warm into; give --store DIR")
    if mode == "stored" and store is None:
        raise StoreError("the store is off, so nothing is stored; give --store DIR")
    if mode == "compile" and store is not None and not store.writable:
        raise StoreError(f"cannot write to the store {store.path}")


_Failures = dict[tuple[str, str], Result]
"""By function and signature."""


class _Run:
    def __init__(self, report: WarmReport, progress: Progress, scheduler: Scheduler) -> None:
        self._report, self._progress, self._scheduler = report, progress, scheduler
        self._showing = threading.Lock()

    def side_by_side(self, machines: list[_BuildTarget]) -> Ledger:
        """Work for all the machines at once, within one limit on workers. Returns the ledger of the first."""
        compiles = machines[0].config.mode == "compile"
        names = ", ".join(each.name or each.config.cuda_arch or "" for each in machines)
        stage = ("warming" if compiles else "checking") + (f" for {names}" if machines[-1].name else "")
        builds = self._builds(stage, machines, _labelled)
        failures: list[_Failures] = [{} for _ in machines]
        try:
            self._run(builds)
            if compiles:
                failures = self._verify(machines, builds)
        finally:
            for machine, build, failed in zip(machines, builds, failures, strict=True):
                for result in _own_results(machine, build.ledger, builds[0].ledger):
                    judged = _judged(result, failed.get((result.function, result.signature)))
                    self._report.results.append(_labelled(judged, machine))
        return builds[0].ledger

    def _builds(
        self, stage: str, machines: list[_BuildTarget], shown: Callable[[Result, _BuildTarget], Result]
    ) -> list[Build]:
        def show(machine: _BuildTarget, result: Result) -> None:
            with self._showing:
                self._progress.result(shown(result, machine))

        self._progress.stage(stage, sum(len(machine.items) for machine in machines))
        cpu_keys: set[str] = set()
        return [
            Build(
                machine.config,
                machine.items,
                self._scheduler,
                imports=machine.config.manifest.imports if machine.whole else (),
                workloads=machine.config.manifest.workloads if machine.whole else (),
                on_result=functools.partial(show, machine),
                cpu_keys=cpu_keys,
            )
            for machine in machines
        ]

    def _run(self, builds: list[Build]) -> None:
        """An error in one build, or Ctrl-C, stops them all."""
        try:
            self._scheduler.wait([self._scheduler.add(build.run, slots=0) for build in builds])
        finally:
            for build in builds:
                build.stop()

    def _verify(self, machines: list[_BuildTarget], builds: list[Build]) -> list[_Failures]:
        """Load what was just stored, in processes that share nothing with those that built it."""
        checks: dict[int, _BuildTarget] = {}
        for number, (machine, build) in enumerate(zip(machines, builds, strict=True)):
            ledger = build.ledger
            new = [item for item in ledger.answered() if _is_new(ledger.result(item)) and not build.is_verified(item)]
            whole = any(map(_is_new, _own_others(machine, ledger, builds[0].ledger))) and not build.is_verified()
            if new or whole:
                checks[number] = machine._replace(config=machine.config._replace(mode="stored"), items=new, whole=whole)
        failures: list[_Failures] = [{} for _ in machines]
        if checks:
            stage = "loading in a fresh process"
            loads = self._builds(stage, list(checks.values()), lambda result, _: result._replace(outcome="checked"))
            self._run(loads)
            for number, load in zip(checks, loads, strict=True):
                failures[number] = {
                    (r.function, r.signature): r for r in load.ledger.results() if r.outcome == "failed"
                }
        return failures


def _own_others(machine: _BuildTarget, build: Ledger, first: Ledger) -> list[Result]:
    """A further GPU's workers import the CPU's modules too, but only the first build reports on those."""
    if not machine.is_further_gpu:
        return build.others()
    known = [] if build is first else first.others()
    return [each for each in build.others() if each.machine or (each.outcome == "failed" and each not in known)]


def _own_results(machine: _BuildTarget, build: Ledger, first: Ledger) -> list[Result]:
    def is_for_gpu(item: Item) -> bool:
        return build is first or any(
            item in each.replies and each.replies[item].target == "cuda" for each in (build, first)
        )

    items = [item for item in build.answered() if not machine.is_further_gpu or is_for_gpu(item)]
    return [*_own_others(machine, build, first), *map(build.result, items)]


def _labelled(result: Result, machine: _BuildTarget) -> Result:
    """Nobody asked for a GPU that is only present, so a build for it that cannot be made is no failure."""
    if result.outcome == "failed" and not machine.declared and result.lack is None:
        result = result._replace(outcome="skipped")
    is_cpus = machine.is_further_gpu and not result.machine and result.outcome in ("compiled", "loaded")
    return result if is_cpus else result._replace(machine=machine.name or result.machine)


def _is_new(result: Result) -> bool:
    return result.outcome == "compiled" and not result.unstored


def _judged(result: Result, failure: Result | None) -> Result:
    """`failure` is what became of the same signature in the fresh process, if it did not load there."""
    if failure is None or not _is_new(result):
        return result
    if failure.lack is not None:
        cause = failure.lack.unstorable or failure.lack.changes
        return result._replace(unstored="a new process cannot use what was stored" + (f": {cause}" if cause else ""))
    return result._replace(outcome="failed", reason=f"it was stored, but does not load: {failure.reason}")
