"""Values in a key that are likely to be the program's data. Each change to such a value costs a compile."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from jitwarm.core import origins
from jitwarm.core.graph import Node

LONG_TUPLE = 10  # items; a shorter one is more likely a shape or a few options


def is_bulk(value: Any) -> bool:
    """Whether `value` is an array or a long tuple, or a tuple that holds either."""
    if issubclass(type(value), tuple):
        items: list[object] = list(tuple.__iter__(value))
        return (len(items) >= LONG_TUPLE and type(value) is tuple) or any(map(is_bulk, items))
    return issubclass(type(value), sys.modules["numpy"].ndarray) and value.size > 0


def closure_variables(nodes: Iterable[Node]) -> Iterator[str]:
    """Describe the closure variables that hold bulk data. Globals are left out: most are tables of constants."""
    for node in nodes:
        function = node.function
        if function is not None and not node.runs_at_compile_time and not origins.is_toolchain(function):
            bulk = {id(value) for value in node.values_read if is_bulk(value)}
            for name, cell in (
                zip(function.__code__.co_freevars, function.__closure__ or (), strict=True) if bulk else ()
            ):
                if f"closure variable {name}" in node.facts and id(cell.cell_contents) in bulk:
                    yield f"the closure variable {name} of {node.label}"
