"""Add to a graph the extension code that could answer what a compile asked.

An overload of `len` for a library's own type counts only for the functions that use that type. So importing the library
changes no other function's entry.
"""

from __future__ import annotations

import functools
import pickle

from numba.core.imputils import builtin_registry
from numba.core.registry import cpu_target

from jitwarm.core.compiling import taking_notes
from jitwarm.core.graph import Graph
from jitwarm.core.notes import Notes, TypingQuery
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import Reader


class _Accepted(Part):
    def __init__(self) -> None:
        # Numba, too, asks only once. The third part says whether Numba's own overloads were loaded.
        self.calls: dict[tuple[Registration, TypingQuery, bool], bool | None] = {}


_accepted = process.add(_Accepted()).calls


def with_extensions(
    reader: Reader, graph: Graph, notes: Notes, declined: list[str], *, declining: bool = False
) -> Graph:
    """`declined` names the templates that turned down every call when the code was compiled. `declining` adds to it."""

    def declines(registration: Registration) -> bool:
        calls = [query for name in registration.asked for query in queries().get(name, ())]
        answer = _declines(registration, calls, known=registration.identity in declined)
        if answer and declining and registration.identity not in declined:
            declined.append(registration.identity)
        return answer

    queries, asked = functools.cache(notes.queries_by_name), None if notes.unobserved else notes.asked
    while found := extensions.applicable(asked, graph, declines):
        graph = graph.extended([reader.node(each, True) for each in found])
    return graph


def _declines(registration: Registration, calls: list[TypingQuery], *, known: bool) -> bool:
    """Loading all of Numba's own overloads takes long, so a load avoids it. But a template may rely on them.

    So a refusal counts at once only if the compile is `known` to have got it too. When in doubt, a template accepts.
    """
    answers = (_accepts(registration, each, loaded=False) for each in calls)
    if any(answer or (known and answer is None) for answer in answers):
        return False
    return known or all(_accepts(registration, each, loaded=True) is False for each in calls)


def _accepts(registration: Registration, query: TypingQuery, *, loaded: bool) -> bool | None:
    _, pickles, keywords = query
    if pickles is None:
        return True
    if loaded and (registration, query, True) not in _accepted:
        cpu_target.target_context.refresh()
    key = registration, query, builtin_registry in cpu_target.target_context._registries
    if key not in _accepted:
        values = [pickle.loads(each) for each in pickles]
        count = len(values) - len(keywords)
        args, named = tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))
        with taking_notes(None):
            _accepted[key] = extensions.accepts(registration.template, args, named)
    return _accepted[key]
