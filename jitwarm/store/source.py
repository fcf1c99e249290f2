"""Sources: read-only stores behind the local store. Folders and bundles are here, and remotes are in `remote`."""

from __future__ import annotations

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator

from jitwarm.core import faults, settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.core.reasons import printable
from jitwarm.core.state import process
from jitwarm.store import bundle, scan, trust
from jitwarm.store.codec import DamageError, Record
from jitwarm.store.folder import Folder


class Source(ABC):
    """A fault in a source never raises. It costs one warning and some misses."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.problems: list[str] = []
        self.warns = True
        self._given_up = False

    def get(self, names: Collection[str] | None) -> list[Record]:
        """Every entry whose key is in `names`, and every hint whose name is. With None, all that the source has."""
        found: list[Record] = []
        # One thread reads at a time. A fork waits for this lock, so no child starts with half an import or request.
        with process.starting_worker:
            if not self._given_up:
                try:
                    found.extend(self._get(names))
                except (StoreError, DamageError, OSError) as error:
                    faults.expected(error)
                    self._given_up = True
                    self._complain(getattr(error, "strerror", None) or str(error))
        return found

    @abstractmethod
    def _get(self, names: Collection[str] | None) -> Iterator[Record]:
        """Raises if the whole source is unusable, and complains if only a part is."""

    def _complain(self, problem: str) -> None:
        self.problems.append(printable(f"cannot use the source {urls.shown(self.location)}: {problem}"))
        if self.warns and len(self.problems) == 1:
            logging.getLogger("jitwarm").warning("%s [source-failed]", self.problems[0])


class FolderSource(Source):
    """Another store's folder. Reading does not even mark its entries as used."""

    def __init__(self, location: str, secret: bytes) -> None:
        super().__init__(location)
        self._secret = secret
        # A signed entry is safe in any folder.
        self._folder = Folder(os.path.abspath(location), trusted=bool(secret) or settings.trusts_any_store())

    def _get(self, names: Collection[str] | None) -> Iterator[Record]:
        os.scandir(self.location).close()  # a store that is missing or unreadable would pass for an empty one
        files = None if names is None else [file for name in names for file in self._folder.named(name)]
        for file, record in scan.scan(self._folder, files, self._secret):
            if isinstance(record, trust.UntrustedError):
                self._complain(record.with_cures(self._folder.root, trust.SIGN_IT))
            elif isinstance(record, Exception):
                self._complain(f"{os.path.relpath(file.path, self.location)}: {record}")
            else:
                yield record


class BundleSource(Source):
    """A bundle, of which only the records that are asked for are read."""

    def __init__(self, location: str, secret: bytes) -> None:
        super().__init__(location)
        self._secret = secret
        self._places: dict[str, list[bundle.Place]] | None = None

    def _get(self, names: Collection[str] | None) -> Iterator[Record]:
        with bundle.open_trusted(self.location, self._secret) as stream:
            if self._places is None:
                self._places = {}
                for place in bundle.places(stream):
                    self._places.setdefault(place.name, []).append(place)
            for name in self._places if names is None else names:
                for place in self._places.get(name, ()):
                    try:
                        yield place.read(stream, self._secret)
                    except DamageError as error:
                        self._complain(str(error))
