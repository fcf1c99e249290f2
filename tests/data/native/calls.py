"""Call kinds.py, from the module that the argument names, and print all that a caller can see."""

import enum
import importlib
import inspect
import sys

import numpy as np

k = importlib.import_module(sys.argv[1])
ROW = np.dtype([("id", "i4"), ("xy", "f8", (2,)), ("tag", "S3")], align=True)


def show(function, *args, **kwargs):
    try:
        result = function(*args, **kwargs)
    except (ArithmeticError, LookupError, ValueError) as error:
        result = error, [each.__name__ for each in type(error).__mro__]
    except TypeError as error:
        result = str(error) if function is k.scale else TypeError
    print(function.__name__, repr(result), getattr(getattr(result, "flags", None), "writeable", ""))


x, grid = np.arange(4.0), np.arange(12.0).reshape(3, 4)
for function in (k.scale, k.unlisted):
    print(function.__doc__, inspect.signature(function), k.times is k.scale)
show(k.scale, x)
show(k.scale, x, factor=3)
show(k.scale, 2, 1.5, "a", None)
show(k.scale)
show(k.scale, x, unknown=1)
show(k.scale, factor=1)

frozen = np.broadcast_to(x, (2, 4))
for value in (1, True, 1j, np.float32(0.1), np.uint8(7), None, "añ😀", b"ab", np.datetime64("2020-01-02"), grid.T):
    show(k.same, value)
for value in (
    (1, (2.0, "c")),
    (),
    frozen,
    np.array(1),
    np.array(["ab", "c"]),
    np.array([5], "m8[s]"),
    {1, 2},
    k.Level.HIGH,
):
    show(k.same, value)
show(k.same, 2**63)
print(k.same(x) is x)

for a, b in ((1, 2), (np.int32(1), np.int8(2)), (1.5, np.float32(2)), (True, k.Level.LOW), (x, None), (x[::2], 1)):
    show(k.explicit, a, b)
show(k.explicit, x.astype(int), None)
show(k.explicit, frozen[0], None)

rows = np.array([(1, (2, 3), b"ab"), (4, (5, 6), b"cde")], ROW)
show(k.rename, rows)
show(k.same, rows[0])
show(k.move, k.Point(1.0), k.Mode.FAST)
print(type(k.move(k.Point(1.0), k.Mode.EXACT)[0]) is k.Point, k.BadInput.__doc__)
for n in (-1, 0, 1, 2):
    show(k.checked, n, "name")

show(k.containers, "one two three two")
print(k.containers("a b")[3] == hash("a b"))
show(k.grow, items := [1.5])
print(items)
show(k.grow, [1.5, 2])
Items = type("Items", (list,), {})
for value in (1.5, 2, 2.5):
    show(k.grow, items := Items([value]))
    print(items)
show(k.filled)
show(k._fill, items := [1])
print(items)
show(k.same, enum.Enum("Method", {"MEAN": "mean"}, type=str).MEAN)
show(k.same, enum.IntFlag("Permission", "READ WRITE").WRITE)
show(k.seed, 3)
show(k.draw, 2)
show(k.draw_from, np.random.default_rng(1))
show(k.look_up, 250_001)
print(list(k.countdown(2)))
show(k.is_even, 7)
show(k.is_odd, 7)
show(k.square, 3)
show(k.apply, k.square, 1.5)
show(k.of_length, 3)
show(k.of_length, 4)
show(k.zeros, np.int16)
show(k.zeros, np.dtype("f4"))
show(k.total, np.linspace(0, 1, 1001) ** 3)

print(k.power.ctypes(2.0, 3), k.power.address > 0)
show(k.power, 2.0, np.int32(-1))
show(k.through_callback, 2.0)
for value in (np.arange(3), x, np.arange(3), np.float32(1), 2):  # the order decides which loop a call gets
    show(k.double, value)
show(k.add, [1, 2], 3)
show(k.add, x, np.float32(1), where=x > 1, out=np.zeros(4))
show(k.add, np.array([13, 13, 1]), 1)
show(k.add, x, 1j)
print(
    k.add.reduce(grid), k.add.reduce(x[:0]), k.add.accumulate(x), k.add.outer(x, x).sum(), k.add.types, k.add.identity
)
show(k.halve, np.arange(5, dtype="f4"))
show(k.running, grid, axis=0)
show(k.largest, grid, 5)
show(k.reverse, grid, np.empty_like(grid))
show(k.reverse, grid.astype("f4"), np.empty_like(grid))
show(k.reverse, grid)
