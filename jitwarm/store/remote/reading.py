"""A remote as a source."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from jitwarm.core import settings
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.store import bundle, codec
from jitwarm.store.codec import DamageError, Record
from jitwarm.store.remote import catalog
from jitwarm.store.remote.catalog import Catalog
from jitwarm.store.remote.failures import MissingError
from jitwarm.store.remote.files import RemoteFiles
from jitwarm.store.source import Source


class RemoteSource(Source):
    """Reads each pack at most once. Reads the index once, and again if a pack turns out to have been pruned."""

    def __init__(self, files: RemoteFiles) -> None:
        super().__init__(files.location)
        self.files = files
        self.lines: list[bytes] = []  # of the index, once that has been read
        self.asked: set[str] = set()  # the keys and hint names that have been requested
        self.broken: list[Catalog] = []  # those whose pack is missing or damaged
        self.unread: list[str] = []  # why other packs, which may be sound, could not be read
        self._secret = settings.secret()
        self._index: dict[str, list[Catalog]] | None = None  # by the names that they list, newest first
        self._packs: dict[str, dict[str, list[Record]]] = {}  # by pack, and then by key or hint name

    def _get(self, names: Collection[str] | None) -> Iterator[Record]:
        return (record for _, record in self.locate(names))

    def locate(self, names: Collection[str] | None) -> list[tuple[Catalog, Record]]:
        """Like `get`, with the catalog of each record, and raising if the whole remote is unusable."""
        self.asked.update(names or ())
        wanted = self._wanted(names)
        failed = self._download(wanted.values())
        if any(isinstance(error, MissingError) for _, error in failed):
            with tolerate(StoreError, DamageError):  # the index at hand still serves the other packs
                self._index = self._read_index()
            wanted = self._wanted(names)
            listed = {each.pack for found in wanted.values() for each in found}
            failed = [*(each for each in failed if each[0].pack in listed), *self._download(wanted.values())]
        for each, error in failed:
            if isinstance(error, MissingError | DamageError):
                self.broken.append(each)
                state = "missing" if isinstance(error, MissingError) else "damaged"
                self._complain(f"{each.pack} is {state}; pushing again repairs that")
            else:
                self.unread.append(f"cannot read {each.pack}: {error}")
                self._complain(self.unread[-1])
        return [
            (each, record)
            for name, found in wanted.items()
            for each in found
            for record in self._packs[each.pack].get(name, ())
        ]

    def _wanted(self, names: Collection[str] | None) -> dict[str, list[Catalog]]:
        if self._index is None:
            self._index = self._read_index()
        return {name: self._trusted(self._index.get(name, [])) for name in (self._index if names is None else names)}

    def _read_index(self) -> dict[str, list[Catalog]]:
        catalogs = []
        self.lines = read_index(self.files)
        for line in self.lines:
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

    def _download(self, wanted: Iterable[list[Catalog]]) -> list[tuple[Catalog, Exception]]:
        """Fetch the packs that have not been tried yet, and return the failures. A failed pack counts as empty."""
        catalogs = {each.pack: each for found in wanted for each in found if each.pack not in self._packs}
        failed: list[tuple[Catalog, Exception]] = []
        for each, data in zip(catalogs.values(), self.files.read(list(catalogs)), strict=True):
            records = self._packs[each.pack] = {}
            if isinstance(data, StoreError):
                failed.append((each, data))
            # The catalog's signature covers the pack's name, and the name covers every byte of the pack.
            elif catalog.pack_name(data) != each.pack:
                failed.append((each, DamageError()))
            else:
                for record in bundle.decode(data):
                    records.setdefault(codec.name_of(record), []).append(record)
        return failed


def read_index(files: RemoteFiles) -> list[bytes]:
    """The index's lines. Raises `MissingError` if there is no index, and `DamageError` if it is not one."""
    (data,) = files.read([catalog.INDEX])
    if isinstance(data, MissingError):
        raise MissingError(f"it has no {catalog.INDEX}, so nothing has been pushed there")
    if isinstance(data, StoreError):
        raise StoreError(f"cannot read {catalog.INDEX}: {data}")
    return catalog.decode_index(data)
