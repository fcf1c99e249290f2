"""Findings for a terminal, and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import TypeVar

from jitwarm.predict.findings import Findings, Neighbours

_T = TypeVar("_T")

_SHOWN, _FEW = 10, 3  # how many items of a list to show, and how many details of each item
_LONGEST_SIGNATURE = 100
_MEANINGS = {
    "readonly": "read-only arrays, as from pandas, joblib or a memory map, and the reverse",
    "layout": "transposed, sliced or Fortran-ordered arrays",
    "integers": "an integer for a float, and the reverse",
    "precision": "32 bits for 64, and the reverse",
}


def summary(findings: Findings) -> str:
    """The findings in one line."""
    counts = (
        (len(findings.data), "function", " with data in {} key"),
        (len(findings.functions), "function", " that no entry covers"),
        (sum(each.signatures for each in findings.neighbours), "neighbouring signature", ""),
    )
    parts = [
        _count(number, noun) + rest.format("its" if number == 1 else "their") for number, noun, rest in counts if number
    ]
    return f"could still compile: {', '.join(parts)}" if parts else "found nothing that could still compile"


def lines(findings: Findings, *, verbose: bool) -> Iterator[str]:
    def some(items: Sequence[_T], limit: int) -> tuple[Sequence[_T], list[str]]:
        """The items to show, and words for the rest."""
        return (items, []) if verbose or len(items) <= limit else (items[:limit], [f"and {len(items) - limit:,} more"])

    if findings.data:
        yield "These keys hold the program's data, so each new value compiles:"
        data, more = some(findings.data, _SHOWN)
        for held in data:
            variables, further = some([each.removesuffix(f" of {held.function}") for each in held.variables], _FEW)
            yield f"  {held.function} ({held.where}): {', '.join([*variables, *further])}"
        yield from (*(f"  {each}" for each in more), f"  {findings.data[0].cure}", "")
    if findings.functions:
        yield "Python code uses these jitted functions, and no entry covers them:"
        functions, more = some(findings.functions, _SHOWN)
        for cure in dict.fromkeys(each.cure for each in functions):
            for function in (each for each in functions if each.cure == cure):
                uses, further = some(function.uses, _FEW)
                yield f"  {function.function}, used at {', '.join([*uses, *further])}"
            yield textwrap.indent(cure, "    ")
        yield from (*(f"  {each}" for each in more), "")
    if findings.neighbours:
        yield "These neighbours of the listed signatures are not covered:"
    for kind in findings.neighbours:
        yield f"  {kind.kind} ({_MEANINGS[kind.kind]}): {_cost(kind)}"
        varied, more = some(kind.functions, _FEW)
        for each in varied:
            example = textwrap.shorten(each.signatures[0], _LONGEST_SIGNATURE, placeholder=" ...")
            yield f"    {each.function}: {len(each.signatures):,}" + f", such as {example}" * (not verbose)
            yield from (f"      {text}" for text in each.signatures if verbose)
        yield from (f"    {line}" for line in (*more, kind.cure))
    yield from [""] * bool(findings.neighbours)


def _cost(kind: Neighbours) -> str:
    if (seconds := kind.seconds) is None:
        return f"{_count(kind.signatures, 'signature')}; warm once to learn their build time"
    duration = f"{seconds / 60:,.0f} min" if seconds >= 600 else f"{max(seconds, 1):.0f} s"
    return f"{_count(kind.signatures, 'signature')}, about {duration} more to build on one core"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def as_json(findings: Findings) -> dict[str, object]:
    neighbours = [
        kind._asdict() | {"functions": [each._asdict() for each in kind.functions], "seconds": kind.seconds}
        for kind in findings.neighbours
    ]
    return {
        "version": 1,
        "data": [each._asdict() for each in findings.data],
        "functions": [each._asdict() for each in findings.functions],
        "neighbours": neighbours,
        "doubts": findings.doubts,
    }
