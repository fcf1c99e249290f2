"""Why a compile was needed, in words for people and under a stable name for programs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence


class Reason(str):
    """The text of one reason.

    `name` is stable and explained in docs/messages.md. `parameter` is empty unless one parameter is the cause, and
    `cure` is empty unless the caller can avoid the compile.
    """

    name: str
    parameter: str
    cure: str

    def __new__(cls, text: str, name: str = "", parameter: str = "", cure: str = "") -> Reason:
        self = super().__new__(cls, text)
        self.name, self.parameter, self.cure = name, parameter, cure
        return self

    def as_json(self) -> dict[str, str]:
        return {"name": self.name, "text": str(self), "parameter": self.parameter, "cure": self.cure}


def joined(cures: Iterable[str]) -> str:
    """Several cures as one sentence."""
    return " and ".join(cure[:1].lower() + cure[1:] if number else cure for number, cure in enumerate(cures))


def cure_for(reasons: Sequence[Reason]) -> str:
    """How to change the arguments. Empty if a differing argument has no cure, as the call would still compile."""
    if any(reason.parameter and not reason.cure for reason in reasons):
        return ""
    return joined(reason.cure for reason in reasons if reason.cure)


def assumption(names: Iterable[str]) -> str:
    """The label shown for code whose key relies on `assume_stable`."""
    return f"assumed stable: {', '.join(names)}"


def root_cause(unstored: str) -> str:
    """Why code cannot be stored, without the callees that lead to the culprit."""
    return re.sub(r"^(its callee \S+ is not stored: )+", "", unstored)


def printable(text: str) -> str:
    """Escape control characters other than line breaks, so that users' text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
