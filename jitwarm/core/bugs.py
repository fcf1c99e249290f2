"""Tell a bug in jitwarm's code from an error that a handler expects. Used only with JITWARM_DEBUG=raise.

The traceback decides. A bug is an error of a kind that faulty code causes, which arose in a frame of jitwarm's and
not at a `raise` statement. So a bad argument that fails only inside another package does not count as one.
"""

from __future__ import annotations

import ast
import builtins
import dis
import inspect
import linecache
from collections import ChainMap
from types import FrameType, TracebackType

KINDS = (
    *(AssertionError, AttributeError, IndexError, KeyError, NameError),
    *(TypeError, UnboundLocalError, ValueError, ZeroDivisionError),
)
_PLAIN_TYPES = bytes, dict, frozenset, list, set, str, tuple
_BUILTINS_FOR_OTHERS_CODE = getattr, setattr, exec, eval
_UNKNOWN = object()


def is_bug(error: BaseException) -> bool:
    if isinstance(error, ImportError):
        return _is_jitwarms(error.name)
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    if type(error) not in KINDS or not traceback or not _is_jitwarms(traceback.tb_frame.f_globals.get("__name__")):
        return False
    instruction = dis.opname[traceback.tb_frame.f_code.co_code[traceback.tb_lasti]]
    if instruction == "RAISE_VARARGS":
        return type(error) is AssertionError
    if type(error) is ValueError:  # other than in unpacking, it means bad data, as in `float(text)` or an empty cell
        return instruction.startswith("UNPACK")
    if instruction == "CALL_FUNCTION_EX":  # `f(*args)` passes on the program's arguments, which may be wrong
        return False
    if instruction.startswith(("CALL", "PRECALL")):
        # The callee has left no frame: it is written in C, or it refused its arguments.
        return _must_accept_the_call(_callee(traceback))
    return True


def _is_jitwarms(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "jitwarm"


def _must_accept_the_call(callee: object) -> bool:
    """True of jitwarm's functions and most builtins. NumPy, pickle or a user's function may refuse what it is given."""
    if callee is None or getattr(callee, "__objclass__", None) in _PLAIN_TYPES:
        return True
    if any(callee is each for each in vars(builtins).values()):
        return callee not in _BUILTINS_FOR_OTHERS_CODE
    return _is_jitwarms(getattr(callee, "__module__", None))


def _callee(traceback: TracebackType) -> object:
    """What the failed instruction called, if the source names it. Python 3.10 cannot tell a line's calls apart."""
    frame, code = traceback.tb_frame, traceback.tb_frame.f_code
    if not hasattr(code, "co_positions"):
        return _UNKNOWN
    _, line, _, column = list(code.co_positions())[traceback.tb_lasti // 2]
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == (line, column):
            return _value(node.func, frame)
    return _UNKNOWN


def _value(node: ast.expr, frame: FrameType) -> object:
    """The value of a constant or a dotted name, found without running any code."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return ChainMap(dict(frame.f_locals), frame.f_globals, frame.f_builtins).get(name, _UNKNOWN)
        case ast.Attribute(owner, name):
            return inspect.getattr_static(_value(owner, frame), name, _UNKNOWN)
    return _UNKNOWN
