"""Extension code can write into machine code what holds for one process only. Looked for before an entry is written."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, cast

import numba
from numba.core.ccallback import CFunc
from numba.core.extending import _Intrinsic

from jitwarm.core import origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node
from jitwarm.fingerprint.bytecode import own_globals
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.values import is_random


def refuse(graph: Graph, machine_code: bytes) -> None:
    for node in graph.nodes:
        if any(_pattern(address) in machine_code for address in _addresses(node)):
            raise Unstorable(f"its code holds an address of this process, by way of {node.label}")
        if isinstance(function := _run_by_the_compiler(node.subject), FunctionType):
            for value in filter(_varies, _used(function)):
                name = origins.label(value)
                raise Unstorable(f"{node.label} uses {name}, whose result can differ from one process to the next")


def _addresses(node: Node) -> Iterator[int]:
    yield from (array.ctypes.data for array in node.arrays if array.size)
    if isinstance(node.subject, CFunc) and node.subject.address:
        yield node.subject.address


def _pattern(address: int) -> bytes:
    """Where enough of it remains, without the low bytes: the optimiser may have added an offset."""
    if address >> 40:
        return (address >> 16).to_bytes(6, sys.byteorder)
    return address.to_bytes(5 if address >> 32 else 4, sys.byteorder)


def _run_by_the_compiler(subject: Any) -> Any:
    """The functions nested in this one may well be compiled, and then the same calls are made anew in each run."""
    if isinstance(subject, Registration):
        return subject.parts.get("_overload_func")
    return subject._defn if isinstance(subject, _Intrinsic) else None


def _used(function: FunctionType) -> Iterator[Any]:
    for name, *attributes in () if origins.is_toolchain(function) else own_globals(function.__code__):
        value = function.__globals__.get(name, cast("Any", function).__builtins__.get(name))
        while attributes and isinstance(value, ModuleType):
            value = getattr(value, attributes.pop(0), None)
        yield value


def _varies(value: Any) -> bool:
    owner = getattr(value, "__self__", None) if callable(value) else None
    return value is hash or value is numba.get_num_threads or (owner is not None and is_random(owner))
