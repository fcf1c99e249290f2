"""The type that Numba gives an argument, as a plain tuple. The build describes each signature in the same terms.

("simple", name)                          a number, a time, a string, None and so on, named as in a manifest
("array", element, ndim, layout, is_readonly)
("buffer", element, ndim, layout, is_readonly, class name)
("record", ((name, type, offset, title), ...), size)
("nested array", element, shape)          a field of a record
("characters", "CharSeq" or "UnicodeCharSeq", length)
("tuple", members)
("named tuple", members, class name, fields)
("enum", class)
("list" or "set" or "optional" or "dtype" or "class", type)
("literal", type, value)
("function", jitted function)
("unknown", text)
"""

from __future__ import annotations

import enum
import sys
from typing import Any

import numpy as np

Type = tuple[Any, ...]

INT64, STRING, NONE, OMITTED = (("simple", name) for name in ("int64", "unicode_type", "none", "omitted"))

_BY_CLASS: dict[type, Type] = {
    bool: ("simple", "boolean"),
    float: ("simple", "float64"),
    complex: ("simple", "complex128"),
    str: STRING,
    type(None): NONE,
    type(...): ("simple", "ellipsis"),
}
_BASES = {enum.Enum, enum.IntEnum, np.generic, int, tuple, list, set}
_BUFFERS = {"bytes": "bytes", "bytearray": "bytearray", "memoryview": "memoryview", "array": "pyarray"}


def type_of(value: Any) -> Type:
    """It follows `numba.typeof`."""
    kind = type(value)
    if isinstance(value, np.ndarray):
        if hasattr(value, "__numba_array_subtype_dispatch__") or _is_a("numpy.ma", "MaskedArray", value):
            return _unknown(value)
        return "array", element_type(value.dtype), value.ndim, _layout(value.flags), not value.flags.writeable
    # The nearest base decides, so the members of an `IntFlag` are integers, and those of a `StrEnum` are strings.
    base = next((each for each in kind.__mro__ if each in _BY_CLASS or each in _BASES), None)
    if base in _BY_CLASS:
        return _BY_CLASS[base]
    if base in (enum.Enum, enum.IntEnum):
        return "enum", kind
    if base is np.generic:
        return element_type(value.dtype)
    if base is int:
        if -(1 << 63) <= value < 1 << 63:
            return INT64
        return ("simple", "uint64") if 0 <= value < 1 << 64 else _unknown(value)
    if base is tuple:
        members = tuple(map(type_of, value))
        is_named = hasattr(kind, "_asdict")
        return ("named tuple", members, kind.__name__, tuple(kind._fields)) if is_named else ("tuple", members)
    if base in (list, set) and value:
        return "list" if base is list else "set", type_of(next(iter(value)))
    return _rarer_type(value)


def _rarer_type(value: Any) -> Type:
    kind = type(value)
    if kind is slice:
        return "simple", "slice2_type" if value.step in (None, 1) else "slice3_type"
    if isinstance(value, np.dtype):
        return "dtype", element_type(value)
    if isinstance(value, type) and value in np.sctypeDict.values():
        return "class", element_type(np.dtype(value))
    if _is_a("numpy.random", "Generator", value):
        return "simple", "npy_rng"
    if _is_a("numpy.random", "BitGenerator", value):
        return "simple", "npy_bitgen"
    if kind.__module__ in ("builtins", "array") and kind.__name__ in _BUFFERS:
        view = memoryview(value)
        element = element_type(np.asarray(view).dtype)
        return "buffer", element, view.ndim, _layout(view), view.readonly, _BUFFERS[kind.__name__]
    if hasattr(kind, "stands_for") or _is_a("numba.core.dispatcher", "Dispatcher", value):
        return "function", value
    return _unknown(value)


def _is_a(module: str, name: str, value: object) -> bool:
    """Imports nothing: no instance exists before its module does."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _unknown(value: object) -> Type:
    is_empty = isinstance(value, list | set) and not value
    return "unknown", "empty " * is_empty + type(value).__qualname__


def _layout(flags: Any) -> str:
    return "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"


def element_type(dtype: np.dtype[Any]) -> Type:
    if dtype.names is not None and dtype.fields is not None:
        fields: Any = ((name, *dtype.fields[name], None) for name in dtype.names)
        described = tuple((name, element_type(inner), offset, title) for name, inner, offset, title, *_ in fields)
        return "record", tuple(sorted(described, key=lambda field: (field[2], field[0]))), dtype.itemsize
    if dtype.subdtype is not None:
        return "nested array", element_type(dtype.subdtype[0]), dtype.subdtype[1]
    if not dtype.isnative:
        return "unknown", f"byte-swapped {dtype.name}"
    if dtype.kind in "SU":
        return "characters", *(
            ("CharSeq", dtype.itemsize) if dtype.kind == "S" else ("UnicodeCharSeq", dtype.itemsize // 4)
        )
    return "simple", "boolean" if dtype.kind == "b" else dtype.name


def depends_on_more_than_traits(value: object) -> bool:
    """Whether two values could have different types, although `dispatch.c` notes the same traits for both."""
    if isinstance(value, tuple | list):
        return any(map(depends_on_more_than_traits, value if isinstance(value, tuple) else value[:1]))
    return isinstance(value, set | slice | memoryview) or type(value).__module__ == "array"


def text(kind: Type) -> str:
    """As a manifest would spell it, except that classes and functions go by their plain names."""
    match kind:
        case "array", element, ndim, layout, is_readonly:
            axes = [":"] * ndim
            if ndim and layout != "A":
                axes[0 if layout == "F" else -1] = "::1"
            spelled = (
                f"{text(element)}[{', '.join(axes)}]" if "::1" in axes else f"array({text(element)}, {ndim}d, {layout})"
            )
            return f"readonly {spelled}" if is_readonly else spelled
        case "buffer", element, ndim, layout, is_readonly, name:
            return f"{'readonly ' * is_readonly}{name}({text(element)}, {ndim}d, {layout})"
        case "record", fields, size:
            described = ",".join(f"{name}[type={text(inner)};offset={offset}]" for name, inner, offset, _ in fields)
            return f"Record({described};{size})"
        case "nested array", element, shape:
            return f"nestedarray({text(element)}, {shape})"
        case "characters", name, length:
            return f"{name}({length})"
        case "tuple", members:
            return f"Tuple({texts(members)})"
        case "named tuple", members, name, _:
            return f"{name}{texts(members)}"
        case "enum" | "function", thing:
            return str(thing.__name__)
        case "list" | "set" as name, inner:
            return f"reflected {name}({text(inner)})"
        case "optional" | "dtype" | "class" as name, inner:
            return f"{name}({text(inner)})"
        case "literal", _, value:
            return f"literal({value!r})"
    return str(kind[1])


def texts(kinds: tuple[Type, ...]) -> str:
    return f"({', '.join(map(text, kinds))}{',' * (len(kinds) == 1)})"
