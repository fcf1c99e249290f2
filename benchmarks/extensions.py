"""Libraries that extend Numba, beside their own caches. They need an environment of their own."""

from __future__ import annotations

import functools
import importlib.util
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import ROOT, Bench, Row, check_equal, seconds


def extension(program: Path, bench: Bench) -> Iterator[Row]:
    library = program.stem.rpartition("_")[0]
    if importlib.util.find_spec(library) is None:
        return
    script = shutil.copy(program, bench.folder)
    bench.python(script)
    bench.jitwarm("record", "--require-all", "-o", "m.yaml", script, store="recording")
    bench.jitwarm("warm", "m.yaml")
    plain, warm = bench.in_turns(
        lambda: bench.python(script),
        lambda: bench.jitwarm("run", "--manifest", "m.yaml", "--strict", "--no-compile", script),
    )
    check_equal(plain, warm)
    yield Row(f"warm process: {program.stem}", seconds(plain), seconds(warm), "faster", 1)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    program.stem: functools.partial(extension, program)
    for program in sorted((ROOT / "tests" / "extensions").glob("*.py"))
}
