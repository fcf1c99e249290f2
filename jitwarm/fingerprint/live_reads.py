"""Object mode looks a global up at each call, so a value that only object mode reads does not affect the code."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from opcode import opmap
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import compiler, ir, transforms, types, withcontexts
from numba.stencils.stencil import StencilFunc

from jitwarm.core import addresses, faults, origins
from jitwarm.fingerprint.bytecode import Chain, reads
from jitwarm.fingerprint.values import is_global

_IN_EVERY_WITH = opmap["WITH_EXCEPT_START"]


def of(function: FunctionType, *, everything: bool) -> Collection[Chain]:
    """The globals and cells that only `objmode` blocks read, or with `everything` all that the function reads."""
    code = function.__code__
    if not everything and _IN_EVERY_WITH not in code.co_code[::2]:
        return ()
    live = {*reads(code).globals, *reads(code).cells} if everything else _only_in_blocks(function)
    inner = (reads(each) for each in code.co_consts if isinstance(each, CodeType))  # Numba may jit these
    return live.difference(*((*each.globals, *each.cells) for each in inner))


def _only_in_blocks(function: FunctionType) -> set[Chain]:
    """The names that only `objmode` blocks read. Numba's own front end finds the blocks, and runs no compiler pass."""
    with faults.tolerate(Exception):  # the compile will raise the same error
        withs, function_ir = transforms.find_setupwiths(compiler.run_frontend(function))
        blocks, inside = function_ir.blocks, set()
        for start, end in withs:
            if transforms._get_with_contextmanager(function_ir, blocks, start)[0] is withcontexts.objmode_context:
                inside |= transforms._cfg_nodes_in_region(transforms.compute_cfg_from_blocks(blocks), start, end)
        return _chains(blocks[each] for each in inside) - _chains(blocks[each] for each in blocks.keys() - inside)
    return set()


def _chains(blocks: Iterable[ir.Block]) -> set[Chain]:
    by_variable: dict[str, Chain] = {}
    for statement in (each for block in blocks for each in block.find_insts(ir.Assign)):
        value = statement.value
        if isinstance(value, ir.Global | ir.FreeVar):
            by_variable[statement.target.name] = (value.name,)
        elif isinstance(value, ir.Expr) and value.op == "getattr" and value.value.name in by_variable:
            by_variable[statement.target.name] = (*by_variable[value.value.name], value.attr)
    return set(by_variable.values())


def is_inspected(value: object) -> bool:
    """Numba rewrites calls of stencils and of some of Python's and NumPy's functions, in object mode too."""
    is_named = issubclass(type(value), type | ModuleType | FunctionType)
    return type(value) is StencilFunc or (is_named and origins.is_toolchain(value))


def is_constant(value: Any) -> bool:
    """Whether an entry may hold a copy of `value` for object mode. An entry names any other value by its variable."""
    kind = type(value)
    if kind in (tuple, frozenset):
        return all(map(is_constant, value))
    if kind is int:
        return addresses.of_code(value) is None
    if issubclass(kind, type | types.Type):
        return True
    if issubclass(kind, ModuleType) or callable(value):
        if not origins.is_toolchain(value):
            return False
        is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | None)  # as `np.random.rand` is
        return not is_bound and (isinstance(value, ModuleType | FunctionType | np.ufunc) or is_global(value))
    return value is None or value is ... or issubclass(kind, str | bytes | int | float | complex | np.dtype)
