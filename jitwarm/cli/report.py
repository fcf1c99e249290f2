"""`jitwarm report`: where compile time went, and why."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from jitwarm.core.reasons import printable
from jitwarm.core.state import process
from jitwarm.report import log, page, terminal, trace
from jitwarm.report.summary import json_line, summarise

_OUTPUT = click.Path(dir_okay=False)


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True, type=click.Path())
@click.option("--html", "html_path", type=_OUTPUT, help="Also write a page that works offline.")
@click.option("--trace", "trace_path", type=_OUTPUT, help="Also write a Chrome trace, for Perfetto.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong.")
@click.option("-v", "--verbose", is_flag=True, help="Shorten no list or signature, and include Numba's nested helpers.")
def report(
    logs: tuple[str, ...], html_path: str | None, trace_path: str | None, as_json: bool, quiet: bool, verbose: bool
) -> None:
    """Say where compile time went, and why, from logs written by `run --log` or JITWARM_LOG."""
    click.get_current_context().with_resource(process.collector_paused())
    events = log.read(logs)
    for path in (html_path, trace_path):
        if path and os.path.exists(path) and any(os.path.samefile(path, other) for other in logs):
            raise click.UsageError(printable(f"{path} is one of the logs, and would be overwritten"))
    summary = summarise(events)
    for note in events.notes:
        click.echo(printable(note), err=True)
    if html_path:
        with _writing(html_path) as file:
            page.write(events, summary, file)
    if trace_path:
        with _writing(trace_path) as file:
            trace.write(events, file)
    if as_json:
        sys.stdout.writelines(json_line(summary))
    elif not quiet:
        click.echo(terminal.render(summary, verbose=verbose))


@contextmanager
def _writing(path: str) -> Iterator[TextIO]:
    try:
        with open(path, "w", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise log.ReportError(printable(f"cannot write {path}: {error.strerror}")) from None
