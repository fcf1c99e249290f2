"""Everything that a function reaches, in a fixed order, and its digest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from jitwarm.core.digests import digest

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SETTINGS = "settings"
"""The label of the nodes that describe Python, Numba and LLVM, and no object of the program's."""


class UntrackedInput(NamedTuple):
    """Something that could shape machine code, and that no load could check."""

    culprit: str  # the name of the function or class
    text: str


class Node:
    """One function, class or other object with an identity of its own.

    `runs_at_compile_time` is true where Python runs the code or reads the object during a compile, and false where
    the compiler translates it. Facts name their children by position, so a node is the same in every graph.
    """

    def __init__(self, subject: Any, runs_at_compile_time: bool) -> None:
        self.subject = subject
        self.runs_at_compile_time = runs_at_compile_time
        self.label = ""
        self.function: Any = None  # the Python function whose code the node describes
        self.facts: dict[str, str] = {}
        self.children: list[tuple[Any, bool]] = []
        self.names: frozenset[str] = frozenset()  # attributes that the node's code may read from any open node
        self.open = False  # the subject has attributes that are read only if some code names them
        self.computes_names = False  # the node's code computes attribute names, as with `getattr`
        self.attributes: set[tuple[int, str]] = set()  # the module attributes that `facts` cover, as (module id, name)
        self.lazy_reads: list[tuple[ModuleType, tuple[str, ...]]] = []  # attributes that a lazy module has yet to make
        self.cached_properties: list[tuple[object, str]] = []  # by owner and name; `facts` leaves them out
        self.untracked: list[UntrackedInput] = []
        self.toolchain_names: list[object] = []  # the toolchain's functions, classes and modules among the values
        self.typed_by_program: list[object] = []  # values whose Numba type the program's own code or tables decide
        self.needs_proof = False  # Numba runs the functions among its children, and no load can run them again
        self.spelled: dict[tuple[int, bool], tuple[object, str]] = {}  # only while reading: see `Values.text`
        self.has_own_pipeline = False  # so the compiler may read any value, not just those that Numba can type
        self.answer: Any = None  # of a dependency: what a load needs besides `facts`, such as an overload's answer
        self.values_read: list[object] = []  # the globals and closure variables of a function that Numba compiles
        self.opaque: list[object] = []  # values that the code would hold by address
        self.arrays: list[NDArray[np.generic]] = []  # arrays that Python code reads, and could take the address of
        self.links: list[Any] = []  # files and objects that a GPU kernel would be linked with
        self.digest = ""

    def refer(self, subject: Any, at_compile_time: bool, name: str) -> str:
        self.children.append((subject, at_compile_time))
        return name

    def cannot_track(self, text: str) -> str:
        """Record an untracked input, and return the placeholder that stands for the value in the key."""
        self.untracked.append(UntrackedInput(self.label, text))
        return "unknown"


class Fingerprinter(Protocol):
    """Reads the program's objects into nodes."""

    def node(self, subject: object, at_compile_time: bool) -> Node: ...

    def members(self, node: Node, names: set[str], computes_names: bool) -> Iterable[Node]: ...

    def function(
        self,
        node: Node,
        function: FunctionType,
        frozen: Mapping[str, object] | None = None,
        *,
        object_mode: bool = False,
    ) -> None: ...

    def lines(self, node: Node, function: FunctionType) -> None: ...

    def fact(self, node: Node, name: str, value: object, at_compile_time: bool) -> None: ...

    def text(self, value: object, node: Node, at_compile_time: bool) -> str: ...


class Graph:
    def __init__(self, reader: Fingerprinter) -> None:
        self._reader = reader
        self.nodes: list[Node] = []
        self.position: dict[int, int] = {}  # by the identity of a node's subject
        self._numbers: dict[int, int] = {}
        self.names: set[str] = set()
        self.attributes: set[tuple[int, str]] = set()
        self.computes_names = False
        self.digest = ""

    def extended(self, roots: Iterable[Node]) -> Graph:
        """A graph that holds this one, at the same positions, and all that `roots` reach."""
        new = Graph(self._reader)
        new.nodes, new.position, new._numbers = self.nodes.copy(), self.position.copy(), self._numbers.copy()
        new.names, new.computes_names = self.names.copy(), self.computes_names
        new.attributes = self.attributes.copy()
        trace: list[object] = [self.digest, [new._add(root) for root in roots]]
        done = len(self.nodes)
        while done < len(new.nodes):
            while done < len(new.nodes):
                node = new.nodes[done]
                trace.append((node.digest, [new._add(self._reader.node(*child)) for child in node.children]))
                done += 1
            for node in [node for node in new.nodes if node.open]:
                trace.append([new._add(member) for member in self._reader.members(node, new.names, new.computes_names)])
        new.digest = digest(trace)
        return new

    @property
    def toolchain(self) -> list[Node]:
        """The nodes for the settings and the replaced functions. A key's graph begins with the `KeyParts`."""
        return self.nodes[2:4]

    def values_to_keep_alive(self) -> list[list[object]]:
        """The values that a compiled result would hold in its IR. Leaves out those of functions passed as arguments."""
        own, call, *others = self.nodes
        passed = self._reached_from(call) - self._reached_from(own) if call.children else set()
        return [node.values_read for node in (own, *others) if node not in passed]

    def _reached_from(self, start: Node) -> set[Node]:
        reached, waiting = {start}, [start]
        while waiting:
            children = {self._reader.node(*child) for child in waiting.pop().children} - reached
            reached |= children
            waiting += children
        return reached

    def _add(self, node: Node) -> int:
        number = self._numbers.get(id(node))
        if number is None:
            number = self._numbers[id(node)] = len(self.nodes)
            self.position.setdefault(id(node.subject), number)
            self.nodes.append(node)
            self.names |= node.names
            self.attributes |= node.attributes
            self.computes_names |= node.computes_names
        return number
