"""What a workload compiled when it last ran. Workloads run only in workers, so a program learns this from the store."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.core.faults import tolerate
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from jitwarm.build.workers.protocol import WorkerConfig, WorkerEvent
    from jitwarm.store.fetching import Fetcher


class Seen(NamedTuple):
    """One compile or load that a workload caused."""

    function: str
    signature: str
    listing: Sequence[str] | None  # the function and the signature as a manifest would list them, if one could
    key: str


def _topic(name: str, search_path: list[str]) -> str:
    """The topic of a workload's hint. It has a digest of the source, so that an edited workload runs again."""
    file, path = name, search_path
    for part in () if os.path.isabs(name) else name.partition(":")[0].split("."):
        if spec := PathFinder.find_spec(part, path):  # unlike `importlib.util.find_spec`, it imports no package
            file, path = spec.origin or "", list(spec.submodule_search_locations or ())
    content = b""
    with tolerate(OSError), io.open(file, "rb") as source:
        content = source.read()
    return f"workload {os.path.basename(name)} {hashlib.sha256(content).hexdigest()}"


def remember(config: WorkerConfig, name: str, events: list[WorkerEvent]) -> None:
    seen = [Seen(each.function, each.signature, each.listing, each.key) for each in events]
    for store in config.stores():
        store.remember(_topic(name, [*config.manifest.paths, *config.sys_path]), seen)


def recall(stores: Iterable[Store | Fetcher], name: str, search_path: list[str]) -> list[Seen] | None:
    for store in stores:
        for value in store.recall(_topic(name, search_path)):
            return [Seen(*each) for each in value]
    return None
