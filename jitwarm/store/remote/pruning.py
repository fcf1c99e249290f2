"""Trim a remote, while others may be reading it or pushing to it.

The order is the reverse of a push: catalogs go first, then the index, then the packs that no catalog names. A pack that
holds both wanted and unwanted records is first replaced by a pack with only the wanted records.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from jitwarm.core import settings, urls
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.reasons import printable
from jitwarm.store import codec, scan
from jitwarm.store.codec import DamageError, Record
from jitwarm.store.remote import catalog, pushing
from jitwarm.store.remote.catalog import Catalog
from jitwarm.store.remote.reading import RemoteSource

# A file that no catalog names may belong to a running push. After this many seconds the pusher is presumed dead.
_ABANDONED = 3600


class Needs(NamedTuple):
    """What must stay: the records with these keys or hint names, and every entry of these functions."""

    names: Collection[str]
    functions: Collection[str] = ()


class Pruned(NamedTuple):
    """Counts of entries, and of the packs that were deleted."""

    removed: int
    kept: int
    packs: int


def prune(remote: RemoteSource, needs: Needs | None, older_than: float | None, *, dry_run: bool = False) -> Pruned:
    """Keep only `needs`, and what a push has sent or relied on in the last `older_than` seconds."""
    try:
        return _prune(remote, needs, older_than, dry_run)
    except (StoreError, DamageError) as error:
        raise StoreError(printable(f"cannot prune {urls.shown(remote.location)}: {error}")) from None


def _prune(remote: RemoteSource, needs: Needs | None, older_than: float | None, dry_run: bool) -> Pruned:
    files = remote.files
    found = remote.locate(None)  # this raises for a folder that is no remote
    if remote.unread:
        raise StoreError(remote.unread[0])
    catalogs = _decode(remote.lines)
    pushing.require_secret_if_signed(remote.lines)
    if settings.secret() and catalogs and not any(each.is_signed for each in catalogs):
        raise StoreError("nothing there is signed with this JITWARM_SECRET")
    ages = files.ages(catalog.PACKS, catalog.PACK_NAME.fullmatch)
    if any(each.pack not in ages for each, _ in found):
        raise StoreError("its packs are changing, perhaps through another prune; try again")
    if older_than is not None and None in ages.values():
        raise StoreError("its protocol does not say how old a file is, so --older-than cannot be used")
    recent = {name for name, age in ages.items() if older_than is not None and (age or 0) < older_than}
    stays = _staying(found, needs or Needs(()), recent)
    served = {each.file for each, _ in found}  # leaves out a pack whose hints have all been superseded

    def stays_whole(each: Catalog) -> bool:
        if each.pack not in ages or each in remote.broken:
            return False
        if each.pack in recent:
            return True
        if each.is_signed or not settings.secret():
            return each.file in served and stays.issuperset(each.names)
        return not stays.isdisjoint(each.names)  # for readers that still use another secret

    whole = {each.file: each for each in catalogs if stays_whole(each)}
    left = {pushing.identity(record): record for each, record in found if each.file in whole}
    moved = {
        name: record
        for _, record in reversed(found)
        if codec.name_of(record) in stays and (name := pushing.identity(record)) not in left
    }
    before = {pushing.identity(record): record for _, record in found}
    kept = pushing.count_entries([*left.values(), *moved.values()])
    going = [each for each in catalogs if each.file not in whole]
    named = {each.pack for each in whole.values()}
    if not dry_run:
        pushing.send(files, list(moved.values()))
        files.remove([each.file for each in going])
        named |= {each.pack for each in _decode(pushing.update_index(files))}
    packs = sorted((_abandoned(ages) | ({each.pack for each in going} & ages.keys())) - named)
    if not dry_run:
        files.remove([*packs, *_abandoned(files.ages("", catalog.PARTIAL_NAME.fullmatch))])
    return Pruned(pushing.count_entries(before.values()) - kept, kept, len(packs))


def _decode(lines: list[bytes]) -> list[Catalog]:
    """A line that this release cannot read may name any pack, so it stops the prune."""
    return [catalog.decode(line, settings.secret()) for line in lines]


def _staying(found: list[tuple[Catalog, Record]], needs: Needs, recent: set[str]) -> set[str]:
    """The keys and hint names that are needed or in a recent pack, plus what those entries need and their hints."""
    entries = [record for _, record in found if isinstance(record, StoreEntry)]
    names = {*needs.names, *(codec.name_of(record) for each, record in found if each.pack in recent)}
    names |= {entry.key for entry in entries if entry.meta.get("function", "").replace(":", ".") in needs.functions}
    while True:
        more = {key for entry in entries if entry.key in names for key, _ in entry.needs}
        # A ufunc's loop has a separate key for each CPU. The loop names its kernel, and not the other way round.
        more |= {entry.key for entry in entries if "symbol" in entry.meta and names >= {key for key, _ in entry.needs}}
        if more <= names:
            break
        names |= more
    keys = names & {entry.key for entry in entries}
    hints = [record for _, record in found if not isinstance(record, StoreEntry)]
    return names | {codec.name_of(hint) for hint in hints if keys & scan.keys_in(hint)}


def _abandoned(ages: dict[str, float | None]) -> set[str]:
    return {name for name, age in ages.items() if (age or 0) > _ABANDONED}
