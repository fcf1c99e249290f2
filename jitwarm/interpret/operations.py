"""All the operations that run as Python. A call that needs any other operation or type waits for a worker.

The tests compare each of them with its machine code, so an operation is added here only together with its test.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numba
import numpy as np
from numba.core import types, typing, utils
from numba.core.typing.templates import _OverloadFunctionTemplate

from jitwarm.interpret import arithmetic
from jitwarm.interpret.values import SCALARS, Function, Run, boxed, converter, element

if TYPE_CHECKING:
    from types import UnionType


def _named(module: object, names: str) -> set[Run]:
    return {getattr(module, name) for name in names.split()}


_REAL = types.Boolean, types.Integer, types.Float
_IN_PLACE = {each: utils.BINOPS_TO_OPERATORS[text[:-1]] for text, each in utils.INPLACE_BINOPS_TO_OPERATORS.items()}
_RING, _BITWISE = _named(operator, "add sub mul"), _named(operator, "and_ or_ xor")
_COMPARISONS, _DIVISIONS = _named(operator, "lt le gt ge eq ne"), _named(operator, "truediv floordiv mod")
_MATH = _named(math, "exp expm1 log log1p log2 log10 sqrt pow sin cos tan sinh cosh tanh asin acos atan atan2 asinh")
_MATH |= _named(math, "acosh atanh erf erfc fabs copysign degrees radians")
_AS_IN_PYTHON = {abs, bool, float} | _named(operator, "pow lshift rshift neg pos invert not_ truth")
_AS_IN_PYTHON |= _named(math, "isnan isinf isfinite")
_ROUNDINGS = {math.floor: np.floor, math.ceil: np.ceil, math.trunc: np.trunc, round: np.rint}
_UFUNCS = _named(np, "abs sqrt exp expm1 log log1p log2 log10 sin cos tan tanh arctan2 hypot isnan isinf isfinite")
_CONSTRUCTORS = _named(np, "empty zeros ones full empty_like zeros_like ones_like") | _named(np.ndarray, "astype copy")
_REDUCTIONS = _named(np, "sum min max any all") | _named(np.ndarray, "sum min max any all")


class Operation(NamedTuple):
    result: types.Type  # the type to cast what `run` returns to
    run: Run
    args: Sequence[types.Type] = ()  # the types to cast the arguments to, if any


@functools.cache
def numbas_typing() -> typing.Context:
    """A separate typing context, so that inference here does not change the compiler's."""
    (context := typing.Context()).refresh()
    return context


def _signature(function: Run, args: Sequence[types.Type]) -> typing.Signature:
    """Overloads are left out, since Numba compiles one in order to type it."""
    templates = numbas_typing().resolve_value_type(function).templates
    kept = tuple(each for each in templates if not issubclass(each, _OverloadFunctionTemplate))
    return types.Function(kept).get_call_type(numbas_typing(), tuple(args), {})


def _are(args: Sequence[types.Type], kinds: type | UnionType | tuple[type, ...]) -> bool:
    return all(isinstance(each, kinds) for each in args)


def find(
    function: Run | types.Type, args: Sequence[types.Type], keywords: dict[str, types.Type], *, raises: bool | None
) -> Operation | None:
    """`function` is a Python function, or the Numba type of a class.

    `raises` says whether a division by zero raises, and is None if that is not known.
    """
    if isinstance(function, types.Type):
        return _of_class(function, args, keywords)
    if type(function).__module__ not in ("builtins", "numpy"):  # an object of another kind may not be hashable
        return None
    if function in _CONSTRUCTORS or (function in _REDUCTIONS and len(args) == 1 and not keywords):
        return _of_numpy(function, args, keywords)
    if keywords or not args:
        return None
    if function in (operator.getitem, operator.setitem):
        return _of_items(function, args)
    if function in (operator.is_, operator.is_not) and types.none in args:
        return Operation(types.boolean, function)
    if function in (len, enumerate, zip) and _are(args, types.Array | types.BaseTuple | types.RangeType):
        return Operation(_signature(function, args).return_type, function)
    if function in (range, numba.prange, slice) and _are(args, types.Integer | types.NoneType):
        signature = _signature(function, args)
        return Operation(signature.return_type, slice if function is slice else range, signature.args)
    if function is np.arange and len(args) <= 3 and {*map(types.unliteral, args)} == {types.int64}:
        return Operation(types.int64[::1], function)
    if _are(args, SCALARS) and function not in _UFUNCS:
        return _of_scalars(_IN_PLACE.get(function, function), args, raises)
    return _elementwise(function, args)


