"""What runs as Python gives the compiled answer. The oracle is plain Numba."""

import json

import pytest

# Python's own answer differs for most of these. They also use each statement and each operation on whole values.
CALLS = """
    import collections, math, warnings
    Pair = collections.namedtuple("Pair", "a b")
    TABLE, PAIR = np.arange(3), Pair(1, 2.5)
    def show(function, *args, **options):
        try: answer = (function if hasattr(function, "nin") else njit(**options)(function))(*args)
        except (ArithmeticError, ValueError, AssertionError) as error: answer = error
        print(repr(answer), repr(args), getattr(answer, "strides", ""))
    m, flags, small = np.arange(6.0).reshape(2, 3), np.array([True, True]), np.array([200, 100], np.uint8)

    show(lambda x: (1 / (1 + math.exp(-x)), math.sqrt(x), math.log(x * 0), math.acos(x), math.sinh(x)), -1000.0)
    show(lambda a, b, t: (~t, a[0] + a[1], -a[0], b[0] + b[1], b[0] * b[0], a.sum(), b.sum()), flags, small, True)
    show(lambda x, n: (2**n, x ** (1 / 3), x**400, 2**-1, 3 ** (-50 * n), (-1) ** n, 2.0**n), -8.0, -1)
    show(lambda a, n: (a[0, 1] / 0.0, n // 0, n % 0), m, 1, error_model="numpy")
    show(lambda a: a[0, 1] / a[0, 0], m)
    show(lambda x: (0 if x < 0 else 1.5, max(x, 0.5), min(True, 3), x and 2.5, math.floor(x / 2)), -1)
    show(lambda a: (a.sum(), np.sum(a.T), a[0, 0] * 0.1), np.full((300, 300), 0.1, np.float32)[:, ::2].copy())
    show(lambda a: (a.T * 2 + a.T, a[:, ::2].T - 1, a[1], a[:, 0], a.shape, a.ndim, a.size, TABLE, PAIR.b, PAIR[0]), m)
    show(lambda a, mask: (a.min(), a.max(), a[mask]), np.array([0.0, -0.0, 0.0, -0.0]), flags)
    def loops(a, scale=None, start=0, *rest):
        total = start
        for i in prange(len(a)):
            for j in range(a.shape[1] - 1, -1, -2): total += a[i, j] + rest[0]
        for row, extra in zip(a, rest):
            first, _, last = row
            if first: continue
            total += last * extra
        for k in range(0): pass
        if scale is not None: total *= scale
        return total, k
    show(loops, m, None, 0, 1, 2)
    def writes(a, limit=2):
        a[0, 1:] = a[0, :-1]
        a[1] = np.arange(3) * 1.5
        for i in range(3):
            a[1, i] += 1
            assert i < limit, "too far"
    show(writes, np.arange(6).reshape(2, 3))
    def optional(x):
        if x > 1: raise ValueError("too large:", x)
        if x > 0: return x
    for x in (0, 2.0): show(optional, x)
    show(numba.vectorize(lambda x, y: 0 if x < 1 else y / (x - 1)), m.T, 1)
    show(numba.vectorize(lambda x: x + x), small[:0])
"""


@pytest.mark.slow
def test_where_python_itself_would_differ(project):
    ending = "\n    import jitwarm; jitwarm.disable()  # so as not to wait for the workers\n"
    project.write({"app.py": CALLS + ending})
    done = project.jitwarm("run", "--on-miss", "interpret", "--log", "log.jsonl", "app.py")
    assert done.stdout == project.python("app.py").stdout
    assert {each["outcome"] for each in project.log()} == {"interpreted"} and done.passes == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "share"), [(60, 0.02), pytest.param(1000, 1, marks=pytest.mark.bulk)], ids=["some", "many"]
)
def test_generated_programs(project, seeds, share):
    """LLVM's optimiser is off, as it assumes that no signed integer overflows."""
    done = project.python("-m", "arithmetic_programs", 0, seeds, share, env={"NUMBA_OPT": 0}, timeout=7200)
    compared, waiting, differences = json.loads(done.stdout)
    assert not differences, "\n\n".join(differences)
    assert compared > waiting
