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
from jitwarm.store.remote import catalog, protocols
from jitwarm.store.remote.catalog import Catalog
from jitwarm.store.remote.failures import MissingError
from jitwarm.store.remote.files import RemoteFiles
from jitwarm.store.remote.reading import RemoteSource, read_index

# Large enough that a manifest needs few packs, and small enough that one miss is a quick download.
_PACK_BYTES = 2**20
_INDEX_ATTEMPTS = 50
# Buckets expire files by whole days, so a file that was written this recently need not be written again.
_FRESH_SECONDS = 3600


class Pushed(NamedTuple):
    """Counts of entries."""

    sent: int
    present: int  # the remote had these already


def check_destination(location: str, verb: str = "push to") -> None:
    if not location.strip():
        raise SettingError(f"give the URL of the remote store to {verb}")
    if protocols.is_web(location):
        raise SettingError(f"cannot {verb} {urls.shown(location)}: {verb} the bucket or folder that it serves")
    settings.secret()  # raises if it is empty
    protocols.require_secret(location)


def require_secret_if_signed(lines: Iterable[bytes]) -> None:
    """Refuse an unsigned write to a signed remote, whose readers would ignore unsigned entries and compile."""
    if not settings.secret() and any(map(catalog.has_signature, lines)):
        raise StoreError("its entries are signed, so set JITWARM_SECRET")


def push(records: Iterable[Record], location: str) -> Pushed:
    """Send the records that the remote lacks. A copy there that is damaged or wrongly signed does not count."""
    check_destination(location)
    try:
        return _push(list(records), RemoteSource(RemoteFiles(location)))
    except (StoreError, DamageError) as error:
        raise StoreError(printable(f"cannot push to {urls.shown(location)}: {error}")) from None


def _push(records: list[Record], remote: RemoteSource) -> Pushed:
    remote.warns = False
    require_secret_if_signed(update_index(remote.files))  # an earlier push may have died before updating it
    found = remote.locate({codec.name_of(record) for record in records})
    there = {identity(record): each for each, record in reversed(found)}  # of several copies, the newest
    relied_on = [there[identity(record)] for record in records if identity(record) in there]
    renewed, lost = _renew(remote.files, relied_on)
    new = [record for record in records if identity(record) not in there or there[identity(record)].pack in lost]
    send(remote.files, new)
    with tolerate(StoreError):  # a pusher need not be allowed to delete
        remote.files.remove([each.file for each in remote.broken])
    update_index(remote.files, renew=renewed)
    return Pushed(sent=count_entries(new), present=count_entries(records) - count_entries(new))


def _renew(files: RemoteFiles, catalogs: list[Catalog]) -> tuple[bool, set[str]]:
    """Write these packs and catalogs again, since a bucket's expiry and a prune go by the time of the last write.

    Returns whether any file was written, and the packs that have been lost since they were read.
    """
    packs = {each.file: each.pack for each in catalogs} | {each.pack: each.pack for each in catalogs}
    if not packs:
        return False, set()
    ages = files.ages(catalog.PACKS, packs.get) | files.ages(catalog.CATALOGS, packs.get)
    old = [name for name in packs if (age := ages.get(name)) is None or age > _FRESH_SECONDS]
    sound = {
        name: data
        for name, data in zip(old, files.read(old), strict=True)
        if isinstance(data, bytes) and name in (catalog.pack_name(data), catalog.catalog_name(data))
    }
    files.write(sound)
    return bool(sound), {packs[name] for name in old if name not in sound}


def send(files: RemoteFiles, records: list[Record]) -> None:
    """Write packs of these records, and then their catalogs."""
    packs, catalogs = {}, {}
    for group in _groups(records):
        name = catalog.pack_name(data := bundle.encode(group))
        if len(data) > settings.download_limit():
            subject = group[-1].meta.get("function") if isinstance(group[-1], StoreEntry) else "hints"
            raise StoreError(
                f"the pack for {subject} has {len(data):,} bytes, and readers would refuse it; "
                "raise JITWARM_DOWNLOAD_LIMIT here and for them"
            )
        line = catalog.encode(name, group, settings.secret())
        packs[name], catalogs[catalog.catalog_name(line)] = data, line
    files.write(packs)
    files.write(catalogs)


def count_entries(records: Iterable[Record]) -> int:
    return sum(isinstance(record, StoreEntry) for record in records)


def identity(record: Record) -> tuple[str, str]:
    """What makes two records interchangeable. Two compiles of one entry differ in their bytes, but either will do."""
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


def update_index(files: RemoteFiles, *, renew: bool = False) -> list[bytes]:
    """Make the index list exactly the catalogs that exist, and return their lines. `renew` forces a write.

    Another pusher may overwrite the index with an older list. But each checks again after writing, so the last notices.
    Lines are copied unchanged, so a pusher never signs another pusher's catalog.
    """
    damaged: set[str] = set()
    for _ in range(_INDEX_ATTEMPTS):
        indexed = None
        with tolerate(DamageError, MissingError):
            indexed = {catalog.catalog_name(line): line for line in read_index(files)}
        listed = set(filter(catalog.CATALOG_NAME.fullmatch, files.names(catalog.CATALOGS))) - damaged
        if indexed is not None and indexed.keys() == listed and not renew:
            return list(indexed.values())
        renew = False
        lines = {name: line for name, line in (indexed or {}).items() if name in listed}
        lacking = sorted(listed - lines.keys())
        for name, line in zip(lacking, files.read(lacking), strict=True):
            if isinstance(line, bytes) and catalog.catalog_name(line) == name:
                lines[name] = line
            elif isinstance(line, StoreError) and not isinstance(line, MissingError):
                raise StoreError(f"cannot read {name}: {line}")
            else:
                damaged.add(name)
        files.write({catalog.INDEX: catalog.encode_index(lines.values())})
    raise StoreError(f"{catalog.INDEX} keeps changing; the entries are there, and the next push will list them")
