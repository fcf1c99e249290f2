"""Pick the signature that Numba's dispatcher would pick."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

from . import package
from .argument_types import INT64, NONE, STRING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .argument_types import Type

Types = tuple["Type", ...]

EXACT, PROMOTE, SAFE, UNSAFE = 1, 2, 3, 4  # as `numba.core.typeconv.Conversion` numbers them

_found_so_far: set[tuple[Type, Type]] = set()  # see `converted`


def exact(given: Types, values: Sequence[object], signatures: Sequence[Types]) -> int | None:
    """For a lazy function. It takes an argument by value only if it cannot be compiled for that argument's type."""

    def fits(kind: Type, value: object, wanted: Type) -> bool:
        if wanted[0] == "literal":
            return kind == wanted[1] and type(value) is type(wanted[2]) and value == wanted[2]
        return _conversion(kind, wanted) == EXACT

    fitting = [
        n for n, each in enumerate(signatures) if len(each) == len(given) and all(map(fits, given, values, each))
    ]
    return min(fitting, key=lambda n: sum(kind[0] == "literal" for kind in signatures[n]), default=None)


def converted(given: Types, signatures: Sequence[Types]) -> tuple[int | None, bool]:
    """For a function with explicit signatures. Also tells whether the same types will always get the same answer.

    At first Numba knows only the conversions between numbers. It looks for others, such as from a contiguous array to
    any layout, only when those do not suffice, and then keeps them for all functions.
    """
    if not (best := _best(given, signatures, knows_all=False)):
        for signature in signatures:
            for pair in zip(given, signature, strict=False):
                if _conversion(*pair) is None:
                    break
                _found_so_far.add(pair)
        best = _best(given, signatures, knows_all=False)
    return best[0] if len(best) == 1 else None, best == _best(given, signatures, knows_all=True)


def _best(given: Types, signatures: Sequence[Types], *, knows_all: bool) -> list[int]:
    """Fewer unsafe conversions win, then fewer safe ones, and then fewer promotions."""

    def known(kind: Type, wanted: Type) -> int | None:
        rank = _conversion(kind, wanted)
        is_known = knows_all or rank == EXACT or kind[0] == wanted[0] == "simple" or (kind, wanted) in _found_so_far
        return rank if is_known else None

    ratings = {}
    for number, signature in enumerate(signatures):
        if len(signature) == len(given) and None not in (ranks := list(map(known, given, signature))):
            ratings[number] = [ranks.count(rank) for rank in (UNSAFE, SAFE, PROMOTE)]
    return [number for number, rating in ratings.items() if rating == min(ratings.values())]


def _conversion(given: Type, wanted: Type) -> int | None:
    """The rules of `can_convert_to` and `can_convert_from` in `numba.core.types`."""
    if given == wanted and given[0] != "unknown":
        return EXACT
    match given, wanted:
        case ("simple", name), ("simple", wanted_name):
            return package.index["conversions"].get((name, wanted_name))
        case _, ("optional", inner):
            return PROMOTE if given == NONE else _at_least(PROMOTE, _conversion(given, inner))
        case ("array", *kind, layout, is_readonly), ("array", *wanted_kind, wanted_layout, may_be_readonly):
            fits = kind == wanted_kind and wanted_layout in ("A", layout) and (may_be_readonly or not is_readonly)
            return SAFE if fits else None
        case ("tuple", members), ("tuple", wanted_members) if len(members) == len(wanted_members):
            return _at_least(EXACT, *map(_conversion, members, wanted_members))
        case ("named tuple", members, *name), ("named tuple", wanted_members, *wanted_name) if name == wanted_name:
            return EXACT if set(map(_conversion, members, wanted_members)) == {EXACT} else None
        case ("function", function), ("function", listed):
            return EXACT if listed.stands_for(function) else None
        case ("enum", cls), _ if issubclass(cls, enum.IntEnum):
            return _at_least(SAFE, _conversion(INT64, wanted))
        case ("record", fields, _), ("record", wanted_fields, _):
            return SAFE if fields[: len(wanted_fields)] == wanted_fields else None
        case ("buffer", *_, "bytes"), ("characters", "CharSeq", _):
            return SAFE
        case _, ("characters", "UnicodeCharSeq", _) if given == STRING:
            return SAFE
    return None


def _at_least(least: int, *ranks: int | None) -> int | None:
    return None if None in ranks else max(least, *filter(None, ranks))


def nearest(given: Types, signatures: Sequence[Types]) -> int | None:
    def distance(kind: Type, wanted: Type) -> float:
        if kind[0] != wanted[0]:
            return 2
        return sum(mine != theirs for mine, theirs in zip(kind, wanted, strict=True)) / len(kind)

    described = [n for n, each in enumerate(signatures) if len(each) == len(given)]
    return min(described, key=lambda n: sum(map(distance, given, signatures[n])), default=None)
