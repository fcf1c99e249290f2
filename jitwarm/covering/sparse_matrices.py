"""Copies and variations of SciPy's sparse matrices and arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitwarm.covering import arrays, objects
from jitwarm.covering.forms import FORMS
from jitwarm.covering.parts import Change, Piece

LARGEST_DENSE = 10**6
"""The most elements of a matrix that is also passed as a NumPy array."""

# The formats that hold plain arrays, and the attributes with their indices. SciPy 1.13 gave COO `coords`.
_INDICES = {"csr": ("indices", "indptr"), "csc": ("indices", "indptr"), "coo": ("coords", "row", "col")}
_FORMAT_OF_FORM = {"C order": "csr", "Fortran order": "csc", "COO": "coo"}


def sparse_piece(name: str, matrix: Any) -> Piece:
    """The forms that change an array's layout change a sparse matrix's format: CSR for C order, CSC for Fortran."""
    copy = objects.copier(name, matrix)
    changes = {
        form: Change(other.upper(), functools.partial(_in_format, copy, other))
        for form, other in _FORMAT_OF_FORM.items()
        if other != matrix.format and (matrix.ndim == 2 or (matrix.ndim == 1 and other != "csc"))
    }
    if math.prod(matrix.shape) <= LARGEST_DENSE:
        changes["dense"] = Change("dense", lambda: copy().toarray())
    plain = copy if matrix.format in _INDICES else functools.partial(_in_format, copy, "coo")
    sample = plain()

    def changed(form: str, *, values: bool, indices: bool) -> object:
        def in_form(array: NDArray[np.generic]) -> object:
            piece = arrays.array_piece(name, array)
            return piece.changes[form].make() if form in piece.changes else array

        result = plain()
        if values:
            result.data = in_form(result.data)
        if indices:  # by attribute, since the constructors would choose the narrowest dtype again
            for attribute, held in _indices(result).items():
                setattr(result, attribute, tuple(map(in_form, held)) if isinstance(held, tuple) else in_form(held))
        return result.asformat(matrix.format)

    for form, change in arrays.array_piece(name, sample.data).changes.items():
        if not FORMS[form].layout:
            is_for_indices = FORMS[form].writable is not None
            changes[form] = Change(change.name, functools.partial(changed, form, values=True, indices=is_for_indices))
    if matrix.format in _INDICES and max(*matrix.shape, matrix.nnz) <= np.iinfo(np.int32).max:
        held = next(iter(_indices(sample).values()))
        other = "int64" if (held[0] if isinstance(held, tuple) else held).dtype == np.int32 else "int32"
        changes[f"{other} indices"] = Change(
            f"{other} indices", functools.partial(changed, other, values=False, indices=True)
        )
    return Piece(name, copy, changes)


def _in_format(copy: Callable[[], Any], name: str) -> Any:
    return copy().asformat(name)


def _indices(matrix: Any) -> dict[str, Any]:
    return {name: vars(matrix)[name] for name in _INDICES[matrix.format] if name in vars(matrix)}
