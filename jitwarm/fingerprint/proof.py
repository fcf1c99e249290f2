"""Extension code that a load cannot run again is stored only if all that it reaches can be read.

The proof follows every function that such code names, as if every branch ran. It fails at anything but Python code,
plain values and the parts of the toolchain that only compute.
"""

from __future__ import annotations

import importlib.util
import sys
from types import FunctionType, ModuleType

from jitwarm.core import origins
from jitwarm.core.compiling import shared
from jitwarm.core.graph import Graph, Node, UntrackedInput
from jitwarm.core.notes import Dependency
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.dependencies import CachedCall, Globals, Import, ModuleAttribute
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.values import CachedFunction
from jitwarm.fingerprint.walk import makes_up_attributes

# The standard modules that only compute or print. Each name also covers its C module, such as `_struct`.
_COMPUTING = frozenset(
    """abc array ast base64 binascii bisect builtins cmath codecs collections collections_abc contextlib copy copyreg
    dataclasses enum fractions functools future hashlib heapq inspect itertools json keyword math numbers operator
    pickle pprint re string struct sys textwrap thread threading types typing unicodedata warnings weakref zlib
    """.split()  # noqa: SIM905
)
# The members of those modules, and of NumPy and Numba, whose results can differ from one process to the next.
_READING = frozenset(
    """__import__ eval exec globals hash id input open fromfile genfromtxt load loadtxt geterr get_printoptions
    get_ident get_native_id get_num_threads get_parallel_chunksize get_thread_id threading_layer""".split()  # noqa: SIM905
)
_MOST_NODES = 1000


class Proof:
    """`dependencies` has what a load must find unchanged. The proof holds if `untracked` is empty."""

    def __init__(self, reader: Reader) -> None:
        self.dependencies: dict[Dependency, Node] = {}
        self.untracked: dict[UntrackedInput, None] = {}
        self.names: set[str] = set()  # every attribute that the code could be asking for
        self._reader = reader
        self._covered: dict[Node, None] = {}
        self._named: set[int] = set()  # the ids of the classes whose special methods the code may run

    def cover(self, start: Node) -> None:
        """Add to the proof the node's function, or the functions among its children, and all that those name."""
        waiting = [start]
        while waiting:
            if (node := waiting.pop()) in self._covered:
                continue
            if len(self._covered) >= _MOST_NODES:
                self._refuse(start.label, f"{start.label} reaches more than {_MOST_NODES} functions and classes")
                return
            self._covered[node] = None
            self.names |= node.names - {"_numba_type_"}  # see `TypeOf`
            self._judge(node)
            # The registrations for a function or a class are replayed, or have a proof of their own.
            children = [child for child, is_run in node.children if is_run and type(child) is not Registration]
            if node.function or node.subject is None:
                self._named |= {id(cls) for each in children if issubclass(type(each), type) for cls in each.__mro__}
            waiting += [self._reader.node(child, True) for child in children]
            waiting += map(self._first_reading, self._dependencies_of(node))

    def cover_members(self, graph: Graph) -> bool:
        """Add to the proof the methods and attributes that the code names, on any object. True if any were added."""
        known, makes_up_names = len(self._covered), any(node.computes_names for node in self._covered)
        reached = {id(node.subject) for node in self._covered} if makes_up_names else ()
        in_use = self._named | {id(cls) for node in graph.nodes for cls in type(node.subject).__mro__}
        for node in graph.nodes:
            if node.runs_at_compile_time and type(node.subject) is tuple:
                owner, name = node.subject
                is_special = name.startswith("__") and type(node.children and node.children[0][0]) is FunctionType
                if id(owner) not in in_use and _needs_an_instance(owner, name):
                    continue  # a Numba type only holds this class, to tell types apart or to box values
                if id(owner) in reached or (id(owner) in self._named if is_special else name in self.names):
                    self.cover(node)
            elif node.runs_at_compile_time and issubclass(type(node.subject), ModuleType):
                names = origins.namespace(node.subject).keys() & self.names if makes_up_attributes(node.subject) else ()
                for name in sorted(names):
                    self.cover(self._first_reading(ModuleAttribute(node.subject, (name,), True)))
            for owner, name in node.cached_properties:
                if name in self.names:
                    label = origins.label(type(owner))
                    self._refuse(label, f"the cached property {name} of {label} fills as it is used")
        return len(self._covered) > known

    def cover_globals(self, function: FunctionType) -> None:
        """For a plain function that a GPU compiler builds once in a process."""
        self._first_reading(Globals.of(function))

    def _dependencies_of(self, node: Node) -> list[Dependency]:
        found: list[Dependency] = [ModuleAttribute(module, chain, True) for module, chain in node.lazy_reads]
        if type(node.subject) is CachedFunction:
            found += (call.without_data() for call in CachedCall.all_of(node.subject))
        if node.runs_at_compile_time and (function := node.function) and not origins.is_toolchain(function):
            found.append(Globals.of(function, runs_at_compile_time=True))
            package, code = function.__globals__.get("__package__"), reads(function.__code__)
            for relative, level in code.imports:
                name = importlib.util.resolve_name("." * level + relative, package) if package or not level else ""
                if name in sys.modules:
                    found.append(Import(name, tuple(sorted(origins.namespace(sys.modules[name]).keys() & code.names))))
                elif name:
                    found.append(Import(name, None))
        return found

    def _first_reading(self, dependency: Dependency) -> Node:
        node = self.dependencies[dependency] = self._reader.reading(dependency)
        if (first := shared.first_readings.setdefault(dependency, node)).digest != node.digest:
            name = next((name for name in node.facts if node.facts[name] != first.facts.get(name)), "a value")
            self._refuse(node.label, f"{name}, which {node.label} reads, has changed since an earlier compile")
        return node

    def _judge(self, node: Node) -> None:
        self.untracked |= dict.fromkeys(node.untracked)
        if not node.names.isdisjoint(("__globals__", "f_globals")):
            self._refuse(node.label, f"{node.label} looks into the globals of another function")
        for thing in filter(_reaches_outside, node.toolchain_names):
            text = f"{node.label} uses {origins.label(thing)}, whose result can differ from one process to the next"
            self._refuse(node.label, text)

    def _refuse(self, culprit: str, text: str) -> None:
        self.untracked[UntrackedInput(culprit, text)] = None


def _needs_an_instance(owner: object, name: str) -> bool:
    """True of a class's methods and properties."""
    member = vars(owner).get(name) if isinstance(owner, type) else None
    is_method = type(member) is FunctionType and member.__code__.co_varnames[:1] == ("self",)
    return is_method or hasattr(type(member), "__set__")


def _reaches_outside(thing: object) -> bool:
    """Whether a function, class or module of Python's, NumPy's or Numba's may do more than compute."""
    home, name = origins.home(thing) or "", getattr(thing, "__name__", "")
    root = home.partition(".")[0]
    if name in _READING or home.startswith("numpy.random") or (home == "sys" and name.startswith("get")):
        return True
    return root not in origins.TOOLCHAIN and root.strip("_") not in _COMPUTING
