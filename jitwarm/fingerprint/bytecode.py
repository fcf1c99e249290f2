"""What a code object is, and which names it reads, taken from its bytecode.

This is right for the Pythons in `numba_api.compat.CHECKED_PYTHONS`. On any other, the store stays off.
"""

from __future__ import annotations

import struct
import sys
import weakref
from collections.abc import Iterable, Iterator
from opcode import opmap
from types import CodeType
from typing import Any, NamedTuple

from jitwarm.core.digests import digest


def _operations(names: str) -> frozenset[int]:
    """The opcodes with these names. Each version of Python has only some of them."""
    return frozenset(opmap[name] for name in names.split() if name in opmap)


_GLOBAL, _CONSTANT, _SMALL_INT, _IMPORT, _EXTENDED, _CACHE = (
    opmap.get(name, -1)
    for name in ("LOAD_GLOBAL", "LOAD_CONST", "LOAD_SMALL_INT", "IMPORT_NAME", "EXTENDED_ARG", "CACHE")
)
_COMMON_CONSTANT = opmap.get("LOAD_COMMON_CONSTANT", -1)
_ATTRIBUTES = _operations("LOAD_ATTR LOAD_METHOD")
_GLOBALS = _operations("LOAD_GLOBAL LOAD_NAME LOAD_FROM_DICT_OR_GLOBALS")
_CELLS = _operations("LOAD_DEREF LOAD_CLASSDEREF LOAD_FROM_DICT_OR_DEREF")
# How many low bits of the argument hold flags, as the `dis` manual gives them.
_GLOBAL_SHIFT = int(sys.version_info >= (3, 11))
_ATTRIBUTE_SHIFT = int(sys.version_info >= (3, 12))
_IMPORT_SHIFT = 2 if sys.version_info >= (3, 15) else 0
_CALLING_FLAGS = 0x2AC  # *args, **kwargs, generator, coroutine, asynchronous generator

Chain = tuple[str, ...]  # a name and the attributes read from it straight away: ("np", "linalg", "norm")


class Reads(NamedTuple):
    """A code object together with the code nested in it."""

    digest: str  # holds no file name and no line number. Users' captures hold it, so it must never change
    globals: tuple[Chain, ...]
    cells: tuple[Chain, ...]
    imports: tuple[tuple[str, int], ...]  # module and level
    names: frozenset[str]  # every attribute that the code could be asking for
    set_orders: str  # compiled code iterates over a set of numbers in Python's order, which the digest leaves out


_known: dict[int, tuple[weakref.ref[CodeType], Reads]] = {}


def number_text(value: float | complex) -> str:
    """Like `repr`, but tells one NaN from another."""
    if value == value:
        return repr(value)
    return f"{value!r}:{struct.pack('dd', value.real, value.imag).hex()}"


def reads(code: CodeType) -> Reads:
    # Keyed by identity, because equal code objects can differ, as in the sign of a NaN.
    key = id(code)
    if key not in _known:
        found = _analyse(code)
        _known[key] = weakref.ref(code, lambda _, forget=_known.pop: forget(key, None)), found  # type: ignore[misc]
    return _known[key][1]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _analyse(code: CodeType) -> Reads:
    globals_, cells, imports = _scan(code)
    names = {*code.co_names, *_strings(code.co_consts)}
    sets = (each for each in code.co_consts if type(each) is frozenset and {*map(type, each)} <= {int, float})
    orders = "".join(str(list(each)) for each in sets)
    for inner in (reads(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        globals_ += inner.globals
        cells += inner.cells
        imports += inner.imports
        names |= inner.names
        orders += inner.set_orders
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _CALLING_FLAGS
    variables = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    handlers = getattr(code, "co_exceptiontable", b"")
    return Reads(
        digest(code.co_name, code.co_code.hex(), handlers, shape, variables, _constant_text(code.co_consts)),
        tuple(dict.fromkeys(globals_)),
        tuple(chain for chain in dict.fromkeys(cells) if chain[0] in code.co_freevars),
        tuple(dict.fromkeys(imports)),
        frozenset(names),
        orders,
    )


def _scan(code: CodeType) -> tuple[list[Chain], list[Chain], list[tuple[str, int]]]:
    """Decode the instructions by hand: `dis` is twenty times slower, and this runs at every start."""
    globals_: list[list[str]] = []
    cells: list[list[str]] = []
    imports = []
    names, raw = code.co_names, code.co_code
    variable = getattr(code, "_varname_from_oparg", (code.co_cellvars + code.co_freevars).__getitem__)
    chain: list[str] | None = None
    constants: tuple[Any, Any] = (0, 0)  # the last two; before an import, they are its level and its list of names
    extension = 0
    for operation, low in zip(raw[::2], raw[1::2], strict=True):
        if operation == _CACHE:
            continue
        argument, extension = extension | low, 0
        if operation == _EXTENDED:
            extension = argument << 8
        elif operation in _ATTRIBUTES:
            if chain is not None:
                chain.append(names[argument >> _ATTRIBUTE_SHIFT])
        elif operation in _GLOBALS:
            globals_.append(chain := [names[argument >> _GLOBAL_SHIFT if operation == _GLOBAL else argument]])
        elif operation in _CELLS:
            cells.append(chain := [variable(argument)])
        else:
            chain = None
            if operation == _CONSTANT:
                constants = constants[1], code.co_consts[argument]
            elif operation == _SMALL_INT:
                constants = constants[1], argument
            elif operation == _COMMON_CONSTANT:
                constants = constants[1], None
            elif operation == _IMPORT:
                imports.append((names[argument >> _IMPORT_SHIFT], constants[0]))
    return list(map(tuple, globals_)), list(map(tuple, cells)), imports


def _strings(constants: Iterable[object]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple | frozenset):
            yield from _strings(constant)


def _constant_text(constant: object) -> str:
    if isinstance(constant, CodeType):
        return reads(constant).digest
    if isinstance(constant, tuple):
        return f"({','.join(map(_constant_text, constant))})"
    if isinstance(constant, frozenset):
        return f"{{{','.join(sorted(map(_constant_text, constant)))}}}"
    if isinstance(constant, float | complex):
        return number_text(constant)
    return hex(constant) if type(constant) is int else repr(constant)
