"""What a log adds up to. The terminal, the page and `--json` all show this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from jitwarm.core.events import Outcome
from jitwarm.core.reasons import Reason
from jitwarm.report.log import Log, LoggedEvent

_SIGNATURES = "    signatures:\n"
_SIGNATURE = "      - "


@dataclass(frozen=True, slots=True)
class Totals:
    """Counts include nested events. Seconds are added up over all processes, and count no moment twice."""

    processes: int
    compiles: int
    loads: int
    failed: int
    refused: int
    misses: int
    compile_seconds: float
    load_seconds: float
    saved_seconds: float


@dataclass(frozen=True, slots=True)
class Row:
    """The events that share a function, a signature and an outcome. `seconds` includes what is nested in them."""

    function: str
    signature: str
    kind: str
    outcome: Outcome
    helper: bool
    top_level: bool
    count: int
    seconds: float
    own_seconds: float
    saved_seconds: float
    call_sites: list[str]
    reasons: list[Reason]
    unstored: str


@dataclass(frozen=True, slots=True)
class Varied:
    """A function with several signatures. `parameters` has those whose type varies, the most varied first."""

    function: str
    signatures: int
    compile_seconds: float
    parameters: dict[str, list[str]]


@dataclass(frozen=True, slots=True)
class Summary:
    """`rows` and `misses` are costliest first. `manifest` is the text that would cover the misses."""

    totals: Totals
    rows: list[Row]
    varied: list[Varied]
    misses: list[Row]
    manifest: str
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        def row(item: Row) -> dict[str, Any]:
            return _fields(item) | {"reasons": [reason.as_json() for reason in item.reasons]}

        return _fields(self) | {
            "totals": _fields(self.totals),
            "rows": list(map(row, self.rows)),
            "varied": list(map(_fields, self.varied)),
            "misses": list(map(row, self.misses)),
        }


def _fields(item: Any) -> dict[str, Any]:
    return {name: getattr(item, name) for name in item.__slots__}


def summarise(log: Log) -> Summary:
    events = [event for top in log.events() for event in top.walk()]
    misses = list(_outermost_misses(log.events()))
    outcomes = Counter(event.outcome for event in events)
    totals = Totals(
        processes=len({(thread.host, thread.pid) for thread in log.threads}),
        compiles=outcomes["compile"],
        loads=outcomes["load"],
        # Nested failures are normal: Numba tries the implementations of a function until one compiles.
        failed=sum(top.outcome == "failed" for top in log.events()),
        refused=outcomes["refused"],
        misses=len(misses),
        compile_seconds=sum(event.own_seconds for event in events if _ran_compiler(event)),
        load_seconds=sum(event.own_seconds for event in events if event.outcome == "load"),
        # A load's saving already includes those of the loads nested in it.
        saved_seconds=sum(map(_saved, log.events())),
    )
    top = set(log.events())
    return Summary(totals, _rows(events, top), _varied(events), _rows(misses, top), _manifest(misses), log.notes)


def _ran_compiler(event: LoggedEvent) -> bool:
    return event.outcome in ("compile", "failed")


def _saved(event: LoggedEvent) -> float:
    return event.saved if event.outcome == "load" and event.source in ("store", "") else 0.0


def _outermost_misses(events: Iterable[LoggedEvent]) -> Iterator[LoggedEvent]:
    """Planning a miss plans all that it needs, so the misses inside it are not worth a mention."""
    for event in events:
        if event.miss or event.outcome == "refused":
            yield event
        else:
            yield from _outermost_misses(event.children)


def _rows(events: Iterable[LoggedEvent], top_level: set[LoggedEvent]) -> list[Row]:
    groups: dict[tuple[str, str, str, Outcome], list[LoggedEvent]] = {}
    for event in events:
        groups.setdefault((event.function, event.signature, event.kind, event.outcome), []).append(event)
    rows = [
        Row(
            *key,
            helper=group[0].helper,
            top_level=not top_level.isdisjoint(group),
            count=len(group),
            seconds=sum(event.seconds for event in group),
            own_seconds=sum(event.own_seconds for event in group),
            saved_seconds=sum(map(_saved, group)),
            call_sites=list(dict.fromkeys(event.call_site for event in group if event.call_site)),
            reasons=list(dict.fromkeys(reason for event in group for reason in event.reasons)),
            unstored=next((event.unstored for event in group if event.unstored), ""),
        )
        for key, group in groups.items()
    ]
    return sorted(rows, key=lambda row: -row.seconds)


def _varied(events: Iterable[LoggedEvent]) -> list[Varied]:
    groups: dict[str, list[LoggedEvent]] = {}
    for event in events:
        if not event.helper:
            groups.setdefault(event.function, []).append(event)
    found = []
    for function, group in groups.items():
        if (signatures := len({event.signature for event in group})) < 2:
            continue
        seen: dict[str, set[str]] = {}
        for event in group:
            for parameter, type_ in event.types.items():
                seen.setdefault(parameter, set()).add(type_)
        ranked = sorted(seen.items(), key=lambda item: -len(item[1]))
        parameters = {parameter: sorted(types) for parameter, types in ranked if len(types) > 1}
        seconds = sum(event.seconds for event in group if _ran_compiler(event))
        found.append(Varied(function, signatures, seconds, parameters))
    return sorted(found, key=lambda varied: (-varied.signatures, -varied.compile_seconds))


def _manifest(misses: Iterable[LoggedEvent]) -> str:
    """Join the misses' manifest lines, with each function's signatures under one entry."""
    entries: dict[str, set[str]] = {}
    for text in {event.entry.rstrip("\n") for event in misses} - {""}:
        head, marker, tail = text.partition(_SIGNATURES)
        lines = tail.split("\n")
        if all(line.startswith(_SIGNATURE) for line in lines):
            entries.setdefault(head + marker, set()).update(lines)
        else:
            entries[text] = set()
    body = "".join(head + "\n".join(sorted(lines)) + "\n" for head, lines in sorted(entries.items()))
    return body and "functions:\n" + body
