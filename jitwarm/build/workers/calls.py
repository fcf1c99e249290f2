"""Call a function in a worker process, which knows only what a warm-up will know."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from jitwarm.build.workers.pool import Pool
from jitwarm.build.workers.protocol import Call, Crashed, Returned
from jitwarm.manifest.resolve.find import Finder

_R = TypeVar("_R")


def call_each(pool: Pool, tasks: Iterable[Callable[[Finder], _R]]) -> list[_R | Crashed]:
    """What each task returns, or `Crashed` where it ended its process. Closes the pool. All values travel by pickle."""
    with pool:
        replies = pool.run(list(map(Call, tasks)))
    return [cast("_R | Crashed", each.value if isinstance(each, Returned) else each) for each in replies]
