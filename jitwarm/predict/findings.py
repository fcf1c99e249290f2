"""What could still compile, most likely first, each with its cure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitwarm.core import patterns
from jitwarm.core.errors import SignatureError
from jitwarm.core.faults import tolerate
from jitwarm.core.paths import shortened
from jitwarm.manifest import varying
from jitwarm.manifest.model import Manifest
from jitwarm.predict import files
from jitwarm.predict.covered import Coverage, Covered
from jitwarm.predict.uncovered import Uncovered, named_by, uncovered_functions
from jitwarm.predict.usage import Project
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
    where: str  # the file and line of its entry
    variables: list[str]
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
        """The estimated compile time. Signatures that were never timed count as the average of the others."""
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
    uncovered = uncovered_functions(manifest, project, coverage, file)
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


def _neighbours(kind: str, covered: list[Covered], project: Project, file: str) -> Iterator[Neighbours]:
    """The uncovered neighbours of one kind: first for entries with a recipe, then for those made at run time."""
    known: set[tuple[object, ...]] = set()
    missing: dict[bool, dict[str, list[tuple[str, float | None]]]] = {False: {}, True: {}}
    for each in covered:
        with tolerate(SignatureError):  # a function made at run time may have a type that has no spelling
            known.add((each.entry.recipe, each.text and identity(each.text)))
    for each in (each for each in covered if kind not in each.entry.vary or each.entry.made_at_run_time):
        jitter = jitted.jitter if (jitted := named_by(each.entry, project)) else None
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
    """Each neighbour is assumed to take as long to compile as the signature that it comes from."""
    timed = [seconds for _, seconds in neighbours if seconds is not None]
    return Varied(
        function, [text for text, _ in neighbours], sum(timed) / len(timed) * len(neighbours) if timed else None
    )