def _of_scalars(function: Run, args: Sequence[types.Type], raises: bool | None) -> Operation | None:
    run: Run
    if not _are(args, _REAL) and function not in (*_RING, operator.eq, operator.ne):
        return None
    if function in (min, max) and len(args) > 1:
        result = numbas_typing().unify_types(*map(types.unliteral, args))
        return Operation(result, function, [result] * len(args))
    if function is int and len(args) == 1:
        return Operation(types.unliteral(args[0]) if isinstance(args[0], types.Integer) else types.intp, _same)
    if function in _DIVISIONS and raises is not None:
        run = partial(arithmetic.divide, function, raises)
    elif function in _MATH:
        run = partial(arithmetic.like_c, function)
    elif function in _ROUNDINGS and len(args) == 1:
        run = _ROUNDINGS[function] if isinstance(args[0], types.Float) else _same
    elif function in (*_RING, *_BITWISE, *_COMPARISONS, *_AS_IN_PYTHON):
        run = function
    else:
        return None
    signature = _signature(function, args)
    result, operands = signature.return_type, signature.args
    if function in (operator.pow, math.pow) and isinstance(operands[1], types.Integer):
        run = partial(arithmetic.integer_power, bool(raises))
        is_known = raises is not None or isinstance(result, types.Float)
        return Operation(result, run, (result, operands[1])) if is_known else None
    # Most operations widen their operands first. A comparison does not, nor `-` and `~` of an integer.
    is_narrow = function in _COMPARISONS or (len(args) == 1 and function not in _MATH and types.boolean not in operands)
    return Operation(result, run, operands if is_narrow else [result] * len(args))


def _elementwise(function: Run, args: Sequence[types.Type]) -> Operation | None:
    """Numba fuses a whole-array expression and widens small types within it, which NumPy cannot imitate."""
    elements = {types.unliteral(element(each)) for each in args}
    if elements == {types.boolean}:
        is_known = function in (*_BITWISE, operator.invert)
    else:
        known = *_RING, *_COMPARISONS, *_UFUNCS, operator.neg, operator.truediv, operator.pow
        is_known = function in known and elements <= {types.int64, types.float32, types.float64}
    if not is_known or len(args) > getattr(function, "nin", 2):
        return None
    result = _signature(function, args).return_type
    common = numbas_typing().unify_types(*elements) if element(result) == types.boolean else element(result)
    if function is operator.pow:
        is_small = isinstance(args[1], types.IntegerLiteral) and args[1].literal_value in range(100)
        return Operation(result, partial(arithmetic.integer_power, False)) if is_small else None
    if types.int64 in elements and common == types.float32:
        return None
    casts = [each.copy(dtype=common, layout="A") if isinstance(each, types.Array) else common for each in args]
    return Operation(result, function, casts)


def _of_items(function: Run, args: Sequence[types.Type]) -> Operation | None:
    whole, index, *value = args
    if isinstance(whole, types.BaseTuple) and isinstance(index, types.IntegerLiteral) and not value:
        return Operation(whole[index.literal_value], function)
    parts = index if isinstance(index, types.BaseAnonymousTuple) else [index]
    is_basic = _are(parts, types.Integer | types.SliceType)
    is_fancy = isinstance(index, types.Array) and index.ndim == getattr(whole, "ndim", 0) == 1 and _are(value, SCALARS)
    if not isinstance(whole, types.Array | types.UniTuple | types.NamedUniTuple) or not (is_basic or is_fancy):
        return None
    if not _are(value, (*SCALARS, types.Array)):
        return None
    casts = [whole.dtype if isinstance(each, SCALARS) else each for each in value]
    run = partial(arithmetic.by_mask, function) if is_fancy and index.dtype == types.boolean else function
    return Operation(_signature(function, args).return_type, run, [whole, index, *casts] if value else ())


def _of_numpy(function: Run, args: Sequence[types.Type], keywords: dict[str, types.Type]) -> Operation | None:
    """For these functions Numba's result type is NumPy's, so a call with sample values reveals the type."""
    if function in _REDUCTIONS and not (isinstance(args[0], types.Array) and isinstance(args[0].dtype, _REAL)):
        return None
    result = numba.typeof(function(*map(_sample, args), **{name: _sample(each) for name, each in keywords.items()}))
    if function.__name__ in ("min", "max", "amin", "amax"):
        return Operation(result, partial(arithmetic.first_extreme, function))
    return Operation(result, arithmetic.sum_in_order if function.__name__ == "sum" else function)


def _sample(numba_type: types.Type) -> object:
    if isinstance(numba_type, types.BaseTuple):
        return tuple(map(_sample, numba_type))
    if isinstance(numba_type, Function | types.StringLiteral):  # a dtype, such as `bool` or "int8"
        return numba_type.value if isinstance(numba_type, Function) else numba_type.literal_value
    if isinstance(numba_type, types.Array):
        return converter(numba_type)(np.ones((2,) * numba_type.ndim))
    return None if numba_type == types.none else converter(numba_type)(2)


def _of_class(cls: types.Type, args: Sequence[types.Type], keywords: dict[str, types.Type]) -> Operation | None:
    if isinstance(cls, types.NumberClass) and len(args) == 1 and _are(args, _REAL):
        return Operation(cls.instance_type, _same)
    if isinstance(cls, types.ExceptionClass) and not keywords:
        return Operation(types.ExceptionInstance(cls.exc_class), lambda *values: cls.exc_class(*map(boxed, values)))
    if isinstance(cls, types.NamedTupleClass):
        named = cls.instance_class._fields[len(args) :]
        fields = [types.unliteral(each) for each in (*args, *(keywords[name] for name in named))]
        result = types.BaseTuple.from_types(fields, cls.instance_class)
        return Operation(result, lambda *values, **more: (*values, *(more[name] for name in named)))
    return None


def _same(value: object) -> object:
    return value
