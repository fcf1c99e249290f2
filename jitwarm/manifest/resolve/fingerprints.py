"""Tell whether a callable that was found or rebuilt in another process would compile to the same code."""

from __future__ import annotations

from typing import NamedTuple

from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.graph import Graph
from jitwarm.core.request import Request
from jitwarm.fingerprint import keys
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.ingredients import Ingredients, ingredients


class Program(NamedTuple):
    """A request's key, without the versions and settings in it."""

    digest: str
    ingredients: Ingredients  # so that a difference can be named


def graph_of(request: Request) -> Graph | None:
    """The graph of the request's key, without versions and settings. None if the request cannot be stored."""
    with tolerate(Unstorable):
        return keys.Reader().program_of(request)
    return None


def program_of(request: Request) -> Program:
    """A request that cannot be stored has no key, and then only its code and signature count."""
    if graph := graph_of(request):
        return Program(graph.digest, ingredients(graph.nodes))
    code = getattr(request.function, "__code__", None)
    return Program(digest(request.label, request.signature, code and reads(code).digest), {})


def callable_digest(thing: object) -> str:
    """A digest of a callable, independent of any signature. It is "" if the callable cannot be stored."""
    with tolerate(Unstorable):
        reader = keys.Reader()
        return reader.graph(reader.node(thing, False)).digest
    return ""
