"""Which loop of a ufunc takes a call depends on the order of its signatures, or of the calls before."""

import numba
import numpy as np
import pytest

KERNELS = """
    explicit = numba.vectorize(["f8(f8)", "i8(i8)"])(lambda x: 4 * x)
    times = numba.vectorize(lambda a, b: a * b)
    late = numba.vectorize(lambda a, b: a - b)
    plus = numba.vectorize(lambda a, b: a + b)
    square = numba.vectorize(lambda x: x * x)
    squared = njit(lambda x: square(x))
    @numba.guvectorize("(n)->(n)")
    def running(values, out):
        total = values[0] - values[0]
        for n in range(values.size): out[n] = total = total + values[n]
    @njit
    def through_a_caller(values, out): running(values, out)
"""
CALLS = """
    import importlib, sys, numpy as np
    k = importlib.import_module(sys.argv[1])
    ints, floats = np.array([2**53 + 1, 1]), np.ones(2)
    def show(*results): print(*map(repr, results))
    show(k.explicit(ints), k.times(ints, 1), k.times(floats, floats), k.times.outer(ints, [1]), k.times.reduce(ints))
    show(k.late(floats, floats), k.late.reduce(ints), k.late(1j, 1j))
    show(k.square(0.5), k.squared(2), k.square(ints))
    if hasattr(np.add, "__dict__") and sys.argv[2:] == ["new"]:
        show(k.plus.at(changed := ints.copy(), [0], 1), changed, k.plus(floats, floats), k.plus(ints, 1))
    if sys.argv[2:] == ["new"]:
        k.through_a_caller(floats, floats.copy())
    show(k.running(np.array([2**24, 1, 1], "f4"), np.zeros(3, "f4")), k.running(floats, floats.copy()))
"""


@pytest.mark.slow
def test_each_call_takes_the_loop_that_it_takes_in_numba(project):
    release = "new" if numba.version_info.short >= (0, 60) else "old"  # jitted code calls a gufunc, and `at` compiles
    project.write({"kernels.py": KERNELS}).write({"calls.py": CALLS}, prelude="")
    project.jitwarm("record", "-o", "m.yaml", "calls.py", "kernels", release)
    project.jitwarm("native", "m.yaml", "-o", "fast")
    done = project.python("-c", "import without_numba, calls", "fast.kernels", release)
    assert done.stdout == project.python("calls.py", "kernels", release).stdout
    if hasattr(np.add, "__dict__"):
        missed = "from fast.kernels import times; times(1j, 1j); assert times.reduce([1j, 1j]) == times(1.0, -1.0)"
        assert project.python("-c", missed).stderr.count("native-miss") == 1


@pytest.mark.slow
def test_a_lazy_ufunc_is_refused_if_an_import_that_may_not_run_would_give_it_loops(project):
    library = """
        @numba.vectorize
        def double(x): return 2 * x
        @numba.vectorize
        def halve(x): return x / 2
        def warm_up(): double(1)
        warm_up()
    """
    listed = "functions: [{function: lib.double, signatures: [float64]}, {function: lib.halve, signatures: [float64]}]"
    project.write({"lib.py": library, "m.yaml": "scripts: {lib: lib.py}\n" + listed})
    said = project.jitwarm("native", "m.yaml", "-o", "fast", status=1).stderr
    assert said.count("take lib out of `scripts`") == 1 and "halve" not in said
    project.write({"m.yaml": listed}).jitwarm("native", "m.yaml", "-o", "fast")
    project.python("-c", "import without_numba, fast; assert fast.lib.double(0.5) and fast.lib.double(1).dtype == int")
