"""Properties that hold between a prediction and the real call. Run as a program, with the name of one."""

import collections
import contextlib
import sys
import warnings

import numba
import numpy as np
import probe
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import jitwarm

Point, Lookalike = (collections.namedtuple("Point", "x y") for _ in range(2))
PACKED = np.dtype([("a", "f8"), ("b", "i8")])
ALIGNED = np.dtype([("a", "f8"), ("b", "i8")], align=True)


def read_only(array):
    array.flags.writeable = False
    return array


ARRAYS = [
    *(np.zeros((2, 2), dtype) for dtype in ("f8", "f4", "i8")),
    np.zeros((2, 2), order="F"),
    np.zeros((4, 4))[::2],
    np.zeros(2),
    np.zeros(()),
    read_only(np.zeros((2, 2))),
    np.ma.zeros((2, 2)),
    np.zeros(2, PACKED),
    np.zeros(2, ALIGNED),
]
SCALARS = [1, 2**63, 2.5, True, 1j, np.int32(1), np.float32(1), np.uint8(1)]
OTHERS = ["text", None, (1, 2), (1, 2.0), (), Point(1, 2), Lookalike(1, 2), [1, 2], [], object(), {}]
VALUES = ARRAYS + SCALARS + OTHERS

FUNCTIONS = [
    lambda: numba.njit(lambda x: 0),
    lambda: numba.njit(lambda x, y=1: 0),
    lambda: numba.njit(lambda *x: 0),
    lambda: numba.njit(lambda x, *y: 0),
    lambda: numba.njit(lambda x: x + 1),
    lambda: numba.njit(lambda x: numba.literally(x)),
    lambda: numba.jit(forceobj=True)(lambda x, y=1: 0),
    lambda: numba.njit(["(float64,)", "(float64[:, :],)"])(lambda x: 0),
    lambda: numba.njit(["(int32, float64)", "(float64, int32)"])(lambda x, y: 0),
]


def dynamic_gufunc():
    @numba.guvectorize("(n),()->(n)")
    def kernel(x, y, out):
        out[0] = 0

    return kernel


UFUNCS = [
    lambda: numba.vectorize(lambda x, y: x + y),
    lambda: numba.vectorize(["float32(float32, float32)"])(lambda x, y: x + y),
    lambda: numba.vectorize(["float64(float64, float64)"], target="parallel")(lambda x, y: x + y),
]
VECTORS = [np.ones(2, dtype) for dtype in ("f8", "f4", "i8", "i2", "?", "c16")]
seen = collections.Counter()


def agree(function, args, kwargs):
    ready = getattr(function, "signatures", None) or getattr(function, "types", None)
    before = probe.passes.count
    predicted, prediction = (ask(function, *args, **kwargs) for ask in (jitwarm.will_compile, jitwarm.explain))
    assert probe.passes.count == before
    assert ready == (getattr(function, "signatures", None) or getattr(function, "types", None))
    assert function.__name__ in str(prediction)
    raised = True
    with contextlib.suppress(Exception):
        function(*args, **kwargs)
        raised = False
    assert predicted == (probe.passes.count > before) == (prediction.outcome == "compile"), prediction
    assert raised or prediction.outcome != "error", prediction
    seen[prediction.outcome] += 1


def seeded(examples):
    options = {"deadline": None, "database": None, "suppress_health_check": HealthCheck, "phases": [Phase.generate]}
    return settings(max_examples=examples, derandomize=True, **options)


@seeded(70)
@given(st.data())
def jit(data):
    function = data.draw(st.sampled_from(FUNCTIONS))()
    # A few values for each function, so that calls come back to what is ready.
    value = st.sampled_from(data.draw(st.lists(st.sampled_from(VALUES), min_size=2, max_size=3)))
    for _ in range(6):
        names = data.draw(st.sampled_from([(0,), (0,), (0,), (0, 1), ("x",), (0, "y"), ("y", "x"), (), (0, "z")]))
        values = {name: data.draw(value) for name in names}
        keywords = {name: values.pop(name) for name in names if isinstance(name, str)}
        agree(function, list(values.values()), keywords)


@seeded(25)
@given(st.data())
def ufunc(data):
    make = data.draw(st.sampled_from([*UFUNCS, UFUNCS[0], dynamic_gufunc]))
    function = make()
    for _ in range(4):
        x = data.draw(st.sampled_from(VECTORS))
        y = data.draw(st.sampled_from([x, *VECTORS[:3], 1, 2.5, np.float32(1), "text"]))
        if make is dynamic_gufunc:
            agree(function, (x, y if np.isscalar(y) else y[0], x.copy()), {})
        else:
            agree(function, (x, y), data.draw(st.sampled_from([{}, {}, {"out": np.ones(2)}])))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]]()
    assert min(seen[outcome] for outcome in ("ready", "compile", "error")) >= 3, seen
