"""JSON text in pieces, so that a large log is never in memory twice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator


def json_array(items: Iterable[str]) -> Iterator[str]:
    """Each item is JSON text."""
    yield "["
    for number, item in enumerate(items):
        yield f", {item}" if number else item
    yield "]"


def json_object(members: Iterable[tuple[str, Iterable[str]]]) -> Iterator[str]:
    """Each member has a name that needs no escaping, and the pieces of its value."""
    yield "{"
    for number, (name, pieces) in enumerate(members):
        yield f', "{name}": ' if number else f'"{name}": '
        yield from pieces
    yield "}"
