"""Add to a graph the extension code that could answer what a compile asked."""

from __future__ import annotations

import pickle
from collections.abc import Callable

from jitwarm.core.compiling import taking_notes
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.notes import TypingQuery
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import Reader

_accepted: dict[tuple[str, TypingQuery], bool] = {}


def with_extensions(
    reader: Reader,
    graph: Graph,
    asked: set[str] | None,
    questions: Callable[[], set[TypingQuery]],
    declined: dict[str, bool],
) -> Graph:
    """`declined` says, by its digest, whether an overload turns down all the calls. Missing ones are asked and added.

    So an overload of `len` for a library's own type counts for the functions that use that type, and importing the
    library changes no other function's entry.
    """

    def declines(registration: Registration) -> bool:
        try:
            digest = reader.graph(reader.node(registration, True)).digest
        except Unstorable:
            digest = ""
        if digest not in declined:
            calls = [question for question in questions() if question[0] in registration.asked]
            answer = not any(_accepts(registration, digest, call) for call in calls)
            if not digest:
                return answer
            declined[digest] = answer
        return declined[digest]

    while True:
        found = [each for each in extensions.applicable(asked, graph, declines) if id(each) not in graph.position]
        if not found:
            return graph
        graph = graph.extended([reader.node(each, True) for each in found])


def _accepts(registration: Registration, digest: str, question: TypingQuery) -> bool:
    _, pickles, keywords = question
    if pickles is None:
        return True
    if not digest or (digest, question) not in _accepted:
        values = [pickle.loads(each) for each in pickles]
        count = len(values) - len(keywords)
        with taking_notes(None):
            answer = extensions.accepts(
                registration.template, tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))
            )
        _accepted[digest, question] = answer
    return _accepted[digest, question]
