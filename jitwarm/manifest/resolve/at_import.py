"""Check that importing a module still compiles or loads what the manifest's `at_import` says."""

from __future__ import annotations

from collections.abc import Iterable

from jitwarm.core.events import Event, Subscriber
from jitwarm.core.redaction import name_digest
from jitwarm.core.request import Request


def line_for(function: str, signature: str) -> str:
    """How `at_import` lists one compile."""
    return f"{function} {signature}"


class SeenAtImport(Subscriber):
    """Subscribe before the imports. Callees count too, as the order of imports decides which compiles are callees."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, ...]] = set()  # as digests

    def finished(self, event: Event, request: Request) -> None:
        for each in (each for each in event.walk() if each.compiled or each.outcome == "load"):
            self._seen.add((name_digest(each.function), name_digest(each.signature)))

    def missing(self, recorded: Iterable[str]) -> list[str]:
        return [line for line in recorded if tuple(map(name_digest, line.split(" ", 1))) not in self._seen]

    def complaint(self, recorded: Iterable[str]) -> str:
        """Why `check --stored` fails for an import that once compiled `recorded`, or "" if the check passes."""
        if not (missing := self.missing(recorded)):
            return ""
        others = f" and {len(missing) - 1} more" if missing[1:] else ""
        return (
            f"importing it no longer compiles or loads {missing[0]}{others}; warm and check with the environment "
            "variables that the program has, or if the module has changed, record again with --prune"
        )
