"""Build a package: for each level of CPU, compile the manifest into the store, export its functions, and link them."""

from __future__ import annotations

import functools
import importlib.metadata
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from jitwarm.build.building import Build
from jitwarm.build.items import Item, is_neighbour, items_of
from jitwarm.build.matrix import Progress, cpu_levels
from jitwarm.build.results import Result, WarmReport
from jitwarm.build.scheduler import Scheduler
from jitwarm.build.workers.pool import Pool
from jitwarm.build.workers.protocol import (
    Call,
    Crashed,
    ImportModule,
    ItemReply,
    MakeReady,
    Returned,
    Step,
    WorkerConfig,
    config_for,
)
from jitwarm.build.workers.resources import default_jobs
from jitwarm.core import settings
from jitwarm.manifest import varying
from jitwarm.manifest.resolve import find
from jitwarm.native import destination, toolchain, writing
from jitwarm.native.errors import NativeError
from jitwarm.native.exports import Export, InWorker, Job, SourceFile, Survey, module_of_script
from jitwarm.native.sources import Sources
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from jitwarm.manifest.model import Manifest

_MADE_AT_RUN_TIME = "it is made at run time, so it has no name that a package could give it"


@dataclass
class Outcome:
    report: WarmReport = field(default_factory=WarmReport)  # "loaded" means that a signature is in the package
    levels: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)  # at run time
    notes: list[str] = field(default_factory=list)


def build_package(
    manifest: Manifest,
    folder: Path,
    store: Store | None,
    progress: Progress,
    *,
    cpus: Sequence[str] = (),
    ignored: Sequence[str] = (),
    jobs: int | None = None,
    limit: float | None = None,
) -> Outcome:
    """The folder is written only if the report is `ok`."""
    started, baseline = time.time(), toolchain.baseline()
    outcome = Outcome(levels=sorted({baseline, *cpu_levels(manifest, cpus)} - {"generic"}) or [baseline])
    varying.check_count(manifest)
    _check_name(manifest, folder)
    destination.check(folder)
    compiler, scheduler = toolchain.Compiler(), Scheduler(jobs or default_jobs())
    with destination.workshop(folder) as workshop:
        package = workshop / "new" / folder.name
        for path in (workshop / "objects", workshop / "tables", runtime := package / "_jitwarm"):
            path.mkdir(parents=True)
        compiler.build_runtime(runtime)  # first, since a compiler that does not work should cost no time
        config = config_for(replace(manifest, workloads=()), store or Store(str(workshop / "store")))
        for name in outcome.levels:
            level = _Level(config._replace(cpu=(name, ""), target="cpu", timeout=limit), scheduler, progress)
            # A module may take its functions from the earlier package, if that imports. See `shipped.package`.
            settings.put("BUILDING", folder.name)
            try:
                level.run(workshop)
            finally:
                settings.put("BUILDING", "")
            report = WarmReport(level.results(is_baseline=name == baseline))
            report.excuse(ignored)
            outcome.report.results.extend(report.results if name == baseline else report.failed)
            if not report.ok:
                return outcome
            if not report.loaded or level.survey is None:
                raise NativeError("the manifest lists no function that a package could hold" + _hint(manifest, report))
            survey, scripts = level.survey, _scripts(manifest)
            files = survey.files | {name: SourceFile(path, False) for name, path in scripts.items()}
            exports = level.exports + [each for each in level.implied if each.built]
            modules = writing.gather(exports, survey, Sources(files, started))
            writing.write_level(runtime / name, compiler, exports, modules, survey, scripts)
        (workshop / "tables").rename(runtime / "tables")
        writing.write_modules(package, modules, exports, survey)
        writing.write_runtime(runtime, survey)
        outcome.needs = ["numpy", *sorted({need for each in exports for need in each.needs} - {"numpy"})]
        outcome.notes = _notes(manifest, level.exports, survey)
        versions = {name: importlib.metadata.version(name) for name in ("jitwarm", "numba", "numpy")}
        destination.write_record(package, {"built_with": versions, "cpu": outcome.levels, "needs": outcome.needs})
        writing.finish(package)
        destination.replace(folder, package, workshop / "old")
    outcome.report.seconds = time.time() - started
    return outcome


