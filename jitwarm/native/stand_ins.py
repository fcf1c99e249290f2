"""Describe a user's named tuple, enum or exception, so that the package can make one if its module won't import."""

from __future__ import annotations

import dis
import enum
import marshal
import os
from types import CodeType, FunctionType, ModuleType
from typing import Any

from jitwarm.core import origins
from jitwarm.fingerprint.bytecode import nested_code, reads

_WRAPPERS: dict[type, str] = {property: "fget", staticmethod: "__func__", classmethod: "__func__"}


def is_possible(cls: type) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_field_defaults")
    is_standard = origins.is_toolchain(cls) and cls.__module__.partition(".")[0] not in origins.TOOLCHAIN
    return (is_named_tuple or issubclass(cls, BaseException | enum.Enum)) and not is_standard


def recipe(cls: Any) -> tuple[object, ...]:
    """For `shipped.constants`."""
    if issubclass(cls, BaseException):
        bases = tuple(base for base in cls.__bases__ if issubclass(base, BaseException))
        return "exception", cls.__name__, cls.__doc__, _attributes(cls), bases
    if issubclass(cls, enum.Enum):
        base = next(each for each in cls.__mro__ if each.__module__ == "enum")
        mixed_in = next((each for each in (int, float, str) if issubclass(cls, each) > issubclass(base, each)), None)
        members = [(name, each.value) for name, each in cls.__members__.items()]
        return "enum", cls.__name__, cls.__doc__, _attributes(cls), base, members, mixed_in
    plain = next(each for each in cls.__mro__ if "_fields" in vars(each))
    return "named tuple", cls.__name__, cls.__doc__, _attributes(cls), cls._fields, plain.__new__.__defaults__


def _attributes(cls: type) -> dict[str, tuple[object, ...]]:
    """The constants, and the methods that need nothing which the stand-in lacks, each after the name of its kind."""
    own = {
        name: value
        for base in reversed(cls.__mro__)
        for name, value in vars(base).items()
        if not origins.is_toolchain(base) and not isinstance(value, cls)
    }
    functions = {name: each for name, value in own.items() if (each := _function_in(value))}
    found: dict[str, tuple[object, ...]] = {
        name: (None, value) for name, value in own.items() if _is_constant(value) and not name.endswith("_")
    }
    # An enum's own `__new__` has decided what its `__init__` gets, and the stand-in knows only the members' values.
    left_out = "__new__", "__init_subclass__", "__init__" if "__new_member__" in functions else ""
    for name, function in functions.items():
        if name not in left_out and (described := _described(function, cls)):
            found[name] = type(own[name]).__name__, described
    # Fields, and the other names that Python gives such a class, are there in the stand-in too.
    data = {name for name, value in own.items() if not name.endswith("_") and not origins.is_toolchain(type(value))}
    data |= {
        name for name, value in own.items() if type(value) in (list, dict, set, tuple) and not name.startswith("_")
    }
    while True:
        lacking = (functions.keys() | data) - found.keys()
        lacking |= {each for name in lacking & functions.keys() for each in _names(functions[name], "STORE_ATTR")}
        if not (
            broken := [name for name in found.keys() & functions.keys() if lacking & _names(functions[name], "LOAD_")]
        ):
            break
        found = {name: each for name, each in found.items() if name not in broken}
    # The base of an exception has a stand-in of its own.
    return {name: each for name, each in found.items() if name in vars(cls) or not issubclass(cls, BaseException)}


def _function_in(value: object) -> FunctionType | None:
    """The user's function in a method or a property. The methods that `namedtuple` writes have no module."""
    function = getattr(value, _WRAPPERS[type(value)]) if type(value) in _WRAPPERS else value
    is_users = (
        type(function) is FunctionType and "__file__" in function.__globals__ and not origins.is_toolchain(function)
    )
    return function if is_users else None  # type: ignore[return-value]


def _is_constant(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return type(value) in (bool, int, float, complex, str, bytes, type(None))


def _names(function: FunctionType, operation: str) -> set[str]:
    steps = (step for code in nested_code(function.__code__) for step in dis.get_instructions(code))
    return {
        each.argval for each in steps if each.opname.startswith(operation) and each.opname.endswith(("ATTR", "METHOD"))
    }


def _described(function: FunctionType, cls: type) -> tuple[object, ...] | None:
    """Its code, defaults, constants, modules, and its names for the class. None if it needs anything else."""
    code, keyword_defaults = function.__code__, function.__kwdefaults__ or {}
    used = {name: function.__globals__[name] for name, *_ in reads(code).globals if name in function.__globals__}
    constants = {name: value for name, value in used.items() if _is_constant(value)}
    modules = {
        name: value.__name__
        for name, value in used.items()
        if type(value) is ModuleType and is_always_there(value.__name__)
    }
    own_names = [name for name, value in used.items() if value is cls]
    is_whole = len(used) == len(constants) + len(modules) + len(own_names) and set(code.co_freevars) <= {"__class__"}
    if not is_whole or not _is_constant((function.__defaults__, *keyword_defaults.values())):
        return None
    return marshal.dumps(_without_folder(code)), function.__defaults__, keyword_defaults, constants, modules, own_names


def is_always_there(module: str) -> bool:
    """Whether a module is there wherever the package runs."""
    return origins.is_toolchain_module(module) and module.partition(".")[0] not in origins.TOOLCHAIN - {"numpy"}


def _without_folder(code: CodeType) -> CodeType:
    constants = tuple(_without_folder(each) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_filename=os.path.basename(code.co_filename), co_consts=constants)
