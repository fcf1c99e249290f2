"""The names of the signature language, and advice for a name that is not one of them."""

from __future__ import annotations

import re
from collections.abc import Iterable

# Each of these is also the attribute of `numba.types` that holds the type. The first name of a type is its spelling.
ATTRIBUTES = tuple(
    """
    float64 float32 float16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 complex128 complex64 boolean
    none unicode_type voidptr pyobject ffi_forced_object ellipsis slice2_type slice3_type
    range_state64_type range_state32_type unsigned_range_state64_type npy_rng npy_bitgen
    f8 f4 f2 i8 i4 i2 i1 u8 u4 u2 u1 c16 c8 b1 bool_ void string byte char uchar short ushort intc uintc int_ uint
    intp uintp long_ ulong longlong ulonglong size_t ssize_t double
    """.split()  # noqa: SIM905
)

# What Numba prints for a type, where that is not the name of its attribute.
PRINTED = {
    "bool": "boolean",
    "None": "none",
    "NoneType": "none",
    "range_state_int64": "range_state64_type",
    "range_state_int32": "range_state32_type",
    "range_state_uint64": "unsigned_range_state64_type",
    "NumPyRandomGeneratorType": "npy_rng",
    "NumPyRandomBitGeneratorType": "npy_bitgen",
}

SCALARS = {**{name: name for name in ATTRIBUTES}, **PRINTED}

TIME_UNITS = ("", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as")

PREFIX = re.compile(r"(?:(?:numba|nb)\.)?(?:core\.)?(?:types\.)?")

_FROM_PYTHON = {
    "int": "int64",
    "long": "int64",
    "float": "float64",
    "float_": "float64",
    "complex": "complex128",
    "str": "unicode_type",
    "object": "pyobject",
    "tuple": "Tuple",
    "dict": "DictType",
    "Dict": "DictType",
    "range": "range_state64_type",
    "ndarray": "an array such as float64[:, ::1]",
    "Generator": "npy_rng",
}


def identifier(name: str) -> str:
    """As Python reads it in source code, where an accent may be a character of its own."""
    if name.isascii():
        return name
    import unicodedata

    return unicodedata.normalize("NFKC", name)


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a slip for."""
    import difflib

    by_lower_case = {name.lower(): name for name in reversed(list(known))}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that says `word` is unknown. Empty if no known word comes close."""
    return f": did you mean {guess}?" if (guess := closest(word, known)) else ""


def unknown_type(word: str, constructors: Iterable[str]) -> str:
    """The message for a name that is no type."""
    last = word.rpartition(".")[2]
    if last in ("type", "Enum", "IntEnum", "instance") or word.startswith("instance."):
        return f"{word}: this printed form does not say where to import it from; write ref(module:name)"
    guess = _FROM_PYTHON.get(last) or closest(last, [*SCALARS, *constructors])
    if guess:
        return f"{word}: did you mean {guess}?"
    return f"{word}: no such type; a class or function of your own is written ref(module:name)"


class _Omitted:
    def __repr__(self) -> str:
        return "omitted"

    def __reduce__(self) -> str:
        return "OMITTED"


OMITTED = _Omitted()
"""An omitted argument whose value only the function knows."""
