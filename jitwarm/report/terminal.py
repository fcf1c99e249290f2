"""A summary as plain text. Lines are never wrapped, so that names can be searched for and manifest lines pasted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from jitwarm.core.reasons import printable
from jitwarm.report.misses import Uncovered
from jitwarm.report.summary import Group, Row, Summary, Totals, Varied

_T = TypeVar("_T")

_SECTION_LENGTH = 10
_LIST_LENGTH = 4
_MANIFEST_LENGTH = 60
_SIGNATURE_LENGTH = 100


def render(summary: Summary, *, verbose: bool = False) -> str:
    """With `verbose`, shorten nothing, and also list Numba's helpers, whose time is part of their callers' totals."""
    if not summary.rows:
        return "The log holds no compiles and no loads."
    rows = [row for row in summary.rows if verbose or row.top_level or not row.helper]
    compiles = [row for row in rows if row.outcome in ("compile", "failed")]
    lines = [
        *_totals(summary.totals),
        *_section(["Costliest compiles", f"{'total':>11}{'own':>11}{'times':>7}  function"], compiles, _cost, verbose),
        *_section(["Functions with several signatures"], summary.varied, _varied, verbose),
        *_section(["Misses"], summary.misses, _miss, verbose),
        *_section(["Planned, but not in the store"], summary.unwarmed, _miss, verbose),
        *_section(["Not stored"], summary.unstored, _group, verbose),
        *_section(["Assumed stable"], summary.assumed, _group, verbose),
        *_section(["Misses that no manifest line covers"], summary.uncovered, _uncovered, verbose),
        *_manifest(summary.manifest, "the other misses" if summary.uncovered else "the misses", verbose),
    ]
    return "\n".join(printable(line.replace("\n", "\\n")) for line in lines)


def _totals(totals: Totals) -> Iterator[str]:
    troubles = ((totals.failed, "failed"), (totals.refused, "refused"), (totals.interpreted, "interpreted"))
    counts = [
        f"{_count(totals.compiles, 'compile')} in {_seconds(totals.compile_seconds)}",
        f"{_count(totals.loads, 'load')} in {_seconds(totals.load_seconds)}",
        _count(totals.misses, "miss"),
        *(f"{count:,} {word}" for count, word in troubles if count),
    ]
    yield f"{_count(totals.processes, 'process')}: {', '.join(counts)}."
    unstored = f" {_count(totals.unstored, 'signature')} cannot be stored." * bool(totals.unstored)
    yield f"The store saved {_seconds(totals.saved_seconds)} of compiling.{unstored}"


def _section(
    heading: list[str], items: Sequence[_T], describe: Callable[[_T, bool], Iterator[str]], verbose: bool
) -> Iterator[str]:
    if items:
        yield from ("", *heading)
    shown = items if verbose else items[:_SECTION_LENGTH]
    for item in shown:
        yield from describe(item, verbose)
    if len(items) > len(shown):
        yield f"  and {len(items) - len(shown):,} more (-v shows all)"


def _cost(row: Row, verbose: bool) -> Iterator[str]:
    failed = " failed" if row.outcome == "failed" else ""
    yield f"{_seconds(row.seconds):>11}{_seconds(row.own_seconds):>11}{row.count:>7,}  {_name(row, verbose)}{failed}"


def _varied(varied: Varied, verbose: bool) -> Iterator[str]:
    yield f"  {varied.function}: {varied.signatures:,} signatures, {_seconds(varied.compile_seconds)} of compiling"
    for parameter, types in varied.parameters.items():
        shown = (_folded(each, verbose) for each in _some(types, verbose))
        yield f"    {parameter} has {len(types):,} types: {' | '.join(shown)}"


def _miss(row: Row, verbose: bool) -> Iterator[str]:
    verb = {"compile": "compiled", "load": "loaded"}.get(row.outcome, row.outcome)
    yield f"  {_name(row, verbose)}: {verb} {_count(row.count, 'time')}, {_seconds(row.seconds)}"
    if row.call_sites:
        yield f"    called at {', '.join(_some(row.call_sites, verbose))}"
    cures = list(dict.fromkeys(reason.cure for reason in row.reasons if reason.cure))
    for text in (*_some(row.reasons, verbose), *(f"cure: {cure}" for cure in _some(cures, verbose))):
        yield f"    {text}"


def _group(group: Group, verbose: bool) -> Iterator[str]:
    cost = f"{_count(group.signatures, 'signature')}, {_seconds(group.compile_seconds)} of compiling"
    yield f"  {group.cause}"
    yield f"    {cost}: {', '.join(_some(group.functions, verbose))}"


def _uncovered(miss: Uncovered, verbose: bool) -> Iterator[str]:
    yield f"  {_name(miss, verbose)}"
    yield f"    {miss.cause}"


def _manifest(text: str, misses: str, verbose: bool) -> Iterator[str]:
    lines = text.split("\n")[:-1]
    if len(lines) > _MANIFEST_LENGTH and not verbose:
        yield from ("", f"{len(lines):,} manifest lines would cover {misses} (-v shows them).")
    elif lines:
        yield from ("", f"These manifest lines would cover {misses}:", *lines)


def _some(items: Sequence[str], verbose: bool) -> Sequence[str]:
    if verbose or len(items) <= _LIST_LENGTH:
        return items
    return [*items[:_LIST_LENGTH], f"and {len(items) - _LIST_LENGTH:,} more"]


def _name(row: Row | Uncovered, verbose: bool) -> str:
    return f"{row.function} {_folded(row.signature, verbose)}".rstrip()


def _folded(text: str, verbose: bool) -> str:
    if verbose or len(text) <= _SIGNATURE_LENGTH:
        return text
    return f"{text[: _SIGNATURE_LENGTH - 30]}...{text[-20:]}"


def _count(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def _seconds(seconds: float) -> str:
    return f"{seconds:,.2f} s"
