"""Which signatures share a job, and in what order the jobs start."""

from __future__ import annotations

import math

from jitwarm.manifest.model import Manifest
from jitwarm.store.disk import Store
from jitwarm.warmer.items import Choices, Item
from jitwarm.warmer.workers.protocol import ImportModule, Job, MakeReady

_LARGEST_JOB = 16
_JOBS_PER_WORKER = 4

ONLY_SETUP = Job((ImportModule("sys"),))
"""It takes a job to start a worker, which then imports the manifest's modules."""


def in_order(items: list[Item]) -> Job:
    return Job(tuple(map(MakeReady, items)))


def jobs(manifest: Manifest, items: list[Item], workers: int, hints: Store | None) -> list[Job]:
    """The longest first, as far as `hints` knows. Quick signatures of one entry share a job, to spare forks."""

    def seconds(item: Item) -> float:
        return float(next(iter(hints.recall(_topic(manifest, item))), math.inf)) if hints else math.inf

    by_entry: dict[int, list[Item]] = {}
    for item in items:
        by_entry.setdefault(item[0], []).append(item)
    size = min(_LARGEST_JOB, math.ceil(len(items) / workers / _JOBS_PER_WORKER))
    chunks = [group[start : start + size] for group in by_entry.values() for start in range(0, len(group), size)]
    chunks.sort(key=lambda chunk: (bool(manifest.entries[chunk[0][0]].after), -sum(map(seconds, chunk))))
    return list(map(in_order, chunks))


def remember_duration(hints: Store, manifest: Manifest, item: Item, seconds: float) -> None:
    hints.remember(_topic(manifest, item), round(seconds, 1))


def _topic(manifest: Manifest, item: Item) -> str:
    return f"seconds of {manifest.entries[item[0]].function}{item[1]}"


def in_conflict(choices: dict[Item, Choices]) -> list[Item]:
    """The items that want different flags for a callee that they share.

    The callee inherits flags such as `fastmath` from whichever is compiled first, so each order gives other code.
    """
    wanted: dict[str, set[str]] = {}
    for own in choices.values():
        for name, flags in own.items():
            wanted.setdefault(name, set()).update(flags)
    return sorted(item for item, own in choices.items() if any(len(wanted[name]) > 1 for name in own))


def both_orders(choices: dict[Item, Choices]) -> list[Job]:
    """Jobs that build the items in conflict, forwards and backwards."""
    items = in_conflict(choices)
    return [Job(tuple(MakeReady(item, replays=False) for item in order)) for order in (items, items[::-1]) if order]
