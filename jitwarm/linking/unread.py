"""Tell whether machine code can ever look at the address of a symbol."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef, ValueRef


def is_only_passed_on(module: ModuleRef, symbol: str) -> bool:
    """Whether each use of `symbol` in an LLVM module is an argument that the callee ignores, or passes on likewise.

    That is so for a jitted function as an argument: calls go by its type, and only boxing needs its address.
    """
    mention = re.compile(rf'@"?{re.escape(symbol)}(?![\w.$-])')
    functions = {each.name: each for each in module.functions if not each.is_declaration}
    uses = [use for each in functions.values() if mention.search(str(each)) for use in _uses(each, symbol)]
    if len(mention.findall(str(module))) != len(uses) + 1:  # the 1 is the declaration; any more are inside constants
        return False
    followed = set()
    for use in uses:  # `uses` grows during the loop
        if use is None or use[0] not in functions:
            return False
        if use not in followed:
            followed.add(use)
            callee, position = functions[use[0]], use[1]
            parameters = [each.name for each in callee.arguments]
            if position >= len(parameters) or not parameters[position]:
                return False
            uses += _uses(callee, parameters[position])
    return True


def _uses(function: ValueRef, name: str) -> Iterator[tuple[str, int] | None]:
    """For each use of a value: the callee and the position that it is passed at, or None for any other use."""
    for block in function.blocks:
        for instruction in block.instructions:
            operands = list(instruction.operands)
            for position, operand in enumerate(operands):
                if operand.name == name:
                    callee = operands[-1]  # of a call
                    is_direct = instruction.opcode == "call" and f"@{callee.name}(" in str(instruction).replace('"', "")
                    yield (callee.name, position) if is_direct else None
