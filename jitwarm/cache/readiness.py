"""Describe what is ready for a manifest, and check such a description at a later start. `store.ready` keeps them."""

from __future__ import annotations

from collections.abc import Iterable

from jitwarm.cache import vouching
from jitwarm.cache.plan import entries_under_key, prefetched
from jitwarm.core import faults, origins
from jitwarm.core.digests import digest
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.request import Request
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.inputs import Input, InputReader, inputs_of
from jitwarm.fingerprint.keys import Reader
from jitwarm.numba_api import compiler_state, cpus, hooks
from jitwarm.store.chain import stores
from jitwarm.store.ready import Ready


def inspector() -> Inspector | None:
    """None where no key can be made."""
    with tolerate(Unstorable):
        if hooks.store_is_on():
            return Inspector()
    return None


class Inspector:
    """Looks at this process as it is now. Make a new one whenever the program may have run in between."""

    def __init__(self) -> None:
        self._reader = Reader()
        self._inputs = InputReader(self._reader)
        self.toolchain = digest([node.digest for node in self._reader.toolchain("cpu", compiler_state.settings)])

    def describe(self, requests: list[Request], names: Iterable[Input] | None, *, is_copy: bool) -> Ready | None:
        """`names` are the inputs by which the manifest finds these requests, or None if that takes more."""
        if any(each.target != "cpu" or each.unstorable for each in requests):
            return None
        inputs = InputReader(self._reader)  # its own, so that no other entry's inputs count as covering these
        try:
            graphs = list(map(self._reader.program_of, requests))
            found = [names, *(inputs_of(each, is_copy=is_copy) for each in graphs)]
            digests = {name: inputs.digest_of(name) for each in found for name in sorted(each or ())}
            is_whole = None not in found and all(inputs.covers(each, is_copy=is_copy) for each in graphs)
            return Ready(
                toolchain=self.toolchain,
                name="",
                functions=sorted({origins.label(each.function) for each in requests}),
                keys=[self._reader.graph_of(each).digest for each in requests],
                inputs=digests if is_whole and all(digests.values()) else None,
                is_copy=is_copy,
            )
        except Unstorable:
            pass
        except Exception as error:
            faults.contain(error, requests[0].label if requests else "a manifest")
        return None

    def stored_entries(self, ready: Ready) -> list[StoreEntry] | None:
        """All that loads of its keys would need. None if an input has changed, or the local stores lack an entry."""
        if any(self._inputs.digest_of(name) != known for name, known in (ready["inputs"] or {}).items()):
            return None
        with stores.offline():
            found = [entries_under_key(key, cpus.cpu()) for key in ready["keys"]]
        return [entry for entries in found for entry in entries] if all(found) else None

    def is_certain(self, ready: Ready, entries: list[StoreEntry]) -> bool:
        """Whether a load would check no more than `stored_entries` has. Of a copy, only the key is ever checked."""
        if ready["inputs"] is None or compiler_state.wants_every_compile():
            return False
        return ready["is_copy"] or all(map(_depends_on_its_key_alone, entries))


def _depends_on_its_key_alone(entry: StoreEntry) -> bool:
    meta = entry.meta
    if meta["graph"] != entry.key or meta["asked"] is None or any(meta["helpers"].values()) or vouching.refusal(meta):
        return False
    if meta["follows_others"] and not meta["helper"]:
        return False
    could_answer = (each for each in extensions.index.general() if not each.asked or each.asked & set(meta["asked"]))
    return all(each.template is not None and each.identity in meta["declined"] for each in could_answer)


def take_as_warmed(ready: Ready, entries: list[StoreEntry]) -> None:
    prefetched.keep(entries)
    prefetched.keys.update(ready["keys"])
