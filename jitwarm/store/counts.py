"""How often a store has had hits and misses, for `jitwarm status`.

Each event appends one line to the day's file. That is atomic, so no process waits, and a kill loses no count.
A day's lines are summed up once nobody writes to its file any more.
"""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from typing import NamedTuple

from jitwarm.core.faults import tolerate
from jitwarm.store import folder
from jitwarm.store.folder import NO_FOLLOW, OPEN_FLAGS, Folder

HIT = "hit"
"""The name for a hit in a line of counts. Any other name is the reason for a miss."""

_DAY = 86400
_FILE = r"(\d{1,9})\.counts"  # by days since 1970
_LINE = rb"(?m)^1 ([\w-]+) (\d+) (\d+\.\d+)$"  # the version, a name, how often, and the seconds saved


class Counts(NamedTuple):
    times: Counter[str]  # by name
    seconds_saved: float


def add(store: Folder, name: str, seconds_saved: float = 0.0) -> None:
    """Count one hit or miss. Does nothing if the store is read-only."""
    if not store.writable():
        return
    today = int(time.time() // _DAY)
    path = os.path.join(store.counts, f"{today}.counts")
    with tolerate(OSError):
        if not os.path.exists(path):
            folder.make_folder(store.counts)
            with tolerate(FileExistsError):
                os.close(folder.create(path))
                _sum_up(store, before=today - 1)
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | OPEN_FLAGS | NO_FOLLOW)
        try:
            os.write(descriptor, _line(name, 1, seconds_saved))
        finally:
            os.close(descriptor)


def total(store: Folder) -> Counts:
    days = [_read(store, path) for path in _files(store).values()]
    return Counts(sum((each.times for each in days), Counter()), sum(each.seconds_saved for each in days))


def _line(name: str, times: int, seconds_saved: float) -> bytes:
    return f"1 {name} {times} {seconds_saved:.3f}\n".encode()


def _files(store: Folder) -> dict[int, str]:
    with tolerate(OSError):
        names = (re.fullmatch(_FILE, name) for name in os.listdir(store.counts))
        return {int(each[1]): os.path.join(store.counts, each[0]) for each in names if each}
    return {}


def _read(store: Folder, path: str) -> Counts:
    times, seconds = Counter[str](), 0.0
    with tolerate(OSError):
        for name, count, saved in (each.groups() for each in re.finditer(_LINE, store.read(path))):
            times[name.decode()] += int(count)
            seconds += float(saved)
    return Counts(times, seconds)


def _sum_up(store: Folder, before: int) -> None:
    """Replacing a file by its sums changes no total, so several processes may do it at once."""
    for path in (path for day, path in _files(store).items() if day < before and os.path.getsize(path) > 4096):
        times, seconds = _read(store, path)
        if times:
            store.publish(path, b"".join(_line(name, count, seconds * (name == HIT)) for name, count in times.items()))
