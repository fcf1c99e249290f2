"""A package from `jitwarm native`, beside `numba.pycc` and beside Numba."""

from __future__ import annotations

import functools
import platform
import shutil
from collections.abc import Iterator

from bench import ROOT, Bench, Row, check_equal, printed, seconds

MANY = 200
# pycc has no threads, and so runs the same loop in one.
PYCC_BUILD = f"""
import geo, many
from numba.pycc import CC
one, several = CC("pycc_geo"), CC("pycc_many")
one.export("nearest", "f8[::1](f8[:, ::1])")(geo.nearest.py_func)
for n in range({MANY}):
    several.export(f"f{{n}}", "f8[::1](f8[::1])")(getattr(many, f"f{{n}}").py_func)
one.compile(); several.compile()
"""
QUICKSTART = "import numpy as np\n{}\nprint(f'{{geo.nearest(np.random.default_rng(0).random((500, 3))).mean():.4f}}')"
ONE_OF_MANY = "import numpy as np\n{}\nprint(many.f7(np.ones(3)))"

KERNELS = """
import numpy as np
from numba import njit, prange, vectorize
@njit
def nothing(a, b, c):
    pass
@njit
def distances(points, out):
    for i in range(len(points)):
        for j in range(len(points)):
            total = 0.0
            for k in range(points.shape[1]):
                total += (points[i, k] - points[j, k]) ** 2
            out[i, j] = np.sqrt(total)
@njit(fastmath=True)
def dot(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
@njit
def allocating(a):
    return sum([np.exp(a[i : i + 8]).sum() for i in range(len(a))])
@njit(parallel=True)
def waves(a):
    total = 0.0
    for i in prange(len(a)):
        total += np.sin(a[i])
    return total
@vectorize(["f8(f8, f8)"])
def length(a, b):
    return np.sqrt(a * a + b * b)
"""
CALLS = {
    "nothing": "a, 1, 2.0",
    "distances": "points, square",
    "dot": "a, a",
    "allocating": "a",
    "waves": "long",
    "length": "long, long, out",
}
# It prints the best time of each call, in microseconds. Each side gets a process of its own, as the idle threads of
# Numba's OpenMP pool would spin on the cores that the package's threads need.
TIMING = f"""
import importlib, sys, timeit, numpy as np
a = np.ones(8_008)
a = a[-a.ctypes.data % 64 // 8 :][:8_000]  # AVX is a third slower off its alignment, which would differ by process
long, out, square = np.linspace(0, 9, 100_000), np.empty(100_000), np.empty((200, 200))
points = np.random.default_rng(0).random((200, 8))
kernels = importlib.import_module(sys.argv[1])
for name, arguments in {CALLS}.items():
    timer = timeit.Timer(f"f({{arguments}})", globals=globals() | {{"f": getattr(kernels, name)}})
    number = max(1, int(0.003 / min(timer.repeat(3, 1))))
    print(min(timer.repeat(60, number)) / number * 1e6)
"""


def processes(bench: Bench) -> Iterator[Row]:
    shutil.copy(ROOT / "examples" / "quickstart" / "geo.py", bench.folder)
    functions = "".join(f"@njit\ndef f{n}(a): return a * {n} + 1\n" for n in range(MANY))
    bench.write("many.py", f"from numba import njit\n{functions}")
    bench.python(bench.write("build.py", PYCC_BUILD))
    entry = "  - {{function: '{}', signatures: ['({},)']}}\n".format
    for name, entries in (
        ("geo", entry("geo:nearest", "float64[:, ::1]")),
        ("many", "".join(entry(f"many:f{n}", "float64[::1]") for n in range(MANY))),
    ):
        bench.jitwarm("native", bench.write(f"{name}.yaml", f"functions:\n{entries}"), "-o", f"fast_{name}")
    for title, program, name in (
        ("the quickstart", QUICKSTART, "geo"),
        (f"one of {MANY} functions", ONE_OF_MANY, "many"),
    ):
        imports = f"import pycc_{name} as {name}", f"from fast_{name} import {name}"
        runs = (functools.partial(bench.python, "-c", program.format(each)) for each in imports)
        theirs, ours = bench.in_turns(*runs, times=20)
        check_equal(theirs, ours)
        yield Row(f"native process beside pycc: {title}", seconds(theirs), seconds(ours), "at most", 1.15)
        peaks = ([sample.megabytes for sample in samples] for samples in (theirs, ours))
        yield Row(f"native memory beside pycc: {title}", *peaks, "at most", 1.15, "MB")


def calls(bench: Bench) -> Iterator[Row]:
    bench.write("kernels.py", KERNELS)
    program = bench.write("timing.py", TIMING)
    bench.jitwarm("record", "-o", "m.yaml", program, "kernels")
    for level in ("x86-64", "x86-64-v3") if platform.machine() == "x86_64" else ("generic",):
        bench.jitwarm("native", "m.yaml", "-o", "fast", "--cpu", level)
        same_cpu = {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": ""}
        sides = (
            functools.partial(bench.python, program, each, variables=same_cpu) for each in ("kernels", "fast.kernels")
        )
        theirs, ours = bench.in_turns(*sides)
        for number, name in enumerate(CALLS):
            jitted, native = printed(theirs, number), printed(ours, number)
            yield Row(
                f"native call at {level}: {name}", jitted, native, "at most", 2 if name == "nothing" else 1.05, "us"
            )


MEASURES = {"native-process": processes, "native-call": calls}
