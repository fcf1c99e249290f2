"""Build a package: for each level of CPU, compile the manifest into the store, export its functions, and link them."""

from __future__ import annotations

import importlib.metadata
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jitwarm.build.matrix import Progress, cpu_levels
from jitwarm.build.results import WarmReport
from jitwarm.build.scheduler import Scheduler
from jitwarm.build.workers.protocol import config_for
from jitwarm.build.workers.resources import default_jobs
from jitwarm.core import settings
from jitwarm.manifest import varying
from jitwarm.manifest.resolve import find
from jitwarm.native import destination, toolchain, writing
from jitwarm.native.errors import NativeError
from jitwarm.native.exports import Export, Project, Survey, module_of_script
from jitwarm.native.level import Level, with_options_of_the_source
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from jitwarm.manifest.model import Manifest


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
    project = Project(_scripts(manifest), str(folder.parent), os.getcwd(), started)
    destination.check(folder)
    compiler, scheduler = toolchain.Compiler(), Scheduler(jobs or default_jobs())
    with destination.workshop(folder) as workshop:
        package = workshop / "new" / folder.name
        for path in (workshop / "objects", workshop / "tables", runtime := package / "_jitwarm"):
            path.mkdir(parents=True)
        compiler.build_runtime(runtime)  # first, since a compiler that does not work should cost no time
        config = config_for(replace(manifest, workloads=()), store or Store(str(workshop / "store")))
        with _earlier_package_hidden(folder):
            config = with_options_of_the_source(config._replace(cpu=(baseline, ""), target="cpu", timeout=limit))
        for name in outcome.levels:
            level = Level(name, config, scheduler, progress)
            with _earlier_package_hidden(folder):
                level.run(workshop, project)
            report = WarmReport(level.results(is_baseline=name == baseline))
            report.excuse(ignored)
            outcome.report.results.extend(report.results if name == baseline else report.failed)
            if not report.ok:
                outcome.notes = _advice_on_scripts(manifest, report)
                return outcome
            if not report.loaded or level.survey is None:
                raise NativeError("the manifest lists no function that a package could hold" + _hint(manifest, report))
            survey = level.survey
            exports = level.exports + [each for each in level.implied if each.built]
            modules = writing.gather(exports, survey)
            writing.write_level(runtime / name, compiler, exports, modules, survey, level.sources, project.scripts)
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


@contextmanager
def _earlier_package_hidden(folder: Path) -> Iterator[None]:
    """A module may take its functions from the earlier package, if that imports. See `shipped.package`."""
    settings.put("BUILDING", folder.name)
    try:
        yield
    finally:
        settings.put("BUILDING", "")


def _scripts(manifest: Manifest) -> dict[str, str]:
    scripts = dict(manifest.scripts)
    for path in sorted({each.script for each in manifest.entries if each.script}):
        if (other := scripts.setdefault(name := module_of_script(path), path)) != path:
            raise NativeError(f"{other} and {path} would both be the module {name}; rename one, or build two packages")
    return scripts


def _check_name(manifest: Manifest, folder: Path) -> None:
    modules = [each.name for each in manifest.imports]
    modules += [name for each in manifest.entries for name in find.modules(each)]
    taken = {name.partition(".")[0] for name in (*modules, "numpy", "numba", "scipy")}
    if folder.name in taken and not (folder.parent / "__init__.py").exists():
        raise NativeError(f"a package named {folder.name} would hide the module {folder.name}; choose another name")


def _hint(manifest: Manifest, report: WarmReport) -> str:
    if report.skipped:
        return ", other than those that are ignored"
    return "; it has only workloads, so record it again without --workload" * bool(manifest.workloads)


def _advice_on_scripts(manifest: Manifest, report: WarmReport) -> list[str]:
    places = {each.where for each in report.failed}
    scripts = {each.script for each in manifest.entries if each.script and each.where in places}
    return [
        f"a build runs only part of {os.path.basename(path)}. If importing it is harmless, as with all its work under "
        f"`if __name__ == '__main__':`, list each jitted function as `function: {Path(path).stem}:NAME`, by the name "
        "that your code calls, with no `script` or `capture`. Otherwise move the functions into a module."
        for path in sorted(scripts)
    ]


def _notes(manifest: Manifest, exports: list[Export], survey: Survey) -> list[str]:
    notes = ["what only the manifest's workloads compile is not in the package"] * bool(manifest.workloads)
    for each in exports:
        if each.limits_threads:
            notes.append(
                f"{each.job.entry.function} may count on Numba's number of threads, so it runs on at most "
                f"{survey.thread_count}; set NUMBA_NUM_THREADS for the build to allow more"
            )
    return notes
