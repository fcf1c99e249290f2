"""`jitwarm warm` and `jitwarm check`: fill or examine a store for every machine that a manifest names."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from jitwarm.core.errors import Fault, ManifestError, StoreError
from jitwarm.manifest.model import Manifest
from jitwarm.store.cpus import LEVELS
from jitwarm.store.disk import Store
from jitwarm.warmer.building import Build, order_for
from jitwarm.warmer.results import Result, WarmReport
from jitwarm.warmer.workers.protocol import Item, Mode, Order, items_of


class Progress:
    def stage(self, name: str, total: int) -> None:
        """`total` signatures are about to be worked on."""

    def result(self, result: Result) -> None:
        """May be called from any thread, and also for signatures that compile at import."""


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
    cpus, archs = (list(dict.fromkeys(both)) for both in ((*manifest.cpu, *cpus), (*manifest.cuda_arch, *archs)))
    archs = [] if target == "cpu" else archs
    if unknown := [name for name in cpus if name not in LEVELS]:
        message = f"cannot build for the CPU {unknown[0]}; choose from {', '.join(LEVELS)}"
        raise ManifestError(
            [Fault(next(iter(manifest.files), "<mapping>") if unknown[0] in manifest.cpu else "--cpu", 0, message)]
        )
    if mode == "compile" and store is None:
        raise StoreError("the store is off, so there is nowhere to warm into; give --store DIR")
    if mode == "stored" and store is None:
        raise StoreError("the store is off, so nothing is stored; give --store DIR")
    if mode == "compile" and store is not None and not store.writable:
        raise StoreError(f"cannot write to the store {store.path}")
    started = time.perf_counter()
    order = order_for(manifest, store)._replace(mode=mode, target=target)
    run = _Run(report, progress, options)
    try:
        # Declared architectures replace the GPU that is present. The first is built along with the CPU's code.
        first = run.stage(order._replace(cuda_arch=next(iter(archs), None)), items_of(manifest), whole=True)
        by_target: dict[str, list[Item]] = {}
        for item in first.replies:
            if first.result(item).outcome in ("compiled", "loaded") or (first.target(item) == "cuda" and archs):
                by_target.setdefault(first.target(item), []).append(item)
        for cpu in cpus if mode != "resolve" and target in (None, "cpu") else ():
            for_cpu = order._replace(cpu=(cpu, ""), cuda_arch=next(iter(archs), None))
            run.stage(for_cpu, sorted(by_target.get("cpu", ())), whole=True, machine=cpu)
        for arch in archs[1:] if mode != "resolve" and target in (None, "cuda") else ():
            # Its imports may hold kernels with explicit signatures. A workload runs only on the GPU that is present.
            for_gpu = order._replace(cuda_arch=arch, manifest=replace(manifest, workloads=()))
            run.stage(for_gpu, sorted(by_target.get("cuda", ())), whole=True, machine=arch)
    finally:
        report.seconds = time.perf_counter() - started


class _Run:
    def __init__(self, report: WarmReport, progress: Progress, options: dict[str, Any]) -> None:
        self._report, self._progress, self._options = report, progress, options

    def _build(self, order: Order, items: list[Item], whole: bool, on_result: Callable[[Result], None]) -> Build:
        manifest = order.manifest
        imports = manifest.imports if whole else ()
        workloads = manifest.workloads if whole else ()
        return Build(order, items, imports=imports, workloads=workloads, on_result=on_result, **self._options)

    def stage(self, order: Order, items: list[Item], *, whole: bool, machine: str = "") -> Build:
        """With `whole`, imports and workloads too."""
        verb = "warming" if order.mode == "compile" else "checking"
        self._progress.stage(f"{verb} for {machine}" if machine else verb, len(items))
        build = self._build(
            order,
            items,
            whole,
            lambda result: self._progress.result(result._replace(machine=machine or result.machine)),
        )
        verdicts: dict[tuple[str, str], Result] = {}
        try:
            build.run()
            if order.mode == "compile":
                verdicts = self._prove(order, build, whole)
        finally:
            for result in build.results():
                verdict = verdicts.get((result.function, result.signature))
                self._report.results.append(_judged(result, verdict)._replace(machine=machine or result.machine))
        return build

    def _prove(self, order: Order, build: Build, whole: bool) -> dict[tuple[str, str], Result]:
        """Load what was just stored in processes that share nothing with those that built it. Return the failures."""
        new = [item for item in build.items if item in build.replies and _is_new(build.result(item))]
        whole = whole and any(map(_is_new, build.others()))
        if not new and not whole:
            return {}
        self._progress.stage("loading in a fresh process", len(new))
        proof = self._build(
            order._replace(mode="stored"),
            new,
            whole,
            lambda result: self._progress.result(result._replace(outcome="checked")),
        )
        proof.run()
        return {(each.function, each.signature): each for each in proof.results() if each.outcome == "failed"}


def _is_new(result: Result) -> bool:
    return result.outcome == "compiled" and not result.unstored


def _judged(result: Result, failure: Result | None) -> Result:
    if failure is None or not _is_new(result):
        return result
    if failure.lack is not None:
        cause = failure.lack.unstorable or failure.lack.changes
        return result._replace(unstored="a new process cannot use what was stored" + (f": {cause}" if cause else ""))
    return result._replace(outcome="failed", reason=f"it was stored, but does not load: {failure.reason}")
