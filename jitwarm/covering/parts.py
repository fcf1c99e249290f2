"""An argument taken apart, so that it can be put together again for each call, with some of its pieces changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Change(NamedTuple):
    """What a form does to one piece. Forms that change the piece in the same way have the same `name`."""

    name: str
    make: Callable[[], object]


@dataclass(frozen=True, eq=False)
class Piece:
    """A unit of variation: an array, a number, a column. Each call of `copy` or of a `make` gives a new value."""

    name: str
    copy: Callable[[], object]
    changes: Mapping[str, Change] = field(default_factory=dict)  # by the name of the form
    is_number: bool = False

    def build(self, chosen: Chosen) -> object:
        return chosen[self].make() if self in chosen else self.copy()

    def walk(self) -> Iterator[Part]:
        yield self


@dataclass(frozen=True, eq=False)
class Group:
    """A container, a frame or a whole call. `join` makes it from the values of its `parts`."""

    name: str
    parts: Sequence[Part]
    join: Callable[[list[Any]], object]

    def build(self, chosen: Chosen) -> Any:
        return self.join([part.build(chosen) for part in self.parts])

    def walk(self) -> Iterator[Part]:
        for part in self.parts:
            yield from part.walk()
        yield self


Part = Piece | Group
Chosen = Mapping[Piece, Change]
Split = Callable[[str, Any], Part]
"""Takes apart a value, given its name."""


def pieces_of(part: Part) -> list[Piece]:
    return [each for each in part.walk() if isinstance(each, Piece)]


def in_form(pieces: Sequence[Piece], form: str) -> Chosen:
    return {piece: piece.changes[form] for piece in pieces if form in piece.changes}


def as_one_piece(part: Part) -> Piece:
    """Merge the pieces of `part`, so that they all take each form together."""
    pieces = pieces_of(part)

    def change(form: str) -> Change:
        chosen = in_form(pieces, form)
        return Change(" or ".join(dict.fromkeys(each.name for each in chosen.values())), lambda: part.build(chosen))

    forms = dict.fromkeys(form for piece in pieces for form in piece.changes)
    return Piece(part.name, lambda: part.build({}), {form: change(form) for form in forms})
