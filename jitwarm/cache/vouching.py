"""`assume_stable`, with which the author has code stored although a load could not check it."""

from __future__ import annotations

from jitwarm.core import patterns, settings
from jitwarm.core.entry import EntryMeta
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import UntrackedInput
from jitwarm.core.reasons import Reason


def is_assumed_stable(name: str) -> bool:
    return patterns.matches(name, settings.patterns("ASSUME_STABLE"))


def require(untracked: list[UntrackedInput]) -> None:
    """Raise `Unstorable` unless `assume_stable` covers every untracked input."""
    for each in untracked:
        if not is_assumed_stable(each.culprit):
            module, _, function = each.culprit.partition(":")
            name = function if module == "<generated>" else module
            raise Unstorable(f"{each.text}; if the code is the same in every process, list {name} under assume_stable")


def refusal(meta: EntryMeta) -> Reason | None:
    """Why an entry cannot be used here, if it was stored under an `assume_stable` that this process lacks."""
    for culprit in meta.get("assumed_by_pattern", ()):
        if not is_assumed_stable(culprit):
            return Reason(f"it was stored with {culprit} under assume_stable, which is not set here", "not-vouched")
    return None
