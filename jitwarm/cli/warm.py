"""`jitwarm warm` and `jitwarm check`."""

from __future__ import annotations

import json
import re
import signal
import sys
from collections.abc import Callable
from typing import Any

import click

from jitwarm.cli.progress import display
from jitwarm.core.errors import ManifestError
from jitwarm.core.reasons import printable
from jitwarm.core.settings import locate
from jitwarm.manifest.loader import load
from jitwarm.store.cpus import LEVELS
from jitwarm.store.disk import Store
from jitwarm.warmer.matrix import deploy
from jitwarm.warmer.results import WarmReport
from jitwarm.warmer.workers.protocol import Mode

_GOOD = {"compile": "loaded", "stored": "stored", "resolve": "found"}


def _architectures(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    names = [name for value in values for name in value.split(",")]
    if wrong := [name for name in names if not re.fullmatch(r"sm_[0-9]{2,3}[af]?", name)]:
        raise click.BadParameter(f"{wrong[0]!r} is not an architecture such as sm_90")
    return names


def _shared(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.argument("manifests", metavar="MANIFEST...", nargs=-1, required=True),
        click.option(
            "-j", "--jobs", type=click.IntRange(1), help="Worker processes. Default: what cores and memory allow."
        ),
        click.option("--target", type=click.Choice(["cpu", "cuda"]), help="Only the functions for this target."),
        click.option(
            "--cpu", "cpus", type=click.Choice(list(LEVELS)), multiple=True, help="Also for this kind of CPU."
        ),
        click.option(
            "--cuda-arch",
            "archs",
            metavar="ARCH",
            multiple=True,
            callback=_architectures,
            help="Such as sm_90. Needs no GPU.",
        ),
        click.option(
            "--timeout",
            "limit",
            metavar="SECONDS",
            type=click.FloatRange(0, min_open=True),
            help="For one compile. Default: JITWARM_TIMEOUT, or 1800.",
        ),
        click.option("--store", metavar="DIR", help="Default: JITWARM_STORE, the manifest's, or the user's cache."),
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
        click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong."),
        click.option("-v", "--verbose", is_flag=True, help="Print every signature."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_shared
def warm(**options: Any) -> None:
    """Compile a manifest's signatures into the store."""
    _deploy("compile", **options)


@click.command()
@click.option("--stored", is_flag=True, help="Also exit 1 if anything would still compile.")
@_shared
def check(stored: bool, **options: Any) -> None:
    """Validate a manifest, and find the function of every entry."""
    _deploy("stored" if stored else "resolve", **options)


def _deploy(
    mode: Mode, manifests: tuple[str, ...], store: str | None, as_json: bool, quiet: bool, verbose: bool, **options: Any
) -> None:
    try:
        manifest = load(list(manifests))
    except ManifestError as error:
        if as_json:
            click.echo(
                json.dumps(WarmReport().as_json() | {"ok": False, "faults": [f._asdict() for f in error.faults]})
            )
        raise
    path = locate(store, manifest.store)
    report = WarmReport()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that the workers are ended first
    status = 0
    try:
        with display(silent=quiet or as_json, verbose=verbose, good=_GOOD[mode]) as progress:
            deploy(manifest, Store(path) if path else None, mode, report, progress, **options)
    except KeyboardInterrupt:
        click.echo("jitwarm: interrupted" + "; what had finished is in the store" * (mode == "compile"), err=True)
        status = 130
    if as_json:
        click.echo(json.dumps(report.as_json() | {"store": path} | ({"ok": False} if status else {})))
    else:
        _print(report, mode, path, quiet)
    sys.exit(status or int(not report.ok))


def _print(report: WarmReport, mode: str, store: str | None, quiet: bool) -> None:
    for result in () if quiet else report.skipped:
        click.echo(f"skipped: {result}")
    for result in report.unstored:
        click.echo(f"warning: {result}", err=True)
    for result in report.failed:
        click.echo(f"failed: {result}", err=True)
    if quiet:
        return
    if mode == "compile":
        click.echo(printable(f"{report.summary()}; store: {store}"))
    else:
        click.echo(f"{len(report.loaded)} {_GOOD[mode]}, {len(report.skipped)} skipped, {len(report.failed)} failed")
