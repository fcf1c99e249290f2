"""pandas' frames and series, and xarray's objects, taken apart into their arrays."""

from __future__ import annotations

import copy
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jitwarm.covering import arrays
from jitwarm.covering.parts import Change, Group, Part, Piece, Split

if TYPE_CHECKING:
    from types import ModuleType


def split_series(pandas: ModuleType, name: str, series: Any, split: Split) -> Part:
    def join(values: list[Any]) -> object:
        result = _series(pandas, values[0])
        result.index = series.index.copy(deep=True)
        return series._constructor(result, copy=False).__finalize__(series)  # as pandas' guide to subclasses has it

    return Group(name, [_split_column(name, series, split)], join)


def split_frame(pandas: ModuleType, name: str, frame: Any, split: Split) -> Part:
    """`frame.to_numpy()` is a view if the columns share one block, and a copy if not. So the blocks are varied too."""
    columns = [frame.iloc[:, number] for number in range(frame.shape[1])]
    parts = [_split_column(f"{name}[{column.name!r}]", column, split) for column in columns]
    blocks = [_owner(column.to_numpy()) for column in columns if isinstance(column.dtype, np.dtype)]
    share_blocks = len(set(map(id, blocks))) < len(blocks)
    other = "separate columns" if share_blocks else "one block"
    changes = {other: Change(other, lambda: not share_blocks)} if len(blocks) > 1 else {}

    def join(values: list[Any]) -> object:
        result = _frame(pandas, values[:-1], len(frame), in_blocks=values[-1])
        result.index, result.columns = frame.index.copy(deep=True), frame.columns.copy(deep=True)
        return frame._constructor(result, copy=False).__finalize__(frame)

    return Group(name, [*parts, Piece(name, lambda: share_blocks, changes)], join)


def split_xarray(xarray: ModuleType, name: str, whole: Any, split: Split) -> Part:
    is_dataset = isinstance(whole, xarray.Dataset)
    variables = {f"{name}[{key!r}]": whole[key] for key in whole.data_vars} if is_dataset else {f"{name}.data": whole}
    coordinates = {
        key: coordinate
        for key, coordinate in getattr(whole, "coords", {}).items()
        # The levels of a MultiIndex cannot be replaced one by one.
        if coordinate.dtype.kind in "iuf" and (key in whole.dims or key not in whole.xindexes)
    }
    named = variables | {f"{name}.coords[{key!r}]": coordinate for key, coordinate in coordinates.items()}
    parts = [split(label, _as_stored(each.data)) for label, each in named.items()]

    def join(values: list[Any]) -> object:
        result = whole.copy(
            deep=True, data=dict(zip(whole.data_vars, values, strict=False)) if is_dataset else values[0]
        )
        for (key, old), new in zip(coordinates.items(), values[len(variables) :], strict=True):
            result = result.assign_coords({key: (old.dims, new, copy.deepcopy(old.attrs), copy.deepcopy(old.encoding))})
        return result

    return Group(name, parts, join)


def _split_column(name: str, series: Any, split: Split) -> Part:
    if isinstance(series.dtype, np.dtype):
        return split(name, _as_stored(series.to_numpy()))
    return Piece(name, functools.partial(copy.deepcopy, series.array))


def _owner(array: NDArray[np.generic]) -> NDArray[np.generic]:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _as_stored(values: object) -> object:
    """pandas hands out read-only views of columns that it can itself write to."""
    if not isinstance(values, np.ndarray) or values.flags.writeable or not _owner(values).flags.writeable:
        return values
    view = values.view()
    view.flags.writeable = True
    return view


def _series(pandas: ModuleType, values: Any) -> Any:
    return pandas.Series(values, dtype=values.dtype, copy=False)  # with no dtype, pandas would infer one for objects


def _frame(pandas: ModuleType, columns: list[Any], rows: int, *, in_blocks: bool) -> Any:
    types = {arrays.type_of(column) for column in columns if isinstance(column, np.ndarray)}
    if in_blocks and len(types) == 1 and all(isinstance(column, np.ndarray) for column in columns):
        ((dtype, layout, writable),) = types
        block = np.array(np.stack(columns, axis=1), order="C" if layout == "strided" else "F")
        block.flags.writeable = writable
        return pandas.DataFrame(block, dtype=dtype, copy=False)
    # A copy gathers the columns of each dtype into a block, but makes them all writable and contiguous.
    gather = in_blocks and all(each.writable and each.layout != "strided" for each in types)
    series = {number: _series(pandas, column) for number, column in enumerate(columns)}
    return pandas.DataFrame(series, index=pandas.RangeIndex(rows), copy=gather)
