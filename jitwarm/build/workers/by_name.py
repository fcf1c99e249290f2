"""Search the store by name for a signature that is made at run time. Without the function there is no key."""

from __future__ import annotations

import json
import zlib

import numba

from jitwarm.build.workers.protocol import ItemReply
from jitwarm.core.entry import StoreEntry, history_topic
from jitwarm.core.graph import SETTINGS
from jitwarm.fingerprint.ingredients import changes
from jitwarm.numba_api import compiler_state
from jitwarm.store.chain import stores
from jitwarm.targets.cpu.jit_request import JitRequest

_WAY_OUT = "only running the program builds it, so list that with `jitwarm record --workload`"


def look_for(function: str, signature: str, other_keys: frozenset[str]) -> ItemReply:
    topic = history_topic(function, signature)
    pairs = dict.fromkeys((key, variant) for store in stores.readable() for key, variant in store.recall(topic))
    judged = {pair: _objection(*pair) for pair in pairs if pair[0] not in other_keys or _asks_for_literals(*pair)}
    if usable := [pair for pair, objection in judged.items() if not objection]:
        target = next(filter(None, (_entry(*pair) for pair in usable))).meta["target"]
        return ItemReply(target=target, used_entries=usable)
    cause = next(iter(judged.values()), "it is not in the store")
    return ItemReply("failed", f"it is made at run time, and {cause}; {_WAY_OUT}")


def _entry(key: str, variant: str) -> StoreEntry | None:
    stores.fetch([key])
    return next(filter(None, (store.read(key, variant) for store in stores.readable())), None)


def _asks_for_literals(key: str, variant: str) -> bool:
    """Whether the entry only says that arguments must be literals. All calls of the function with literals share it."""
    return (entry := _entry(key, variant)) is not None and "literals" in entry.meta


def _objection(key: str, variant: str) -> str:
    """Why this entry cannot be used on this machine, as far as can be told without the function. Empty if it can."""
    if (entry := _entry(key, variant)) is None or any(_entry(*pair) is None for pair in entry.needs):
        return "it is no longer in the store"
    if entry.meta["target"] != "cpu":
        return ""
    if JitRequest(numba.njit(lambda: None), ()).machine().rank(entry.meta["machine_identity"]) is None:
        return f"the store has it only for another CPU ({entry.meta['machine']})"
    then = json.loads(zlib.decompress(entry.blobs["ingredients"])) if "ingredients" in entry.blobs else {}
    versions = {name: text for name, text in compiler_state.versions().items() if name in then.get(SETTINGS, ())}
    changed = changes("", {SETTINGS: {name: then[SETTINGS][name] for name in versions}}, {SETTINGS: versions})
    return f"it was stored under {changed[0]}" if changed else ""
