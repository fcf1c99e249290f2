"""What a workload compiled when it last ran. Workloads run only in workers, so a program learns this from the store."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.core.faults import tolerate
from jitwarm.store.disk import Store
from jitwarm.warmer.workers.protocol import Order, Reply

if TYPE_CHECKING:
    from jitwarm.store.fetching import Fetcher


class Seen(NamedTuple):
    function: str
    signature: str
    name: list[str] | None  # the same as an entry would list them, if one could
    key: str


def _topic(name: str, search_path: list[str]) -> str:
    """It holds the workload's source, so that an edited workload runs again."""
    file, path = name, search_path
    for part in () if os.path.isabs(name) else name.partition(":")[0].split("."):
        if spec := PathFinder.find_spec(part, path):  # unlike `importlib.util.find_spec`, it imports no package
            file, path = spec.origin or "", list(spec.submodule_search_locations or ())
    content = b""
    with tolerate(OSError), open(file, "rb") as source:
        content = source.read()
    return f"workload {os.path.basename(name)} {hashlib.sha256(content).hexdigest()}"


def remember(order: Order, name: str, events: list[Reply]) -> None:
    seen = [Seen(each["function"], each["signature"], each["name"], each["key"]) for each in events]
    for store in (Store(path) for path in (order.store, order.scratch) if path):
        store.evicts = False
        store.remember(_topic(name, [*order.manifest.paths, *order.sys_path]), seen)


def recall(stores: Iterable[Store | Fetcher], name: str, search_path: list[str]) -> list[Seen] | None:
    for store in stores:
        for value in store.recall(_topic(name, search_path)):
            return [Seen(*each) for each in value]
    return None