def _scripts(manifest: Manifest) -> dict[str, str]:
    """By module of the package: the file, for the modules that must never be imported."""
    mains = {each.script for each in manifest.entries if each.script}
    return manifest.scripts | {module_of_script(path): path for path in sorted(mains)}


def _check_name(manifest: Manifest, folder: Path) -> None:
    modules = [each.name for each in manifest.imports] + [
        name for each in manifest.entries for name in find.modules(each)
    ]
    taken = {name.partition(".")[0] for name in (*modules, "numpy", "numba", "scipy")}
    if folder.name in taken and not (folder.parent / "__init__.py").exists():
        raise NativeError(f"a package named {folder.name} would hide the module {folder.name}; choose another name")


def _hint(manifest: Manifest, report: WarmReport) -> str:
    if report.skipped:
        return ", other than those that are ignored"
    return "; it has only workloads, so record it again without --workload" * bool(manifest.workloads)


def _notes(manifest: Manifest, exports: list[Export], survey: Survey) -> list[str]:
    notes = ["what only the manifest's workloads compile is not in the package"] * bool(manifest.workloads)
    for each in exports:
        if each.limits_threads:
            notes.append(
                f"{each.job.entry.function} may count on Numba's number of threads, so it runs on at most "
                f"{survey.thread_count}; set NUMBA_NUM_THREADS for the build to allow more"
            )
    return notes


