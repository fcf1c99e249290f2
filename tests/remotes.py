"""Made-up entries, and ways to see what a source serves of them."""

import logging
import os
import time

from click.testing import CliRunner

from jitwarm.cli.store import store as command
from jitwarm.core.entry import StoreEntry
from jitwarm.store.chain import Stores
from jitwarm.store.disk import Store


def entry(n, variant=0, needs=(), size=20, **meta):
    meta = {"function": f"m:f{n:04}", "needs": [list(other[:2]) for other in needs], **meta}
    return StoreEntry(f"{n:032x}", f"{variant:032x}", meta, {"code": bytes([n % 256]) * size})


def chain(*sources, local=None):
    stores = Stores()
    stores.main = local and Store(local)
    stores.use_sources(map(str, sources))
    return stores


def served(stores, *entries):
    return [any(store.read(*each[:2]) == each for store in stores.readable()) for each in entries]


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def make_older(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time(), path.stat().st_mtime - days * 86400))


def warnings_in(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]


def store_command(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)))
