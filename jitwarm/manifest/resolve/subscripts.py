"""Which items a function takes from the values that it reads, as in `CONFIG[0]`."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import FunctionType

from jitwarm.fingerprint.bytecode import nested_code
from jitwarm.fingerprint.walk import cell_contents


def subscripts(function: FunctionType) -> Iterator[tuple[object, int | None]]:
    """Each use of a global or a closure value, with the integer that indexes it there, or None."""
    cells = dict(zip(function.__code__.co_freevars, map(cell_contents, function.__closure__ or ()), strict=True))
    for code in nested_code(function.__code__):
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for load, constant, operation in zip(steps, steps[1:], [*steps[2:], steps[0]], strict=False):
            if (values := {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": cells}.get(load.opname)) is not None:
                is_integer = constant.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(constant.argval) is int
                is_subscript = operation.opname == "BINARY_SUBSCR" or operation.argrepr == "[]"  # since Python 3.14
                yield values.get(load.argval), constant.argval if is_integer and is_subscript else None
