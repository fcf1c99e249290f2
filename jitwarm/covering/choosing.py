"""Which pieces of a call take which form, alone and together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitwarm.covering.forms import FORMS
from jitwarm.covering.parts import Chosen, Group, Piece, in_form, pieces_of


class Variation(NamedTuple):
    chosen: Chosen
    name: str

    @property
    def effect(self) -> frozenset[tuple[Piece, str]]:
        """Variations with the same effect make the same call."""
        return frozenset((piece, change.name) for piece, change in self.chosen.items())


def variations(call: Group) -> Iterator[Variation]:
    seen = set()
    for name, chosen in _choices(call):
        variation = _named(chosen, name)
        if chosen and variation.effect not in seen:
            seen.add(variation.effect)
            yield variation


def _choices(call: Group) -> Iterator[tuple[str, Chosen]]:
    """Each piece alone comes first, so that `without` can leave out the changes that raised."""
    pieces = pieces_of(call)
    for piece in pieces:
        for change in piece.changes.values():
            yield piece.name, {piece: change}
    sets = [(part.name, pieces_of(part)) for part in call.walk() if isinstance(part, Group)]
    sets += [("all the data", [piece for piece in pieces if not piece.is_number])]
    sets += [("all the numbers", [piece for piece in pieces if piece.is_number])]
    forms = dict.fromkeys(form for piece in pieces for form in piece.changes)
    together = [(name, form, in_form(members, form)) for name, members in sets for form in forms]
    for name, _, chosen in together:
        yield name, chosen
    # All pieces but one: coordinates often share a dtype that the values beside them lack. Layouts are not so shared.
    for name, form, chosen in together:
        if not (form in FORMS and FORMS[form].layout):
            for other in chosen:
                yield f"{name} but {other.name}", {piece: each for piece, each in chosen.items() if piece is not other}


def without(variation: Variation, rejected: Iterable[tuple[Piece, str]]) -> Variation:
    """`variation` without the changes that raised when tried alone, such as making an output read-only."""
    left_out = variation.effect.intersection(rejected)
    rest = {piece: change for piece, change in variation.chosen.items() if (piece, change.name) not in left_out}
    return _named(rest, ", ".join(piece.name for piece in rest))


def _named(chosen: Chosen, subject: str) -> Variation:
    return Variation(chosen, f"{subject}: {' and '.join(dict.fromkeys(change.name for change in chosen.values()))}")
