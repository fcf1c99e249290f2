"""`jitwarm native`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import click

from jitwarm.cli.building import build_options, end_workers_on_sigterm, open_store, print_failures, refuse_urls
from jitwarm.cli.progress import display
from jitwarm.core import settings
from jitwarm.core.reasons import printable
from jitwarm.manifest.loader import load
from jitwarm.native.building import Outcome, build_package
from jitwarm.native.errors import NativeError


@click.command()
@click.argument("manifests", metavar="MANIFEST...", nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="DIR", required=True, help="The package's folder. Its name is the one to import."
)
@build_options
def native(
    manifests: tuple[str, ...],
    output: str,
    store: str | None,
    sources: tuple[str, ...],
    ignored: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Build a package of a manifest's functions that runs without Numba.

    With `-o fast`, the function geo:nearest becomes fast.geo.nearest. The package has code for every CPU of this
    architecture, and takes the best of any --cpu levels. It needs a C compiler to build, and only NumPy to run.
    """
    refuse_urls(manifests)
    manifest = load(manifests)
    local = open_store(manifest, store, sources, create=True)
    ignored = (*settings.patterns("IGNORE"), *ignored)
    end_workers_on_sigterm()
    try:
        with display(silent=quiet or as_json, verbose=verbose, success="loaded") as progress:
            outcome = build_package(manifest, Path(output).resolve(), local, progress, ignored=ignored, **options)
    except KeyboardInterrupt:
        click.echo(printable(f"jitwarm: interrupted; {output} is as it was"), err=True)
        sys.exit(130)
    except OSError as error:
        raise NativeError(f"cannot build {output}: {error}") from error
    if as_json:
        click.echo(json.dumps(_as_json(outcome, output)))
    else:
        _print(outcome, output, quiet)
    sys.exit(int(not outcome.report.ok))


def _as_json(outcome: Outcome, output: str) -> dict[str, object]:
    report = outcome.report
    lists = {"built": report.loaded, "skipped": report.skipped, "failed": report.failed}
    fields = "function", "signature", "where", "reason"
    results = {name: [{key: getattr(one, key) for key in fields} for one in each] for name, each in lists.items()}
    facts = {"package": output, "cpu": outcome.levels, "needs": outcome.needs, "notes": outcome.notes}
    return {"version": 1, "ok": report.ok, **facts, **results}


def _print(outcome: Outcome, output: str, quiet: bool) -> None:
    report = outcome.report
    for result in () if quiet else report.skipped:
        click.echo(f"skipped: {result}")
    print_failures(report)
    for note in outcome.notes:
        click.echo(printable(f"note: {note}"), err=True)
    if not report.ok:
        click.echo(
            printable(f"jitwarm: {output} is as it was. To build without a function, give --ignore NAME."), err=True
        )
        return
    if not quiet:
        counts = f"{len(report.loaded)} built, {len(report.skipped)} skipped in {report.seconds:.1f} s"
        click.echo(
            printable(f"{counts}; package: {output}, for {', '.join(outcome.levels)}; needs {', '.join(outcome.needs)}")
        )
