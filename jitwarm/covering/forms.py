"""The forms that `cover` gives to arguments: each kind of variation, once in each direction.

A form says where an argument ends up, such as float32. So arguments that take one form together agree with each other,
as those of a real call do, even if the sample's did not.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from jitwarm.core import kinds

Layout = Literal["C order", "Fortran order", "strided"]


class Form(NamedTuple):
    """What is left out stays as the sample has it."""

    dtypes: Mapping[str, str] = {}
    layout: Layout | None = None
    writable: bool | None = None
    applies_to_numbers: bool = True


def _converting(kind: str, *dtypes: str) -> Form:
    return Form({dtype: other for dtype in dtypes if (other := kinds.other_dtype(kind, dtype))})


FORMS = {
    "read-only": Form(writable=False),
    "writable": Form(writable=True),
    "C order": Form(layout="C order"),
    "Fortran order": Form(layout="Fortran order"),
    "strided": Form(layout="strided"),
    # What `frame.to_numpy()` and the columns of a memory-mapped table are.
    "read-only C order": Form(layout="C order", writable=False),
    "read-only Fortran order": Form(layout="Fortran order", writable=False),
    "read-only strided": Form(layout="strided", writable=False),
    "float32": _converting("precision", "float64", "complex128"),
    "float64": _converting("precision", "float32", "complex64"),
    "int32": _converting("precision", "int64", "uint64"),
    "int64": _converting("precision", "int32", "uint32"),
    "32-bit": _converting("precision", "float64", "complex128", "int64", "uint64"),
    "64-bit": _converting("precision", "float32", "complex64", "int32", "uint32"),
    "integers": _converting("integers", "float32", "float64"),
    "floats": _converting("integers", *kinds.INTEGERS),
    # Two kinds at once, which is ordinary for a column from a file or a database, and is not for a single number.
    "32-bit integers": Form(dict.fromkeys(("float32", "float64"), "int32"), applies_to_numbers=False),
    "32-bit floats": Form(dict.fromkeys(kinds.INTEGERS, "float32"), applies_to_numbers=False),
}
