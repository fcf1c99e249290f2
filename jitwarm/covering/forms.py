"""The forms that `cover` gives to arguments: each kind of variation, once in each direction.

A form names the result, such as float32, and not the change. So arguments that take the same form agree with each
other, as in a real call, even if the sample's arguments did not.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from jitwarm.core import kinds

Layout = Literal["C order", "Fortran order", "strided"]


class Form(NamedTuple):
    """A dtype, layout or flag that the form does not set stays as in the sample."""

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
    # Typical of `frame.to_numpy()` and of the columns of a memory-mapped table.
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
    # Both the kind and the width change. That is common for a column from a file, but not for a single number.
    "32-bit integers": Form(dict.fromkeys(("float32", "float64"), "int32"), applies_to_numbers=False),
    "32-bit floats": Form(dict.fromkeys(kinds.INTEGERS, "float32"), applies_to_numbers=False),
}
