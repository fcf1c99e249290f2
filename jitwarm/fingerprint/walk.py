"""The facts about a Python function, class or module that can shape machine code.

A function that Numba compiles is read whole, with all the globals that it names. A function that Python runs during a
compile, such as an intrinsic, is read without its globals: a load runs the function again, or else `proof` adds them.
"""

from __future__ import annotations

import enum
import functools
import inspect
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitwarm.core import faults, origins
from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node, UntrackedInput
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import instances, live_reads
from jitwarm.fingerprint.bytecode import Chain, nested_code, reads
from jitwarm.fingerprint.values import READ_ONLY, CachedFunction, Values

ABSENT: Any = type("Absent", (), {})()

_MAKES_UP_NAMES = frozenset(
    """__dict__ __getattribute__ attrgetter dir getattr getattr_static getmembers getmembers_static methodcaller
    vars""".split()  # noqa: SIM905
)
_FORMATS = frozenset({"format", "format_map"})
_READS_ANNOTATIONS = frozenset({"__annotations__", "annotation", "get_annotations", "get_type_hints"})
# Numba runs these on an enum's member or a named tuple, to lower it or to prune a branch.
_RUN_ON_CONSTANTS = "value", "__bool__", "__len__", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"
# Python's own bookkeeping: places, documentation and caches.
_BOOKKEEPING = frozenset(
    """__annotate_func__ __annotations__ __annotations_cache__ __builtins__ __cached__ __dataclass_fields__
    __dataclass_params__ __dict__ __doc__ __file__ __firstlineno__ __loader__ __module__ __name__ __orig_bases__
    __package__ __parameters__ __path__ __repr__ __slotnames__ __spec__ __static_attributes__ __warningregistry__
    __weakref__ _abc_impl""".split()  # noqa: SIM905
)


class _Walked(Part):
    def __init__(self) -> None:
        # By a function's label and digest, so that an error from stored code can name the current file and line.
        self.code: weakref.WeakValueDictionary[tuple[str, str], CodeType] = weakref.WeakValueDictionary()


code_by_name = process.add(_Walked()).code


