"""The measures. Each takes a `Bench` with an empty folder, and yields rows."""

from __future__ import annotations

import ast
import functools
import importlib.util
import itertools
import shutil
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import building
import extensions
import growth
import native
import predicting
from bench import ROOT, Bench, Row, Sample, check_equal, printed, seconds
from large_log import report

from jitwarm.store.disk import Store

WORKLOADS = {
    "stumpy": ("stumpy_profile.py", 12),
    "sparse": ("sparse_algebra.py", 15),
    "numbagg": ("numbagg_windows.py", 3),
    "quantecon": ("quantecon_markov.py", 1.8),
    "librosa": ("librosa_beats.py", 1.5),
    "umap": ("umap_embedding.py", 1.25),
}
SPARSE = ROOT / "benchmarks" / "workloads" / WORKLOADS["sparse"][0]

REPEAT_RUN = """
import runpy, sys, time
runpy.run_path(sys.argv[1], run_name="__main__")
started = time.perf_counter()
runpy.run_path(sys.argv[1], run_name="__main__")
print(time.perf_counter() - started)
"""


def workload(name: str, bench: Bench) -> Iterator[Row]:
    file, target = WORKLOADS[name]
    script, manifest = ROOT / "benchmarks" / "workloads" / file, ROOT / "signatures" / f"{name}.yaml"
    bench.python(script)
    bench.jitwarm("warm", manifest)
    imports = "\n".join(
        ast.unparse(node) for node in ast.parse(script.read_text()).body if isinstance(node, ast.Import)
    )
    start = functools.partial(bench.jitwarm, "run", "--manifest", manifest, "--strict", "--no-compile", script)
    only_import = functools.partial(bench.python, "-c", imports)
    plain, warm, bare = bench.in_turns(lambda: bench.python(script), start, only_import)
    check_equal(plain, warm)
    again = printed([bench.jitwarm("run", bench.write("again.py", REPEAT_RUN), script)], -1)[0]
    floor = statistics.median(seconds(bare)) + again
    yield Row(f"warm process: {name}", seconds(plain), seconds(warm), "faster", target, floor=floor)
    if name in ("sparse", "numbagg"):  # short enough for many rounds, which a small difference needs
        bare, quick = bench.in_turns(only_import, start, times=7)
        yield Row(f"warm process beside its imports: {name}", seconds(bare), seconds(quick), "at most", 1.25)
    peaks = ([sample.megabytes for sample in samples] for samples in (plain, warm))
    yield Row(f"peak memory: {name}", *peaks, "at most", 1, "MB")


FIRST_CALL = """
import sys, time, numba
@numba.njit(cache=sys.argv[1] == "numba")
def f(x):
    return x + 1
started = time.perf_counter()
if sys.argv[1] == "jitwarm":
    import jitwarm
    jitwarm.enable()
assert f(1) == 2
print(time.perf_counter() - started)
"""


def _first(name: str, program: str, target: float, bench: Bench) -> Row:
    runs = [functools.partial(bench.python, bench.write("first.py", program), how) for how in ("numba", "jitwarm")]
    for run in runs:
        run()
    return Row(name, *map(printed, bench.in_turns(*runs, times=5)), "faster", target)


def first_call(bench: Bench) -> Iterator[Row]:
    yield _first("first call of a small stored function", FIRST_CALL, 4, bench)


# Both sides stop where the cubin would go to the driver. With no GPU, jitwarm's stand-in gives the architecture.
FIRST_KERNEL = """
import sys, time, jitwarm
from jitwarm.targets.gpu import devices
devices.stand_in("sm_90")
from numba import cuda, types
@cuda.jit(cache=sys.argv[1] == "numba")
def kernel(a):
    a[cuda.grid(1)] += 1
if sys.argv[1] == "jitwarm":
    jitwarm.enable()
started = time.perf_counter()
kernel.compile((types.float32[::1],))
print(time.perf_counter() - started)
"""


def first_kernel(bench: Bench) -> Iterator[Row]:
    if importlib.util.find_spec("numba_cuda"):
        yield _first("first stored CUDA kernel", FIRST_KERNEL, 10, bench)


READY_CALL = """
import contextlib, timeit, numba, numpy as np, jitwarm
f, a, will_compile = numba.njit(lambda a, b, c: None), np.zeros(3), jitwarm.will_compile
f(a, 1, 2.0)
cases = [("f(a, 1, 2.0)", scope) for scope in (contextlib.nullcontext, jitwarm.strict, jitwarm.watch)]
cases.append(("will_compile(f, a, 1, 2.0)", contextlib.nullcontext))
def timed(statement, scope):
    with scope():
        return timeit.timeit(statement, globals=globals(), number=100_000) * 10_000
print(*map(min, zip(*([timed(*case) for case in cases] for _ in range(15)))))
"""


