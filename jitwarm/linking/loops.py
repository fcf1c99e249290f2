"""Loops that Numba lifts out of an object-mode function. Each is a dispatcher, and compiles when it is reached."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from numba.core import ir
from numba.core.bytecode import FunctionIdentity
from numba.core.dispatcher import LiftedLoop
from numba.core.ir_utils import build_definitions
from numba.core.registry import cpu_target


def frozen_reads(function_ir: Any) -> Iterator[Any]:
    """The statements that hold a global or a closure variable, with the value that it had when the IR was made."""
    for block in function_ir.blocks.values():
        yield from (each for each in block.find_insts(ir.Assign) if isinstance(each.value, ir.Global | ir.FreeVar))


class Portable:
    """Unpickles as the same loop, with nothing compiled. The values in its IR go through `portable_value`."""

    def __init__(self, loop: Any, portable_value: Callable[[object], object]) -> None:
        function_ir = loop.func_ir.copy()
        for block in function_ir.blocks.values():
            block.body = list(map(copy.copy, block.body))
        for statement in frozen_reads(function_ir):
            statement.value = copy.copy(statement.value)
            statement.value.value = portable_value(statement.value.value)
        function_ir._definitions = {}
        function_ir.func_id = None  # its pickle would hold a copy of the function
        self._arguments = loop.py_func, function_ir, loop.flags, loop.locals

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._arguments


def _rebuild(function: FunctionType, function_ir: Any, flags: Any, locals: dict[str, Any]) -> Any:
    function_ir._definitions = build_definitions(function_ir.blocks)
    function_ir.func_id = FunctionIdentity.from_function(function)
    return LiftedLoop(function_ir, cpu_target.typing_context, cpu_target.target_context, flags, locals)
