"""`jitwarm store`: look after the store."""

from __future__ import annotations

import json
import os
import time

import click

from jitwarm.core import settings, urls
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.reasons import printable
from jitwarm.store import bundle, fetching, scan, upkeep
from jitwarm.store.disk import Store
from jitwarm.store.remote import pruning, pushing
from jitwarm.store.remote.files import RemoteFiles
from jitwarm.store.remote.reading import RemoteSource
from jitwarm.store.usage import Swept

_STORE_HELP = "The store. Default: JITWARM_STORE, or the user's cache."
_store_option = click.option("--store", "path", metavar="DIR", help=_STORE_HELP)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong.")


@click.group()
def store() -> None:
    """List, check, shrink and copy the store of compiled code."""


@store.command()
@_store_option
@_json_option
def info(path: str | None, as_json: bool) -> None:
    """Say where the store is and how full."""
    found = upkeep.info(_open(path))
    _print(
        found._asdict(),
        as_json,
        f"store    {found.path}{'' if found.writable else ' (read-only)'}",
        f"entries  {found.entries:,}",
        f"size     {size_text(found.size)} of {size_text(found.limit)}",
    )


@store.command("list")
@_store_option
@_json_option
@click.option("-v", "--verbose", is_flag=True, help="Also show keys, and Numba's own helpers.")
def list_(path: str | None, as_json: bool, verbose: bool) -> None:
    """List the entries, most recently used first."""
    found = upkeep.entries(_open(path))
    shown = [entry for entry in found if verbose or not entry.meta.get("helper")]
    lines = [_row("last used", "size", "compile", "machine", "function")] if shown else []
    for entry in shown:
        meta = entry.meta
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used))
        seconds = f"{meta['seconds']:.2f} s" if isinstance(meta.get("seconds"), int | float) else ""
        name = f"{meta.get('function', '')} {meta.get('signature', '')}"
        key = f"  {entry.key}/{entry.variant}" if verbose else ""
        lines.append(_row(used, size_text(entry.size), seconds, str(meta.get("machine", "")), name + key))
    hidden = len(found) - len(shown)
    lines.append(_entries(len(found)) + (f", {hidden:,} of them Numba's own helpers (-v shows them)" if hidden else ""))
    _print([entry._asdict() for entry in found], as_json, *lines)


@store.command()
@_store_option
@_json_option
@_quiet_option
@click.option("--repair", is_flag=True, help="Remove the files that are unusable.")
def verify(path: str | None, as_json: bool, quiet: bool, repair: bool) -> None:
    """Check every file. Exit 1 if any is unusable."""
    checked, problems = upkeep.verify(_open(path, existing=True), repair=repair)
    lines = [f"{problem.path}: {problem.message}" for problem in problems]
    if not quiet:
        verdict = f"{len(problems):,} {'removed' if repair else 'unusable'}" if problems else "all sound"
        lines.append(f"checked {checked:,} {'file' if checked == 1 else 'files'}: {verdict}")
    data = {"checked": checked, "problems": [problem._asdict() for problem in problems], "repaired": repair}
    _print(data, as_json, *lines)
    if problems and not repair:
        raise click.exceptions.Exit(1)


