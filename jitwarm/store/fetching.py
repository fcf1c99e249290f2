"""Fetch entries from the sources into the local store. If no store is writable, the entries stay in memory."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from jitwarm.core import settings, urls
from jitwarm.core.entry import StoreEntry
from jitwarm.store import codec
from jitwarm.store.codec import Hint
from jitwarm.store.disk import Store
from jitwarm.store.remote import catalog
from jitwarm.store.source import BundleSource, FolderSource, Source


def open_source(location: str, timeout: float | None) -> Source:
    """The source at a URL or a path. Nothing is read yet. `timeout` limits the total seconds spent on a remote."""
    secret = settings.secret()
    if not urls.is_url(location) and not os.path.isfile(os.path.join(location, catalog.INDEX)):
        return BundleSource(location, secret) if os.path.isfile(location) else FolderSource(location, secret)
    # Only a remote pays for importing asyncio and ssl.
    from jitwarm.store.remote import files, protocols, reading

    protocols.require_secret(location)
    return reading.RemoteSource(files.RemoteFiles(location, timeout, must_be_protected=not secret))


class _ThisThread(threading.local):
    offline = False


class Fetcher:
    """The last store in the chain. It has the same methods for reading as a `Store`."""

    def __init__(self, local: Callable[[], list[Store]], writable: Callable[[], Store | None]) -> None:
        self.sources: list[Source] = []
        self._local, self._writable = local, writable
        self._asked: set[tuple[Source, str]] = set()
        self._entries: dict[str, dict[str, StoreEntry]] = {}  # by key and variant
        self._thread = _ThisThread()

    @contextmanager
    def offline(self) -> Iterator[None]:
        """Ask no source from this thread, so that a caller can collect its misses and fetch them in one batch."""
        was, self._thread.offline = self._thread.offline, True
        try:
            yield
        finally:
            self._thread.offline = was

    def fetch(self, keys: Iterable[str]) -> bool:
        """Get each key's entries, and all they need, from the first source that has any. Return whether any arrived.

        If the entries turn out not to suit this process, fetching the key again goes on to the next source.
        """
        found = self._ask(set(keys))
        arrived = bool(found)
        while found:
            needs = {pair for entry in found for pair in entry.needs}
            found = self._ask({key for key, variant in needs if not self._has(key, variant)})
        return arrived

    def _ask(self, keys: set[str]) -> list[StoreEntry]:
        found: list[StoreEntry] = []
        for source in () if self._thread.offline else self.sources:
            if wanted := {key for key in keys - {entry.key for entry in found} if (source, key) not in self._asked}:
                found += [record for record in source.get(wanted) if isinstance(record, StoreEntry)]
                self._asked.update((source, key) for key in wanted)
        store = self._writable() if found else None
        for entry in found:
            self._entries.setdefault(entry.key, {}).setdefault(entry.variant, entry)
            if store is not None and store.peek(entry.key, entry.variant) is None:
                store.write(entry)
        return found

    def _has(self, key: str, variant: str) -> bool:
        return variant in self._entries.get(key, ()) or any(store.peek(key, variant) for store in self._local())

    def variants(self, key: str) -> list[str]:
        # A host that runs portable code looks through every store for better code. That must cost no network request.
        if key not in self._entries and not any(store.variants(key) for store in self._local()):
            self.fetch([key])
        return list(self._entries.get(key, ()))

    def read(self, key: str, variant: str) -> StoreEntry | None:
        return self._entries[key].get(variant) if variant in self.variants(key) else None

    peek = read

    def recall(self, topic: str) -> list[Any]:
        for source in () if self._thread.offline else self.sources:
            for record in source.get([codec.hint_name(topic)]):
                if isinstance(record, Hint):
                    if store := self._writable():
                        store.merge_hint(record)
                    return record.values
        return []
