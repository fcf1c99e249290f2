"""Text for a Python value that is equal only for values from which the compiler makes the same code.

None of the program's code runs here: no `__getstate__`, `__getattr__` or property. State that only such code could read
is an untracked input. It keeps code out of the store if a compiled function, or code under a `Proof`, holds the value.
"""

from __future__ import annotations

import copyreg
import enum
import functools
import hashlib
import itertools
import logging
import os
import sys
import threading
import weakref
from collections.abc import Collection, Iterable, Iterator
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any

import numpy as np

from jitwarm.core import addresses, faults, origins
from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Node
from jitwarm.core.patches import swapped
from jitwarm.fingerprint import instances
from jitwarm.fingerprint.bytecode import number_text, reads

if TYPE_CHECKING:
    from numpy.typing import NDArray

CachedFunction = functools._lru_cache_wrapper

_PLAIN = (type(None), bool, str, bytes, range, type(...), type(NotImplemented))
_STATELESS = type(threading.Lock()), type(threading.RLock()), GetSetDescriptorType, MemberDescriptorType
_LOGGER_STATE = frozenset({"level", "disabled", "handlers", "hasHandlers", "isEnabledFor", "getEffectiveLevel"})
READ_ONLY = " read-only"
_LONGEST_REPEATED = 200  # characters
# Numba copies an array up to this size into the code, and holds any other by address.
_LARGEST_COPIED_ARRAY = 10**6


