"""What a workload compiled when it last ran. Workloads run only in workers, so a program learns this from the store."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.core.digests import digest
from jitwarm.manifest.model import Workload
from jitwarm.manifest.resolve import source_digests
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from jitwarm.store.fetching import Fetcher


class Seen(NamedTuple):
    """One compile or load that a workload caused."""

    function: str
    signature: str
    listing: Sequence[str] | None  # the function and signature as a manifest would list them, if possible
    key: str
    # Each callee's function and signature. With another order of calls, Python may call a callee directly first.
    callees: Sequence[Sequence[str]] = ()


def _topics(workload: Workload, search_path: list[str]) -> list[str]:
    """The topics under which the store remembers a workload's compiles.

    A script's or callable's topic has a digest of its file, so that a program runs the workload again after an edit.
    A program never runs a command. A command's first topic has its folder, as projects that share a store may have
    the same command. The second topic has the relative folder, for a project that has moved.
    """
    if workload.command:
        folders = os.path.realpath(workload.folder), workload.relative_folder
        return [f"workload {digest(workload.command, folder)}" for folder in folders]
    file, path = workload.name, search_path
    for part in () if os.path.isabs(file) else workload.name.partition(":")[0].split("."):
        if spec := PathFinder.find_spec(part, path):  # unlike `importlib.util.find_spec`, it imports no package
            file, path = spec.origin or "", list(spec.submodule_search_locations or ())
    return [f"workload {os.path.basename(workload.name)} {source_digests.of_bytes(file)}"]


def remember(stores: Iterable[Store], workload: Workload, search_path: list[str], seen: Iterable[Seen]) -> None:
    distinct = list(dict.fromkeys(seen))
    for store, topic in itertools.product(stores, _topics(workload, search_path)):
        store.remember(topic, distinct)


def recall(stores: Iterable[Store | Fetcher], workload: Workload, search_path: list[str]) -> list[Seen] | None:
    for store, topic in itertools.product(stores, _topics(workload, search_path)):
        for value in store.recall(topic):
            return [Seen(*each) for each in value]
    return None
