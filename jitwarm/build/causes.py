"""Why a signature could not be warmed, in a line or two."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from jitwarm.core import origins, redaction
from jitwarm.core.errors import JitwarmError
from jitwarm.core.reasons import Reason

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = re.compile(r'File "(.*)", line (\d+)')


class Lack(NamedTuple):
    """Why the store does not serve a signature."""

    changes: str = ""  # what differs from an earlier entry of the same signature
    unstorable: str = ""
    last_build: str = ""  # why the latest `jitwarm warm` did not store it

    def __str__(self) -> str:
        if self.unstorable:
            return f"it would compile, since it cannot be stored: {self.unstorable}"
        if self.last_build:
            return f"it is not in the store, and the last `jitwarm warm` said: {self.last_build}"
        return "it is not in the store" + (f": {self.changes}" if self.changes else "")


def short_cause(error: BaseException) -> str:
    """An error in a line or two. Numba's own text runs to pages."""
    is_numbas = origins.claimed_module(type(error)).startswith("numba")
    text = without_secrets(_COLOUR.sub("", str(error)).strip(), quotes_too=is_numbas)
    if isinstance(error, JitwarmError):
        return text
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    cause = " ".join(lines[:2] if lines and lines[0].endswith(":") else lines[:1]).replace(">>> ", "")[:300]
    place = f" (at {found[1]}:{found[2]})" if (found := _PLACE.search(text)) else ""
    return f"{type(error).__name__}: {cause}{place}" if cause else type(error).__name__


def without_secrets(message: str, *, quotes_too: bool = False) -> str:
    """For the program's own words, which a build prints and keeps in the store."""
    from jitwarm.manifest.resolve.variables import Environment

    return Environment().hidden_in(redaction.of_message(message, quotes_too=quotes_too))


def lack_of(reasons: Iterable[Reason], unstorable: str) -> Lack:
    """Keeps the reasons that are about the store, and drops those that compare with signatures in memory."""
    in_memory = "first-call", "argument-count"
    return Lack("; ".join(each for each in reasons if not each.parameter and each.name not in in_memory), unstorable)