@store.command()
@click.argument("url", required=False)
@_store_option
@_json_option
@_quiet_option
@click.option("--limit", metavar="SIZE", help="Shrink to this size, such as 500MB. Default: the store's limit.")
@click.option(
    "--older-than",
    metavar="AGE",
    help="Also remove what has gone unused for this long, such as 30d. At a URL: what no push has relied on.",
)
@click.option("--keep", metavar="MANIFEST", multiple=True, help="At a URL: keep what this manifest needs. Repeatable.")
@click.option("--dry-run", is_flag=True, help="At a URL: only say what would be removed.")
def prune(
    url: str | None,
    path: str | None,
    as_json: bool,
    quiet: bool,
    limit: str | None,
    older_than: str | None,
    keep: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Remove the least recently used entries, or trim the remote store at URL."""
    try:
        size = None if limit is None else settings.parse_size(limit, "--limit")
        age = None if older_than is None else settings.parse_duration(older_than, "--older-than")
    except StoreError as error:
        raise click.UsageError(str(error)) from None
    if url is None:
        if keep or dry_run:
            raise click.UsageError("--keep and --dry-run are for a remote, so give its URL")
        _print_swept(upkeep.prune(_open(path), size, age), as_json, quiet)
        return
    if limit is not None or path is not None:
        raise click.UsageError("--limit and --store are for the local store, and cannot go with a URL")
    if not keep and age is None:
        raise click.UsageError("say what to remove from the remote, with --keep MANIFEST or --older-than AGE")
    pruned = _prune_remote(url, keep, age, dry_run)
    packs = f"{pruned.packs:,} {'pack' if pruned.packs == 1 else 'packs'}"
    summary = f"{'would remove' if dry_run else 'removed'} {_entries(pruned.removed)} ({packs}) from {urls.shown(url)}"
    data = {"url": urls.shown(url), **pruned._asdict(), "dry_run": dry_run}
    _print(data, as_json, f"{summary}; {_entries(pruned.kept)} left", quiet=quiet)


def _prune_remote(url: str, manifests: tuple[str, ...], age: float | None, dry_run: bool) -> pruning.Pruned:
    pushing.check_destination(url, "prune")
    # Checking a manifest loads the remote's code.
    remote = RemoteSource(RemoteFiles(url, must_be_protected=bool(manifests) and not settings.secret()))
    remote.warns = False
    needs = None
    if manifests:
        from jitwarm.cli.keeping import needs_of

        needs = needs_of(manifests, remote)
    return pruning.prune(remote, needs, age, dry_run=dry_run)


@store.command()
@_store_option
@_json_option
@_quiet_option
def clear(path: str | None, as_json: bool, quiet: bool) -> None:
    """Remove every entry."""
    _print_swept(upkeep.clear(_open(path)), as_json, quiet)


@store.command()
@click.argument("file")
@_store_option
@_json_option
@_quiet_option
def export(file: str, path: str | None, as_json: bool, quiet: bool) -> None:
    """Write the store to one bundle FILE."""
    count = bundle.export(_open(path, existing=True), file)
    _print({"file": file, "entries": count}, as_json, f"exported {_entries(count)} to {file}", quiet=quiet)


@store.command("import")
@click.argument("file")
@_store_option
@_json_option
@_quiet_option
def import_(file: str, path: str | None, as_json: bool, quiet: bool) -> None:
    """Check the bundle FILE, then add it to the store."""
    count = bundle.import_(_open(path), file)
    _print({"file": file, "entries": count}, as_json, f"imported {_entries(count)} from {file}", quiet=quiet)


@store.command()
@click.argument("url")
@_store_option
@_json_option
@_quiet_option
def push(url: str, path: str | None, as_json: bool, quiet: bool) -> None:
    """Copy the store's entries to the remote store at URL, unless it has them."""
    pushed = pushing.push(scan.records(_open(path, existing=True)), url)
    _print({"url": urls.shown(url), **pushed._asdict()}, as_json, describe_push(pushed, url), quiet=quiet)


@store.command()
@click.argument("url")
@_store_option
@_json_option
@_quiet_option
def pull(url: str, path: str | None, as_json: bool, quiet: bool) -> None:
    """Copy every entry of the remote store at URL into this one."""
    local, source = _open(path), fetching.open_source(url, None)
    upkeep.require_writable(local)
    source.warns = False
    records = source.get(None)
    for record in records:
        upkeep.add(local, record)
    count = len({(record.key, record.variant) for record in records if isinstance(record, StoreEntry)})
    problems = list(dict.fromkeys(source.problems))
    data = {"url": urls.shown(url), "entries": count, "problems": problems}
    _print(data, as_json, f"pulled {_entries(count)} from {urls.shown(url)}", quiet=quiet)
    if problems:
        raise StoreError("\n".join(problems))


def describe_push(pushed: pushing.Pushed, url: str) -> str:
    present = f"; it had {pushed.present:,} already" if pushed.present else ""
    return printable(f"pushed {_entries(pushed.sent)} to {urls.shown(url)}{present}")


def _open(argument: str | None, *, existing: bool = False) -> Store:
    path = settings.locate(argument)
    if path is None:
        raise click.UsageError("the store is off; name one with --store or JITWARM_STORE")
    if existing and not os.path.exists(path):
        raise StoreError(printable(f"there is no store at {path}"))
    return Store(path)


def _print(data: object, as_json: bool, *lines: str, quiet: bool = False) -> None:
    if as_json:
        click.echo(json.dumps(data, indent=2))
    elif lines and not quiet:
        click.echo("\n".join(printable(line.replace("\n", "\\n")) for line in lines))


def _print_swept(swept: Swept, as_json: bool, quiet: bool) -> None:
    summary = f"removed {_entries(swept.removed)} and freed {size_text(swept.freed)}; {size_text(swept.size)} left"
    _print(swept._asdict(), as_json, *swept.failures, *([] if quiet else [summary]))
    if swept.failures:
        raise click.exceptions.Exit(1)


def _row(used: str, size: str, seconds: str, machine: str, name: str) -> str:
    return f"{used:<16}  {size:>8}  {seconds:>8}  {machine:<14}  {name}"


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"


def size_text(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
