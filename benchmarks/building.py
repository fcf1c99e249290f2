"""The measures of `jitwarm warm`: on an empty store, with all stored, and simulated for more cores."""

from __future__ import annotations

import functools
import heapq
import shutil
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import ROOT, Bench, Row, Sample, check_equal, seconds

from jitwarm.build import timings
from jitwarm.build.guesses import priorities
from jitwarm.manifest.loader import load

# Each with its workload, and how much faster than plain Numba's first run a build on two cores has to be.
LIBRARIES = {
    "librosa": ("librosa_beats.py", 1.5),
    "umap": ("umap_embedding.py", 1.5),
    "sparse": ("sparse_algebra.py", 1.6),
    "stumpy": ("stumpy_profile.py", 1.3),
}
MANY_CORES = 16


def _files(name: str) -> tuple[Path, Path]:
    return ROOT / "benchmarks" / "workloads" / LIBRARIES[name][0], ROOT / "signatures" / f"{name}.yaml"


def _from_nothing(bench: Bench, run: Callable[..., Sample], *arguments: object) -> Sample:
    for cache in ("store", "numba-cache"):
        shutil.rmtree(bench.folder / cache, ignore_errors=True)
    return run(*arguments)


def build(name: str, bench: Bench) -> Iterator[Row]:
    script, manifest = _files(name)
    plain, built = bench.in_turns(
        lambda: _from_nothing(bench, bench.python, script),
        lambda: _from_nothing(bench, bench.jitwarm, "warm", manifest, "-j", 2),
    )
    yield Row(f"warm on an empty store: {name}", seconds(plain), seconds(built), "faster", LIBRARIES[name][1])
    started, warmed, checked = bench.in_turns(
        lambda: bench.jitwarm("run", "--manifest", manifest, "--strict", "--no-compile", script),
        lambda: bench.jitwarm("warm", manifest),
        lambda: bench.jitwarm("check", "--stored", manifest),
        times=3,
    )
    check_equal(plain, started)
    yield Row(f"warm with all stored: {name}", seconds(started), seconds(warmed), "at most", 1.3)
    yield Row(f"check --stored: {name}", seconds(started), seconds(checked), "at most", 1.3)
    known, imports = timings.of_manifest(load(manifest)), statistics.median(seconds(checked))
    for cores in (2, MANY_CORES):
        one, many = ([simulate(known, each, imports)] for each in (1, cores))
        yield Row(f"simulated, {cores} cores beside 1: {name}", one, many, "faster", 1)


def simulate(known: timings.Timings, cores: int, imports: float) -> float:
    """The seconds that a build with the real priorities takes, if each compile takes as long as in the recording.

    As in the real pool, one worker spends `imports` first, and the others are forks of it.
    """
    waiting = sorted(known.compiles, key=priorities(known).__getitem__, reverse=True)
    running: list[tuple[float, str, timings.Name]] = []  # a heap, by the time at which each ends
    now, done = imports, set()
    while waiting or running:
        for name in [each for each in waiting if done.issuperset(known.compiles[each].callees)][: cores - len(running)]:
            waiting.remove(name)
            heapq.heappush(running, (now + known.compiles[name].seconds, repr(name), name))
        now, _, name = heapq.heappop(running)
        done.add(name)
    return now


HEAVY = """
@numba.njit(parallel=True)
def f{0}(a):
    out = np.zeros_like(a)
    for i in numba.prange(a.shape[0]):
        out[i] = np.sqrt(a[i] * {0} + np.sum(a[i]))
    return out.sum() + (a * a).max()
"""


def parallel_warm(bench: Bench) -> Iterator[Row]:
    """A manifest that was written by hand, and so has no timings."""
    bench.write("heavy.py", "import numba, numpy as np\n" + "".join(map(HEAVY.format, range(12))))
    entries = "".join(f"  - {{function: 'heavy:f{n}', signatures: '(float64[:, ::1],)'}}\n" for n in range(12))
    manifest = bench.write("heavy.yaml", f"functions:\n{entries}")
    runs = (functools.partial(_from_nothing, bench, bench.jitwarm, "warm", manifest, "-j", jobs) for jobs in (1, 2))
    yield Row("warm -j 2 beside -j 1", *map(seconds, bench.in_turns(*runs)), "faster", 1.6)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    **{f"build-{name}": functools.partial(build, name) for name in LIBRARIES},
    "parallel-warm": parallel_warm,
}
