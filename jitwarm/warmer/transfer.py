"""A manifest and its stored entries, packed for processes that share no files with this one."""

from __future__ import annotations

import logging
import os
from typing import NamedTuple

from jitwarm.core.entry import Pair
from jitwarm.core.errors import StoreError
from jitwarm.manifest.model import Manifest
from jitwarm.store import bundle
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store
from jitwarm.warmer.building import Build, order_for, with_main_script
from jitwarm.warmer.in_process import need_writable_store
from jitwarm.warmer.items import items_of
from jitwarm.warmer.workers.files import named_files, with_files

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
    order = order_for(manifest, store)._replace(mode="stored")
    build = Build(order, items_of(manifest), imports=manifest.imports, workloads=manifest.workloads)
    build.run()
    keys = {key for key, _ in build.used_entries} | {key for reply in build.replies.values() for key in reply.keys}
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
            need_writable_store()
            store = stores.writable()
            assert store is not None
            try:
                bundle.unpack(store, data)
            except StoreError as error:
                logging.getLogger("jitwarm").warning("%s [store-write]", error)
    return with_files(shipment.manifest, shipment.files, folder)
