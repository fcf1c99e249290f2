"""Run the Python function behind a jitted function or a ufunc, with the arguments that its machine code would take."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numba.core.dispatcher import OmittedArg
from numba.np.ufunc.sigparse import parse_signature

Call = Callable[[], object]


def call_folded(function: FunctionType, *folded: Any) -> object:
    """The dispatcher has put the arguments in parameter order, marked the omitted ones, and packed `*args`."""
    code = function.__code__
    args = [each.value if type(each) is OmittedArg else each for each in folded]
    if code.co_flags & inspect.CO_VARARGS and not code.co_kwonlyargcount:
        return function(*args[:-1], *args[-1])
    names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    return function(*args[: code.co_argcount], **dict(zip(names, args[code.co_argcount :], strict=True)))


def boxed(result: object) -> object:
    """Compiled code returns Python's numbers, never NumPy's."""
    if isinstance(result, np.bool_ | np.number) and not isinstance(result, np.timedelta64):
        return result.item()
    if isinstance(result, tuple):
        items = map(boxed, result)
        return result._make(items) if hasattr(result, "_make") else tuple(items)
    return result


def _operands(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[np.ndarray[Any, Any]] | None:
    """With `out` last. None unless all are plain arrays and numbers, which override nothing in a ufunc."""
    given = [*args, *kwargs.values()]
    plain = all(type(each) in (np.ndarray, bool, int, float, complex) or isinstance(each, np.generic) for each in given)
    return list(map(np.asarray, given)) if plain and kwargs.keys() <= {"out"} else None


def elementwise(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """None for a call that NumPy would reject, or with no element to take the result's type from."""
    count = function.__code__.co_argcount
    if (operands := _operands(args, kwargs)) is None or len(operands) not in (count, count + 1):
        return None
    shape = _broadcast([each.shape for each in operands])
    if shape is None or 0 in shape or any(out.shape != shape for out in operands[count:]):
        return None

    def call() -> object:
        inputs = [np.broadcast_to(each, shape).flat for each in operands[:count]]
        result = np.array(list(map(function, *inputs))).reshape(shape)
        if len(operands) == count:
            return result[()]
        np.copyto(operands[count], result)
        return operands[count]

    return call


def generalised(function: FunctionType, layout: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """For a gufunc with a `layout` such as "(n),()->(n)". None for a call that NumPy would reject."""
    inputs, outputs = parse_signature(layout)
    cores = [*inputs, *outputs]
    if (operands := _operands(args, kwargs)) is None or len(operands) != len(cores):
        return None
    sizes: dict[str, int] = {}
    loops = []
    for operand, core in zip(operands, cores, strict=True):
        split = operand.ndim - len(core)
        if split < 0:
            return None
        if any(sizes.setdefault(name, size) != size for name, size in zip(core, operand.shape[split:], strict=True)):
            return None
        loops.append(operand.shape[:split])
    if (shape := _broadcast(loops)) is None or any(loop != shape for loop in loops[len(inputs) :]):
        return None
    stretched = [
        each if loop == shape else np.broadcast_to(each, shape + each.shape[len(loop) :])
        for each, loop in zip(operands, loops, strict=True)
    ]
    # The kernel writes a scalar output to an array of one element.
    views = [each[..., None] if n >= len(inputs) and not cores[n] else each for n, each in enumerate(stretched)]
    return functools.partial(_loop, function, shape, views, operands[len(inputs) :])


def _loop(function: FunctionType, shape: tuple[int, ...], views: list[Any], outputs: list[Any]) -> object:
    for index in np.ndindex(shape):
        function(*(view[index] for view in views))
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def _broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
