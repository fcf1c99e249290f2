"""The loops of a ufunc and of a gufunc, around a kernel that runs as Python."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np
from numba.np.numpy_support import as_dtype
from numba.np.ufunc.sigparse import parse_signature

from jitwarm.interpret.operations import Operation
from jitwarm.interpret.values import SCALARS, Run

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _operands(args: tuple[object, ...], kwargs: dict[str, object]) -> list[NDArray[np.generic]] | None:
    """The operands, with `out` last. None unless all are plain arrays and numbers, which cannot override a ufunc."""
    given = [*args, *kwargs.values()]
    plain = all(type(each) in (np.ndarray, bool, int, float, complex) or isinstance(each, np.generic) for each in given)
    return list(map(np.asarray, given)) if plain and kwargs.keys() <= {"out"} else None


def elementwise(kernel: Operation, count: int, args: tuple[object, ...], kwargs: dict[str, object]) -> Run | None:
    """For a ufunc with `count` inputs."""
    if (operands := _operands(args, kwargs)) is None or not isinstance(kernel.result, SCALARS):
        return None

    def call() -> object:
        result = np.asarray(np.frompyfunc(kernel.run, count, 1)(*operands[:count]), as_dtype(kernel.result))
        if len(operands) == count:
            return result[()]
        np.copyto(operands[count], result)
        return operands[count]

    return call


def generalised(kernel: Run, layout: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Run | None:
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
    return functools.partial(_loop, kernel, shape, views, operands[len(inputs) :])


def _loop(
    kernel: Run, shape: tuple[int, ...], views: list[NDArray[np.generic]], outputs: list[NDArray[np.generic]]
) -> object:
    for index in np.ndindex(shape):
        kernel(*(view[index] for view in views))
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def _broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
