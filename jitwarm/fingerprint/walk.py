"""The facts about a Python function, class or module that can shape machine code."""

from __future__ import annotations

import enum
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any, cast

from jitwarm.core import faults, origins
from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node
from jitwarm.fingerprint.bytecode import Chain, Reads, nested_code, reads
from jitwarm.fingerprint.values import Values

_ABSENT: Any = type("Absent", (), {})()
_ADDRESSES = frozenset({"ctypes", "data", "address", "__array_interface__"})
_MAKES_UP_NAMES = frozenset({"getattr", "attrgetter", "methodcaller", "__dict__", "dir", "vars"})
_READS_ANNOTATIONS = frozenset({"__annotations__", "annotation", "get_annotations", "get_type_hints"})
# Python's own bookkeeping: places, documentation and caches.
_BOOKKEEPING = frozenset(
    """__annotate_func__ __annotations__ __annotations_cache__ __builtins__ __cached__ __dataclass_fields__
    __dataclass_params__ __dict__ __doc__ __file__ __firstlineno__ __loader__ __module__ __name__ __orig_bases__
    __package__ __parameters__ __path__ __repr__ __slotnames__ __spec__ __static_attributes__ __warningregistry__
    __weakref__ _abc_impl""".split()  # noqa: SIM905
)


class Fingerprints(Values):
    """Reads each object once. Make a new one whenever the program may have run in between."""

    def __init__(self) -> None:
        super().__init__()
        self._nodes: dict[tuple[int, bool | str], Node] = {}

    def graph(self, *roots: Node) -> Graph:
        try:
            return Graph(self).extended(roots)
        except RecursionError:
            raise Unstorable("it reads a value that is nested too deeply") from None

    def node(self, subject: Any, at_compile_time: bool) -> Node:
        node = self._nodes.get((id(subject), at_compile_time))
        if node is None:
            node = Node(subject, at_compile_time)
            node.label = origins.label(subject)
            self.fill(node)
            self._nodes[id(subject), at_compile_time] = self.sealed(node)
        return node

    def sealed(self, node: Node) -> Node:
        node.digest = digest(node.label, node.runs_at_compile_time, node.facts)
        return node

    def fact(self, node: Node, name: str, value: Any, at_compile_time: bool) -> None:
        try:
            node.facts[name] = "not defined" if value is _ABSENT else self.text(value, node, at_compile_time)
        except Unstorable as error:
            raise Unstorable(f"{name} of {node.label}: {error}") from None

    def fill(self, node: Node) -> None:
        subject = node.subject
        if isinstance(subject, FunctionType):
            self.function(node, subject)
        elif isinstance(subject, ModuleType):
            self._module(node, subject)
        elif isinstance(subject, type):
            self._class(node, subject)
        elif node.runs_at_compile_time:
            self._native(node, subject)

    def function(self, node: Node, function: FunctionType, values: Mapping[str, Any] | None = None) -> None:
        """Add a function's facts to `node`. `values` holds globals and cells that the compiler has read already."""
        found, versioned = reads(function.__code__), origins.is_toolchain(function)
        at_compile_time = node.runs_at_compile_time
        node.function, node.facts["code"] = function, found.digest
        if function.__defaults__ or function.__kwdefaults__:
            self.fact(node, "defaults", (function.__defaults__, function.__kwdefaults__), at_compile_time)
        cells = dict(zip(function.__code__.co_freevars, map(_contents, function.__closure__ or ()), strict=True))
        cells.update({name: value for name, value in (values or {}).items() if name in cells})
        for chain in found.cells:
            self._read(node, "closure variable", chain, cells[chain[0]], at_compile_time)
        if versioned:
            return
        node.names |= found.names
        if "__wrapped__" in vars(function) or "__signature__" in vars(function):
            parameters = inspect.signature(function).parameters.values()
            self.fact(
                node,
                "parameters",
                [(p.name, p.kind.value, p.default) for p in parameters if p.default is not p.empty],
                at_compile_time,
            )
            node.facts["parameter names"] = " ".join(p.name for p in parameters)
        scopes = values or {}, function.__globals__, cast("Any", function).__builtins__
        for chain in (*found.globals, *(_generated_reads(node, found, function) if at_compile_time else ())):
            value = next((scope[chain[0]] for scope in scopes if chain[0] in scope), _ABSENT)
            self._read(node, "global", chain, value, at_compile_time)
        if at_compile_time:
            node.open = True
            node.probing |= not _MAKES_UP_NAMES.isdisjoint(found.names)
            for name, value in vars(function).items():
                self.fact(node, f"attribute {name}", value, True)
            for module, level in found.imports:
                self._import(node, function, module, level)

    def lines(self, node: Node, function: FunctionType) -> None:
        """For code with debug information, which holds its line numbers and the name of its file."""
        tables = [list(code.co_lines()) for code in nested_code(function.__code__)]
        node.facts["line numbers"] = "#" + digest(os.path.basename(function.__code__.co_filename), tables)

    def _read(self, node: Node, scope: str, chain: Chain, value: Any, at_compile_time: bool) -> None:
        used = 1
        while used < len(chain) and isinstance(value, ModuleType):
            late = f"{value.__name__}.{chain[used]}" in origins.late_modules
            value = "a module of the compiler" if late else _attribute(value, chain[used])
            used += 1
        name = f"{scope} {'.'.join(chain[:used])}"
        if (
            at_compile_time
            and not isinstance(value, type)
            and not _ADDRESSES.isdisjoint(chain[used:])
            and _has_address(value)
        ):
            raise Unstorable(f"{name} of {node.label}: its address is read")
        if name not in node.facts:
            self.fact(node, name, value, at_compile_time)
        if not at_compile_time and used < len(chain) and isinstance(value, type):
            attribute = inspect.getattr_static(value, chain[used], _ABSENT)
            if not hasattr(type(attribute), "__get__"):
                self.fact(node, f"{name}.{chain[used]}", attribute, at_compile_time)

    def _import(self, node: Node, function: FunctionType, name: str, level: int) -> None:
        """An import inside a function that runs during the compile."""
        try:
            name = importlib.util.resolve_name("." * level + name, function.__globals__.get("__package__"))
            if origins.is_toolchain_module(name) and origins.sees_outside(name):
                raise Unstorable(f"{node.label} imports {name}, whose results can differ from one process to the next")
            module = importlib.import_module(name)
            if not origins.is_toolchain_module(name):
                __import__(name, fromlist=sorted(filter(str.isidentifier, reads(function.__code__).names)))
        except ImportError:
            node.facts[f"import {name}"] = "not installed"
            return
        for part in {name: module, name.partition(".")[0]: sys.modules[name.partition(".")[0]]}.values():
            node.facts[f"import {part.__name__}"] = node.refer(part, not origins.is_toolchain(part), "installed")

    def _module(self, node: Node, module: ModuleType) -> None:
        node.label = origins.module_name(module.__name__)
        if node.runs_at_compile_time and origins.is_toolchain(module) and origins.sees_outside(module.__name__):
            raise Unstorable(f"module {node.label} is used, whose results can differ from one process to the next")
        node.open = True

    def _class(self, node: Node, cls: type) -> None:
        self.fact(node, "bases", cls.__bases__, node.runs_at_compile_time)
        if issubclass(cls, enum.Enum):
            self.fact(
                node,
                "members",
                {name: member.value for name, member in cls.__members__.items()},
                node.runs_at_compile_time,
            )
        elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
            self.fact(
                node, "fields", (cls._fields, getattr(cls.__new__, "__defaults__", None)), node.runs_at_compile_time
            )
        node.open = True
        if node.runs_at_compile_time:
            self.fact(node, "metaclass", type(cls), True)
            if issubclass(cls, enum.Enum):
                self.fact(node, "members' attributes", list(map(_enum_attributes, cls.__members__.values())), True)
            node.names |= {"_numba_type_"}

    def _native(self, node: Node, function: Any) -> None:
        """A function of an extension module, which Python may call during the compile."""
        root = sys.modules.get((origins.home(function) or "").partition(".")[0])
        file = getattr(sys.modules.get(origins.home(function) or ""), "__file__", None)
        if isinstance(version := getattr(root, "__version__", None), str) and "-packages" in (file or "-packages"):
            node.facts["version"] = version
        else:
            raise Unstorable(f"{node.label} is machine code from a library that has no installed version")

    def reads_whole(self, cls: type) -> bool:
        """Whether the compiler itself calls the methods of this class, so that no code of the user's names them."""
        return False

    def members(self, node: Node, names: set[str], probing: bool) -> Iterator[Node]:
        owner = node.subject
        if isinstance(owner, type) and not node.runs_at_compile_time:
            if "instance_class" in names:  # the way from the type of an enum or a named tuple to its class
                yield self.node(owner, True)
            return
        if isinstance(owner, type | ModuleType):
            yield from self._attributes(node, None if probing and node.runs_at_compile_time else names)
        if isinstance(owner, type | FunctionType) and not origins.is_toolchain(owner):
            as_dataclass = "__dataclass_fields__" in vars(owner) and (
                "fields" in names or "__dataclass_fields__" in names
            )
            if as_dataclass or not _READS_ANNOTATIONS.isdisjoint(names):
                yield self.member(node, "__annotations__", _attribute(owner, "__annotations__"), True)
            if isinstance(owner, type) and "__subclasses__" in names:
                yield self.member(node, "__subclasses__", type.__subclasses__(owner), True)

    def member(self, node: Node, name: str, value: Any, at_compile_time: bool) -> Node:
        key = id(node.subject), f"{at_compile_time} {name}"
        if key not in self._nodes:
            member = Node((node.subject, name), at_compile_time)
            member.label = node.label
            self.fact(member, f"attribute {name}", value, at_compile_time)
            self._nodes[key] = self.sealed(member)
        return self._nodes[key]

    def _attributes(self, node: Node, names: set[str] | None) -> Iterator[Node]:
        owner = node.subject
        present = dict(vars(owner))
        if isinstance(owner, type):
            data_only = issubclass(owner, enum.Enum | tuple)
            chosen = [
                name
                for name in present
                if names is None or name in names or self.reads_whole(owner) or (name[:2] == "__" and not data_only)
            ]
        elif origins.is_toolchain(owner):
            # Only their settings can differ, such as `numba.config.NUMBA_NUM_THREADS`.
            chosen = [name for name in names or present if type(present.get(name)) in (bool, int, float, str)]
        else:
            if "__getattr__" in present:
                present.update({name: _attribute(owner, name) for name in names or () if name.isidentifier()})
            chosen = [name for name in present if names is None or name in names]
        for name in sorted(set(chosen) - _BOOKKEEPING):
            yield self.member(node, name, present[name], node.runs_at_compile_time)


def _enum_attributes(member: enum.Enum) -> dict[str, Any]:
    """Python keeps its own under names that begin and end with an underscore."""
    return {name: value for name, value in vars(member).items() if not name[0] == name[-1] == "_"}


def _generated_reads(node: Node, found: Reads, function: FunctionType) -> list[Chain]:
    """The globals that source text could name, in a function that runs `exec`."""
    if not any(chain[0] == "exec" for chain in found.globals):
        return []
    words = {word for text in found.strings for word in re.findall(r"[^\W\d]\w*", text)}
    if not words.isdisjoint(("import", "open", "globals", "eval", "__import__")):
        raise Unstorable(f"{node.label} runs generated code that may read anything")
    node.names |= words
    return [(word,) for word in sorted(words & function.__globals__.keys() - _BOOKKEEPING)]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _attribute(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except Exception as error:
        faults.expected(error)
        return _ABSENT


def _has_address(value: Any) -> bool:
    return hasattr(type(value), "ctypes") or hasattr(type(value), "__array_interface__")
