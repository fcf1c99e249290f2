"""Notice extension code that changes what it reads, as by stepping a counter. A load must not run such code again."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import FunctionType

from numba.core import types

from jitwarm.core import faults, origins
from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Node
from jitwarm.fingerprint.dependencies import Globals
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.values import CachedFunction, hidden_generators
from jitwarm.fingerprint.walk import cell_contents

_MOST_FUNCTIONS = 50  # the nearest; some extensions call into all of a large library


class ReachableState:
    """The values that some functions name, as they are before the functions run."""

    def __init__(self, functions: Sequence[object]) -> None:
        self._functions = functions
        self._before, self.memos = _read(functions)  # `memos` are the functions with `functools.lru_cache`
        self.digest = digest([item for item in self._before.items() if item[0][0]])

    @functools.cached_property
    def change(self) -> str:
        """The name of a value that has changed by the time this property is first read, or ""."""
        after, _ = _read(self._functions)
        return next((key[1] for key, text in self._before.items() if after.get(key, text) != text), "")


def _read(functions: Sequence[object]) -> tuple[dict[tuple[str, str], str], list[CachedFunction[object]]]:
    reader = Reader()
    reader.private_attributes = {}
    nodes, done, count = dict.fromkeys(reader.node(each, True) for each in functions), 0, 0
    names: set[str] = set()
    while waiting := list(nodes)[done:]:
        done = len(nodes)
        for node in waiting:
            count += (is_foreign := node.function is not None and not origins.is_toolchain(node.function))
            with faults.tolerate(Unstorable):
                if is_foreign and count <= _MOST_FUNCTIONS:
                    nodes[values := reader.reading(Globals.of(node.function, runs_at_compile_time=True))] = None
                    names |= values.names
                if not is_foreign or count <= _MOST_FUNCTIONS:
                    nodes |= dict.fromkeys(reader.node(child, True) for child, is_run in node.children if is_run)
        for holder in [node for node in nodes if node.open and node.function is None]:
            with faults.tolerate(Unstorable):
                nodes |= dict.fromkeys(reader.members(holder, names, False))
    state = {(node.label, name): text for node in nodes for name, text in node.facts.items() if _is_state(node, name)}
    generators = Node(None, True)
    reader.fact(generators, "the global random generator", hidden_generators(), True)
    memos = [node.subject for node in nodes if type(node.subject) is CachedFunction]
    return state | {("", name): text for name, text in generators.facts.items()}, memos


def _is_state(node: Node, name: str) -> bool:
    """False for a type that a code generator closes over. Such a type is really an argument, and may cache things."""
    if type(function := node.function) is not FunctionType or not name.startswith("closure variable "):
        return True
    cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name.split()[2].partition(".")[0])]
    return not issubclass(type(cell_contents(cell)), types.Type)
