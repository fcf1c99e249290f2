"""The progress of a warm-up: a bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jitwarm.build.matrix import Progress
from jitwarm.build.results import Result
from jitwarm.core.reasons import printable

if TYPE_CHECKING:
    import rich.progress


def _line(result: Result, success: str) -> str:
    verb = success if result.outcome == "loaded" else result.outcome
    duration = f"  {result.seconds:.2f} s" if result.seconds >= 0.005 else ""
    return f"{verb:8} {result._replace(unstored='')}{duration}"


class _Lines(Progress):
    def __init__(self, verbose: bool, success: str) -> None:
        self._success = success
        self._shown = ("compiled", "loaded") if verbose else ("compiled",)

    def result(self, result: Result) -> None:
        if result.outcome in self._shown:
            print(_line(result, self._success), flush=True)


class _Bar(Progress):
    def __init__(self, bar: rich.progress.Progress, verbose: bool, success: str) -> None:
        self._bar, self._verbose, self._success = bar, verbose, success
        self._task = bar.add_task("", last="")
        self._done = self._total = 0

    def stage(self, name: str, total: int) -> None:
        self._done, self._total = 0, total
        self._bar.update(self._task, description=name, total=total, completed=0, last="")

    def result(self, result: Result) -> None:
        self._done += 1
        self._total += not result.listed
        self._bar.update(self._task, total=self._total, completed=self._done, last=printable(result.function))
        if self._verbose and result.outcome in ("compiled", "loaded"):
            self._bar.console.print(_line(result, self._success), markup=False, highlight=False, emoji=False)


@contextmanager
def display(*, silent: bool, verbose: bool, success: str) -> Iterator[Progress]:
    """`success` is the word for a signature that needed no compile."""
    if silent or not sys.stdout.isatty():
        yield Progress() if silent else _Lines(verbose, success)
        return
    from rich import progress

    name = progress.TextColumn("{task.fields[last]}", markup=False)
    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        name,
    )
    with progress.Progress(*columns, transient=True) as bar:
        yield _Bar(bar, verbose, success)
