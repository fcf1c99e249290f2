"""Each kind of function and value that a native package can hold."""

import collections
import ctypes
import ctypes.util
import enum
import math
import random

import numba
import numpy as np
from numba import cfunc, guvectorize, njit, prange, vectorize
from numba.experimental import jitclass
from numba.typed import List

Point = collections.namedtuple("point", "x y", defaults=[0.0])
ROW = np.dtype([("id", "i4"), ("xy", "f8", (2,)), ("tag", "S3")], align=True)
TABLE = np.arange(300_000.0)
SCATTERED = np.arange(40.0).reshape(5, 8)[::-2, 1::3]
cos = ctypes.CDLL(ctypes.util.find_library("m")).cos
cos.argtypes, cos.restype = [ctypes.c_double], ctypes.c_double


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 9


class BadInput(ValueError):
    """The input is bad."""

    template = "{} input"

    def __init__(self, problem, *values):
        super().__init__(self.shout(self.template.format(problem)), *values)

    @staticmethod
    def shout(text):
        return text.upper() + "!" * math.ceil(0.5)

    def needs_numba(self):
        return numba.__version__


@njit
def scale(values, factor=2.0, *rest):
    """Multiply the values."""
    return values * factor + len(rest)


times = scale


@njit
def same(value):
    return value


@njit
def unlisted(x):
    return x


@njit(["int32(int32, int32)", "float64(float64, float64)", "float64(float64[:], optional(float32))"])
def explicit(a, b):
    return np.sum(np.asarray(a)) + (0 if b is None else b)


@njit
def rename(rows):
    rows[0].id += 1
    return rows[:1]


@njit
def move(point, mode):
    return Point(point.y, point.x), Mode.EXACT if mode == Mode.FAST else Mode.FAST


@njit
def checked(x, name):
    if x < 0:
        raise BadInput("negative", x, name, np.arange(2))
    if x == 0:
        raise KeyError("zero", 0)
    return 1 // (x - 1)


@jitclass([("total", numba.float64)])
class Sum:
    def __init__(self):
        self.total = 0.0

    def add(self, x):
        self.total += x


@njit
def containers(text):
    counts, lengths, total = {"": 0}, List(), Sum()
    for word in text.split():
        counts[word] = counts.get(word, 0) + 1
        lengths.append(len(word))
        total.add(len(word))
    print("most:", max(counts.values()), np.sort(np.asarray(lengths)))
    return [word.upper() for word in counts], total.total, len(set(lengths)), hash(text)


@njit
def grow(items):
    items.append(items[0])
    return len(items)


@njit
def _fill(items):
    items.append(7)


@njit
def filled():
    items = [1]
    _fill(items)
    return items


@njit
def seed(n):
    np.random.seed(n)
    random.seed(n)


@njit
def draw(n):
    return np.random.normal(0.0, 1.0, n), random.random()


@njit
def draw_from(generator):
    return generator.random(2)


@njit
def look_up(n):
    return TABLE[n], SCATTERED, math.gamma(n % 7 + 0.5), math.exp(n / 1e5), cos(float(n))


@njit
def countdown(n):
    while n:
        yield n, np.ones(n)
        n -= 1


@njit
def is_even(n):
    return True if n == 0 else is_odd(n - 1)


@njit
def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@njit
def square(x):
    return x * x


@njit
def apply(function, x):
    return function(x)


@njit
def of_length(n):
    return numba.literally(n) + 1


@njit
def zeros(dtype):
    return np.zeros(2, dtype)


@njit(parallel=True, nogil=True)
def total(values):
    found = 0.0
    for n in prange(len(values)):
        found += values[n]
    return found


@njit(parallel=True)
def totals(rows):
    found = np.empty(len(rows))
    for n in prange(len(rows)):
        found[n] = total(rows[n].copy())
    return found


@cfunc("float64(float64, int32)")
def power(x, n):
    if n < 0:
        raise ValueError("negative")
    return x**n


@njit
def through_callback(x):
    return power(x, np.int32(3))


@vectorize
def double(x):
    return 2 * x


@vectorize(["int64(int64, int64)", "float64(float64, float64)"], identity=0)
def add(a, b):
    """Add two numbers."""
    if a == 13:
        raise BadInput("unlucky", a)
    return a + b


@vectorize(["float32(float32)"], target="parallel")
def halve(x):
    return x / 2


@guvectorize(["void(float64[:], float64[:])"], "(n)->(n)")
def running(values, out):
    out[:] = np.cumsum(values)


@guvectorize(["void(float64[:], float64, float64[:])"], "(n),()->()", target="parallel")
def largest(values, least, out):
    out[0] = max(values.max(), least)


@vectorize(["int64(int64)"], target="parallel")
def thread_of(x):
    return numba.get_thread_id()


@guvectorize("(n)->(n)")
def reverse(values, out):
    out[:] = values[::-1]
