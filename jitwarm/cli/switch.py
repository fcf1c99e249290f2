"""`jitwarm on` and `jitwarm off`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

import _jitwarm_start as start
from jitwarm.cli.diagnosis import problems
from jitwarm.core import faults, settings
from jitwarm.core.errors import JitwarmError
from jitwarm.core.reasons import printable

_FIRST_LINE = "jitwarm on 1"


@click.command()
def on() -> None:
    """Keep compiled code for every program of this Python environment."""
    if start.switch() is None:
        try:
            Path(start.environments_switch()).write_text(f"{_FIRST_LINE}\n")
        except OSError as error:
            faults.expected(error)
            _set_users_environments([*start.users_environments(), os.path.realpath(sys.prefix)])
    whose = " for you" if start.switch() == start.users_switches() else ""
    click.echo(
        printable(f"jitwarm is on{whose} in {sys.prefix}. Restart what is running; `jitwarm status` shows the effect.")
    )
    if settings.text("ENABLE") and not settings.flag("ENABLE"):
        click.echo("warning: JITWARM_ENABLE keeps it off in this shell; unset that", err=True)
    for problem in problems():
        click.echo(printable(f"warning: {problem.text}; {problem.cure}"), err=True)


@click.command()
def off() -> None:
    """Undo `jitwarm on`. The store is kept."""
    if (here := os.path.realpath(sys.prefix)) in (listed := start.users_environments()):
        _set_users_environments([each for each in listed if each != here])
    try:
        if os.path.exists(start.environments_switch()):
            os.unlink(start.environments_switch())
    except OSError as error:
        cause = f"cannot remove {error.filename}: {error.strerror}"
        raise JitwarmError(f"{cause}; ask its owner to run `jitwarm off`, or set JITWARM_ENABLE=0") from None
    click.echo(printable(f"jitwarm is off in {sys.prefix}."))
    if settings.flag("ENABLE"):
        click.echo("warning: JITWARM_ENABLE keeps it on in this shell; unset that", err=True)


def _set_users_environments(prefixes: list[str]) -> None:
    """Write the user's list of environments. An empty list removes the file, so Python's start-up skips jitwarm."""
    path = Path(start.users_switches())
    try:
        if prefixes:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode("\n".join([_FIRST_LINE, *prefixes, ""])))
        else:
            path.unlink()
    except OSError as error:
        raise JitwarmError(f"cannot write {path}: {error.strerror}; set JITWARM_ENABLE instead") from None
