"""Predict a call of a ufunc's method. Only `at` can compile: the others make do with the loops that are there."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.np import numpy_support
from numba.np.ufunc.dufunc import DUFunc

from jitwarm.core import faults
from jitwarm.core.backend import Verdict
from jitwarm.targets.base import rejected
from jitwarm.targets.cpu import ufunc as ufuncs


def predict(method: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Verdict, object] | None:
    """The verdict and the ufunc, or None if `method` is no method of a ufunc of Numba's."""
    name, owner = getattr(method, "__name__", ""), getattr(method, "__self__", None)
    is_dynamic_at = isinstance(method, FunctionType) and method is DUFunc.at  # from Numba 0.60
    if is_dynamic_at and args:
        owner, args = args[0], args[1:]
    if name not in _TRIALS or not ufuncs.BACKEND.owns(owner):
        return None
    try:
        if is_dynamic_at and (request := _loop_for_at(owner, *args, **kwargs)):
            return Verdict("compile", request), owner
        _TRIALS[name](getattr(getattr(owner, "ufunc", owner), name), *args, **kwargs)
    except Exception as error:
        faults.expected(error)
        return rejected(error), owner
    return Verdict("ready"), owner


def _loop_for_at(ufunc: DUFunc, a: object, indices: object, b: object = None) -> ufuncs.LoopRequest | None:
    """The loop that `at` would compile. Unlike a call, it wants one for the exact types."""
    operands = (a,) if b is None else (a, b)
    kinds = list(map(numba.typeof, operands))
    elements = tuple(kind.dtype if isinstance(kind, types.Array) else kind for kind in kinds)
    if ufunc.find_ewise_function(elements) != (None, None):
        return None
    if ufunc._frozen:
        raise TypeError(f"`at` needs a loop for exactly {elements}, and its explicit signatures have none")
    if len(operands) not in (ufunc.nin, ufunc.nargs):
        raise TypeError(f"it takes {ufunc.nin} operands")
    args = [
        kind.dtype if isinstance(kind, types.Array) else numpy_support.map_arrayscalar_type(operand)
        for operand, kind in zip(operands, kinds, strict=True)
    ]
    request = ufuncs.LoopRequest(ufunc, tuple(args[: ufunc.nin]))
    return request if request.existing() is None else None


# Each of these calls NumPy's method on operands with no elements. So it picks a loop or raises, and no kernel runs.


def _output(like: Any, shape: tuple[int, ...] = (0,)) -> Any:
    return None if like is None else np.empty(shape, np.asarray(like[0] if type(like) is tuple else like).dtype)


def _operand(value: Any) -> Any:
    return np.empty(0, np.asarray(value).dtype)


def _try_at(method: Any, a: Any, indices: object, b: Any = None) -> None:
    method(_operand(a), np.empty(0, np.intp), *([] if b is None else [_operand(b) if np.ndim(b) else b]))


def _try_reduce(
    method: Any, array: Any, axis: object = 0, dtype: object = None, out: Any = None, *_: Any, **__: Any
) -> None:
    method(_operand(array).reshape(0, 1), 1, dtype, _output(out))


def _try_accumulate(method: Any, array: Any, axis: object = 0, dtype: object = None, out: Any = None) -> None:
    method(_operand(array), 0, dtype, _output(out))


def _try_reduceat(
    method: Any, array: Any, indices: object, axis: object = 0, dtype: object = None, out: Any = None
) -> None:
    method(_operand(array), np.empty(0, np.intp), 0, dtype, _output(out))


def _try_outer(method: Any, a: Any, b: Any, /, out: Any = None, where: object = True, **options: Any) -> None:
    method(_operand(a), _operand(b), out=_output(out, (0, 0)), **options)


_TRIALS: dict[str, Any] = {
    "at": _try_at,
    "reduce": _try_reduce,
    "accumulate": _try_accumulate,
    "reduceat": _try_reduceat,
    "outer": _try_outer,
}
