"""A remote as a source: one request for its index, then one for each pack that holds something wanted."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from jitwarm.core import settings
from jitwarm.core.errors import StoreError
from jitwarm.store import bundle, codec
from jitwarm.store.codec import DamageError, Record
from jitwarm.store.remote import catalog
from jitwarm.store.remote.catalog import Catalog
from jitwarm.store.remote.files import RemoteFiles
from jitwarm.store.source import Source


class RemoteSource(Source):
    """It reads the index once, and each pack at most once."""

    def __init__(self, location: str, timeout: float | None) -> None:
        super().__init__(location)
        self.files = RemoteFiles(location, timeout)
        self.broken: list[Catalog] = []  # those whose pack is missing or damaged
        self._secret = settings.secret()
        self._index: dict[str, list[Catalog]] | None = None  # by the names that they list, newest first
        self._packs: dict[str, dict[str, list[Record]]] = {}  # the records of each, by name

    def _get(self, names: Collection[str] | None) -> Iterator[Record]:
        if self._index is None:
            self._index = self._read_index()
        wanted = {name: self._trusted(self._index.get(name, [])) for name in (self._index if names is None else names)}
        self._download({each.pack: each for found in wanted.values() for each in found if each.pack not in self._packs})
        for name, found in wanted.items():
            for each in found:
                yield from self._packs[each.pack].get(name, ())

    def _read_index(self) -> dict[str, list[Catalog]]:
        (data,) = self.files.read([catalog.INDEX])
        if data is None:
            raise StoreError(f"it has no {catalog.INDEX}, so nothing has been pushed there")
        catalogs = []
        for line in catalog.decode_index(data):
            try:
                catalogs.append(catalog.decode(line, self._secret))
            except DamageError as error:
                self._complain(str(error))
        index: dict[str, list[Catalog]] = {}
        for each in sorted(catalogs, key=lambda each: -each.pushed):
            for name in each.names:
                index.setdefault(name, []).append(each)
        return index

    def _trusted(self, catalogs: list[Catalog]) -> list[Catalog]:
        trusted = [each for each in catalogs if each.is_signed or not self._secret]
        if catalogs and not trusted:
            self._complain("it has entries that are not signed with this JITWARM_SECRET; push them again with it")
        # Each pack may have other variants of a key, but a newer hint replaces an older one.
        return trusted[:1] if trusted and trusted[0].has_hints else trusted

    def _download(self, catalogs: dict[str, Catalog]) -> None:
        for each, data in zip(catalogs.values(), self.files.read(list(catalogs)), strict=True):
            records = self._packs[each.pack] = {}
            # The catalog's signature covers the pack's name, and the name covers every byte of the pack.
            if data is None or catalog.pack_name(data) != each.pack:
                self.broken.append(each)
                self._complain(f"{each.pack} is {'missing' if data is None else 'damaged'}; pushing again repairs that")
                continue
            for record in bundle.decode(data):
                records.setdefault(codec.name_of(record), []).append(record)
