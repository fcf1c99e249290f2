"""The neighbours of a signature are the types that Numba gives to the changed values."""

import collections

import numba
import numpy as np
import pytest

from jitwarm.core.kinds import KINDS
from jitwarm.signature import neighbours
from jitwarm.signature.build import parse
from jitwarm.signature.spell import spell

Box = collections.namedtuple("Box", "low cells")
GRID, ROW = np.ones((4, 4)), np.ones(4)
TABLE = np.zeros(4, [("a b", "f8")])


def frozen(array):
    (view := array.view()).setflags(write=False)
    return view


def typed(values):
    return tuple(map(numba.typeof, values))


def texts(signature, kinds):
    return [each.text(group) for each in neighbours.variations(signature, kinds) for group in each.groups()]


@pytest.mark.parametrize(
    ("kind", "values", "others"),
    [
        (
            "readonly",
            [ROW, 1.0, GRID],
            [[frozen(ROW), 1.0, GRID], [ROW, 1.0, frozen(GRID)], [frozen(ROW), 1.0, frozen(GRID)]],
        ),
        ("readonly", [frozen(TABLE), "text"], [[TABLE, "text"]]),
        ("readonly", [(ROW, frozen(ROW))], [[(frozen(ROW), frozen(ROW))], [(ROW, ROW)]]),
        ("layout", [GRID], [[GRID.T], [GRID[::2, ::2]]]),
        ("layout", [ROW[::2], np.array(1.0)], [[ROW, np.array(1.0)]]),
        ("layout", [[ROW]], [[[ROW[::2]]]]),
        ("precision", [1j, True], [[np.complex64(1), True]]),
        ("precision", [Box(1.0, ROW)], [[Box(np.float32(1), ROW.astype("f4"))]]),
        ("integers", [(0.0, 1)], [[(0, 1)], [(0.0, 1.0)]]),
        ("integers", [TABLE, None], []),
    ],
)
def test_each_kind(kind, values, others):
    found = texts(spell(typed(values), lambda thing: "here:Box"), [kind])
    assert [parse(text, lambda name: Box).args for text in found] == list(map(typed, others))


def test_arrays_change_together_also_without_the_scalars():
    found = texts("(f8[::1], f8[::1], double, intp)", ["precision"])
    assert (
        "(float32[::1], float32[::1], double, intp)" in found and "(float32[::1], float32[::1], float32, intp)" in found
    )
    assert len(found) == 6  # and each of the four arguments alone


def test_the_shorthand_keeps_standing_for_two_layouts():
    assert texts("void(float64[:, :], omitted)", KINDS[:2]) == [
        "none(readonly float64[:, :], omitted)",
        "none(float64[::1, :], omitted)",
    ]
