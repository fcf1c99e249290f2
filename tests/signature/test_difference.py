"""Reasons name the difference, and their cures work."""

import collections

import numba
import numpy as np
import pytest
from numba import types

from jitwarm.signature.build import parse
from jitwarm.signature.difference import differences, nearest

Pair = collections.namedtuple("Pair", "low high")
GRID = np.zeros((4, 4))
FROZEN = np.frombuffer(bytes(32))


@numba.njit
def first(x):
    return x


@numba.njit
def second(x):
    return x


def reason(given, wanted):
    (found,) = differences(["n", "x"], (types.int8, given), (types.int8, wanted))
    assert found.parameter == "x"
    return found


def test_the_wording():
    (found,) = differences(["points"], [types.float64[:, :]], [types.float64[:, ::1]])
    assert found == "points: a strided view; the nearest ready signature takes a C-contiguous array"
    assert found.cure == "Pass np.ascontiguousarray(points)"


@pytest.mark.parametrize(
    ("given", "wanted", "name"),
    [
        (GRID[::2], GRID, "layout"),
        (GRID, GRID.T, "layout"),
        (GRID.astype("f4"), GRID, "dtype"),
        (GRID.astype("f4").T, GRID, "dtype"),
        (GRID > 0, GRID, "dtype"),
        (FROZEN, GRID[0], "read-only"),
        (FROZEN[::2], GRID[0], "layout"),
        (np.zeros(2, "M8[s]"), np.zeros(2, "M8[ns]"), "dtype"),
        (1, 1.0, "dtype"),
        (1.0, np.zeros(()), "dimensions"),
        (np.zeros(()), 1.0, "dimensions"),
        ([1, 2], GRID[0], "container-type"),
        ({1}, [1], "container-type"),
        ((1, 2), Pair(1, 2), "container-type"),
        (Pair(1, 2), (1, 2), "container-type"),
    ],
)
def test_the_cure_gives_the_ready_type(given, wanted, name):
    found = reason(numba.typeof(given), numba.typeof(wanted))
    assert found.name == name
    cured = eval(found.cure.removeprefix("Pass "), {"np": np, "x": given, "Pair": Pair})
    assert numba.typeof(cured) == numba.typeof(wanted)


@pytest.mark.parametrize(
    ("given", "wanted", "name", "words"),
    [
        (types.int64, types.Omitted(1), "omitted-default", "passed as int64"),
        (types.Omitted(1), types.int64, "omitted-default", "left out"),
        (types.literal(1), types.literal(2), "literal", "the constant 1"),
        (types.literal(1), types.int64, "literal", "any int64"),
        (types.float64[::1], types.float64[:, ::1], "dimensions", "a 1-d array"),
        (types.Array(types.float64, 1, "C", aligned=False), types.float64[::1], "alignment", "unaligned data"),
        (numba.typeof(first), numba.typeof(second), "function-identity", f"the function {__name__}:first"),
        (types.List(types.int64, True), types.ListType(types.int64), "container-type", "a typed List"),
        (numba.typeof((1, (2, GRID.T))), numba.typeof((1, (2, GRID))), "layout", "x[1][1]: a Fortran-ordered array"),
        (numba.typeof(Pair(1, 2)), numba.typeof(Pair(1, 2.0)), "dtype", "x.high: int64"),
        (numba.typeof((1, 2)), numba.typeof((1, 2, 3)), "tuple-length", "a tuple of 2"),
        (types.unicode_type, types.none, "type", "unicode_type; the nearest ready signature takes none"),
    ],
)
def test_each_kind_of_difference(given, wanted, name, words):
    found = reason(given, wanted)
    assert found.name == name
    assert words in found


@pytest.mark.parametrize(
    ("given", "wanted", "cure"),
    [
        ("f8", "f4", "Pass np.float32(x), if that is precise enough"),
        ("i8[::1]", "u1[::1]", "Pass x.astype(np.uint8), if the values fit"),
        ("f8", "i8", ""),
        ("c16[::1]", "f8[::1]", ""),
    ],
)
def test_no_cure_loses_data_in_silence(given, wanted, cure):
    assert reason(parse(given).args[0], parse(wanted).args[0]).cure == cure


def test_of_equals_the_nearest_is_one_that_loses_nothing():
    assert nearest([types.int64], [(types.float32,), (types.float64,)]) == (types.float64,)


def test_a_function_made_twice():
    one, two = numba.njit(first.py_func), numba.njit(first.py_func)
    assert "Create the function once" in reason(numba.typeof(one), numba.typeof(two)).cure


def test_the_nearest_is_the_easiest_to_reach():
    ready = [parse(text).args for text in ("unicode_type, i8", "f4[:, ::1], i8", "f8[:, ::1], i8", "f8[:, :],")]
    assert nearest(parse("f8[:, :], i8").args, iter(ready)) == ready[2]
    assert nearest(ready[0], []) is None
