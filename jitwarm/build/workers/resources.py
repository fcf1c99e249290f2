"""How many workers this machine, or this container, has room for."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator

from jitwarm.core import faults
from jitwarm.core.faults import tolerate

# A compile of a large parallel function peaks near this.
_WORKER_BYTES = 700 * 2**20


def default_jobs(root: str = "/") -> int:
    import psutil

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = psutil.virtual_memory().available
    for folder in _control_groups(root):
        quota = _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2 and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
        room = _numbers(folder, "memory.max", "memory.current")
        if room := room or _numbers(folder, "memory.limit_in_bytes", "memory.usage_in_bytes"):
            memory = min(memory, room[0] - room[1] + _reclaimable(folder))
    return max(1, min(cores, memory // _WORKER_BYTES))


def _control_groups(root: str) -> Iterator[str]:
    """This process's groups and those above them, in cgroup v1 and v2."""
    for line in _text(os.path.join(root, "proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        parts = path.strip("/").split("/")
        for depth in range(len(parts) + 1):
            yield os.path.join(root, "sys/fs/cgroup", controllers, *parts[:depth])


def _reclaimable(folder: str) -> int:
    """A group's memory usage includes its file cache, which the kernel frees when the memory is needed."""
    fields = dict(line.split() for line in _text(os.path.join(folder, "memory.stat")).splitlines())
    return int(fields.get("inactive_file", 0))


def _numbers(folder: str, *names: str) -> list[int]:
    try:
        texts = [_text(os.path.join(folder, name)) for name in names]
        return [int(word) for text in texts for word in text.split()] if all(texts) else []
    except ValueError as error:  # "max"
        faults.expected(error)
        return []


def _text(path: str) -> str:
    with tolerate(OSError), io.open(path) as file:
        return file.read()
    return ""
