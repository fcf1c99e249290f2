"""Extension code can write an address of this process into machine code. Such code is not stored."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from numba.core.ccallback import CFunc

from jitwarm.core import addresses
from jitwarm.core.addresses import Address
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node
from jitwarm.core.protocols import CodeLibrary

_WAY_OUT = "pass the address or the array as an argument"


def refuse_addresses(graph: Graph, library: CodeLibrary, machine_code: bytes) -> None:
    suspects = [
        node for node in graph.nodes if (node.runs_at_compile_time and node.facts) or type(node.subject) is Address
    ]
    for node in graph.nodes:
        if any(_pattern(address) in machine_code for address in _known_addresses(node)):
            raise Unstorable(f"its code holds an address of this process, by way of {node.label}; {_WAY_OUT}")
    if suspects and addresses.any_in(str(library._final_module)):
        culprit = next((node for node in suspects if node.function is not None), suspects[0])
        raise Unstorable(f"its code holds an address of this process, perhaps from {culprit.label}; {_WAY_OUT}")


def _known_addresses(node: Node) -> Iterator[int]:
    """The addresses of the node's arrays and cfuncs that are too low to be told from ordinary numbers."""
    found = [array.ctypes.data for array in node.arrays if array.size]
    found += [node.subject.address] if type(node.subject) is CFunc and node.subject.address else []
    return (address for address in found if address < 1 << 32)


def _pattern(address: int) -> bytes:
    return address.to_bytes(4, sys.byteorder)
