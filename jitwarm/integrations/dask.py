"""Make every worker of a Dask cluster ready, and tell the client what the manifest missed there."""

from __future__ import annotations

import asyncio
import logging
import os
import pickle
import threading
import time
from contextlib import ExitStack
from typing import Any

from jitwarm.core.faults import tolerate
from jitwarm.core.request import Request

try:
    from distributed import Client, Worker, WorkerPlugin, default_client
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: install jitwarm[dask]", name=error.name) from None

from jitwarm.build import key_lists
from jitwarm.build.items import items_of
from jitwarm.build.results import WarmReport
from jitwarm.core import urls
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import printable
from jitwarm.core.settings import StoreChoice, locate
from jitwarm.core.state import Part, process
from jitwarm.manifest.loader import Source, load
from jitwarm.manifest.model import Manifest
from jitwarm.monitor import hub, logfile, messages
from jitwarm.monitor.planned import PlannedCompiles
from jitwarm.monitor.strictness import Guard
from jitwarm.runtime import session, transfer
from jitwarm.runtime.client import WarmClient
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store

TOPIC = "jitwarm"
_HEARTBEAT_SECONDS = 1.0


class _Workers(Part):
    def __init__(self) -> None:
        self.after_fork()

    def after_fork(self) -> None:
        self.warming = threading.Lock()  # several workers may live in one process


_workers = process.add(_Workers())


class WarmPlugin(WorkerPlugin):
    """`client.register_plugin(WarmPlugin(manifest))` warms every worker, also those that join later.

    The manifest's entries in the local store (or in `store`) are sent along. Each worker keeps entries in
    `worker_store`, its JITWARM_STORE or its user's cache. `strict` and `compile` are as in `jitwarm.warm`. With no
    manifest the plugin only turns the workers' stores on. `client`, by default the current client, logs the misses.
    """

    name = "jitwarm"

    def __init__(
        self,
        manifest: Source | None = None,
        *,
        strict: bool = False,
        compile: bool = True,
        store: StoreChoice = None,
        worker_store: StoreChoice = None,
        client: Client | None = None,
    ) -> None:
        self._strict, self._compiles, self._worker_store = strict, compile, worker_store
        self._shipment = None
        if manifest is not None:
            loaded = load(manifest)
            self._shipment = transfer.pack(loaded, _store_to_ship(store, loaded))
        with tolerate(ValueError):
            client = client or default_client()
        self._subscribed = client is not None
        if client is not None:
            client.subscribe_topic(TOPIC, _log)
        self.report = WarmReport()  # filled in on the worker that has this copy of the plugin

    async def setup(self, worker: Worker) -> None:
        self._undo = ExitStack()
        relay, started = _Relay(worker, self._subscribed), time.perf_counter()
        warming = asyncio.ensure_future(self._warm_in_turn(worker, relay))
        # A new worker starts its heartbeat only after its plugins, and the scheduler drops a silent worker.
        while not (await asyncio.wait([warming], timeout=_HEARTBEAT_SECONDS))[0]:
            if _is_starting(worker):
                await worker.heartbeat()
        try:
            self.report = warming.result()
        except Exception as error:  # the client does not see the exceptions of a worker that joins later
            relay.tell(f"cannot warm: {error} [warm-failed]")
            raise
        self.report.seconds = time.perf_counter() - started
        for result in self.report.failed:
            relay.tell(f"cannot warm {result} [warm-failed]")
        session.conclude(self.report, strict=self._strict)

    async def _warm_in_turn(self, worker: Worker, relay: _Relay) -> WarmReport:
        """A late worker sets up all its plugins at once. Wait for the others, which may be installing the library."""
        others = [task for task in asyncio.all_tasks() if _adds_other_plugin(task, worker)]
        if others and _is_starting(worker):
            await asyncio.wait(others)
        return await asyncio.to_thread(self._warm, worker, relay)

    def _warm(self, worker: Worker, relay: _Relay) -> WarmReport:
        with _workers.warming:
            # The manifest's store and sources may be paths on the client, which most workers do not have.
            sent = self._shipment.manifest if self._shipment else Manifest()
            sources = [each for each in sent.sources if urls.is_url(each) or os.path.exists(each)]
            store = sent.store if sent.store and os.path.isdir(sent.store) else None
            session.turn_on(self._worker_store, store, listed=sources)
            session.assume_stable(sent.assume_stable)
            hub.attach(relay)
            self._undo.callback(hub.detach, relay)
            folder = os.path.join(worker.local_directory, "jitwarm")
            manifests = [PlannedCompiles(transfer.unpack(self._shipment, folder))] if self._shipment else []
            guard = Guard(manifests, raises=self._strict or not (manifests or self._compiles))
            guard.compiles = self._compiles
            guard.start()
            self._undo.callback(guard.stop)
            if not manifests:
                return WarmReport()
            manifests[0].finder.add_paths()
            key_lists.fetch(manifests[0].manifest)
            # The workers of one host all warm at once, and the locks of the host's store divide the work among them.
            client = WarmClient(manifests[0], compiles=self._compiles, jobs=worker.state.nthreads)
            items = items_of(client.manifest)
            return WarmReport([*client.import_modules(), *client.warm(items), *client.run_workloads(again=False)])

    def teardown(self, worker: Worker) -> None:
        """The store stays on, as the process may be the client's too."""
        self._undo.close()


def _is_starting(worker: Worker) -> bool:
    return not worker.periodic_callbacks["heartbeat"].is_running()


def _adds_other_plugin(task: asyncio.Task[object], worker: Worker) -> bool:
    """Dask does not record which plugins it is setting up, so look for `plugin_add` among the task's coroutines."""
    coroutine: object = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        if frame.f_code.co_name == "plugin_add" and frame.f_locals.get("self") is worker:
            return not isinstance(frame.f_locals.get("plugin"), WarmPlugin)
        coroutine = getattr(coroutine, "cr_await", None)
    return False


def reports(client: Client) -> dict[str, WarmReport]:
    """What warming did on each worker that has the plugin, by the worker's address."""
    return {address: report for address, report in client.run(_report_of).items() if report is not None}


def _report_of(dask_worker: Worker) -> WarmReport | None:
    plugin = dask_worker.plugins.get(WarmPlugin.name)
    return plugin.report if isinstance(plugin, WarmPlugin) else None


def _store_to_ship(choice: StoreChoice, manifest: Manifest) -> Store | None:
    if choice is None and session.is_on():
        return stores.main
    return Store(path) if (path := locate(choice, manifest.store)) else None


class _Relay(Subscriber):
    def __init__(self, worker: Worker, subscribed: bool) -> None:
        self._worker, self._subscribed = worker, subscribed

    def finished(self, event: Event, request: Request) -> None:
        if event.miss and not event.details.get("relayed"):
            event.details["relayed"] = True
            text = f"refused: {messages.refusal(event)}" if event.outcome == "refused" else messages.happened(event)
            self.tell(text, logfile.line(event, request))

    def tell(self, text: str, line: dict[str, object] | None = None) -> None:
        text = printable(f"on {self._worker.address}: {text}")
        self._worker.log_event(TOPIC, {"message": text, "event": line})
        if not self._subscribed:  # every client subscribes to this topic, and issues a Python warning
            self._worker.log_event("warn", {"message": pickle.dumps(text), "category": pickle.dumps(RuntimeWarning)})


def _log(event: tuple[float, dict[str, Any]]) -> None:
    logging.getLogger("jitwarm").warning("%s", event[1]["message"])
