"""Which signatures share a worker, and in what order those jobs start."""

from __future__ import annotations

import math

from jitwarm.build.items import Choices, Item, is_neighbour
from jitwarm.core.redaction import name_digest
from jitwarm.manifest.model import Manifest
from jitwarm.store.disk import Store

_LARGEST_JOB = 16
_JOBS_PER_WORKER = 4


def split(manifest: Manifest, items: list[Item], workers: int, hints: Store | None) -> list[list[Item]]:
    """Group the items into jobs, longest first by `hints`. Signatures of one entry may share a job, to save forks."""

    def seconds(item: Item) -> float:
        return math.inf if not hints or (known := duration(hints, manifest, item)) is None else known

    def order(job: list[Item]) -> tuple[bool, bool, float]:
        return is_neighbour(manifest, job[0]), bool(manifest.entries[job[0][0]].after), -sum(map(seconds, job))

    by_entry: dict[tuple[int, bool], list[Item]] = {}
    for item in items:
        by_entry.setdefault((item[0], is_neighbour(manifest, item)), []).append(item)
    size = min(_LARGEST_JOB, math.ceil(len(items) / workers / _JOBS_PER_WORKER))
    jobs = [group[start : start + size] for group in by_entry.values() for start in range(0, len(group), size)]
    return sorted(jobs, key=order)


def duration(hints: Store, manifest: Manifest, item: Item) -> float | None:
    """How many seconds the item took when it was last compiled, if that is known."""
    return next(map(float, hints.recall(_topic(manifest, item))), None)


def remember_duration(hints: Store, manifest: Manifest, item: Item, seconds: float) -> None:
    hints.remember(_topic(manifest, item), round(seconds, 1))


def _topic(manifest: Manifest, item: Item) -> str:
    return f"seconds of {manifest.entries[item[0]].function}{name_digest(item[1])}"


def in_conflict(choices: dict[Item, Choices]) -> list[Item]:
    """The items that want different flags for a callee that they share.

    A callee inherits flags such as `fastmath` from the caller that is compiled first, so each order gives other code.
    """
    wanted: dict[str, set[str]] = {}
    for own in choices.values():
        for name, flags in own.items():
            wanted.setdefault(name, set()).update(flags)
    return sorted(item for item, own in choices.items() if any(len(wanted[name]) > 1 for name in own))
