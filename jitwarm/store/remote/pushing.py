"""Copy entries to a remote, with no lock, while others may be reading it or pushing to it.

Packs go first, then their catalogs, then the index. So whenever a pusher is killed, nothing names a file that is not
whole. The index is the only file that changes, and it can always be made again from the catalogs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitwarm.core import settings, urls
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.core.settings import SettingError
from jitwarm.store import bundle, codec
from jitwarm.store.codec import DamageError, Hint, Record
from jitwarm.store.remote import catalog
from jitwarm.store.remote.files import RemoteFiles, require_secret
from jitwarm.store.remote.reading import RemoteSource

# Large enough that a manifest needs few packs, and small enough that one miss is a quick download.
_PACK_BYTES = 2**20
_INDEX_ATTEMPTS = 50


class Pushed(NamedTuple):
    """Counts of entries."""

    sent: int
    present: int  # the remote had these already


def check_destination(location: str) -> None:
    if not location.strip():
        raise SettingError("give the URL of the remote store to push to")
    if RemoteFiles(location).is_http:
        raise SettingError(f"cannot push to {urls.shown(location)}: push to the bucket or folder that it serves")
    require_secret(location)


def push(records: Iterable[Record], location: str) -> Pushed:
    """Send the records that the remote lacks. A copy there that is damaged or wrongly signed does not count."""
    check_destination(location)
    try:
        return _push(list(records), RemoteSource(location, None))
    except StoreError as error:
        raise StoreError(printable(f"cannot push to {urls.shown(location)}: {error}")) from None


def _push(records: list[Record], remote: RemoteSource) -> Pushed:
    remote.warns = False
    _update_index(remote.files)  # an earlier pusher may have been killed before it did
    there = {_identity(record) for record in remote.get({codec.name_of(record) for record in records})}
    new = [record for record in records if _identity(record) not in there]
    packs, catalogs = {}, {}
    for group in _groups(new):
        name = catalog.pack_name(data := bundle.encode(group))
        line = catalog.encode(name, group, settings.secret())
        packs[name], catalogs[catalog.catalog_name(line)] = data, line
    remote.files.write(packs)
    remote.files.write(catalogs)
    for each in remote.broken:
        with tolerate(StoreError):  # a pusher need not be allowed to delete
            remote.files.remove(each.file)
    _update_index(remote.files)
    return Pushed(sent=_count_entries(new), present=_count_entries(records) - _count_entries(new))


def _count_entries(records: list[Record]) -> int:
    return sum(isinstance(record, StoreEntry) for record in records)


def _identity(record: Record) -> tuple[str, str]:
    """Two compiles of one entry differ in their bytes, and either will do."""
    return (record.key, record.variant) if isinstance(record, StoreEntry) else (record.topic, repr(record.values[:1]))


def _groups(records: list[Record]) -> Iterator[list[Record]]:
    """Divide records among packs, keeping together the entries of one module for one machine."""
    entries = [record for record in records if isinstance(record, StoreEntry)]
    entries.sort(key=lambda entry: (entry.meta.get("machine", ""), entry.meta.get("function", ""), entry.key))
    group: list[Record] = []
    size = 0
    for entry in entries:
        group.append(entry)
        size += sum(map(len, entry.blobs.values()))
        if size >= _PACK_BYTES:
            yield group
            group, size = [], 0
    # Hints get a pack of their own, since a miss reads them to find out what has changed.
    yield from filter(None, (group, [record for record in records if isinstance(record, Hint)]))


def _update_index(files: RemoteFiles) -> None:
    """Make the index hold exactly the catalogs that exist.

    Another pusher may overwrite it with an older list. But each checks again after it writes, so the last one notices.
    Lines are copied as they are, so a pusher never puts its signature on another's.
    """
    damaged: set[str] = set()
    for _ in range(_INDEX_ATTEMPTS):
        (data,) = files.read([catalog.INDEX])
        indexed = None
        with tolerate(DamageError):
            indexed = {catalog.catalog_name(line): line for line in catalog.decode_index(data or b"")}
        listed = files.names(catalog.CATALOGS) - damaged
        if indexed is not None and indexed.keys() == listed:
            return
        lines = {name: line for name, line in (indexed or {}).items() if name in listed}
        lacking = sorted(listed - lines.keys())
        for name, line in zip(lacking, files.read(lacking), strict=True):
            if line is not None and catalog.catalog_name(line) == name:
                lines[name] = line
            else:
                damaged.add(name)
        files.write({catalog.INDEX: catalog.encode_index(lines.values())})
    raise StoreError(f"{catalog.INDEX} keeps changing; the entries are there, and the next push will list them")
