"""`jitwarm warm` and `jitwarm check`: fill or examine a store for every CPU and GPU that a manifest names."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jitwarm.core.errors import Fault, ManifestError, StoreError
from jitwarm.manifest.model import Manifest
from jitwarm.store.cpus import LEVELS
from jitwarm.store.disk import Store
from jitwarm.targets.gpu import architectures, gpus
from jitwarm.warmer.building import Build, order_for
from jitwarm.warmer.items import Item, items_of
from jitwarm.warmer.results import Result, WarmReport
from jitwarm.warmer.together import Together
from jitwarm.warmer.workers.protocol import Mode, Order
from jitwarm.warmer.workers.resources import default_jobs


class Progress:
    def stage(self, name: str, total: int) -> None:
        """`total` signatures are about to be worked on."""

    def result(self, result: Result) -> None:
        """May be called from any thread, and also for signatures that compile at import."""


class _Machine(NamedTuple):
    """The work for one kind of CPU or GPU."""

    order: Order
    items: list[Item]
    name: str = ""  # none for the first, which is this machine's CPU with the first architecture
    whole: bool = True  # with the manifest's imports and workloads
    declared: bool = True  # False for a GPU that is only present

    @property
    def is_further_gpu(self) -> bool:
        return bool(self.name) and self.order.cpu is None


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
    **options: Any,
) -> None:
    """Fills `report` as it goes, so that it holds what was done also after Ctrl-C. `options` are those of `Build`."""
    cpus = _cpus(manifest, cpus)
    archs = [] if target == "cpu" else _architectures(manifest, archs)
    _check_store(store, mode)
    started = time.perf_counter()
    # Declared architectures replace the GPU that is present. The first is built along with the CPU's code.
    order = order_for(manifest, store)._replace(mode=mode, target=target, cuda_arch=next(iter(archs), None))
    items, run = items_of(manifest), _Run(report, progress, options)
    try:
        further = [_for_gpu(order, items, arch) for arch in archs[1:] if mode != "resolve"]
        first = run.side_by_side([_Machine(order, items), *further])
        if mode == "resolve":
            return
        ready = [item for item in items if item in first.replies and first.result(item).outcome != "failed"]
        on_cpu = [item for item in ready if first.target(item) == "cpu" and first.result(item).outcome != "skipped"]
        for cpu in cpus if target in (None, "cpu") else ():
            run.side_by_side([_Machine(order._replace(cpu=(cpu, "")), on_cpu, cpu)])
        on_gpu = [item for item in ready if first.target(item) == "cuda"]
        if on_gpu and not archs and target != "cpu" and (present := list(map(architectures.name, gpus.kinds()[1:]))):
            run.side_by_side([_for_gpu(order, on_gpu, arch)._replace(declared=False) for arch in present])
    finally:
        report.seconds = time.perf_counter() - started


def _for_gpu(order: Order, items: list[Item], arch: str) -> _Machine:
    """Imports may hold kernels with explicit signatures. Workloads are left out, as they need a real GPU."""
    manifest = replace(order.manifest, workloads=())
    return _Machine(order._replace(cuda_arch=arch, target="cuda", manifest=manifest), items, arch)


def _cpus(manifest: Manifest, more: Sequence[str]) -> list[str]:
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
    def __init__(self, report: WarmReport, progress: Progress, options: dict[str, Any]) -> None:
        self._report, self._progress = report, progress
        self._options = options | {"jobs": options.get("jobs") or default_jobs()}

    def side_by_side(self, machines: list[_Machine]) -> Build:
        """Work for all the machines at once, within one limit on workers. Returns the build of the first."""
        compiles = machines[0].order.mode == "compile"
        names = ", ".join(each.name or each.order.cuda_arch or "" for each in machines)
        stage = ("warming" if compiles else "checking") + (f" for {names}" if machines[-1].name else "")
        together = self._together(stage, machines, lambda machine, result: _labelled(result, machine))
        builds = together.builds
        failures: list[_Failures] = [{} for _ in machines]
        try:
            together.run()
            if compiles:
                failures = self._load_afresh(machines, builds)
        finally:
            for machine, build, failed in zip(machines, builds, failures, strict=True):
                for result in _own_results(machine, build, builds[0]):
                    judged = _judged(result, failed.get((result.function, result.signature)))
                    self._report.results.append(_labelled(judged, machine))
        return builds[0]

    def _together(self, stage: str, machines: list[_Machine], shown: Callable[[_Machine, Result], Result]) -> Together:
        self._progress.stage(stage, sum(len(machine.items) for machine in machines))
        together = Together(self._options["jobs"])

        def show(machine: _Machine, result: Result) -> None:
            self._progress.result(shown(machine, result))

        for machine in machines:
            manifest = machine.order.manifest
            named = {"imports": manifest.imports, "workloads": manifest.workloads} if machine.whole else {}
            together.add(machine.order, machine.items, functools.partial(show, machine), **self._options | named)
        return together

    def _load_afresh(self, machines: list[_Machine], builds: list[Build]) -> list[_Failures]:
        """Load what was just stored, in processes that share nothing with those that built it."""
        checks: dict[int, _Machine] = {}
        for number, (machine, build) in enumerate(zip(machines, builds, strict=True)):
            new = [item for item in build.items if item in build.replies and _is_new(build.result(item))]
            new = [item for item in new if not build.is_proved(item)]
            whole = any(map(_is_new, _own_others(machine, build, builds[0]))) and not build.is_proved()
            if new or whole:
                checks[number] = machine._replace(order=machine.order._replace(mode="stored"), items=new, whole=whole)
        failures: list[_Failures] = [{} for _ in machines]
        if checks:
            stage = "loading in a fresh process"
            loads = self._together(stage, list(checks.values()), lambda _, result: result._replace(outcome="checked"))
            loads.run()
            for number, load in zip(checks, loads.builds, strict=True):
                failures[number] = {(r.function, r.signature): r for r in load.results() if r.outcome == "failed"}
        return failures


def _own_others(machine: _Machine, build: Build, first: Build) -> list[Result]:
    """A further GPU's workers import the CPU's modules too, but only the first build reports on those."""
    if not machine.is_further_gpu:
        return build.others()
    known = [] if build is first else first.others()
    return [each for each in build.others() if each.machine or (each.outcome == "failed" and each not in known)]


def _own_results(machine: _Machine, build: Build, first: Build) -> list[Result]:
    def is_for_gpu(item: Item) -> bool:
        return build is first or any(item in each.replies and each.target(item) == "cuda" for each in (build, first))

    items = [item for item in build.items if item in build.replies and (not machine.is_further_gpu or is_for_gpu(item))]
    return [*_own_others(machine, build, first), *map(build.result, items)]


def _labelled(result: Result, machine: _Machine) -> Result:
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
