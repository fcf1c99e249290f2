"""The store's size: a running estimate that costs a write almost nothing, and eviction.

The estimate is a file holding the size at the last count, followed by one byte for each KiB written since. Appending
is atomic, so it needs no lock. Bytes are counted before they are written, so a crash can only make it too high.
"""

from __future__ import annotations

import os
import time
from collections.abc import Container
from typing import NamedTuple

from jitwarm.core import faults
from jitwarm.core.entry import Pair
from jitwarm.core.faults import tolerate
from jitwarm.store.codec import DamageError, seal, unseal
from jitwarm.store.folder import NO_FOLLOW, OPEN_FLAGS, Folder

_KIB = 1024
_HEAD = len(seal("usage", bytes(8)))
# A partial file that is this many seconds old was left by a writer that died.
_ABANDONED = 3600


class Swept(NamedTuple):
    """The entries removed, the bytes freed and the bytes left. `failures` says what could not be removed."""

    removed: int
    freed: int
    size: int
    failures: tuple[str, ...]


def add(folder: Folder, size: int) -> int | None:
    """Note that `size` bytes are about to be written. Return the new estimate, or None if the store needs counting."""
    try:
        descriptor = os.open(folder.usage, os.O_RDWR | os.O_APPEND | OPEN_FLAGS | NO_FOLLOW)
    except OSError as error:
        faults.expected(error)
        return None
    try:
        counted = int.from_bytes(unseal("usage", os.read(descriptor, _HEAD)), "big")
        os.write(descriptor, b"." * (size // _KIB + 1))
        length = os.fstat(descriptor).st_size
    except (OSError, DamageError) as error:
        faults.expected(error)
        return None
    finally:
        os.close(descriptor)
    return counted + (length - _HEAD) * _KIB + length  # the file itself counts too


def sweep(folder: Folder, limit: int, keep: Container[Pair] = (), unused_since: float = float("-inf")) -> Swept:
    """Count the store, and remove the least recently used files until it fits in `limit`."""
    files = sorted(folder.files(), key=lambda file: file.used)
    before = size = sum(file.size for file in files)
    removed = 0
    failures = []
    for file in files:
        if file.kind == "partial":
            goes = file.used < max(time.time() - _ABANDONED, unused_since)
        else:
            goes = (size > limit or file.used < unused_since) and (file.name, file.variant) not in keep
        if not goes:
            continue
        try:
            folder.remove(file)
        except OSError as error:
            faults.expected(error)
            failures.append(f"cannot remove {file.path}: {error.strerror}")
        else:
            size -= file.size
            removed += file.kind == "entry"
    if files:
        with tolerate(OSError):  # the next write counts again
            folder.publish(folder.usage, seal("usage", size.to_bytes(8, "big")))
    return Swept(removed, before - size, size, tuple(failures))
