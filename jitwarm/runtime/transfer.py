"""A manifest and its stored entries, packed for processes that share no files with this one."""

from __future__ import annotations

import logging
import os
from typing import NamedTuple

from jitwarm.build import workloads
from jitwarm.build.building import Build
from jitwarm.build.items import items_of
from jitwarm.build.scheduler import Scheduler
from jitwarm.build.workers.files import named_files, with_files
from jitwarm.build.workers.protocol import config_for
from jitwarm.build.workers.resources import default_jobs
from jitwarm.core.entry import Pair
from jitwarm.core.errors import StoreError
from jitwarm.manifest.model import Manifest
from jitwarm.runtime.client import with_main_script
from jitwarm.store import bundle
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store

_ANY_CPU = ""


class Shipment(NamedTuple):
    manifest: Manifest
    files: dict[str, bytes]
    bundles: dict[str, bytes]  # by the CPU that their code is for


def pack(manifest: Manifest, store: Store | None) -> Shipment:
    """Pack a manifest, the files that it names, and its entries in `store` for every machine."""
    manifest = with_main_script(manifest)
    return Shipment(manifest, named_files(manifest), _bundles(manifest, store) if store else {})


def _bundles(manifest: Manifest, store: Store) -> dict[str, bytes]:
    if not os.path.isdir(store.path):
        return {}
    # Working out a key imports the program's modules, so a worker process does that.
    config = config_for(manifest, store)._replace(mode="stored")
    to_run = [each for each in manifest.workloads if not each.command]  # a command may be this very program
    build = Build(config, items_of(manifest), Scheduler(default_jobs()), imports=manifest.imports, workloads=to_run)
    build.run()
    ledger = build.ledger
    keys = {key for key, _ in ledger.used_entries} | {key for reply in ledger.replies.values() for key in reply.keys}
    keys |= {seen.key for each in manifest.workloads for seen in workloads.recall([store], each, []) or ()}
    by_cpu: dict[str, list[Pair]] = {}
    for key in sorted(keys):
        for variant in store.variants(key):
            if entry := store.peek(key, variant):
                cpu = entry.meta["machine_identity"] if entry.meta["target"] == "cpu" else _ANY_CPU
                by_cpu.setdefault(cpu, []).append((key, variant))
    return {cpu: bundle.pack(store, pairs) for cpu, pairs in by_cpu.items()}


def unpack(shipment: Shipment, folder: str) -> Manifest:
    """Add the entries that this machine can run to this process's store, and put the files in `folder`."""
    from jitwarm.numba_api import cpus

    machine = cpus.cpu()
    for cpu, data in shipment.bundles.items():
        if cpu == _ANY_CPU or machine.rank(cpu) is not None:
            try:
                bundle.unpack(stores.ensure_writable(), data)
            except StoreError as error:
                logging.getLogger("jitwarm").warning("%s [store-write]", error)
    return with_files(shipment.manifest, shipment.files, folder)
