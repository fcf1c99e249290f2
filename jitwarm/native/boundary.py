"""The types that can cross between Python and the package, described as `shipped.argument_types` describes values."""

from __future__ import annotations

import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.np.numpy_support import as_dtype, from_dtype

from jitwarm.native.errors import Refused
from jitwarm.native.shipped import argument_types
from jitwarm.native.shipped.argument_types import Type, element_type
from jitwarm.signature.spell import describe_type

_NUMBERS = "bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"
_SIMPLE = {
    types.none: "none",
    types.unicode_type: "unicode_type",
    types.ellipsis: "ellipsis",
    types.slice2_type: "slice2_type",
    types.slice3_type: "slice3_type",
    types.npy_rng: "npy_rng",
    types.npy_bitgen: "npy_bitgen",
    types.voidptr: "voidptr",
}
_BUFFERS = {
    types.Bytes: "bytes",
    types.ByteArray: "bytearray",
    types.MemoryView: "memoryview",
    types.PyArray: "pyarray",
}
_NEEDS_NUMBA = {
    ("ListType", "DictType", "SetType"): "a typed container, which is an object of Numba's; use arrays or tuples",
    ("ClassInstanceType", "StructRef"): "an object that only Numba can make; use a named tuple or a record",
    ("FunctionType", "ExternalFunctionPointer"): "a function's address, which only Numba can read from the function",
    ("PyObject",): "a Python object, which only object mode can use",
}


def argument(kind: types.Type, name: str) -> Type:
    return _described(kind, f"its argument {name}", is_result=False)


def result(kind: types.Type) -> Type:
    return _described(kind, "its result", is_result=True)


def _described(kind: types.Type, what: str, *, is_result: bool) -> Type:
    def inner(each: types.Type) -> Type:
        return _described(each, what if what.startswith("a part") else f"a part of {what}", is_result=is_result)

    if kind in _SIMPLE:
        return "simple", _SIMPLE[kind]
    if isinstance(kind, types.Omitted):
        return argument_types.OMITTED
    if isinstance(kind, types.IntegerLiteral | types.BooleanLiteral | types.StringLiteral | types.SliceLiteral):
        return inner(kind.literal_type) if is_result else ("literal", inner(kind.literal_type), kind.literal_value)
    if isinstance(kind, types.EnumMember):
        return "enum", kind.instance_class
    if isinstance(kind, types.BaseNamedTuple):
        return "named tuple", tuple(map(inner, kind)), kind.instance_class.__name__, tuple(kind.fields)
    if isinstance(kind, types.BaseAnonymousTuple):
        return "tuple", tuple(map(inner, kind))
    is_plain_container = isinstance(kind, types.List | types.Set) and not kind.reflected
    if not is_result and (is_plain_container or isinstance(kind, types.NestedArray)):
        return "unknown", describe_type(kind)  # only jitted code passes these
    if isinstance(kind, types.List | types.Set):
        return "list" if isinstance(kind, types.List) else "set", inner(kind.dtype)
    if isinstance(kind, types.Optional):
        return "optional", inner(kind.type)
    if isinstance(kind, types.DType | types.NumberClass):
        return "dtype" if isinstance(kind, types.DType) else "class", inner(kind.dtype)
    if isinstance(kind, types.Generator) and is_result:
        return "generator", inner(kind.yield_type)
    if isinstance(kind, types.Dispatcher) and not is_result:
        return "function", kind.dispatcher
    if type(kind) in _BUFFERS:
        return "buffer", inner(kind.dtype), kind.ndim, kind.layout, not kind.mutable, _BUFFERS[type(kind)]
    if type(kind) in (types.Array, types.NestedArray):
        return "array", inner(kind.dtype), kind.ndim, kind.layout, not kind.mutable
    if (dtype := _dtype(kind)) is not None:
        return element_type(dtype)
    classes = {each.__name__ for each in type(kind).__mro__}
    causes = (cause for names, cause in _NEEDS_NUMBA.items() if not classes.isdisjoint(names))
    raise Refused(f"{what} is {describe_type(kind)}, {next(causes, 'which cannot be passed without Numba')}")


def _dtype(kind: types.Type) -> np.dtype[np.generic] | None:
    try:
        dtype: np.dtype[np.generic] = as_dtype(kind)
    except (NumbaError, NotImplementedError, TypeError):
        return None
    return dtype if type(kind).__module__.startswith("numba.") and not dtype.hasobject else None


def conversions() -> dict[tuple[str, str], int]:
    """How Numba ranks the conversion of each kind of number to each other."""
    numbers = {element_type(np.dtype(each))[1]: from_dtype(np.dtype(each)) for each in _NUMBERS}
    pairs = (
        (a, b, cpu_target.typing_context.can_convert(x, y))
        for a, x in numbers.items()
        for b, y in (numbers | {"voidptr": types.voidptr}).items()
    )
    return {(given, wanted): int(rank) for given, wanted, rank in pairs if rank is not None}
