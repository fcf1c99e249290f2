"""Read all of a store's entries and hints. Listing, verifying, exporting and pushing all start here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from jitwarm.core import faults
from jitwarm.core.entry import Pair, StoreEntry
from jitwarm.store import codec
from jitwarm.store.codec import DamageError, Hint, Record
from jitwarm.store.disk import Store
from jitwarm.store.folder import File, Folder

Scanned = tuple[File, Record | Exception]


def scan(folder: Folder, files: Iterable[File] | None = None, secret: bytes = b"") -> Iterator[Scanned]:
    """Each of `files` (by default all), with its content or with the error that makes it unusable.

    With a `secret`, a file must be signed with it.
    """
    for file in sorted(folder.files() if files is None else files):
        if file.kind == "partial":
            continue
        try:
            yield file, codec.decode(file.name, file.variant, folder.read(file.path), secret)
        except FileNotFoundError as error:  # another process has evicted it since it was listed
            faults.expected(error)
        except (OSError, DamageError) as error:
            faults.expected(error)
            yield file, error


def records(store: Store, pairs: Iterable[Pair] | None = None) -> Iterator[Record]:
    """The undamaged entries and hints. With `pairs`: only those entries, what they need, and hints that name them."""
    if pairs is None:
        for _, record in scan(store.folder):
            if isinstance(record, StoreEntry) or (
                isinstance(record, Hint) and not record.topic.startswith(codec.STAYS_HERE)
            ):
                yield record
        return
    chosen = store.with_needs(pairs)
    keys = {key for key, _ in chosen}
    files = [file for key in keys for file in store.folder.variants(key) if (key, file.variant) in chosen]
    for _, record in scan(store.folder, [*files, *store.folder.hint_files()]):
        # Other hints would tell the receiver about functions that it was not sent.
        if isinstance(record, StoreEntry) or (isinstance(record, Hint) and keys & keys_in(record)):
            yield record


def keys_in(hint: Hint) -> set[str]:
    return set(re.findall(r"\b[0-9a-f]{32}\b", repr(hint)))
