"""Looking after a store: what is in it, whether it is damaged, and making it smaller."""

from __future__ import annotations

import time
from collections import Counter
from typing import NamedTuple

from jitwarm.core import faults
from jitwarm.core.entry import EntryMeta, Pair, StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.reasons import printable
from jitwarm.store import usage
from jitwarm.store.codec import Hint, Record
from jitwarm.store.disk import Store
from jitwarm.store.folder import File
from jitwarm.store.scan import scan
from jitwarm.store.usage import Swept


class Info(NamedTuple):
    path: str
    writable: bool
    entries: int
    hints: int
    size: int
    limit: int


class Listed(NamedTuple):
    """An entry without its code. `used` is in seconds since the epoch."""

    key: str
    variant: str
    size: int
    used: float
    meta: EntryMeta


class Problem(NamedTuple):
    path: str
    message: str


class Verified(NamedTuple):
    """How many files were checked, and what is wrong with those that are unusable."""

    checked: int
    problems: list[Problem]


def info(store: Store) -> Info:
    files = list(store.folder.files())
    kinds = Counter(file.kind for file in files)
    size = sum(file.size for file in files)
    return Info(store.path, store.writable, kinds["entry"], kinds["hint"], size, store.limit)


def entries(store: Store) -> list[Listed]:
    """Every undamaged entry, most recently used first."""
    found = [
        Listed(file.name, file.variant, file.size, file.used, record.meta)
        for file, record in scan(store.folder)
        if isinstance(record, StoreEntry)
    ]
    return sorted(found, key=lambda listed: (-listed.used, listed.key, listed.variant))


def verify(store: Store, *, repair: bool = False) -> Verified:
    """Read every entry and hint. With `repair`, remove the unusable files."""
    checked = 0
    unusable: dict[File, str] = {}
    needs: dict[File, list[Pair]] = {}
    for file, record in scan(store.folder):
        checked += 1
        if isinstance(record, Exception):
            unusable[file] = str(record)
        elif isinstance(record, StoreEntry):
            needs[file] = record.needs
    unusable |= _incomplete(needs)
    if repair and unusable:
        require_writable(store)
        for file in unusable:
            try:
                store.folder.remove(file)
            except OSError as error:
                faults.expected(error)
                raise StoreError(printable(f"cannot remove {file.path}: {error.strerror}")) from None
    return Verified(checked, sorted(Problem(file.path, message) for file, message in unusable.items()))


def _incomplete(needs: dict[File, list[Pair]]) -> dict[File, str]:
    """The entries that need a missing entry, directly or through others."""
    users: dict[Pair, list[File]] = {}
    for file, pairs in needs.items():
        for pair in pairs:
            users.setdefault(pair, []).append(file)
    lost = sorted(users.keys() - {(file.name, file.variant) for file in needs})
    incomplete = {}
    while lost:
        key, variant = lost.pop()
        for file in users.pop((key, variant), ()):
            incomplete[file] = f"needs the entry {key}/{variant}, which is missing or unusable"
            lost.append((file.name, file.variant))
    return incomplete


def prune(store: Store, limit: int | None = None, older_than: float | None = None) -> Swept:
    """Evict down to `limit` bytes (default: the store's), and whatever has gone unused for `older_than` seconds.

    The entries that `store` protects stay.
    """
    require_writable(store)
    unused_since = float("-inf") if older_than is None else time.time() - older_than
    return usage.sweep(store.folder, store.limit if limit is None else limit, store.protected(), unused_since)


def clear(store: Store) -> Swept:
    """Remove every entry and hint. The lock file stays, since running programs may hold it."""
    require_writable(store)
    return usage.sweep(store.folder, 0, unused_since=float("inf"))


def require_writable(store: Store) -> None:
    if not store.writable:
        raise StoreError(printable(f"the store {store.path} is read-only"))


def add(store: Store, record: Record) -> None:
    """Copy in an entry or a hint from elsewhere. Raises if an entry cannot be written."""
    if isinstance(record, Hint):
        store.merge_hint(record)
    elif store.read(record.key, record.variant) is None and not store.write(record):
        require_writable(store)
        raise StoreError(printable(f"cannot write to the store {store.path}, so the import is incomplete"))
