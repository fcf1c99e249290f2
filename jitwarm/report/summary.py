"""The totals and tables of a log. The terminal report, the HTML page and `--json` all show these."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from jitwarm.core.events import Outcome, described_site
from jitwarm.core.reasons import Reason, root_cause
from jitwarm.report import misses
from jitwarm.report.json_pieces import json_array, json_object
from jitwarm.report.log import Log, LoggedEvent
from jitwarm.report.misses import Uncovered

_COMPILING = ("compile", "failed")


@dataclass(frozen=True, slots=True)
class Totals:
    """Counts include nested events. Seconds are added up over all processes, and count no moment twice."""

    processes: int
    compiles: int
    loads: int
    failed: int
    refused: int
    interpreted: int
    misses: int
    unstored: int  # a count of signatures
    compile_seconds: float
    load_seconds: float
    saved_seconds: float


@dataclass(slots=True)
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
    call_sites: tuple[str, ...]
    reasons: tuple[Reason, ...]
    unstored: str
    assumed: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Varied:
    """A function with several signatures. `parameters` has the types of each varying parameter, most types first."""

    function: str
    signatures: int
    compile_seconds: float
    parameters: dict[str, list[str]]


@dataclass(frozen=True, slots=True)
class Group:
    """The signatures that share a `cause`: why they cannot be stored, or a name that is assumed to be stable."""

    cause: str
    signatures: int
    compile_seconds: float
    functions: list[str]


@dataclass(frozen=True, slots=True)
class Summary:
    """Every list has its costliest item first. `manifest` is the text that would cover all misses but `uncovered`."""

    totals: Totals
    rows: list[Row]
    varied: list[Varied]
    misses: list[Row]
    unwarmed: list[Row]  # planned, but compiled because the store lacked them
    unstored: list[Group]
    assumed: list[Group]
    uncovered: list[Uncovered]
    manifest: str
    notes: list[str]


def as_json(item: object) -> object:
    """The `default` for a JSON encoder that is given a summary, or a part of one."""
    fields = {name: getattr(item, name) for name in item.__slots__}  # type: ignore[attr-defined]
    return fields | {"reasons": [reason.as_json() for reason in item.reasons]} if isinstance(item, Row) else fields


def json_line(summary: Summary) -> Iterator[str]:
    """What `--json` prints, in pieces."""
    encode = json.JSONEncoder(default=as_json).encode

    def pieces(value: object) -> Iterable[str]:
        return json_array(map(encode, value)) if isinstance(value, list) else [encode(value)]

    yield from json_object((name, pieces(getattr(summary, name))) for name in Summary.__slots__)
    yield "\n"


def summarise(log: Log) -> Summary:
    tops = list(log.events())
    events = [event for top in tops for event in top.walk()]
    missed = list(misses.outermost(tops))
    coverage = misses.coverage(missed)
    outcomes = Counter(event.outcome for event in events)
    top_level = set(tops)
    rows = _rows(events, top_level)
    # A helper of Numba's is stored as a part of its caller.
    own_rows = [row for row in rows if row.top_level or not row.helper]
    unstored = _groups((root_cause(row.unstored), row) for row in own_rows if row.unstored)
    totals = Totals(
        processes=len({(thread.host, thread.pid) for thread in log.threads}),
        compiles=outcomes["compile"],
        loads=outcomes["load"],
        # Nested failures are normal: Numba tries the implementations of a function until one compiles.
        failed=sum(top.outcome == "failed" for top in tops),
        refused=outcomes["refused"],
        interpreted=sum(top.outcome == "interpreted" for top in tops),
        misses=len(missed),
        unstored=sum(group.signatures for group in unstored),
        compile_seconds=sum(row.own_seconds for row in rows if row.outcome in _COMPILING),
        load_seconds=sum(row.own_seconds for row in rows if row.outcome == "load"),
        # A load's saving already includes those of the loads nested in it.
        saved_seconds=sum(map(_saved, tops)),
    )
    return Summary(
        totals,
        rows,
        _varied(events),
        _rows(missed, top_level),
        _rows((top for top in tops if top.unwarmed), top_level),
        unstored,
        _groups((name, row) for row in rows for name in row.assumed),
        coverage.uncovered,
        misses.manifest_text(coverage.covered),
        log.notes,
    )


def _saved(event: LoggedEvent) -> float:
    return event.saved if event.outcome == "load" and event.source in ("store", "") else 0.0


def _rows(events: Iterable[LoggedEvent], top_level: set[LoggedEvent]) -> list[Row]:
    groups: dict[tuple[str, str, str, Outcome], list[LoggedEvent]] = {}
    for event in events:
        groups.setdefault((event.function, event.signature, event.kind, event.outcome), []).append(event)
    rows = [_row(group, top_level) for group in groups.values()]
    return sorted(rows, key=lambda row: -row.seconds)


def _row(group: list[LoggedEvent], top_level: set[LoggedEvent]) -> Row:
    seconds = own_seconds = saved = 0.0
    unstored = ""
    call_sites: dict[str, None] = {}
    reasons: list[Reason] = []
    assumed: list[str] = []
    for event in group:
        seconds, own_seconds, saved = seconds + event.seconds, own_seconds + event.own_seconds, saved + _saved(event)
        unstored = unstored or event.unstored
        call_sites[described_site(event.call_site, event.outer_site)] = None
        reasons += event.reasons
        assumed += event.assumed
    first = group[0]
    return Row(
        function=first.function,
        signature=first.signature,
        kind=first.kind,
        outcome=first.outcome,
        helper=first.helper,
        top_level=not top_level.isdisjoint(group),
        count=len(group),
        seconds=seconds,
        own_seconds=own_seconds,
        saved_seconds=saved,
        call_sites=tuple(filter(None, call_sites)),
        reasons=tuple(dict.fromkeys(reasons)),
        unstored=unstored,
        assumed=tuple(dict.fromkeys(assumed)),
    )


def _groups(pairs: Iterable[tuple[str, Row]]) -> list[Group]:
    by_cause: dict[str, list[Row]] = {}
    for cause, row in pairs:
        by_cause.setdefault(cause, []).append(row)
    found = []
    for cause, rows in by_cause.items():
        compiled = [row for row in rows if row.outcome in _COMPILING]
        # A nested compile's time is also part of its caller's time, and the caller has the same cause.
        seconds = sum(row.seconds for row in compiled if row.top_level) or sum(row.own_seconds for row in compiled)
        signatures = len({(row.function, row.signature) for row in rows})
        found.append(Group(cause, signatures, seconds, list(dict.fromkeys(row.function for row in rows))))
    return sorted(found, key=lambda group: -group.compile_seconds)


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
        for names, types in dict.fromkeys((event.parameters, event.types) for event in group):
            for n, type_ in enumerate(types):
                seen.setdefault(names[n] if n < len(names) else f"argument {n + 1}", set()).add(type_)
        ranked = sorted(seen.items(), key=lambda item: -len(item[1]))
        parameters = {parameter: sorted(types) for parameter, types in ranked if len(types) > 1}
        seconds = sum(event.seconds for event in group if event.outcome in _COMPILING)
        found.append(Varied(function, signatures, seconds, parameters))
    return sorted(found, key=lambda varied: (-varied.signatures, -varied.compile_seconds))
