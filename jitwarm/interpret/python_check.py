"""Decide, before any of it runs, whether jitted code and all that it calls can run as plain Python."""

from __future__ import annotations

import builtins
import enum
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import compiler, types
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitwarm.core import origins
from jitwarm.core.request import Request
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.bytecode import Chain, nested_code, reads

# Python treats a value of these types as compiled code does. That is not so for a jitclass, a StructRef or a typed
# container: Python uses those through small jitted functions, which would call themselves for ever if run as Python.
_PLAIN_TYPES = (
    *(types.Number, types.Boolean, types.NoneType, types.NPDatetime, types.NPTimedelta, types.EnumMember, types.DType),
    *(types.UnicodeType, types.StringLiteral, types.Bytes, types.CharSeq, types.UnicodeCharSeq),
    *(types.RangeType, types.SliceType, types.NumPyRandomGeneratorType),
)
_PLAIN_VALUES = (type(None), int, float, complex, str, bytes, enum.Enum, np.dtype, np.ufunc, BuiltinFunctionType)
# Numba's own names that also have a meaning in Python.
_NUMBA_NAMES = "prange pndindex literally literal_unroll objmode get_num_threads set_num_threads get_thread_id"


class _Obstacle(Exception):
    pass


class PythonCheck:
    """`obstacle` says why the request cannot run as Python, or is empty. `checked` has the ids of what it may call."""

    def __init__(self, request: Request, subject: object) -> None:
        self.checked: set[int] = set()
        self.obstacle = ""
        self._pending: list[tuple[object, str]] = [(subject, request.label)]  # each with its name for messages
        self._attributes: set[str] = set()  # all that the code reads from any value
        self._fields: set[str] = set()  # of all the structured arrays in sight
        try:
            if request.is_numbas_own:
                raise _Obstacle("it is a part of Numba")
            if not request.options().get("forceobj"):
                for numba_type in request.args:
                    self._type(numba_type)
            self._walk()
        except _Obstacle as found:
            self.obstacle = str(found)

    def _walk(self) -> None:
        extensions.index.update()
        for value, name in self._pending:
            if id(value) not in self.checked:
                self.checked.add(id(value))
                self._value(value, name)
        if field := min(self._fields & self._attributes, default=None):
            raise _Obstacle(f"it reads the field {field} as an attribute")
        added = {name for each in extensions.index.general() for name in each.asked}
        overloaded = [each for each in self._attributes if extensions.attribute_question(each) in added]
        if attribute := min(overloaded, default=None):
            raise _Obstacle(f"the attribute {attribute} exists only as an overload")

    def _type(self, numba_type: Any) -> None:
        if isinstance(numba_type, types.BaseTuple):
            for each in numba_type:
                self._type(each)
        elif type(numba_type) in (types.Array, types.NestedArray, types.List, types.Set):
            self._type(numba_type.dtype)
        elif isinstance(numba_type, types.Optional):
            self._type(numba_type.type)
        elif isinstance(numba_type, types.Record):
            self._pending.append((np.empty(0, numba_type.dtype), ""))
        elif isinstance(numba_type, types.Dispatcher):
            self._pending.append((numba_type.dispatcher, origins.label(numba_type.dispatcher)))
        elif isinstance(numba_type, types.Omitted):
            self._pending.append((numba_type.value, "a default value"))
        elif not isinstance(numba_type, _PLAIN_TYPES):
            raise _Obstacle(f"Python cannot stand in for code that handles a {type(numba_type).__name__}")

    def _value(self, value: Any, name: str) -> None:
        registrations = extensions.index.attached(value)
        if isinstance(value, tuple):
            self._pending += [(each, f"an item of {name}") for each in value]
        elif type(value) is np.ndarray or isinstance(value, np.generic):
            self._add_fields(value.dtype)
        elif type(value) is CPUDispatcher:
            self._dispatcher(value, name)
        elif isinstance(value, DUFunc | GUFunc):
            if not value._frozen:
                self._function((value.gufunc_builder if isinstance(value, GUFunc) else value._dispatcher).py_func)
        elif isinstance(value, _PLAIN_VALUES) or any(value is getattr(numba, each) for each in _NUMBA_NAMES.split()):
            return
        elif not _is_pythons_own(value):
            self._users_value(value, name, registrations)

    def _users_value(self, value: object, name: str, registrations: list[extensions.Registration]) -> None:
        if isinstance(value, FunctionType) and not origins.is_toolchain(value):
            # Nothing tells an overload's stub from a real implementation. One with no overload is for `objmode`.
            if not all(each.jitable for each in registrations):
                raise _Obstacle(f"{name} is compiled from an overload")
            if registrations:
                self._function(value)
        elif registrations or not (isinstance(value, type) and issubclass(value, tuple | enum.Enum | BaseException)):
            raise _Obstacle(f"{name} has a meaning only in compiled code")

    def _dispatcher(self, dispatcher: Any, name: str) -> None:
        if not dispatcher._can_compile:  # Python calls its machine code
            if dispatcher.targetoptions.get("no_cpython_wrapper"):
                raise _Obstacle(f"{name} cannot be called from Python")
            for signature in dispatcher.nopython_signatures:
                self._type(types.Tuple([signature.return_type, *signature.args]))
        elif dispatcher._compiler.pipeline_class is not compiler.Compiler:
            raise _Obstacle(f"{name} has a compiler pipeline of its own")
        elif origins.is_toolchain(dispatcher.py_func):
            raise _Obstacle(f"{name} is a part of Numba")
        elif not dispatcher.targetoptions.get("forceobj"):
            self._function(dispatcher.py_func)

    def _function(self, function: FunctionType) -> None:
        code, cells = function.__code__, function.__closure__ or ()
        self._attributes.update(name for each in nested_code(code) for name in each.co_names)
        self._pending += [(each, "a default value") for each in function.__defaults__ or ()]
        for chain in reads(code).globals:
            self._follow(chain, function.__globals__ if chain[0] in function.__globals__ else vars(builtins))
        try:
            closure = {name: cell.cell_contents for name, cell in zip(code.co_freevars, cells, strict=True)}
        except ValueError:
            raise _Obstacle(f"a closure variable of {origins.label(function)} has no value") from None
        for chain in reads(code).cells:
            self._follow(chain, closure)

    def _follow(self, chain: Chain, namespace: dict[str, Any]) -> None:
        """Go through modules to the value that a dotted name stands for."""
        try:
            value, length = namespace[chain[0]], 1
            while isinstance(value, ModuleType) and length < len(chain):
                value, length = getattr(value, chain[length]), length + 1
        except (KeyError, AttributeError):
            raise _Obstacle(f"{'.'.join(chain)} is not defined") from None
        self._pending.append((value, ".".join(chain[:length])))

    def _add_fields(self, dtype: np.dtype[Any]) -> None:
        for name in dtype.names or ():
            self._fields.add(name)
            self._add_fields(dtype[name].base)


def _is_pythons_own(value: object) -> bool:
    """A function, class or module of NumPy or of the standard library."""
    home = origins.home(value) or ""
    is_code = isinstance(value, ModuleType) or (
        callable(value) and not origins.claimed_module(type(value)).startswith("ctypes")
    )
    return is_code and origins.is_toolchain_module(home) and not home.startswith(("numba", "llvmlite"))
