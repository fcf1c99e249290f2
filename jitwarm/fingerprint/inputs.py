"""Tell, without making a key, that it would be the same as before.

A key follows from source files and from the values of some globals. Its graph says which those are, and to look at
them again is far cheaper than a walk. No load relies on this: it only spares a start the keys of what is never called.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType

from jitwarm.core import origins, registry
from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.graph import Graph, Node
from jitwarm.core.paths import is_saved_since
from jitwarm.core.state import process
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.walk import cell_contents
from jitwarm.signature.names import importable_name

Input = str
"""`module:` stands for a module's file, and `module:name.attribute` for one of its globals."""

_GLOBAL, _CELL = "global", "closure variable"  # how the walk begins the names of these facts


def inputs_of(graph: Graph, *, is_copy: bool) -> set[Input] | None:
    """None if some of its code comes from no file. A captured copy carries its own code and values along."""
    found: set[Input] = set()
    for node in graph.nodes:
        if (function := node.function) is None or origins.is_toolchain(function):
            continue
        if (home := origins.home(function)) and function.__code__.co_filename == origins.file_of(function.__globals__):
            found.add(f"{home}:")
        elif not is_copy:
            return None
        found.update(_reads(node, home), filter(None, [importable_name(node.subject)]))
    return found


def _reads(node: Node, home: str | None) -> Iterator[Input]:
    function = node.function
    cells = dict(zip(function.__code__.co_freevars, map(cell_contents, function.__closure__ or ()), strict=True))
    for scope, _, chain in (fact.rpartition(" ") for fact in node.facts):
        name, _, attributes = chain.partition(".")
        if scope == _GLOBAL and home:
            yield f"{home}:{chain}"
        elif scope in (_GLOBAL, _CELL) and attributes:
            value = (cells if scope == _CELL else function.__globals__).get(name)
            if issubclass(type(value), ModuleType):
                yield f"{origins.home(value)}:{attributes}"


class InputReader:
    """Reads each input once. Make a new one whenever the program may have run in between."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._digests: dict[Input, str] = {}
        self._functions: set[int] = set()  # the ids of those that the inputs have led to

    def covers(self, graph: Graph, *, is_copy: bool) -> bool:
        """Whether the inputs read so far lead to each function's options, defaults and cells, and are still in force.

        Those of a copy or of a rebuilt closure are in the manifest. A file that was saved after this process began may
        not be the one that it has imported.
        """
        for node in graph.nodes:
            if (function := node.function) is None or origins.is_toolchain(function):
                continue
            is_rebuilt = node is graph.nodes[0] and "<locals>" in function.__qualname__
            if origins.home(function) is None:
                is_rebuilt = is_copy
            elif is_saved_since(function.__code__.co_filename, process.started):
                return False
            if id(function) not in self._functions and not is_rebuilt:
                return False
        return True

    def digest_of(self, name: Input) -> str:
        """Empty if it cannot be read."""
        if name not in self._digests:
            self._digests[name], (module, _, chain) = "", name.partition(":")
            with tolerate(Unstorable, OSError):
                if module in sys.modules:
                    namespace = origins.namespace_of(module)
                    self._digests[name] = (self._global(namespace, chain) if chain else _file(namespace))[:12]
        return self._digests[name]

    def _global(self, namespace: origins.Namespace, chain: str) -> str:
        """Of a function it takes all but the code and the globals, which are inputs of their own."""
        node, seen = Node(None, False), set()
        self._reader.globals(node, namespace, [tuple(chain.split("."))], frozenset())
        for subject, at_compile_time in node.children:  # it grows
            if id(subject) not in seen:
                seen.add(id(subject))
                self._reader.fact(node, str(len(seen)), self._definition(subject, at_compile_time), False)
        return digest(node.facts)

    def _definition(self, subject: object, at_compile_time: bool) -> object:
        backend = registry.backend_for(subject)
        function, recipe = (backend and backend.recipe(subject)) or (subject, None)
        if type(function) is not FunctionType:
            node = self._reader.node(subject, at_compile_time)
            return node.digest, [child for child, _ in node.children if registry.backend_for(child)]
        self._functions.add(id(function))
        cells = [cell_contents(each) for each in function.__closure__ or ()]
        defaults, line = (function.__defaults__, function.__kwdefaults__), function.__code__.co_firstlineno
        code = reads(function.__code__).digest if function.__name__ == "<lambda>" else ""  # two may share a line
        return origins.home(function), line, code, defaults, cells, recipe and sorted(recipe.options.items())


def _file(namespace: origins.Namespace) -> str:
    if not origins.file_of(namespace):  # such as a namespace package
        return "no file"
    with open(origins.file_of(namespace), "rb", buffering=0) as file:
        return hashlib.sha256(file.read()).hexdigest()
