"""The store as a program uses it: entries by key, locks and hints.

Every warm process imports this, so it keeps to cheap imports. Once a `Store` is made, a fault in it costs a miss or a
warning and never an exception.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from jitwarm.core import faults, settings
from jitwarm.core.entry import Pair, StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.faults import tolerate
from jitwarm.core.reasons import printable
from jitwarm.core.state import Part, process
from jitwarm.store import codec
from jitwarm.store.codec import DamageError, Hint
from jitwarm.store.folder import Folder
from jitwarm.store.trust import UntrustedError

_HINT_VALUES = 4
# Eviction frees this extra share of the limit, so that the next writes need not measure the store again.
_SLACK = 0.1


class _Protected(Part):
    def __init__(self) -> None:
        self.by_path: dict[str, set[Pair]] = {}


_protected = process.add(_Protected())


class Store:
    """A folder of entries. Nothing is created until something is written.

    Entries and hints are signed if JITWARM_SECRET is set, so that the folder can serve others as a source.
    """

    def __init__(self, path: str | os.PathLike[str], *, evicts: bool = True) -> None:
        self.path = os.path.abspath(path)
        self.folder = Folder(self.path, settings.trusts_any_store())
        self.limit = settings.size_limit()
        self.evicts = evicts
        self.write_error = ""  # why the latest write failed, if any has
        self._lock_timeout = settings.lock_timeout()
        self._used: set[Pair] = set()
        self._warned: set[str] = set()
        self._evict_above = 0
        self._may_touch: bool | None = None  # whether the store is writable; cached, as every read needs it
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise StoreError(printable(f"the store {self.path} is not a folder"))
        for part in (self.folder.entries, self.folder.hints, self.folder.partials):
            try:
                self.folder.check_trust(part)
            except UntrustedError as error:
                raise StoreError(printable(f"refusing the store {self.path}: {error.with_cures(self.path)}")) from None
            except OSError as error:
                faults.expected(error)
                continue  # what cannot be examined cannot be read either

    def __repr__(self) -> str:
        return f"Store({self.path!r})"

    @property
    def writable(self) -> bool:
        return self.folder.writable()

    def variants(self, key: str) -> list[str]:
        """The variants on disk, most recently used first. Some may turn out to be damaged."""
        if len(names := self.folder.variant_names(key) if codec.is_name(key) else []) < 2:
            return names
        files = self.folder.variants(key)
        return [file.variant for file in sorted(files, key=lambda file: (-file.used, file.variant))]

    def read(self, key: str, variant: str) -> StoreEntry | None:
        entry = self.peek(key, variant)
        if entry is not None:
            self._used.add((key, variant))
            self._touch(self.folder.entry(key, variant))
        return entry

    def peek(self, key: str, variant: str) -> StoreEntry | None:
        """Read an entry without counting that as a use."""
        if codec.is_name(key) and codec.is_name(variant):
            with tolerate(DamageError):
                return codec.decode_entry(key, variant, self._contents(self.folder.entry(key, variant)))
        return None

    def write(self, entry: StoreEntry) -> bool:
        """Publish an entry, and return whether that worked."""
        if not self.writable:
            return False
        try:
            data = codec.encode_entry(entry, settings.signing_key())
            self._used.add((entry.key, entry.variant))
            self._publish(self.folder.entry(entry.key, entry.variant), data)
        except (OSError, ValueError, TypeError) as error:
            faults.expected(error)
            self.write_error = str(error)
            self._warn_once("store-write", f"cannot write to the store {self.path}, so compiles are not kept: {error}")
            return False
        return True

    def lock(self, key: str) -> AbstractContextManager[bool]:
        """Keep other processes from compiling `key`. Yields True if another held the lock, and may have stored it."""
        if self.writable:
            from jitwarm.store import locks

            return locks.hold(self.folder.lock, key, self._lock_timeout)
        return nullcontext(False)

    def protect(self, pairs: Iterable[Pair]) -> None:
        """Keep this process from evicting these entries, and what they need."""
        _protected.by_path.setdefault(self.path, set()).update((key, variant) for key, variant in pairs)

    def protected(self) -> set[Pair]:
        return self.with_needs(_protected.by_path.get(self.path, set()).copy()) | self._used

    def with_needs(self, pairs: Iterable[Pair]) -> set[Pair]:
        """These pairs and all that their entries need, directly or not."""
        found: set[Pair] = set()
        pending = [(key, variant) for key, variant in pairs]
        while pending:
            if (pair := pending.pop()) not in found:
                found.add(pair)
                if entry := self.peek(*pair):
                    pending += entry.needs
        return found

    def remember(self, topic: str, value: object, *, keep: int = _HINT_VALUES) -> None:
        """Add JSON data to the hint for `topic`, which keeps the newest values. A failure to write is ignored."""
        try:
            old = self.recall(topic)
            # Compared as text, where a tuple equals its list, NaN equals itself and 1 differs from True.
            text = json.dumps(value, sort_keys=True)
            texts = [json.dumps(other, sort_keys=True) for other in old]
            if texts[:1] != [text] and self.writable:
                values = [value, *(other for other, its in zip(old, texts, strict=True) if its != text)]
                data = codec.encode_hint(Hint(topic, values[:keep]), settings.signing_key())
                self._publish(self.folder.hint(codec.hint_name(topic)), data)
        except (OSError, ValueError, TypeError) as error:
            faults.expected(error)

    def merge_hint(self, hint: Hint) -> None:
        for value in reversed(hint.values):
            self.remember(hint.topic, value)

    def recall(self, topic: str) -> list[Any]:
        """What was remembered for `topic`, newest first."""
        name = codec.hint_name(topic)
        path = self.folder.hint(name)
        try:
            hint = codec.decode_hint(name, self._contents(path))
        except DamageError:
            return []
        self._touch(path)
        return hint.values

    def _contents(self, path: str) -> bytes:
        try:
            return self.folder.read(path)
        except UntrustedError as error:
            self._warn_once("store-trust", f"ignoring part of the store {self.path}: {error.with_cures(self.path)}")
        except OSError as error:
            faults.expected(error)
        return b""

    def _touch(self, path: str) -> None:
        if self._may_touch is None:
            self._may_touch = self.writable
        if self._may_touch:
            with tolerate(OSError):
                os.utime(path)

    def _publish(self, path: str, data: bytes) -> None:
        from jitwarm.store import usage

        estimate = usage.add(self.folder, len(data))
        self.folder.publish(path, data)
        if self.evicts and (estimate is None or estimate > max(self.limit, self._evict_above)):
            size = usage.sweep(self.folder, int(self.limit * (1 - _SLACK)), self.protected()).size
            # If protected entries keep the store over its limit, do not measure it again at every write.
            self._evict_above = int(size * (1 + _SLACK))

    def _warn_once(self, name: str, message: str) -> None:
        if name not in self._warned:
            import logging

            self._warned.add(name)
            logging.getLogger("jitwarm").warning("%s [%s]", printable(message), name)
