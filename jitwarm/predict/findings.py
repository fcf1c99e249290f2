"""What could still compile, most likely first, each with its cure."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitwarm.core import patterns
from jitwarm.core.errors import SignatureError
from jitwarm.core.faults import tolerate
from jitwarm.core.paths import shortened
from jitwarm.manifest import varying, writer
from jitwarm.manifest.model import Entry, Manifest, Signature
from jitwarm.manifest.resolve import find
from jitwarm.monitor.planned import with_packages
from jitwarm.predict import files
from jitwarm.predict.covered import Coverage, Covered
from jitwarm.predict.scopes import Scope
from jitwarm.predict.usage import Project, Uses
from jitwarm.predict.values import Jitted
from jitwarm.signature.neighbours import identity
from jitwarm.store.disk import Store

_LIKELIEST_FIRST = "readonly", "layout", "integers", "precision"
_DATA_CURE = (
    "Pass the value as an argument. In a library, keep the input that it comes from as it was recorded, "
    "or let the function compile with --ignore."
)
_COVER_CURE = "In the recorded run, call the code that makes these functions through jitwarm.cover."


class HeldData(NamedTuple):
    function: str
    where: str  # its entry
    variables: list[str]
    cure: str


class Uncovered(NamedTuple):
    function: str
    where: str  # its definition
    uses: list[str]
    cure: str


class Varied(NamedTuple):
    function: str
    signatures: list[str]
    seconds: float | None


class Neighbours(NamedTuple):
    kind: str
    functions: list[Varied]
    cure: str

    @property
    def signatures(self) -> int:
        return sum(len(each.signatures) for each in self.functions)

    @property
    def seconds(self) -> float | None:
        """A function that has never been timed counts like the average of the others."""
        timed = [each for each in self.functions if each.seconds is not None]
        share = sum(len(each.signatures) for each in timed) / self.signatures
        return sum(each.seconds or 0 for each in timed) / share if timed else None


class Findings(NamedTuple):
    data: list[HeldData]
    functions: list[Uncovered]
    neighbours: list[Neighbours]
    doubts: list[str]  # why the lists may be wrong


def findings_for(manifest: Manifest, stores: Sequence[Store], ignored: Sequence[str] = ()) -> Findings:
    coverage, project = Coverage(manifest, stores), Project(files.of_project(manifest))
    file = shortened(next(iter(manifest.files), "manifest.yaml"))
    counted = [each for each in coverage.signatures if not patterns.matches(each.entry.function, ignored)]
    doubts = [f"cannot read {each}" for each in dict.fromkeys(project.unreadable)]
    doubts += [
        f"{each.where}: the store has no run of this workload, so what it covers is not known; run `jitwarm warm` first"
        for each in coverage.unrun
    ]
    uncovered = _uncovered(manifest, project, coverage, file)
    return Findings(
        _held_data(counted),
        [each for each in uncovered if not patterns.matches(each.function, ignored)],
        [each for kind in _LIKELIEST_FIRST for each in _neighbours(kind, counted, project, file)],
        doubts,
    )


def _held_data(covered: list[Covered]) -> list[HeldData]:
    found: dict[str, HeldData] = {}
    for each in (each for each in covered if each.data):
        held = found.setdefault(each.entry.function, HeldData(each.entry.function, each.entry.where, [], _DATA_CURE))
        held.variables.extend(name for name in each.data if name not in held.variables)
    return list(found.values())


# Functions


def _uncovered(manifest: Manifest, project: Project, coverage: Coverage, file: str) -> Iterator[Uncovered]:
    entries = [each.entry for each in coverage.signatures]
    at_import = [line.partition(" ")[0] for lines in manifest.at_import.values() for line in lines]
    entries += (Entry(name, made_at_run_time=True) for name in (*at_import, *coverage.planned_callees))
    named = {entry: jitted for entry in entries if not entry.factory and (jitted := _named_by(entry, project))}
    variables = {jitted.variable for entry, jitted in named.items() if _is_plain(entry)}
    reached = {jitted.scope for jitted in named.values()}
    made = {jitted.scope for entry in entries if entry.factory and (jitted := _named_by(entry, project))}
    labels = {
        (_dotted(each.function), each.script and os.path.realpath(each.script))
        for each in entries
        if each not in named or not _is_plain(each)
    }
    modules = [*(each.name for each in manifest.imports), *(name for each in entries for name in find.modules(each))]
    imported = with_packages(modules) - manifest.scripts.keys()

    def is_covered(scope: Scope, variable: str, uses: Uses) -> bool:
        """Of several that are made from one definition, an entry that gives only its label may mean any."""
        own, qualnames = project.files[scope.file], [scope.qualname, f"{scope.qualname}.__init__"]
        spellings = [*((name, None) for name in (*own, "__main__")), ("__main__", scope.file)]
        has_label = any((f"{module}.{each}", script) in labels for module, script in spellings for each in qualnames)
        is_named = variable in variables if variable else scope in reached
        compiles_at_import = uses.jitter.has_signatures and "<locals>" not in scope.qualname
        return has_label or is_named or scope in made or (compiles_at_import and not imported.isdisjoint(own))

    for (scope, _), uses in project.functions.items():  # the source does not show where a function is handed on to
        uses.by_jitted_code |= any(
            f"{each}:{scope.qualname}" in coverage.callees for each in (scope.module, "__main__")
        )
    found = [(*key, uses) for key, uses in project.functions.items() if uses.by_python and not is_covered(*key, uses)]
    with_variables = {scope for scope, variable, _ in found if variable}
    for scope, variable, uses in sorted(found, key=lambda each: (-len(each[2].calls), -len(each[2].by_python))):
        if variable or uses.calls or scope not in with_variables:  # or it is only the `return` of their factory
            place = f"{shortened(scope.file)}:{getattr(scope.node, 'lineno', 1)}"
            name = variable or f"{scope.module}:{scope.qualname}"
            yield Uncovered(name, place, uses.by_python, _cure(scope, uses, coverage, file))


def _is_plain(entry: Entry) -> bool:
    """Whether it means just what its name is bound to."""
    return not (entry.capture or entry.made_at_run_time or entry.closure) and entry.options is None


def _dotted(function: str) -> str:
    return re.sub(r"#\d+", "", function).replace(":", ".")


def _named_by(entry: Entry, project: Project) -> Jitted | None:
    """An entry may have any name that leads to the function."""
    script = project.files.get(os.path.realpath(entry.script), ()) if entry.script else ()
    value = project.evaluator.named(_dotted(entry.function.replace("__main__", next(iter(script), "__main__"), 1)))
    value = project.evaluator.result_of(value) if entry.factory and isinstance(value, Scope) else value
    return value if isinstance(value, Jitted) else None


def _cure(scope: Scope, uses: Uses, coverage: Coverage, file: str) -> str:
    """The recorder cannot see a call from Python to a signature that a jitted caller has compiled already."""
    as_callee = [
        each.entry
        for each in coverage.timings.compiles.values()
        if each.entry and uses.by_jitted_code and _is_defined_by(each.entry, scope)
    ]
    if as_callee:
        signatures = tuple(map(Signature, sorted({each.signatures[0].text for each in as_callee})))
        lines = writer.snippet(replace(as_callee[0], signatures=signatures, file=file))
        return f"Jitted code calls it too. If Python passes the same types, add to {file}:\n{lines}"
    return (
        f"Record a run that reaches it, with `jitwarm record -o {shlex.quote(file)}`, or list its signatures by hand."
    )


def _is_defined_by(entry: Entry, scope: Scope) -> bool:
    module = "__main__" if entry.script and os.path.realpath(entry.script) == scope.file else scope.module
    return _dotted(entry.function) == f"{module}.{scope.qualname}"


# Neighbours


def _neighbours(kind: str, covered: list[Covered], project: Project, file: str) -> Iterator[Neighbours]:
    """Those of entries that have a recipe, and then those of the others."""
    known: set[tuple[object, ...]] = set()
    missing: dict[bool, dict[str, list[tuple[str, float | None]]]] = {False: {}, True: {}}
    for each in covered:
        with tolerate(SignatureError):  # what is made at run time may have a type that has no spelling
            known.add((each.entry.recipe, each.text and identity(each.text)))
    for each in (each for each in covered if kind not in each.entry.vary or each.entry.made_at_run_time):
        jitter = jitted.jitter if (jitted := _named_by(each.entry, project)) else None
        takes_any_array = "guvectorize" in (each.kind, jitter and jitter.kind) and kind in ("readonly", "layout")
        if takes_any_array or each.kind == "cfunc" or (jitter and jitter.has_signatures and each.entry.options is None):
            continue
        with tolerate(SignatureError):
            for text in varying.texts(replace(each.entry, made_at_run_time=False), each.text, [kind]):
                if (name := (each.entry.recipe, identity(text))) not in known:
                    known.add(name)
                    missing[each.entry.made_at_run_time].setdefault(each.entry.function, []).append(
                        (text, each.seconds)
                    )
    for has_no_recipe, functions in missing.items():
        varied = sorted(map(_varied, functions, functions.values()), key=lambda each: -len(each.signatures))
        cure = _COVER_CURE if has_no_recipe else f"Add {kind} to `vary` in {file}, at the top or in these entries."
        yield from [Neighbours(kind, varied, cure)] if varied else []


def _varied(function: str, neighbours: list[tuple[str, float | None]]) -> Varied:
    """Each is taken to compile as quickly as the signature that it comes from."""
    timed = [seconds for _, seconds in neighbours if seconds is not None]
    return Varied(
        function, [text for text, _ in neighbours], sum(timed) / len(timed) * len(neighbours) if timed else None
    )
