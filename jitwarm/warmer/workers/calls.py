"""Call a function in a worker process, which knows only what a warm-up will know."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar, cast

from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve.find import Finder
from jitwarm.warmer.workers.pool import Pool
from jitwarm.warmer.workers.protocol import Call, Crashed, ImportModule, Job, Order, Reply, Returned, Step

_A = TypeVar("_A")
_R = TypeVar("_R")


def call_each(
    function: Callable[[Finder, _A], _R],
    arguments: Sequence[_A],
    *,
    imports: Iterable[str],
    paths: Iterable[str],
    store: str | None,
) -> list[_R | Crashed]:
    """Return `function(finder, argument)` for each argument, or `Crashed` where the call ended its process.

    The worker first imports `imports`, with `paths` on `sys.path`. The function and all values travel by pickle.
    """
    results: list[_R | Crashed] = []
    setup = tuple(map(ImportModule, imports))
    order = Order(Manifest(paths=tuple(paths)), [os.path.abspath(path) for path in sys.path], store, setup=setup)

    def on_reply(step: Step, reply: Reply) -> None:
        if isinstance(step, Call):
            results.append(cast("_R | Crashed", reply.value if isinstance(reply, Returned) else reply))

    with Pool(order, 1, on_reply, lambda step, event: None) as pool:
        pool.run([Job(tuple(Call(functools.partial(_call, function, argument)) for argument in arguments))])
    return results


def _call(function: Callable[[Finder, _A], _R], argument: _A, finder: Finder) -> _R:
    return function(finder, argument)