class _Level:
    """The work for one level of CPU, up to the object files."""

    def __init__(self, config: WorkerConfig, scheduler: Scheduler, progress: Progress) -> None:
        self._config, self._manifest, self._scheduler, self._progress = config, config.manifest, scheduler, progress
        self._failures: list[Result] = []
        self.survey: Survey | None = None
        self.exports: list[Export] = []
        self.implied: list[Export] = []  # what cannot be built of these is left out in silence

    def run(self, workshop: Path) -> None:
        items = self._compile()
        modules = [each.name for each in self._manifest.imports]
        modules += [name for number, _ in items for name in find.modules(self._manifest.entries[number])]
        imports = (ImportModule(name) for name in dict.fromkeys(modules) if name != "__main__")
        with Pool(self._config._replace(setup=(Call(InWorker("noting", "start")), *imports))) as pool:
            (reply,) = pool.run([Call(InWorker("surveying", "survey", self._manifest))])
            if not (isinstance(reply, Returned) and isinstance(survey := reply.value, Survey)):
                raise NativeError(f"cannot read the manifest's modules: {getattr(reply, 'cause', reply)}")
            by_function: dict[tuple[str, ...], list[Item]] = {}
            for item in items:
                by_function.setdefault(self._manifest.entries[item[0]].recipe, []).append(item)
            entries = self._manifest.entries
            work = [(Job(entries[each[0][0]], [text for _, text in each]), each) for each in by_function.values()]
            work += [(Job(entry, [""]), []) for entry in survey.explicit]
            self.survey, self.exports = survey, self._export_all(pool, workshop, work)
            found = [(each.implied, items) for each, (_, items) in zip(self.exports, work, strict=True)]
            self.implied = self._export_all(pool, workshop, self._still_lacking([(survey.implied, []), *found]))
        self._refuse_namesakes()

    def _compile(self) -> list[Item]:
        """Returns the items that are now ready, with the neighbours that Numba accepts."""
        manifest, entries = self._manifest, self._manifest.entries
        listed = [item for item in items_of(manifest) if not entries[item[0]].fails]
        by_name = [(entries[number], text) for number, text in listed if entries[number].made_at_run_time]
        self._failures += [
            Result(each.function, text, "failed", each.where, _MADE_AT_RUN_TIME) for each, text in by_name
        ]
        items = [item for item in listed if not entries[item[0]].made_at_run_time]
        self._progress.stage(f"compiling for {(self._config.cpu or ('',))[0]}", len(items))
        build = Build(self._config, items, self._scheduler, imports=manifest.imports, on_result=self._progress.result)
        try:
            self._scheduler.wait([self._scheduler.add(build.run, slots=0)])
        finally:
            build.stop()
        results = {item: build.ledger.result(item) for item in build.ledger.answered()}
        ready = [item for item, result in results.items() if result.outcome in ("compiled", "loaded")]
        self._failures += [each for each in build.ledger.others() if each.outcome == "failed"]
        for item in results.keys() - ready:
            if not is_neighbour(manifest, item):
                is_for_gpu = build.ledger.replies[item].target != "cpu"
                reason = (
                    "it is for a GPU, and a package holds only code for the CPU" * is_for_gpu or results[item].reason
                )
                self._failures.append(results[item]._replace(outcome="failed", reason=reason))
        return ready

    def _still_lacking(self, found: list[tuple[list[Job], list[Item]]]) -> list[tuple[Job, list[Item]]]:
        """Each implied signature that is not exported yet, with the items that first brought it into memory."""
        done = {(each.place, text) for each in self.exports for text in (*each.built, *each.refused)}
        rebuilt = {each.place for each in self.exports if any(each.job.entry.recipe[2:])}  # so it is another function
        lacking = []
        for jobs, items in found:
            for job in jobs:
                module, _, name = job.entry.function.partition(":")
                place = module_of_script(job.entry.script or "") if module == "__main__" else module, name
                if place not in rebuilt and (texts := [text for text in job.texts if (place, text) not in done]):
                    lacking.append((job._replace(texts=texts), items))
                    done.update((place, text) for text in texts)
        return lacking

    def _export_all(self, pool: Pool, workshop: Path, work: list[tuple[Job, list[Item]]]) -> list[Export]:
        """Each in a fork of its own, so that the function's callees get the options that they got in the build."""
        exports = [Export(job) for job, _ in work]

        def export(number: int, job: Job, items: list[Item]) -> None:
            task = InWorker("exporting", "export", job, self._manifest, str(workshop))
            steps: list[Step] = [*map(MakeReady, items), Call(task)]
            for reply in pool.run(steps):
                if isinstance(reply, Returned) and isinstance(reply.value, Export):
                    exports[number] = reply.value
                elif isinstance(reply, Crashed) or (isinstance(reply, ItemReply) and reply.outcome == "failed"):
                    exports[number].refused = dict.fromkeys(
                        job.texts, reply.cause if isinstance(reply, Crashed) else reply.reason
                    )
                    return

        self._scheduler.wait([self._scheduler.add(functools.partial(export, n, *each)) for n, each in enumerate(work)])
        return exports

    def _refuse_namesakes(self) -> None:
        """Entries with different `options` or `closure` are different functions, and a name can stand for only one."""
        seen: dict[object, Export] = {}
        for each in (each for each in self.exports if each.member):
            if (first := seen.setdefault((each.place, each.factory and each.factory[1]), each)) is not each:
                cause = f"the entry at {first.job.entry.where} has the same name, and is another function"
                each.refused, each.built, each.member = dict.fromkeys(each.built, cause), [], None

    def results(self, *, is_baseline: bool) -> list[Result]:
        results = list(self._failures)
        for each in self.exports:
            function, where = each.job.entry.function, each.job.entry.where
            results += [Result(function, text, "loaded", where) for text in each.built]
            results += [Result(function, text, "failed", where, cause) for text, cause in each.refused.items()]
        level = "" if is_baseline else (self._config.cpu or ("",))[0]
        return [each._replace(machine=level) for each in results]
