"""Take any value apart, by its type. A package that the program has not imported cannot have made the value."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jitwarm.core import faults, state
from jitwarm.covering import arrays, frames, objects, sparse_matrices
from jitwarm.covering.parts import Change, Group, Part, Piece, Split, as_one_piece, pieces_of

LONGEST_RECORD = 8
"""A longer list or tuple is taken for data, whose items have one type, and is varied only as a whole."""

Variations = Callable[[Any], Iterable[tuple[str, Any]]]


class _Registered(state.Part):
    def __init__(self) -> None:
        self.variations: list[tuple[type, Variations]] = []


registered = state.process.add(_Registered())


def split_call(function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> Group:
    """The group builds a pair of `args` and `kwargs`."""
    names = [*_positional_names(function, len(args)), *kwargs]
    parts = [split(name, value) for name, value in zip(names, [*args, *kwargs.values()], strict=True)]
    return Group(
        "all", parts, lambda values: (values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True)))
    )


def split(name: str, value: object, within: tuple[object, ...] = ()) -> Part:
    """`within` has the containers around the value."""
    if any(value is each for each in within):
        raise ValueError(f"cover cannot vary {name}, which contains itself")
    part = _split_by_type(name, value, functools.partial(split, within=(*within, value)))
    added = [variations for kind, variations in registered.variations if isinstance(value, kind)]
    return _with_variations(part, added) if added else part


def _split_by_type(name: str, value: object, split: Split) -> Part:
    pandas, xarray, sparse = map(sys.modules.get, ("pandas", "xarray", "scipy.sparse"))
    if type(value) in arrays.PYTHON_NUMBERS or isinstance(value, np.number):
        return arrays.number_piece(name, value)
    if isinstance(value, np.ndarray):
        return arrays.array_piece(name, value)
    if pandas and isinstance(value, pandas.DataFrame):
        return frames.split_frame(pandas, name, value, split)
    if pandas and isinstance(value, pandas.Series):
        return frames.split_series(pandas, name, value, split)
    if xarray and isinstance(value, xarray.Dataset | xarray.DataArray | xarray.Variable):
        return frames.split_xarray(xarray, name, value, split)
    if sparse and sparse.issparse(value):  # before dicts, since a DOK matrix is one
        return sparse_matrices.sparse_piece(name, value)
    if isinstance(value, dict):
        parts = [split(f"{name}[{key!r}]", item) for key, item in value.items()]
        return Group(name, parts, functools.partial(_refilled, value, list(value)))
    if isinstance(value, list) or type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        parts = [split(f"{name}[{number}]", item) for number, item in enumerate(value)]
        if isinstance(value, list):
            return _by_length(Group(name, parts, functools.partial(_refilled, value, range(len(value)))))
        return Group(name, parts, value._make) if hasattr(value, "_make") else _by_length(Group(name, parts, tuple))
    return Piece(name, objects.copier(name, value))


def _by_length(sequence: Group) -> Part:
    return sequence if len(sequence.parts) <= LONGEST_RECORD else as_one_piece(sequence)


def _refilled(container: Any, keys: Iterable[object], values: list[object]) -> object:
    """A copy keeps the container's class, and such things as a `default_factory`."""
    result = copy.copy(container)
    for key, value in zip(keys, values, strict=True):
        result[key] = value
    return result


def _with_variations(part: Part, added: list[Variations]) -> Part:
    """An extra piece holds the user's variations. A chosen variation replaces the whole value."""
    changes = {}
    for variations in added:
        for each in variations(part.build({})):
            if not (isinstance(each, tuple) and len(each) == 2 and isinstance(each[0], str)):
                function = getattr(variations, "__qualname__", variations)
                raise TypeError(f"{function} must yield pairs of a name and a value, as it varies {part.name}")
            copies = _copies(part.name, [each[1]])
            changes[each[0]] = Change(each[0], functools.partial(copies.build, {}))
    is_number = any(piece.is_number for piece in pieces_of(part))
    stand_in = Piece(part.name, list, changes, is_number)
    return Group(part.name, [part, stand_in], lambda values: values[1][0] if values[1] else values[0])


def _copies(name: str, value: object) -> Part:
    """Like `split`, without the registered variations, which must not be applied to their own results."""
    return _split_by_type(name, value, _copies)


def _positional_names(function: Callable[..., object], count: int) -> list[str]:
    names: list[str] = []
    with faults.tolerate(Exception):  # a callable that is written in C may have no signature
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [names[number] if number < len(names) else f"argument {number + 1}" for number in range(count)]
