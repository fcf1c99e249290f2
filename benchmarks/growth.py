"""How costs grow with the number of signatures, the size of the store, the depth of calls and the size of a table."""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import Bench, Row, Sample, check_equal, printed, seconds

from jitwarm.core.entry import StoreEntry
from jitwarm.store.disk import Store


def _commands(bench: Bench, count: int, padding: int) -> dict[str, Callable[[], Sample]]:
    """Over `count` signatures, two to a function, in a store that holds `padding` other entries."""
    module, numbers = f"many{count}", range(count // 2)
    bench.write(
        f"{module}.py", "import numba\n" + "".join(f"@numba.njit\ndef f{n}(x): return x + {n}\n" for n in numbers)
    )
    calls = f"import {module} as m\nprint(sum(getattr(m, f'f{{n}}')(x) for n in {numbers} for x in (1, 1.0)))"
    app = bench.write(f"app{count}.py", calls)
    entries = "".join(f"  - {{function: '{module}:f{n}', signatures: [int64, float64]}}\n" for n in numbers)
    manifest, store = bench.write(f"{module}.yaml", f"functions:\n{entries}"), f"store-{count}-{padding}"

    def warm() -> Sample:
        shutil.rmtree(bench.folder / store, ignore_errors=True)
        padded = Store(bench.folder / store)
        for _ in range(padding):
            padded.write(StoreEntry(os.urandom(16).hex(), "0" * 32, {}, {"object": bytes(8000)}))
        return bench.jitwarm("warm", manifest, store=store)

    return {
        "warm": warm,
        "check --stored": lambda: bench.jitwarm("check", "--stored", manifest, store=store),
        "record": lambda: bench.jitwarm("record", "--replace", "-o", "recorded.yaml", app, store=store),
        "warm start": lambda: bench.jitwarm(
            "run", "--manifest", manifest, "--strict", "--no-compile", app, store=store
        ),
    }


def growth(bench: Bench) -> Iterator[Row]:
    """Flat is taken to mean at most a fifth more for each signature."""
    for title, sizes in {
        "2,000 signatures beside 200": ((200, 0), (2000, 0)),
        "10,000 entries beside 1,000": ((200, 1000), (200, 10_000)),
    }.items():
        small, large = (_commands(bench, *size) for size in sizes)
        for name in small:
            groups = list(zip(bench.in_turns(small[name], large[name]), sizes, strict=True))
            times = ([1000 * each.seconds / count for each in group] for group, (count, _) in groups)
            peaks = ([each.megabytes / count for each in group] for group, (count, _) in groups)
            yield Row(f"{name}, time: {title}", *times, "at most", 1.2, "ms each")
            yield Row(f"{name}, memory: {title}", *peaks, "at most", 1.2, "MB each")


def _functions(bench: Bench, name: str, bodies: list[str]) -> None:
    """A module of functions f0, f1 and so on. They have `cache=True` if the program's argument is "numba"."""
    head = "import sys, numba\nsys.setrecursionlimit(50_000)\njit = numba.njit(cache=sys.argv[1:] == ['numba'])\n"
    bench.write(f"{name}.py", head + "".join(f"@jit\ndef f{n}(x): return {body}\n" for n, body in enumerate(bodies)))


def further_signature(bench: Bench) -> Iterator[Row]:
    """The time of a start with 1,000 signatures less that of one with 2, for each of the 998."""
    runs = []
    for count in (1, 500):
        _functions(bench, name := f"flat{count}", [f"x + {n}" for n in range(count)])
        calls = f"import {name} as m\nprint(sum(vars(m)[f'f{{n}}'](x) for n in range({count}) for x in (1, 1.0)))"
        entries = "".join(f"  - {{function: '{name}:f{n}', signatures: [int64, float64]}}\n" for n in range(count))
        app, manifest = bench.write(f"app{count}.py", calls), bench.write(f"{name}.yaml", f"functions:\n{entries}")
        bench.python(app, "numba")
        bench.jitwarm("warm", manifest)
        runs.append(functools.partial(bench.python, app, "numba"))
        runs.append(functools.partial(bench.jitwarm, "run", "--manifest", manifest, "--strict", "--no-compile", app))
    times = list(map(seconds, bench.in_turns(*runs, times=3)))
    plain, ours = ([(many - few) / 0.998 for few, many in zip(*times[side::2], strict=True)] for side in (0, 1))
    yield Row("each further signature in a warm start", plain, ours, "at most", 1, "ms")


def _megabytes(folder: Path) -> list[float]:
    return [sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6]


def chain(bench: Bench) -> Iterator[Row]:
    """Each function calls the one before it. Numba puts all of a function's callees into its code."""
    timed = "import time, {0} as m\nstarted = time.perf_counter()\nm.f{1}(0)\nprint(time.perf_counter() - started)"
    loads, sizes = [], []
    for length in (20, 200):
        _functions(bench, name := f"chain{length}", ["x", *(f"f{n}(x) + 1" for n in range(length - 1))])
        app = bench.write(f"app{length}.py", timed.format(name, length - 1))
        shutil.rmtree(bench.folder / "numba-cache", ignore_errors=True)
        loads.append(functools.partial(bench.jitwarm, "run", app, store=name))
        plain, cold = bench.python(app, "numba"), loads[-1]()
        sizes.append(_megabytes(bench.folder / name))
        theirs = _megabytes(bench.folder / "numba-cache")
        yield Row(f"chain of {length}: first run, beside cache=True", printed([plain]), printed([cold]), "at most", 1.2)
        yield Row(f"chain of {length}: store, beside Numba's cache", theirs, sizes[-1], "at most", 1, "MB")
    yield Row("chain of 200 beside 20: store", *sizes, "at most", 10, "MB")
    yield Row("chain of 200 beside 20: load", *map(printed, bench.in_turns(*loads, times=3)), "at most", 10)


TABLE = """
import numba, numpy as np
TABLE = np.arange(12_500_000, dtype=np.float64)
def look_up(x): ...
@numba.extending.overload(look_up)
def typed(x):
    last = TABLE[-1]
    return lambda x: TABLE[x] + last
def caller(n):
    return numba.njit(lambda x: look_up(x) + n)
print(sum(caller(n)(n) for n in range(20)))
"""


def large_table(bench: Bench) -> Iterator[Row]:
    app = bench.write("table.py", TABLE)
    bench.jitwarm("run", app)
    plain, warm = bench.in_turns(lambda: bench.python(app), lambda: bench.jitwarm("run", app))
    check_equal(plain, warm)
    yield Row("20 callers of an overload that reads 100 MB", seconds(plain), seconds(warm), "faster", 1)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    each.__name__.replace("_", "-"): each for each in (further_signature, growth, chain, large_table)
}
