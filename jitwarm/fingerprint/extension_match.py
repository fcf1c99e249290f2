"""Add to a graph the extension code that could answer what a compile asked.

An overload of `len` for a library's own type counts only for the functions that use that type. So importing the library
changes no other function's entry.
"""

from __future__ import annotations

import pickle

from jitwarm.core.compiling import taking_notes
from jitwarm.core.graph import Graph
from jitwarm.core.notes import Notes, TypingQuery
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import Reader


class _Accepted(Part):
    def __init__(self) -> None:
        self.calls: dict[tuple[Registration, TypingQuery], bool] = {}  # Numba, too, asks only once


_accepted = process.add(_Accepted()).calls


def with_extensions(
    reader: Reader, graph: Graph, notes: Notes, declined: list[str], *, declining: bool = False
) -> Graph:
    """`declined` names the templates that turned down every call when the code was compiled. `declining` adds to it."""

    def declines(registration: Registration) -> bool:
        name = registration.identity
        queries = [query for query in notes.all_queries() if query[0] in registration.asked]
        answer = not any(_accepts(registration, query, known=name in declined) for query in queries)
        if answer and declining and name not in declined:
            declined.append(name)
        return answer

    asked = None if notes.unobserved else notes.asked
    while True:
        found = [each for each in extensions.applicable(asked, graph, declines) if id(each) not in graph.position]
        if not found:
            return graph
        graph = graph.extended([reader.node(each, True) for each in found])


def _accepts(registration: Registration, query: TypingQuery, *, known: bool) -> bool:
    """A template that the compile never met is asked with all of Numba loaded, in case it relies on that."""
    _, pickles, keywords = query
    if pickles is None:
        return True
    if (registration, query) not in _accepted:
        values = [pickle.loads(each) for each in pickles]
        count = len(values) - len(keywords)
        args, named = tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))
        with taking_notes(None):
            _accepted[registration, query] = extensions.accepts(registration.template, args, named, wake=not known)
    return _accepted[registration, query]
