"""`jitwarm predict`: what could still compile."""

from __future__ import annotations

import json
import sys

import click

from jitwarm.core import settings
from jitwarm.core.reasons import printable
from jitwarm.manifest.loader import load
from jitwarm.predict import text
from jitwarm.predict.findings import findings_for
from jitwarm.store.disk import Store


@click.command()
@click.argument("manifests", metavar="MANIFEST...", nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Exit 1 if Python code uses a jitted function that no entry covers.")
@click.option(
    "--ignore",
    "ignored",
    metavar="PATTERN",
    multiple=True,
    help='Leave out these functions, such as "examples.*". Adds to JITWARM_IGNORE.',
)
@click.option("--store", metavar="DIR", help="The store. Default: JITWARM_STORE, the manifest's, or the user's cache.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("-v", "--verbose", is_flag=True, help="Shorten no list.")
def predict(
    manifests: tuple[str, ...], check: bool, ignored: tuple[str, ...], store: str | None, as_json: bool, verbose: bool
) -> None:
    """Say what could still compile, without running the program."""
    manifest = load(manifests)
    stores = [Store(path)] if (path := settings.locate(store, manifest.store)) else []
    findings = findings_for(manifest, stores, [*settings.patterns("IGNORE"), *ignored])
    if as_json:
        click.echo(json.dumps(text.as_json(findings)))
    else:
        for doubt in findings.doubts:
            click.echo(printable(f"warning: {doubt}"), err=True)
        click.echo(printable("\n".join([*text.lines(findings, verbose=verbose), text.summary(findings)])))
    sys.exit(int(check and bool(findings.functions)))