def ready_call(bench: Bench) -> Iterator[Row]:
    (samples,) = bench.in_turns(functools.partial(bench.python, bench.write("ready.py", READY_CALL)))
    bare, strict, watch, asking = (printed(samples, position) for position in range(4))
    yield Row("will_compile on a ready signature", bare, asking, "at most", 2.5, "ns")
    yield Row("a ready call under strict", bare, strict, "at most", 1.05, "ns")
    yield Row("a ready call under watch", bare, watch, "at most", 1.05, "ns")


def _fresh_stores() -> Callable[[], str]:
    numbers = itertools.count()
    return lambda: f"store{next(numbers)}"


def cold(bench: Bench) -> Iterator[Row]:
    fresh = _fresh_stores()
    bench.jitwarm("run", SPARSE, store="helpers")
    helpers = Store(bench.folder / "helpers")
    for file in list(helpers.folder.files()):
        if file.kind != "entry" or not helpers.peek(file.name, file.variant).meta["helper"]:
            helpers.folder.remove(file)

    def with_helpers() -> Sample:
        return bench.jitwarm("run", SPARSE, store=shutil.copytree(helpers.path, bench.folder / fresh()).name)

    def on_empty_store(script: Path) -> Sample:
        return bench.jitwarm("run", script, store=fresh())

    plain, empty, helped = bench.in_turns(lambda: bench.python(SPARSE), lambda: on_empty_store(SPARSE), with_helpers)
    check_equal(plain, empty, helped)
    yield Row("sparse with Numba's helpers stored", seconds(plain), seconds(helped), "faster", 1.5)
    yield Row("sparse on an empty store", seconds(plain), seconds(empty), "at most", 1.05)
    small = bench.write("small.py", "import numba\nprint(numba.njit(lambda x: x + 1)(1))\n")
    for name, script in (("numbagg", SPARSE.with_name(WORKLOADS["numbagg"][0])), ("one small function", small)):
        runs = functools.partial(bench.python, script), functools.partial(on_empty_store, script)
        yield Row(f"{name} on an empty store", *map(seconds, bench.in_turns(*runs, times=2)), "at most", 1.05)


def start(bench: Bench) -> Iterator[Row]:
    """The peer is an environment that is the same but for jitwarm.pth."""
    for name in ("without", "with"):
        bench.python("-m", "venv", "--without-pip", name)
        site = next((bench.folder / name).glob("lib/*/site-packages"))
        shutil.copytree(ROOT / "jitwarm", site / "jitwarm")
    for name in ("jitwarm.pth", "_jitwarm_start.py"):
        shutil.copy(ROOT / name, site)
    runs = [("without", "pass"), ("with", "pass"), ("with", "import jitwarm")]
    commands = [functools.partial(bench.python, "-c", code, executable=f"{name}/bin/python") for name, code in runs]
    commands[-1]()
    bare, off, imported = map(seconds, bench.in_turns(*commands, times=60))
    yield Row("import jitwarm", bare, imported, "at most", 1.5)
    yield Row("a Python start with jitwarm off", bare, off, "at most", 1.05)
    bench.write("with/jitwarm.on", "jitwarm on 1\n")
    commands[1]()
    bare, on = map(seconds, bench.in_turns(*commands[:2], times=60))
    yield Row("a Python start after jitwarm on", bare, on, "at most", 1.15)
    (bench.folder / "with" / "jitwarm.on").unlink()
    shutil.copy(ROOT / "signatures" / "sparse.yaml", bench.folder)
    with_manifest = functools.partial(commands[1], variables={"JITWARM_MANIFEST": "sparse.yaml"})
    bare, named = map(seconds, bench.in_turns(commands[0], with_manifest, times=60))
    yield Row("a Python start with JITWARM_MANIFEST", bare, named, "at most", 1.15)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    **{name: functools.partial(workload, name) for name in WORKLOADS},
    **{each.__name__.replace("_", "-"): each for each in (first_call, first_kernel, ready_call, cold, start, report)},
    **building.MEASURES,
    **growth.MEASURES,
    **native.MEASURES,
    **predicting.MEASURES,
    **extensions.MEASURES,
}
