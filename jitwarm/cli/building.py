"""What the commands that compile a manifest have in common."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable

import click

from jitwarm.build.results import WarmReport
from jitwarm.cli.command_line import mention_other_environment
from jitwarm.core import settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.core.reasons import printable
from jitwarm.manifest.model import Manifest
from jitwarm.store.chain import stores
from jitwarm.store.cpus import LEVELS
from jitwarm.store.disk import Store
from jitwarm.store.folder import make_folder


def _timeout(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    return None if value is None else settings.parse_timeout(value, "--timeout")


def build_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "-j",
            "--jobs",
            type=click.IntRange(1),
            help="How many worker processes compile. Default: what cores and memory allow.",
        ),
        click.option(
            "--cpu", "cpus", type=click.Choice(list(LEVELS)), multiple=True, help="Also build for this level of CPU."
        ),
        click.option(
            "--timeout",
            "limit",
            metavar="SECONDS",
            callback=_timeout,
            help="Stop a worker that has finished nothing for this long. Default: JITWARM_TIMEOUT, or 30m.",
        ),
        click.option(
            "--store", metavar="DIR", help="The store. Default: JITWARM_STORE, the manifest's, or the user's cache."
        ),
        click.option(
            "--from",
            "sources",
            metavar="SOURCE",
            multiple=True,
            help="A read-only store to try when the store lacks an entry: a folder, a bundle or a URL.",
        ),
        click.option(
            "--ignore",
            "ignored",
            metavar="PATTERN",
            multiple=True,
            help='A failure of these functions, such as "geo.*", is only reported. Adds to JITWARM_IGNORE.',
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
        click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong."),
        click.option("-v", "--verbose", is_flag=True, help="Print every signature."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def refuse_urls(manifests: tuple[str, ...]) -> None:
    if url := next(filter(urls.is_url, manifests), None):
        raise click.UsageError(f"a manifest is a file, not a URL such as {urls.shown(url)}")


def end_workers_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))


def open_store(manifest: Manifest, option: str | None, sources: tuple[str, ...], *, create: bool) -> Store | None:
    """None if the store is off. Creates the folder now, so that an unwritable location fails before any compile."""
    stores.use_sources(settings.sources(sources, manifest.sources))
    if not (path := settings.locate(option, manifest.store)):
        return None
    store = Store(path)
    if create and store.writable:
        try:
            make_folder(path)
        except OSError as error:
            raise StoreError(printable(f"cannot write to the store {path}: {error.strerror}")) from error
    return store


def print_failures(report: WarmReport) -> None:
    for result in report.failed:
        click.echo(f"failed: {result}", err=True)
    if any("cannot import" in result.reason for result in report.failed):
        mention_other_environment()
