"""The arithmetic in which neither Python nor NumPy agrees with `numba.cpython.numbers` and `mathimpl`.

Operands other than an exponent have the type of the result. `raises` is false under `error_model="numpy"`.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from jitwarm.interpret.values import Run

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LARGEST_MULTIPLIED_EXPONENT = 0x10000


def divide(function: Run, raises: bool, left: np.generic, right: np.generic) -> object:
    if raises and not right:
        kind = "integer " if isinstance(left, np.integer) else ""
        raise ZeroDivisionError(f"{kind}{'modulo' if function is operator.mod else 'division'} by zero")
    if right == -1 and isinstance(left, np.signedinteger) and left == np.iinfo(left.dtype).min:
        return 0
    return function(left, right)


def integer_power(raises: bool, base: Any, exponent: Any) -> object:
    if isinstance(exponent, np.signedinteger) and exponent == np.iinfo(exponent.dtype).min:
        raise OverflowError
    exponent, result = int(exponent), base**0
    if exponent < 0 and isinstance(base, np.integer) and abs(int(base)) != 1:
        if raises and not base:
            raise ZeroDivisionError("0 cannot be raised to a negative power")
        return 0 if base else np.iinfo(base.dtype).min
    if abs(exponent) > _LARGEST_MULTIPLIED_EXPONENT:
        return np.float64(base) ** np.float64(exponent)
    for bit in reversed(f"{abs(exponent):b}"):
        result, base = result * base if bit == "1" else result, base * base
    return divide(operator.truediv, True, np.float64(1), np.float64(result)) if exponent < 0 else result


def like_c(function: Run, *args: object) -> object:
    """Call a `math` function. Where it raises, NumPy's version gives C's result; elsewhere `math` is closer to C."""
    try:
        return function(*args)
    except (ValueError, OverflowError):
        name = {"pow": "power"}.get(function.__name__, function.__name__)
        return getattr(np, f"arc{name[1:]}" if name.startswith("a") else name)(*args)


def sum_in_order(array: Any) -> object:
    """NumPy's own sum is pairwise."""
    zero = array[:0].sum()
    return zero + np.cumsum(array.ravel("F" if array.flags.f_contiguous else "C"))[-1] if array.size else zero


def first_extreme(function: Run, array: NDArray[np.generic]) -> object:
    """Of 0.0 and -0.0, Numba's `min` and `max` keep the first."""
    found, items = function(array), array.ravel("K")
    return items[items == 0][0] if found == 0 else found


def by_mask(function: Run, array: NDArray[np.generic], mask: NDArray[np.bool_], *value: object) -> object:
    """Unlike NumPy, Numba accepts a boolean mask whose length differs from the array's."""
    return function(array, np.flatnonzero(mask), *value)
