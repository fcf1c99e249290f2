"""Measure jitwarm beside plain Numba, and print a Markdown table. Exits 1 if a target is missed."""

from __future__ import annotations

import argparse
import compileall
import statistics
import sys
import tempfile
from pathlib import Path

from bench import Bench, Row
from measures import MEASURES

import jitwarm


def _spread(values: list[float], unit: str) -> str:
    middle = statistics.median(values)
    return f"{middle:.3g} {unit} ±{(max(values) - min(values)) / 2 / middle:.0%}"


def _line(row: Row) -> str:
    wording = "{:.3g}x faster" if row.goal == "faster" else "{:.3g}x"
    target = wording.format(row.target) + ("" if row.met else " (missed)")
    floor = "" if row.floor is None else f"{row.floor:.3g} s"
    cells = row.name, _spread(row.peer, row.unit), _spread(row.ours, row.unit), floor, wording.format(row.ratio), target
    return f"| {' | '.join(cells)} |"


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in reversed(rows) if row.floor is not None]
    figure = Figure(figsize=(8, 1.2 + 0.6 * len(rows)), layout="constrained")
    axes = figure.subplots()
    series = (("plain Numba, second process", "peer", "#9aa0a6", 0.2), ("jitwarm", "ours", "#d9541e", -0.2))
    for label, field, colour, shift in series:
        values = [statistics.median(getattr(row, field)) for row in rows]
        bars = axes.barh([n + shift for n in range(len(rows))], values, 0.38, label=label, color=colour)
        axes.bar_label(bars, fmt="%.3g s", padding=3)
    axes.set_yticks(range(len(rows)), [row.name.rpartition(" ")[2] for row in rows])
    axes.set_xlabel("seconds for the whole process (median)")
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MEASURE", help=f"default: all of {', '.join(MEASURES)}")
    parser.add_argument("--repeat", type=int, default=3, help="rounds for each comparison (default 3)")
    parser.add_argument("--chart", type=Path, help="draw the warm processes into this PNG file")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MEASURES):
        parser.error(f"no measure {unknown.pop()}")
    compileall.compile_dir(Path(jitwarm.__file__).parent, quiet=1)
    print("| measure | beside | jitwarm | floor | ratio | target |\n|---|---|---|---|---|---|")
    rows = []
    for name in options.names or MEASURES:
        with tempfile.TemporaryDirectory() as folder:
            for row in MEASURES[name](Bench(Path(folder), options.repeat)):
                rows.append(row)
                print(_line(row), flush=True)
    if options.chart:
        draw(rows, options.chart)
    return int(not all(row.met for row in rows))


if __name__ == "__main__":
    sys.exit(main())
