"""Check that importing a module still compiles or loads what the manifest's `at_import` says."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from jitwarm.core.digests import text_digest
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.request import Request


def line_for(function: str, signature: str) -> str:
    """How `at_import` lists one compile."""
    return f"{function} {signature}"


class SeenAtImport(Subscriber):
    """Subscribe it before the imports. It counts callees too, as the order of imports decides which compile is one."""

    def __init__(self) -> None:
        self._lines: set[str] = set()

    def finished(self, event: Event, request: Request) -> None:
        for each in (each for each in event.walk() if each.compiled or each.outcome == "load"):
            forms = [(text, text_digest(text)) for text in (each.function, each.signature)]
            self._lines.update(itertools.starmap(line_for, itertools.product(*forms)))

    def missing(self, recorded: Iterable[str]) -> list[str]:
        return [line for line in recorded if line not in self._lines]

    def complaint(self, recorded: Iterable[str]) -> str:
        """Why `check --stored` fails for an import that once compiled `recorded`, or "" if it does not."""
        if not (missing := self.missing(recorded)):
            return ""
        others = f" and {len(missing) - 1} more" if missing[1:] else ""
        return (
            f"importing it no longer compiles or loads {missing[0]}{others}; warm and check with the environment "
            "variables that the program has, or if the module has changed, record again with --prune"
        )