class Values:
    """Writes values as text. Functions, classes, modules and objects held by address become children of the node."""

    def __init__(self) -> None:
        self._array_digests: dict[int, tuple[object, str]] = {}
        self._depth = 0
        self._sorting = False  # the texts serve only to put a set in order

    def special(self, value: object, node: Node, at_compile_time: bool) -> str | None:
        """Text for the compiler's own kinds of value."""
        return None

    def can_be_typed(self, kind: type) -> bool:
        """Whether compiled code could use an instance of this class."""
        return True

    def text(self, value: Any, node: Node, at_compile_time: bool) -> str:
        kind = type(value)
        if kind is FunctionType and "jitwarm_stands_in_for" in vars(value):  # `warnings.warn`, during a compile
            return self.text(value.jitwarm_stands_in_for, node, at_compile_time)
        if kind in _PLAIN:
            return repr(value)
        if kind is int:
            if address := addresses.of_code(value):
                return node.refer(address, False, "the address of a function")
            return repr(value) if value.bit_length() < 200 else hex(value)
        if kind is float or kind is complex:
            return number_text(value)
        if (key := (id(value), at_compile_time)) in node.spelled:
            return node.spelled[key][1]
        node.spelled[key], first_child = (value, f"<enclosing {self._depth}>"), len(node.children)
        self._depth += 1
        try:
            text = self._compound(value, node, at_compile_time)
        finally:
            self._depth -= 1
            del node.spelled[key]
        if len(text) > _LONGEST_REPEATED:  # a long text is made only once, which keeps the walk linear in any graph
            place = f" from child {first_child}" if len(node.children) > first_child else ""
            cycle = f" <enclosing cycle {len(node.spelled)}>" if "<enclosing" in text else ""
            node.spelled[key] = value, (text := f"#{digest(text)}{place}{cycle}")
        return text

    def _each(self, values: Iterable[object], node: Node, at_compile_time: bool) -> str:
        return ", ".join([self.text(value, node, at_compile_time) for value in values])

    def _compound(self, value: Any, node: Node, at_compile_time: bool) -> str:
        kind = type(value)
        if kind is tuple:
            return f"({self._each(value, node, at_compile_time)})"
        if kind is list:
            return f"[{self._each(value, node, at_compile_time)}]"
        if value is sys.modules:
            return (
                node.cannot_track("it depends on what the process has imported") if at_compile_time else "sys.modules"
            )
        if kind is dict or kind is MappingProxyType:
            return f"{{{self._each(list(value.items()), node, at_compile_time)}}}"
        if kind is set or kind is frozenset:
            return f"{kind.__name__}({self._each(self._in_order(value, at_compile_time), node, at_compile_time)})"
        if kind is np.ndarray:
            return self._array(value, node, at_compile_time)
        if issubclass(kind, np.ndarray) and not at_compile_time and not node.has_own_pipeline:
            return f"{self._by_type(value, node)} {self._array(value, node, at_compile_time)}"
        if issubclass(kind, ModuleType):
            return node.refer(value, at_compile_time, f"module {origins.module_name(origins.home(value))}")
        if (text := self.special(value, node, at_compile_time)) is not None:
            return text
        if issubclass(kind, type | FunctionType | BuiltinFunctionType | np.ufunc):
            return self._named(value, node, at_compile_time)
        if not issubclass(kind, tuple | enum.Enum) and not origins.is_toolchain(kind):
            return self._users_object(value, node, at_compile_time)
        return self._known_object(value, node, at_compile_time)

    def _in_order(self, items: Collection[object], at_compile_time: bool) -> list[object]:
        if self._sorting or all(type(item) is int for item in items):  # a set of ints has one order in any process
            return list(items)
        with swapped(self, "_sorting", True):
            return sorted(items, key=lambda item: self.text(item, Node(None, at_compile_time), at_compile_time))

    def _by_type(self, value: object, node: Node) -> str:
        """For a value whose Numba type only `typeof` can tell. A load calls `typeof` again."""
        node.typed_by_program.append(value)
        return node.refer(value, False, origins.label(type(value)))

    def _named(self, value: object, node: Node, at_compile_time: bool) -> str:
        name = origins.label(value)
        if not at_compile_time and type(value) is FunctionType and "_numba_type_" in vars(value):
            self._by_type(value, node)
        if not origins.is_toolchain(value):
            return node.refer(value, at_compile_time, name)
        node.toolchain_names += [value] * at_compile_time
        if isinstance(value, FunctionType) and (value.__closure__ or "<" in value.__qualname__):
            return node.refer(value, at_compile_time, name)
        if isinstance(value, type) and ("<" in value.__qualname__ or hasattr(value, "_fields")):
            return node.refer(value, at_compile_time, name)
        owner = value.__self__ if isinstance(value, BuiltinFunctionType) else None
        if isinstance(owner, ModuleType | None) or is_hidden_generator(owner):
            return name
        return f"{name} of {self.text(owner, node, at_compile_time)}"

    def _known_object(self, value: object, node: Node, at_compile_time: bool) -> str:
        """An instance of one of Python's, NumPy's or Numba's classes, or a tuple or enum of the program's."""
        spell = functools.partial(self.text, node=node, at_compile_time=at_compile_time)
        kind = type(value)
        if isinstance(value, np.dtype):
            text = repr(value) if value.fields or value.subdtype else f"dtype({value.str})"
            return f"{text} {spell(value.metadata)}" if at_compile_time and value.metadata else text
        if isinstance(value, np.int64 | np.uint64) and addresses.of_code(int(value)):
            raise Unstorable("it is a function's address; keep that as a plain int")
        if isinstance(value, np.generic):
            exact = "" if value.dtype.kind in "biu" else f" {b''.join(_contents(np.asarray(value))).hex()}"
            return f"{kind.__name__}({value}) {spell(value.dtype)}{exact}"
        if isinstance(value, enum.Enum):
            return f"{spell(kind)}.{value._name_} = {spell(value._value_)}"
        if isinstance(value, tuple):
            attributes = instances.attributes(value)
            items = self._each(tuple.__iter__(value), node, at_compile_time)
            return f"{spell(kind)}({items}){spell(attributes) if attributes else ''}"
        if isinstance(value, MethodType):
            if is_hidden_generator(value.__self__):
                return self._named(value, node, at_compile_time)
            return f"{spell(value.__func__)} of {spell(value.__self__)}"
        if isinstance(value, CodeType):
            return reads(value).digest
        if isinstance(value, weakref.ref):
            return f"weak {spell(value())}"
        if isinstance(value, property):
            return f"property{spell((value.fget, value.fset))}"
        if isinstance(value, functools.cached_property):
            return f"cached {spell(value.func)}"
        if isinstance(value, staticmethod | classmethod):
            return f"{kind.__name__} {spell(value.__func__)}"
        if isinstance(value, CachedFunction):
            return node.refer(value, at_compile_time, origins.label(value))
        if callable(value) and origins.is_toolchain(value) and is_global(value):
            return self._named(value, node, at_compile_time)
        return self._library_state(value, node, at_compile_time)

    def _library_state(self, value: Any, node: Node, at_compile_time: bool) -> str:
        kind = type(value)
        if isinstance(value, _STATELESS) or kind.__name__ in ("_tuplegetter", "_abc_data"):
            return kind.__name__
        if not self._is_read(kind, node, at_compile_time) and not kind.__module__.startswith("numba"):
            return origins.label(kind)
        if not at_compile_time and kind.__module__.startswith("numpy.random"):  # compiled code cannot hold one
            return origins.label(kind)
        if isinstance(value, logging.Logger):  # most code only writes to a logger
            return node.cannot_track("it asks a logger for its state") if _LOGGER_STATE & node.names else "a logger"
        if value is os.environ:
            return node.cannot_track("it reads the environment")
        if any(value is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            return "a standard output"
        if kind is itertools.count:
            return repr(value)
        if kind is GeneratorType:
            frame = value.gi_frame and (value.gi_frame.f_lasti, dict(value.gi_frame.f_locals))
            return f"{node.cannot_track('it is a generator')} at {self.text(frame, node, True)}"
        node.toolchain_names += [kind] * at_compile_time
        try:
            reducer = copyreg.dispatch_table.get(kind)
            parts = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            faults.expected(error)
            return node.cannot_track(f"the state of a {kind.__qualname__} cannot be read")
        if isinstance(parts, str):
            return f"{kind.__qualname__} {parts}"
        _, *state = (list(part) if isinstance(part, Iterator) else part for part in parts)
        if kind.__module__.startswith("llvmlite."):
            state = [_without_cached_text(part) for part in state]
        return f"{origins.label(kind)}<{self._each(state, node, True)}>"

    def _users_object(self, value: object, node: Node, at_compile_time: bool) -> str:
        kind = type(value)
        if self._sorting:
            plain = [each for each in instances.attributes(value).values() if type(each) in (*_PLAIN, int, float)]
            return f"{origins.label(kind)} {plain}"
        label = origins.label(kind) if at_compile_time else self._by_type(value, node)
        if not self._is_read(kind, node, at_compile_time) and "_numba_type_" not in instances.attributes(value):
            return label
        if issubclass(kind, logging.Logger):
            return self._library_state(value, node, at_compile_time)
        if (state := instances.state(value)) is None:
            return node.cannot_track(f"the state of a {kind.__qualname__} cannot be read")
        node.cached_properties += [(value, name) for name in instances.cached_properties(kind)]
        node.refer(value, False, "")  # so that an entry can name the object, as when code holds it by its `id`
        return f"{self.text(kind, node, True)}<{self._each(state, node, True)}>"

    def _is_read(self, kind: type, node: Node, at_compile_time: bool) -> bool:
        """Whether a compile reads such a value. If Numba cannot type it, only object mode can use it, at each call."""
        return at_compile_time or node.has_own_pipeline or self.can_be_typed(kind)

    def _array(self, array: NDArray[np.generic], node: Node, at_compile_time: bool) -> str:
        dtype = self.text(array.dtype, node, at_compile_time)
        form = f"array of {dtype} {array.shape} {array.strides} {array.flags.aligned}"
        form += "" if array.flags.writeable else READ_ONLY
        if array.dtype.hasobject:
            return f"{form} {self.text(array.tolist(), node, at_compile_time)}"
        if not at_compile_time and (array.nbytes > _LARGEST_COPIED_ARRAY or not array.flags.forc):
            node.opaque.append(array)
            return node.refer(array, False, form)
        if at_compile_time:
            node.arrays.append(array)
            node.refer(array, False, "")  # in case the code that reads the array has Numba hold it by address
        if id(array) not in self._array_digests:
            digest = hashlib.sha256()
            for part in _contents(array):
                digest.update(part)
            self._array_digests[id(array)] = array, digest.hexdigest()[:32]
        return f"{form} {self._array_digests[id(array)][1]}"


def _without_cached_text(state: object) -> object:
    """llvmlite's types and constants keep their text once they have been printed."""
    return {name: each for name, each in state.items() if "__cached_" not in name} if type(state) is dict else state


def _contents(array: Any) -> Iterator[Any]:
    """The array's bytes, field by field, as the padding in a record holds whatever was in memory before."""
    if array.dtype.names is None:
        yield np.asarray(array).ravel("A").view(np.uint8) if array.itemsize else b""  # a copy only if it is strided
    for name in array.dtype.names or ():
        yield from _contents(array[name])


def is_hidden_generator(owner: object) -> bool:
    """Whether `owner` is the global generator behind `np.random.rand` or `random.random`. Compiled code has its own."""
    return owner is not None and any(owner is each for each in hidden_generators())


def hidden_generators() -> list[object]:
    homes = ("numpy.random.mtrand", "_rand"), ("random", "_inst")
    return [getattr(sys.modules.get(module), name, None) for module, name in homes]


def is_global(value: object) -> bool:
    """Whether `value` is found in its module under its own name. A bound method or a `partial` is not."""
    module = sys.modules.get(origins.home(value) or "")
    return getattr(module, "__dict__", {}).get(getattr(value, "__name__", "")) is value
