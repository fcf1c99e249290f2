"""The author's word: code whose key is in doubt is stored all the same under `assume_stable`, or `cache=True`."""

from __future__ import annotations

from collections.abc import Iterable

from jitwarm.core import patterns, settings
from jitwarm.core.digests import digest
from jitwarm.core.entry import EntryMeta
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Doubt
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request


def stable_patterns() -> tuple[str, ...]:
    given = settings.patterns("ASSUME_STABLE")
    return tuple(each for each in given if each != "none")


def cache_stamp(requests: Iterable[Request]) -> str:
    """What Numba's cache knows of the source of the first with `cache=True`. Nothing if that word is withdrawn."""
    if "none" not in settings.patterns("ASSUME_STABLE"):
        for request in requests:
            if (cache := request.own_cache()) is not None:
                return digest(cache._impl.locator.get_source_stamp())
    return ""


def vouch(doubts: list[Doubt], requests: list[Request]) -> EntryMeta:
    """Raise `Unstorable` unless someone answers for each doubt. `requests` are the one in question and its callers."""
    stable = stable_patterns()
    by_pattern = sorted({each.culprit for each in doubts if patterns.matches(each.culprit, stable)})
    others = [each for each in doubts if each.culprit not in by_pattern]
    stamp = cache_stamp(requests) if others else ""
    if others and not stamp:
        name = others[0].culprit.partition(":")[0]
        name = others[0].culprit.partition(":")[2] if name == "<generated>" else name
        raise Unstorable(f"{others[0].text}; if the code is the same in every process, list {name} under assume_stable")
    return {"assumed_by_pattern": by_pattern, "cache_stamp": stamp}


def refusal(meta: EntryMeta, requests: Iterable[Request]) -> Reason | None:
    """Why the word on which an entry was stored does not hold here."""
    for culprit in meta.get("assumed_by_pattern", ()):
        if not patterns.matches(culprit, stable_patterns()):
            return Reason(f"it was stored with {culprit} under assume_stable, which is not set here", "not-vouched")
    if meta.get("cache_stamp") and meta["cache_stamp"] != cache_stamp(requests):
        return Reason("it was stored on the word of cache=True, and that or its source file has changed", "not-vouched")
    return None
