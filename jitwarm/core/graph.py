"""Everything that a function reaches, in a fixed order, and its digest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple, Protocol

from jitwarm.core.digests import digest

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
        self.function: Any = None  # the Python function whose code it holds
        self.facts: dict[str, str] = {}
        self.children: list[tuple[Any, bool]] = []
        self.names: frozenset[str] = frozenset()  # attributes that its code may read from any open node
        self.open = False  # it has attributes that are read only if some code names them
        self.computes_names = False  # its code makes up attribute names
        self.attributes: set[tuple[int, str]] = set()  # of modules, by id, that its facts cover
        self.lazy_reads: list[tuple[Any, tuple[str, ...]]] = []  # attributes that a lazy module would have to make
        self.cached_properties: list[tuple[Any, str]] = []  # by owner and name; they are not in its facts
        self.untracked: list[UntrackedInput] = []
        self.toolchain_names: list[Any] = []  # the functions, classes and modules of Python's that its values hold
        self.typed_by_program: list[Any] = []  # values whose Numba type the program's own code or tables decide
        self.needs_proof = False  # Numba runs the functions among its children, and no load can run them again
        self.spelled: dict[tuple[int, bool], tuple[object, str]] = {}  # while it is read: see `Values.text`
        self.has_own_pipeline = False  # so the compiler may read any value, not just those that Numba can type
        self.answer: Any = None  # of a dependency: what a load needs of this reading, beyond its facts
        self.values_read: list[Any] = []  # the globals and closure variables of a function that Numba compiles
        self.opaque: list[Any] = []  # values that the code would hold by address
        self.arrays: list[Any] = []  # those that Python reads, and could take the address of
        self.links: list[Any] = []  # files and objects that a GPU kernel would be linked with
        self.digest = ""

    def refer(self, subject: Any, at_compile_time: bool, name: str) -> str:
        self.children.append((subject, at_compile_time))
        return name

    def cannot_track(self, text: str) -> str:
        """Returns what stands in the key for the value in question."""
        self.untracked.append(UntrackedInput(self.label, text))
        return "unknown"


class Fingerprinter(Protocol):
    """Reads the program's objects into nodes."""

    def node(self, subject: object, at_compile_time: bool) -> Node: ...

    def members(self, node: Node, names: set[str], computes_names: bool) -> Iterable[Node]: ...

    def function(
        self, node: Node, function: FunctionType, frozen: Mapping[str, Any] | None = None, *, object_mode: bool = False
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
        """Of a key's graph, which begins with the parts of the key."""
        return self.nodes[2:4]

    def values_to_keep_alive(self) -> list[list[Any]]:
        """All that a compiled result would hold in its IR. That leaves out the functions that arguments bring."""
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
