"""The stores that this process uses, in the order in which it asks them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from jitwarm.core import settings
from jitwarm.core.entry import Pair
from jitwarm.core.state import Part, process
from jitwarm.store.disk import Store

if TYPE_CHECKING:
    from jitwarm.store.fetching import Fetcher
    from jitwarm.store.source import Source


class Stores(Part):
    def __init__(self) -> None:
        self.main: Store | None = None
        # Where workers hand over their work when the main store is off or read-only. It is removed at exit.
        self.scratch: Store | None = None
        self._fetcher: Fetcher | None = None  # only while there are sources
        # Set while only libraries have turned the store on. Says whether a function's label belongs to such a library.
        self.scope: Callable[[str], bool] | None = None
        self.touched: set[Pair] = set()  # the entries that this process has loaded or written
        self.read_only = False  # set by a check, which must leave the stores as it found them

    def reset(self) -> None:
        self.main = self.scratch = self._fetcher = self.scope = None

    def serves(self, label: str) -> bool:
        """Whether the store is meant for this function. If so, it is also meant for all that the function calls."""
        return self.scope is None or self.scope(label)

    def local(self) -> list[Store]:
        return [store for store in (self.main, self.scratch) if store is not None]

    def readable(self) -> Sequence[Store | Fetcher]:
        return self.local() if self._fetcher is None else [*self.local(), self._fetcher]

    def writable(self) -> Store | None:
        return next((store for store in self.local() if store.writable and not self.read_only), None)

    def ensure_writable(self) -> Store:
        """A store to write to. Opens a scratch store if there is no other."""
        if (store := self.writable()) is not None:
            return store
        import atexit
        import shutil
        import tempfile

        owner, folder = os.getpid(), tempfile.mkdtemp(prefix="jitwarm-")
        atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
        self.scratch = Store(folder)
        return self.scratch

    @property
    def sources(self) -> Sequence[Source]:
        return self._fetcher.sources if self._fetcher else ()

    def has_only_sources(self) -> bool:
        """Whether there are sources, and the local store has no entries yet."""
        return bool(self.sources) and not any(os.path.isdir(store.folder.entries) for store in self.local())

    def use_sources(self, wanted: Iterable[str | Source]) -> None:
        """Replace the sources. A string is a URL or an absolute path. A source that is already in use stays open."""
        present = {source.location: source for source in self.sources}
        if not (unique := list(dict.fromkeys(wanted))):
            self._fetcher = None
            return
        from jitwarm.store import fetching

        timeout = settings.source_timeout()
        opened = [
            (present.get(each) or fetching.open_source(each, timeout)) if isinstance(each, str) else each
            for each in unique
        ]
        self._fetcher = self._fetcher or fetching.Fetcher(self.local, self.writable)
        self._fetcher.sources = opened

    def fetch(self, keys: Iterable[str]) -> bool:
        """See `Fetcher.fetch`."""
        return self._fetcher is not None and self._fetcher.fetch(keys)

    def offline(self) -> AbstractContextManager[None]:
        """See `Fetcher.offline`."""
        return self._fetcher.offline() if self._fetcher else nullcontext()


stores = process.add(Stores())
