"""`jitwarm warm` and `jitwarm check`."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from typing import Any

import click

from jitwarm.build import key_lists
from jitwarm.build.matrix import deploy
from jitwarm.build.results import Result, WarmReport
from jitwarm.build.workers.protocol import Mode
from jitwarm.cli.building import build_options, end_workers_on_sigterm, open_store, print_failures, refuse_urls
from jitwarm.cli.progress import display
from jitwarm.cli.store import describe_push
from jitwarm.core import settings
from jitwarm.core.errors import ManifestError, StoreError
from jitwarm.core.reasons import printable
from jitwarm.manifest.loader import load
from jitwarm.manifest.model import Manifest
from jitwarm.runtime import outlines
from jitwarm.store import last_build, ready, scan
from jitwarm.store.codec import Hint
from jitwarm.store.disk import Store
from jitwarm.store.remote import pushing

_WORD_FOR_SUCCESS = {"compile": "loaded", "stored": "stored", "resolve": "found"}
_BY_NAME = "made at run time, and so found by name alone. Only `record --workload` lets this command notice an edit."


def _architectures(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    names = [name for value in values for name in value.split(",")]
    if wrong := [name for name in names if not re.fullmatch(r"sm_[0-9]{2,3}[af]?", name)]:
        raise click.BadParameter(f"{wrong[0]!r} is not an architecture such as sm_90")
    return names


def _shared(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.argument("manifests", metavar="[MANIFEST]...", nargs=-1),
        click.option("--installed", is_flag=True, help="Also the manifests that installed packages ship."),
        click.option("--target", type=click.Choice(["cpu", "cuda"]), help="Only the functions for this target."),
        click.option(
            "--cuda-arch",
            "archs",
            metavar="ARCH",
            multiple=True,
            callback=_architectures,
            help="Build kernels for this architecture, such as sm_90. Needs no GPU.",
        ),
        build_options,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.option("--push", metavar="URL", help="Then copy the manifest's entries to this remote store.")
@_shared
def warm(**options: Any) -> None:
    """Compile a manifest's signatures into the store."""
    _warm_or_check("compile", **options)


@click.command()
@click.option("--stored", is_flag=True, help="Also exit 1 if anything would still compile.")
@_shared
def check(stored: bool, **options: Any) -> None:
    """Validate a manifest, and find the function of every entry."""
    _warm_or_check("stored" if stored else "resolve", **options)


def _warm_or_check(
    mode: Mode,
    manifests: tuple[str, ...],
    installed: bool,
    store: str | None,
    sources: tuple[str, ...],
    ignored: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    verbose: bool,
    push: str | None = None,
    **options: Any,
) -> None:
    report = WarmReport()
    try:
        outline = _load(manifests, installed, report)
    except ManifestError as error:
        if as_json:
            click.echo(json.dumps(report.as_json() | {"ok": False, "faults": [f._asdict() for f in error.faults]}))
        raise
    manifest = outline.manifest()
    if push is not None:
        pushing.check_destination(push)
    local = open_store(manifest, store, sources, create=mode == "compile")
    path = local.path if local else None
    end_workers_on_sigterm()
    status = 0
    summary: dict[str, object] = {"store": path}
    try:
        with display(silent=quiet or as_json, verbose=verbose, success=_WORD_FOR_SUCCESS[mode]) as progress:
            entries = deploy(manifest, local, mode, report, progress, **options)
        if mode == "compile" and local is not None:
            # A program may get the store read-only, and then could not write these hints itself.
            outline.keep(local)
            ready.remember(local, outline.identity, entries)
            key_lists.remember(local, manifest)
            causes = _remember_causes(local, report)
        if push is not None and local is not None:
            # Each build has protected the entries that it used, and the manifest needs exactly those entries.
            pushed = pushing.push([*scan.records(local, local.protected()), *causes], push)
            summary["pushed"] = pushed._asdict()
            if not quiet and not as_json:
                click.echo(describe_push(pushed, push))
    except KeyboardInterrupt:
        click.echo("jitwarm: interrupted" + "; what had finished is in the store" * (mode == "compile"), err=True)
        status = 130
    except StoreError as error:
        if not report.results:
            raise
        click.echo(printable(f"jitwarm: {error}"), err=True)
        status = 1
    report.excuse([*settings.patterns("IGNORE"), *ignored])
    if as_json:
        click.echo(json.dumps(report.as_json() | summary | ({"ok": False} if status else {})))
    else:
        _print(report, mode, path, manifest, quiet)
    sys.exit(status or int(not report.ok))


def _remember_causes(store: Store, report: WarmReport) -> list[Hint]:
    causes: dict[tuple[str, str], str] = {}
    for each in report.results:  # a signature has a result for each machine
        cause = each.reason if each.outcome == "failed" else each.unstored and f"it cannot be stored: {each.unstored}"
        causes[each.function, each.signature] = causes.get((each.function, each.signature)) or cause
    return list(filter(None, (last_build.remember(store, *name, cause) for name, cause in causes.items())))


def _load(paths: tuple[str, ...], installed: bool, report: WarmReport) -> outlines.Outline:
    """An installed package's bad manifest becomes a failure in `report`, not an error: the user cannot fix it."""
    refuse_urls(paths)
    if not installed:
        if not paths:
            raise click.UsageError("name a MANIFEST, or give --installed")
        return outlines.read(paths)
    from jitwarm.manifest.installed import GROUP, load_all

    shipped, faults = load_all()
    report.results.extend(Result("", "", "failed", reason=str(fault)) for fault in faults)
    if not shipped and not faults:
        click.echo(f"jitwarm: no installed package has a {GROUP} entry point", err=True)
    return outlines.of(load([*paths, *shipped]))


def _print(report: WarmReport, mode: str, store: str | None, manifest: Manifest, quiet: bool) -> None:
    for result in () if quiet else report.skipped:
        click.echo(f"skipped: {result}")
    for result in report.unstored:
        click.echo(f"warning: {result}", err=True)
    print_failures(report)
    if quiet:
        return
    by_name = {each.function for each in manifest.entries if each.made_at_run_time} & {
        each.function for each in report.loaded
    }
    if by_name and mode != "resolve" and not manifest.workloads:
        click.echo(printable(f"note: {', '.join(sorted(by_name)[:3])}{', ...' * (len(by_name) > 3)}: {_BY_NAME}"))
    if mode == "compile":
        click.echo(printable(f"{report.summary()}; store: {store}"))
    else:
        rest = f"{len(report.skipped)} skipped, {len(report.failed)} failed"
        click.echo(f"{len(report.loaded)} {_WORD_FOR_SUCCESS[mode]}, {rest}")
