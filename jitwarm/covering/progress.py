"""The progress of `cover`: a bar if standard error is a terminal, and nothing elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jitwarm.core.reasons import printable


@contextmanager
def display(title: str) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function that takes the variation which is about to run, the calls so far and the calls in all."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda variation, done, total: None
        return
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[variation]}", markup=False),
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=False,  # its thread would be there when the function forks
        redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),  # or what the program prints would go to the terminal
    )
    task = bar.add_task(printable(title), variation="")
    with bar:
        yield lambda variation, done, total: bar.update(
            task, variation=printable(variation), completed=done, total=total, refresh=True
        )
