"""Loops that Numba lifts out of an object-mode function. Each is a dispatcher, and compiles when it is reached."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING

from numba.core import ir
from numba.core.bytecode import FunctionIdentity
from numba.core.dispatcher import LiftedLoop
from numba.core.ir_utils import build_definitions
from numba.core.registry import cpu_target

from jitwarm.fingerprint.walk import ABSENT, cell_contents, global_value

if TYPE_CHECKING:
    from numba.core import types
    from numba.core.compiler import Flags


def frozen_reads(function_ir: ir.FunctionIR) -> Iterator[ir.Assign]:
    """The statements that hold a global or a closure variable, with the value that it had when the IR was made."""
    for block in function_ir.blocks.values():
        yield from (each for each in block.find_insts(ir.Assign) if isinstance(each.value, ir.Global | ir.FreeVar))


class Portable:
    """Unpickles as the same loop, with nothing compiled, and with the globals and cells as they are at the load.

    The other values in its IR, which Numba has put there, go through `portable_value`.
    """

    def __init__(self, loop: LiftedLoop, portable_value: Callable[[object], object]) -> None:
        function_ir = loop.func_ir.copy()
        for block in function_ir.blocks.values():
            block.body = list(map(copy.copy, block.body))
        for statement in frozen_reads(function_ir):
            read = statement.value = copy.copy(statement.value)
            read.value = _Reread if _value_now(loop.py_func, read) is read.value else portable_value(read.value)
        function_ir._definitions = {}
        function_ir._consts = function_ir.variable_lifetime = None  # they hold the blocks as they were
        function_ir.func_id = None  # the pickle of `func_id` would hold a copy of the function
        self._arguments = loop.py_func, function_ir, loop.flags, loop.locals

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, self._arguments


class _Reread:
    """Stands for the value of a global or a cell."""


def _value_now(function: FunctionType, read: ir.Global | ir.FreeVar) -> object:
    if isinstance(read, ir.FreeVar):
        return cell_contents((function.__closure__ or ())[read.index])
    value = global_value(function.__globals__, read.name)
    return ir.UNDEFINED if value is ABSENT else value


def _rebuild(
    function: FunctionType, function_ir: ir.FunctionIR, flags: Flags, locals: dict[str, types.Type]
) -> LiftedLoop:
    for read in (statement.value for statement in frozen_reads(function_ir) if statement.value.value is _Reread):
        read.value = _value_now(function, read)
    function_ir._reset_analysis_variables()
    function_ir._definitions = build_definitions(function_ir.blocks)
    function_ir.func_id = FunctionIdentity.from_function(function)
    return LiftedLoop(function_ir, cpu_target.typing_context, cpu_target.target_context, flags, locals)
