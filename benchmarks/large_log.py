"""The cost of `jitwarm report` on 100,000 compiles, beside reading the same log with `json`."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import ROOT, Bench, Row, seconds

COMPILES = 100_000
READ = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def _walk(event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield event
    for child in event["children"]:
        yield from _walk(child)


def _repeat(real: Path, large: Path) -> None:
    """Copy a real log until it is long enough. Each copy is another process, and every signature is a new one."""
    lines, compiles = real.read_text().splitlines(), 0
    with large.open("w") as file:
        for copy in itertools.count():
            for top in map(json.loads, lines):
                for event in _walk(top):
                    event["time"] += copy
                    event["signature"] += f" #{copy}"
                    compiles += event["outcome"] == "compile"
                file.write(json.dumps(top | {"pid": copy}) + "\n")
            if compiles >= COMPILES:
                return


def report(bench: Bench) -> Iterator[Row]:
    real, large = bench.folder / "real.jsonl", bench.folder / "large.jsonl"
    bench.jitwarm("run", "--log", real, ROOT / "benchmarks" / "workloads" / "sparse_algebra.py")
    _repeat(real, large)
    forms = {"terminal": (), "--html": ("--html", "page.html"), "--trace": ("--trace", "trace.json")}
    runs = [lambda options=options: bench.jitwarm("report", large, *options) for options in forms.values()]
    plain, *ours = bench.in_turns(lambda: bench.python("-c", READ, large), *runs)
    for name, samples in zip(forms, ours, strict=True):
        title = f"report of {COMPILES:,} compiles, {name}"
        yield Row(f"{title}: time", seconds(plain), seconds(samples), "at most", 5)
        yield Row(f"{title}: memory", [300.0], [sample.megabytes for sample in samples], "at most", 1, "MB")
