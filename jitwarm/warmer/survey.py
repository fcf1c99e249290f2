"""Load a build's items in one process, which imports once and compiles none of them.

It shows what is stored already. And as it shares nothing with the workers that guess, it proves their entries too.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace

from jitwarm.warmer import scheduling
from jitwarm.warmer.guesses import Guesses
from jitwarm.warmer.items import Choices, Item
from jitwarm.warmer.workers.pool import Pool
from jitwarm.warmer.workers.protocol import ItemReply, Job, MakeReady, Reply


class Survey:
    """Runs one job at a time, so that each is a fork of the pool's first worker."""

    def __init__(self, pool: Pool, guesses: Guesses | None) -> None:
        self._pool, self._guesses = pool, guesses
        self.stored: set[Item] = set()  # those that load, each as if it were the first
        if guesses:
            pool.on_miss = guesses.wait_for

    def run(self, items: list[Item]) -> None:
        if not items:
            self._run(scheduling.ONLY_SETUP)
        found: dict[Item, Choices] = {}
        while items:
            # An earlier item may have given a callee other flags than a later one needs, so the rest get a new round.
            found |= (loaded := self._load(items))
            items = [item for item in items if item not in loaded]
            if not loaded and not (self._guesses and self._guesses.start_missed()):
                break
        # Or the later one has loaded only thanks to those flags.
        self.stored = found.keys() - {item for item in scheduling.in_conflict(found) if not self._load([item])}
        if self._guesses:
            self._guesses.finish()

    def needs_nothing(self, job: Job) -> bool:
        """Whether all of a job's items load, in its order. False where there has been no survey."""
        return bool(self.stored) and all(map(has_loaded, self._run(_only_loading(job))))

    def _load(self, items: list[Item]) -> dict[Item, Choices]:
        replies = zip(items, self._run(_only_loading(scheduling.in_order(items))), strict=False)
        return {item: reply.choices for item, reply in replies if isinstance(reply, ItemReply) and has_loaded(reply)}

    def _run(self, job: Job) -> list[Reply]:
        """If there are guesses it spends its time waiting for them, so then it does not count as a busy worker."""
        with nullcontext() if self._guesses else self._pool.slots:
            return self._pool.run_now(job)


def has_loaded(reply: Reply) -> bool:
    """Also true for an item that is skipped on this machine."""
    return isinstance(reply, ItemReply) and reply.outcome in ("loaded", "skipped") and not reply.refused


def _only_loading(job: Job) -> Job:
    return Job(tuple(replace(step, only_loads=True) for step in job.steps if isinstance(step, MakeReady)))