class Walker(Values):
    """Reads each object once. Make a new walker whenever the program may have run in between."""

    def __init__(self) -> None:
        super().__init__()
        self._nodes: dict[tuple[int, bool | str], Node] = {}

    def graph(self, *roots: Node) -> Graph:
        return Graph(self).extended(roots)

    def node(self, subject: object, at_compile_time: bool) -> Node:
        node = self._nodes.get((id(subject), at_compile_time))
        if node is None:
            node = Node(subject, at_compile_time)
            node.label = origins.label(type(subject) if instances.intercepts_attributes(type(subject)) else subject)
            self.fill(node)
            self._nodes[id(subject), at_compile_time] = self.sealed(node)
        return node

    def sealed(self, node: Node) -> Node:
        node.spelled.clear()
        node.digest = digest(node.label, node.runs_at_compile_time, node.facts)
        return node

    def fact(self, node: Node, name: str, value: object, at_compile_time: bool) -> None:
        known = len(node.untracked)
        try:
            node.facts[name] = "not defined" if value is ABSENT else self.text(value, node, at_compile_time)
        except RecursionError:
            node.facts[name] = node.cannot_track("it is nested too deeply")
        except Unstorable as error:
            raise Unstorable(f"{name} of {node.label}: {error}") from None
        node.untracked[known:] = [
            UntrackedInput(node.label, f"{name} of {node.label}: {each.text}") for each in node.untracked[known:]
        ]

    def fill(self, node: Node) -> None:
        subject, kind = node.subject, type(node.subject)
        if kind is FunctionType and subject.__globals__ is vars(functools) and "registry" in vars(subject):
            # `singledispatch`, without the cache in its cells, which a compile fills.
            self.fact(node, "implementations", subject.registry, node.runs_at_compile_time)
        elif kind is FunctionType:
            self.function(node, subject)
        elif kind is CachedFunction:
            self.fact(node, "function", subject.__wrapped__, node.runs_at_compile_time)
        elif issubclass(kind, ModuleType):
            self._module(node, subject)
        elif issubclass(kind, type):
            self._class(node, subject)
        elif node.runs_at_compile_time:
            node.cannot_track(f"{node.label} is machine code, which may read anything")

    # Functions

    def function(
        self,
        node: Node,
        function: FunctionType,
        frozen: Mapping[str, object] | None = None,
        *,
        object_mode: bool = False,
    ) -> None:
        """Add a function's facts to `node`. `frozen` has the globals and cells that the compiler read earlier."""
        found, at_compile_time = reads(function.__code__), node.runs_at_compile_time
        node.function, node.facts["code"] = function, found.digest
        if found.set_orders:
            node.facts["order of its sets"] = found.set_orders
        if function.__defaults__ or function.__kwdefaults__:
            self.fact(node, "defaults", (function.__defaults__, function.__kwdefaults__), at_compile_time)
        cells = dict(zip(function.__code__.co_freevars, map(cell_contents, function.__closure__ or ()), strict=True))
        live = () if at_compile_time else live_reads.of(function, everything=object_mode)
        for chain in found.cells:
            if chain in live and not live_reads.is_constant(value := cells[chain[0]]):  # the entry names the cell
                first = next(name for name, each in cells.items() if each is value)
                node.facts[f"closure variable {chain[0]}"] = f"whatever is in {first}"
            elif frozen is None or chain[0] in frozen:
                self._read(node, "closure variable", chain, (cells if frozen is None else frozen)[chain[0]])
        if origins.is_toolchain(function):
            return
        code_by_name[origins.label(function), found.digest] = function.__code__
        if "__wrapped__" in vars(function) or "__signature__" in vars(function):
            self.parameters(node, function)
        if at_compile_time or node.has_own_pipeline:  # a pass is handed the function
            for name, value in vars(function).items():
                self.fact(node, f"attribute {name}", value, True)
        if at_compile_time:
            node.open = True
        elif frozen is not None:
            self.globals(node, frozen, [chain for chain in found.globals if chain[0] in frozen], found.names)
        else:
            namespace = function.__globals__
            chains = [c for c in found.globals if c not in live or live_reads.is_inspected(namespace.get(c[0]))]
            self.globals(node, namespace, chains, found.names)

    def parameters(self, node: Node, function: Callable[..., object]) -> None:
        """Add the parameters as `inspect` gives them, which is how Numba matches arguments to parameters."""
        try:
            found = inspect.signature(function).parameters.values()
        except ValueError as error:  # the function wraps a built-in function, which may have no signature
            faults.expected(error)
            return
        parameters = [(each.name, each.kind.value, each.default) for each in found]
        self.fact(node, "parameters", parameters, node.runs_at_compile_time)

    def globals(
        self, node: Node, namespace: Mapping[str, object], chains: Iterable[Chain], names: frozenset[str]
    ) -> None:
        """Add the globals that some code reads. `names` has every attribute that this code could be asking for."""
        node.names |= names
        node.computes_names |= node.runs_at_compile_time and not _MAKES_UP_NAMES.isdisjoint(names)
        for chain in chains:
            self._read(node, "global", chain, global_value(namespace, chain[0]))
        if node.runs_at_compile_time and not _FORMATS.isdisjoint(names):  # as in "{0.gain}", a constant or a global
            fields = (
                field for text in (*names, *node.facts.values()) for field in re.findall(r"\{\w*[.[][^{}]*", text)
            )
            node.names |= {name for field in fields for name in re.findall(r"\.(\w+)", field)}

    def lines(self, node: Node, function: FunctionType) -> None:
        """For code with debug information, which holds its line numbers and the name of its file."""
        tables = [list(code.co_lines()) for code in nested_code(function.__code__)]
        node.facts["line numbers"] = "#" + digest(os.path.basename(function.__code__.co_filename), tables)

    def _read(self, node: Node, scope: str, chain: Chain, value: Any) -> None:
        used = 1
        while used < len(chain) and issubclass(type(value), ModuleType):
            if makes_up_attributes(value):  # a lazy module's contents depend on what has been asked of it
                node.lazy_reads.append((value, chain[used:]))
                break
            node.attributes.add((id(value), chain[used]))
            is_lazy = f"{origins.home(value)}.{chain[used]}" in origins.lazy_modules
            value = "a module of the compiler" if is_lazy else getattr(value, chain[used], ABSENT)
            used += 1
        name = f"{scope} {'.'.join(chain[:used])}"
        if name not in node.facts:
            node.values_read += [] if node.runs_at_compile_time else [value]
            self.fact(node, name, value, node.runs_at_compile_time)
            if used == 1 and type(value) is np.ndarray and not node.runs_at_compile_time:
                node.facts[name] = node.facts[name].replace(READ_ONLY, "")  # Numba treats a global array as read-only
        if not node.runs_at_compile_time and used < len(chain) and _may_hold_constants(value):
            # Some of Numba's rewrites read such an attribute as a constant, as in `raise Error(Limits.message)`.
            attribute = inspect.getattr_static(value, chain[used], ABSENT)
            is_constant = issubclass(type(value), type) or type(attribute) is str or origins.is_numbas_object(attribute)
            if is_constant and not hasattr(type(attribute), "__get__"):
                self.fact(node, f"{name}.{chain[used]}", attribute, False)

    # Modules and classes

    def _module(self, node: Node, module: ModuleType) -> None:
        node.label = origins.module_name(origins.home(module))
        node.open = node.runs_at_compile_time or not makes_up_attributes(module)
        if node.runs_at_compile_time and origins.is_toolchain(module):
            node.toolchain_names.append(module)

    def _class(self, node: Node, cls: type) -> None:
        at_compile_time = node.runs_at_compile_time
        self.fact(node, "bases", cls.__bases__, at_compile_time)
        if issubclass(cls, enum.Enum):
            self.fact(node, "members", {name: each._value_ for name, each in cls.__members__.items()}, at_compile_time)
        elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
            self.fact(node, "fields", cls._fields, at_compile_time)
            self.parameters(node, cls)
        if issubclass(cls, enum.Enum | tuple) and not at_compile_time:
            node.needs_proof = True
            self.fact(node, "methods", {name: vars(cls)[name] for name in _RUN_ON_CONSTANTS if name in vars(cls)}, True)
        node.open = True
        if at_compile_time:
            self.fact(node, "metaclass", type(cls), True)
            if issubclass(cls, enum.Enum):
                self.fact(node, "members' attributes", list(map(_enum_attributes, cls.__members__.values())), True)
            node.names |= {"_numba_type_"}  # Numba reads this attribute

    # The attributes of open nodes, as far as some code names them

    def is_called_by_the_compiler(self, cls: type, name: str) -> bool:
        """Whether Numba itself may use this attribute of a class, so that no code of the program's has to name it."""
        return False

    def members(self, node: Node, names: set[str], computes_names: bool) -> Iterator[Node]:
        owner = node.subject
        is_class = issubclass(type(owner), type)
        if is_class and not node.runs_at_compile_time:
            if "instance_class" in names:  # `.instance_class` leads from an enum's or a named tuple's type to its class
                yield self.node(owner, True)
            return
        wanted = None if computes_names and node.runs_at_compile_time else names
        if is_class:
            yield from self._class_attributes(node, wanted)
        elif issubclass(type(owner), ModuleType):
            yield from self._module_attributes(node, wanted)
        if (is_class or type(owner) is FunctionType) and not origins.is_toolchain(owner):
            as_dataclass = "__dataclass_fields__" in vars(owner) and {"fields", "__dataclass_fields__"} & names
            if as_dataclass or not _READS_ANNOTATIONS.isdisjoint(names):
                yield self.member(node, "__annotations__", getattr(owner, "__annotations__", ABSENT), True)
            if "__doc__" in names:
                yield self.member(node, "__doc__", owner.__doc__, True)
            if "__name__" in names and not owner.__qualname__.endswith(owner.__name__):
                yield self.member(node, "__name__", owner.__name__, True)
            if is_class and "__subclasses__" in names:
                yield self.member(node, "__subclasses__", type.__subclasses__(owner), True)

    def member(self, node: Node, name: str, value: object, at_compile_time: bool) -> Node:
        key = id(node.subject), f"{at_compile_time} {name}"
        if key not in self._nodes:
            member = Node((node.subject, name), at_compile_time)
            member.label = node.label
            self.fact(member, f"attribute {name}", value, at_compile_time)
            self._nodes[key] = self.sealed(member)
        return self._nodes[key]

    def _class_attributes(self, node: Node, names: set[str] | None) -> Iterator[Node]:
        cls = node.subject
        data_only = issubclass(cls, enum.Enum | tuple)
        for name, value in sorted(vars(cls).items(), key=lambda item: item[0]):
            by_compiler = self.is_called_by_the_compiler(cls, name)
            named = names is None or name in names or (name[:2] == "__" and not data_only)
            if (named or by_compiler) and name not in _BOOKKEEPING:
                member = self.member(node, name, value, True)
                member.needs_proof = by_compiler
                yield member

    def _module_attributes(self, node: Node, names: set[str] | None) -> Iterator[Node]:
        present = origins.namespace(node.subject)
        chosen = present.keys() if names is None else present.keys() & names
        if origins.is_toolchain(node.subject):  # only their settings can differ, such as `config.NUMBA_NUM_THREADS`
            chosen = {name for name in chosen if type(present[name]) in (bool, int, float, str)}
        for name in sorted(chosen - _BOOKKEEPING):
            yield self.member(node, name, present[name], node.runs_at_compile_time)


def global_value(namespace: Mapping[str, Any], name: str) -> object:
    """As Python looks a name up, with the built-ins behind the globals."""
    builtins = namespace.get("__builtins__", sys.modules["builtins"])
    return namespace.get(name, (vars(builtins) if isinstance(builtins, ModuleType) else builtins).get(name, ABSENT))


def makes_up_attributes(module: ModuleType) -> bool:
    """Whether asking this module for an attribute could run the program's code, as a lazy package does."""
    has_hook = "__getattr__" in origins.namespace(module) or type(module) is not ModuleType
    return has_hook and not origins.is_toolchain(module)


def cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # it is still empty
        return ABSENT


def _may_hold_constants(value: object) -> bool:
    """Whether `value` is a class, or an object that is little more than its attributes."""
    kind = type(value)
    return issubclass(kind, type) or (
        bool(kind.__dictoffset__)
        and not issubclass(kind, ModuleType | FunctionType)
        and not origins.is_numbas_object(value)
    )


def _enum_attributes(member: enum.Enum) -> dict[str, object]:
    """The member's attributes, less Python's own, whose names begin and end with an underscore."""
    return {name: value for name, value in vars(member).items() if not name[0] == name[-1] == "_"}
