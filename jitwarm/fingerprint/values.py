"""Text for a Python value that is equal only for values from which the compiler makes the same code."""

from __future__ import annotations

import copyreg
import enum
import functools
import hashlib
import logging
import sys
import threading
import weakref
from collections.abc import Iterator
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from jitwarm.core import faults, origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Node
from jitwarm.fingerprint.bytecode import number_text, reads

_PLAIN = (type(None), bool, str, bytes, range, type(...), type(NotImplemented))
_STATELESS = (
    logging.Logger,
    type(threading.Lock()),
    type(threading.RLock()),
    GetSetDescriptorType,
    MemberDescriptorType,
)
# Numba copies an array up to this size into the code, and holds any other by address.
_LARGEST_COPIED_ARRAY = 10**6


class Values:
    """Spells values into a node. Functions, classes and modules become children of that node."""

    def __init__(self) -> None:
        self._arrays: dict[int, tuple[Any, str]] = {}
        self._open: list[int] = []

    def special(self, value: Any, node: Node, at_compile_time: bool) -> str | None:
        """Text for the compiler's own kinds of value."""
        return None

    def text(self, value: Any, node: Node, at_compile_time: bool) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return repr(value)
        if kind is int:
            return repr(value) if value.bit_length() < 200 else hex(value)
        if kind is float or kind is complex:
            return number_text(value)
        if id(value) in self._open:
            return f"<enclosing {self._open.index(id(value))}>"
        self._open.append(id(value))
        try:
            return self._compound(value, node, at_compile_time)
        finally:
            self._open.pop()

    def _each(self, values: Any, node: Node, at_compile_time: bool) -> str:
        return ", ".join([self.text(value, node, at_compile_time) for value in values])

    def _compound(self, value: Any, node: Node, at_compile_time: bool) -> str:
        kind = type(value)
        if kind is tuple:
            return f"({self._each(value, node, at_compile_time)})"
        if kind is list:
            return f"[{self._each(value, node, at_compile_time)}]"
        if kind is dict or kind is MappingProxyType:
            return f"{{{self._each(value.items(), node, at_compile_time)}}}"
        if kind is set or kind is frozenset:
            ordered = sorted(value, key=lambda item: self.text(item, Node(None, at_compile_time), at_compile_time))
            return f"{kind.__name__}({self._each(ordered, node, at_compile_time)})"
        if kind is np.ndarray:
            return self._array(value, node, at_compile_time)
        if (text := self.special(value, node, at_compile_time)) is not None:
            return text
        if isinstance(value, ModuleType):
            return node.refer(value, at_compile_time, f"module {origins.module_name(value.__name__)}")
        if isinstance(value, type | FunctionType | BuiltinFunctionType | np.ufunc):
            return self._named(value, node, at_compile_time)
        return self._instance(value, node, at_compile_time)

    def _named(self, value: Any, node: Node, at_compile_time: bool) -> str:
        name, home = origins.label(value), origins.home(value)
        if home is None or not origins.is_toolchain_module(home):
            return node.refer(value, at_compile_time, name)
        is_error = isinstance(value, type) and issubclass(value, BaseException)
        if at_compile_time and not is_error and origins.sees_outside(home, value.__name__):
            raise Unstorable(f"it uses {name}, whose result can differ from one process to the next")
        if isinstance(value, FunctionType) and (value.__closure__ or "<" in value.__qualname__):
            return node.refer(value, at_compile_time, name)
        if isinstance(value, type) and ("<" in value.__qualname__ or hasattr(value, "_fields")):
            return node.refer(value, at_compile_time, name)
        owner = getattr(value, "__self__", None)
        if isinstance(value, BuiltinFunctionType) and not isinstance(owner, ModuleType | None) and not is_random(owner):
            return f"{name} of {self.text(owner, node, at_compile_time)}"
        return name

    def _instance(self, value: Any, node: Node, at_compile_time: bool) -> str:
        spell = functools.partial(self.text, node=node, at_compile_time=at_compile_time)
        if isinstance(value, np.dtype):
            text = repr(value) if value.fields or value.subdtype else f"dtype({value.str})"
            return f"{text} {spell(value.metadata)}" if at_compile_time and value.metadata else text
        if isinstance(value, np.generic) and origins.is_toolchain(type(value)):
            exact = "" if value.dtype.kind in "biu" else f" {value.tobytes().hex()}"
            return f"{type(value).__name__}({value}) {spell(value.dtype)}{exact}"
        if isinstance(value, enum.Enum):
            return f"{spell(type(value))}.{value.name} = {spell(value.value)}"
        if isinstance(value, tuple) and not getattr(value, "__dict__", None):
            return f"{spell(type(value))}({self._each(value, node, at_compile_time)})"
        if isinstance(value, MethodType):
            if is_random(value.__self__):
                return origins.label(value)
            return f"{spell(value.__func__)} of {spell(value.__self__)}"
        if isinstance(value, CodeType):
            return reads(value).digest
        if isinstance(value, _STATELESS) or type(value).__name__ in ("_tuplegetter", "_abc_data"):
            return type(value).__name__
        if any(value is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            return "a standard output"
        if isinstance(value, weakref.ref):
            return f"weak {spell(value())}"
        if isinstance(value, property):
            return f"property{spell((value.fget, value.fset))}"
        if isinstance(value, functools.cached_property):
            return f"cached {spell(value.func)}"
        if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            return f"{type(value).__name__} {spell(value.__wrapped__)}"
        if callable(value) and origins.is_toolchain(value) and _is_global(value):
            return self._named(value, node, at_compile_time)
        return self.state(value, node)

    def state(self, value: Any, node: Node) -> str:
        """Any other object is what pickle would keep of it, and the code of its class."""
        kind = type(value)
        try:
            reducer = copyreg.dispatch_table.get(kind)
            parts = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            faults.expected(error)
            raise Unstorable(f"the state of a {kind.__qualname__} cannot be read") from None
        if isinstance(parts, str):
            if not origins.is_toolchain(kind):
                raise Unstorable(f"the state of a {kind.__qualname__} cannot be read")
            return f"{kind.__qualname__} {parts}"
        listed = [list(part) if isinstance(part, Iterator) else part for part in parts]
        # A class may leave attributes out of its pickle, and code can still read them.
        attributes = {} if origins.is_toolchain(kind) else getattr(value, "__dict__", {})
        return f"{self.text(kind, node, True)}<{self._each([*listed, attributes], node, True)}>"

    def _array(self, array: Any, node: Node, at_compile_time: bool) -> str:
        dtype = self.text(array.dtype, node, at_compile_time)
        form = f"array of {dtype} {array.shape} {array.strides} {array.flags.aligned}"
        if array.dtype.hasobject:
            return f"{form} {self.text(array.tolist(), node, at_compile_time)}"
        if not at_compile_time and (array.nbytes > _LARGEST_COPIED_ARRAY or not array.flags.forc):
            node.opaque.append(array)
            return form
        if at_compile_time:
            node.arrays.append(array)
        if id(array) not in self._arrays:
            self._arrays[id(array)] = array, hashlib.sha256(array.tobytes("A")).hexdigest()[:32]
        return f"{form} {self._arrays[id(array)][1]}"


def is_random(owner: object) -> bool:
    """`np.random.rand` and `random.random` are methods of a hidden generator, whose state compiled code never sees."""
    homes = ("numpy.random.mtrand", "_rand"), ("random", "_inst")
    return any(getattr(sys.modules.get(module), name, None) is owner for module, name in homes)


def _is_global(value: Any) -> bool:
    module = sys.modules.get(origins.home(value) or "")
    return getattr(module, getattr(value, "__name__", ""), None) is value
