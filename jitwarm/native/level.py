"""The work for one level of CPU: compile a manifest into the store, and have workers export its functions."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jitwarm.build.building import Build
from jitwarm.build.items import Item, is_neighbour, items_of
from jitwarm.build.matrix import Progress
from jitwarm.build.results import Result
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
)
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import find
from jitwarm.native.errors import NativeError
from jitwarm.native.exports import Export, InWorker, Job, Project, Survey, module_of_script

if TYPE_CHECKING:
    from pathlib import Path

    from jitwarm.native.shipped.index import Sources


_MADE_AT_RUN_TIME = "it is made at run time, so it has no name that a package could give it"
_FOR_A_GPU = "it is for a GPU, and a package holds only code for the CPU"


def _by_its_first_name(entry: Entry, survey: Survey) -> Entry:
    """One function has one set of signatures, under however many names."""
    if entry.script or entry.is_derived:
        return entry
    return replace(entry, function=survey.first_names.get(entry.function, entry.function))


def _ask(pool: Pool, task: InWorker) -> Any:
    (reply,) = pool.run([Call(task)])
    if not isinstance(reply, Returned):
        raise NativeError(f"cannot read the manifest's modules: {getattr(reply, 'cause', reply)}")
    return reply.value


def with_options_of_the_source(config: WorkerConfig) -> WorkerConfig:
    if all(entry.options is None for entry in config.manifest.entries):
        return config
    with Pool(config) as pool:
        return config._replace(manifest=_ask(pool, InWorker("surveying", "without_recorded_options", config.manifest)))


def _read_sources(pool: Pool, survey: Survey, exports: list[Export], project: Project) -> Sources:
    mentioned = survey.others, *(each.mentioned for each in exports)
    homes = {module for each in mentioned for module, _ in (*each.members, *each.classes)}
    modules = {"": homes - project.scripts.keys()} | {script: {script} for script in project.scripts}
    search_paths: dict[str, list[str]] = {home: [] for home in modules}
    for each in exports:
        home = each.place[0] if each.place and each.place[0] in project.scripts else ""
        modules[home] |= each.modules
        search_paths[home] += [folder for folder in each.search_path if folder not in search_paths[home]]
    return {
        home: _ask(pool, InWorker("sources", "read", home, modules[home], search_paths[home], project))
        for home in modules
    }


class Level:
    def __init__(self, name: str, config: WorkerConfig, scheduler: Scheduler, progress: Progress) -> None:
        self._name, self._config, self._manifest = name, config._replace(cpu=(name, "")), config.manifest
        self._scheduler, self._progress = scheduler, progress
        self._failures: list[Result] = []
        self.survey: Survey | None = None
        self.sources: Sources = {}
        self.exports: list[Export] = []
        self.implied: list[Export] = []  # what cannot be built of these is left out in silence

    def run(self, workshop: Path, project: Project) -> None:
        items = self._compile()
        modules = [each.name for each in self._manifest.imports]
        modules += [name for number, _ in items for name in find.modules(self._manifest.entries[number])]
        imports = (ImportModule(name) for name in dict.fromkeys(modules) if name != "__main__")
        with Pool(self._config._replace(setup=(Call(InWorker("noting", "start")), *imports))) as pool:
            survey: Survey = _ask(pool, InWorker("surveying", "survey", self._manifest))
            entries = [_by_its_first_name(each, survey) for each in self._manifest.entries]
            by_function: dict[tuple[str, ...], list[Item]] = {}
            for item in items:
                by_function.setdefault(entries[item[0]].recipe, []).append(item)
            work = [
                (Job(entries[each[0][0]], [text for _, text in each], name=name), each)
                for recipe, each in by_function.items()
                for name in survey.closure_names.get(recipe, [""])
            ]
            work += [(Job(entry, [""]), []) for entry in survey.explicit]
            self.survey, self.exports = survey, self._export_all(pool, workshop, work)
            found = [(each.implied, items) for each, (_, items) in zip(self.exports, work, strict=True)]
            self.implied = self._export_all(pool, workshop, self._still_lacking([(survey.implied, []), *found], survey))
            self.sources = _read_sources(pool, survey, self.exports + self.implied, project)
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
        self._progress.stage(f"compiling for {self._name}", len(items))
        build = Build(self._config, items, self._scheduler, imports=manifest.imports, on_result=self._progress.result)
        try:
            self._scheduler.wait([self._scheduler.add(build.run, slots=0)])
        finally:
            build.stop()
        results = {item: build.ledger.result(item) for item in build.ledger.answered()}
        ready = [item for item, result in results.items() if result.outcome in ("compiled", "loaded")]
        self._failures += [each for each in build.ledger.others() if each.outcome == "failed"]
        for item, result in results.items():
            if result.outcome not in ("compiled", "loaded") and not is_neighbour(manifest, item):
                reason = result.reason if build.ledger.replies[item].target == "cpu" else _FOR_A_GPU
                self._failures.append(result._replace(outcome="failed", reason=reason))
        return ready

    def _still_lacking(self, found: list[tuple[list[Job], list[Item]]], survey: Survey) -> list[tuple[Job, list[Item]]]:
        """Each implied signature that is not exported yet, with the items that first brought it into memory."""
        done = {(each.place, text) for each in self.exports for text in (*each.built, *each.refused)}
        derived = {each.place for each in self.exports if each.job.entry.is_derived and not each.job.name}
        lacking = []
        for jobs, items in found:
            for job in (each._replace(entry=_by_its_first_name(each.entry, survey)) for each in jobs):
                module, _, name = job.entry.function.partition(":")
                place = module_of_script(job.entry.script or "") if module == "__main__" else module, name
                if place not in derived and (texts := [text for text in job.texts if (place, text) not in done]):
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
        return results if is_baseline else [each._replace(machine=self._name) for each in results]
