"""Load a build's items in one process, which imports once and compiles none of them.

It shows what is stored already. And as it shares nothing with the workers that guess, it proves their entries too.
"""

from __future__ import annotations

from collections.abc import Callable

from jitwarm.warmer import scheduling
from jitwarm.warmer.guesses import Guesses
from jitwarm.warmer.items import Choices, Item
from jitwarm.warmer.workers.protocol import ItemReply, Job, Reply


def stored_items(items: list[Item], run: Callable[[Job], list[Reply]], guesses: Guesses | None) -> set[Item]:
    """Those of `items` that load, each as if it were the first. `run` does a job in a fork of that one process."""
    found: dict[Item, Choices] = {}
    left = items
    while left:
        # An item can fail because an earlier one gave their callee other flags, so go on until a round loads nothing.
        found |= (loaded := _load(left, run))
        left = [item for item in left if item not in loaded]
        if not loaded and not (guesses and guesses.start_missed()):
            break
    # It can also load only thanks to an earlier one.
    doubtful = scheduling.in_conflict(found)
    return found.keys() - {item for item in doubtful if not _load([item], run)}


def _load(items: list[Item], run: Callable[[Job], list[Reply]]) -> dict[Item, Choices]:
    replies = zip(items, run(scheduling.only_loading(scheduling.in_order(items))), strict=False)
    return {item: reply.choices for item, reply in replies if isinstance(reply, ItemReply) and reply.needs_nothing}
