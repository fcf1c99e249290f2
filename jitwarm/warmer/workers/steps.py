"""What a worker can be asked to do. Each method takes the argument of a step, and returns a reply as plain data."""

from __future__ import annotations

import gc
import os
import runpy
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitwarm.core import events, faults
from jitwarm.core.errors import JitwarmError, ResolveError
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.faults import tolerate
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import find, listing
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store
from jitwarm.targets.gpu import devices
from jitwarm.warmer.causes import Lack, lack_of, short_cause
from jitwarm.warmer.workers.protocol import Item, Order, Reply

if TYPE_CHECKING:
    from jitwarm.core.request import Request
    from jitwarm.manifest.sighting import Sighting


class _NotStored(JitwarmError):
    def __init__(self, lack: Lack) -> None:
        super().__init__(lack)
        self.lack = lack


class Steps(Subscriber):
    def __init__(self, order: Order, send: Callable[..., None]) -> None:
        self._order, self._send = order, send
        self._entries = order.manifest.entries
        self._finder = find.Finder(order.manifest.paths)
        self._finder.add_paths()
        self._events: list[Event] = []
        self._refusing = False
        self._reporting = False
        self._replayed: set[int] = set()
        self._sent: set[tuple[str, str]] = set()
        self._by_name = order.manifest.positions_by_name()
        found = [Store(path) for path in (order.store, order.scratch) if path]
        for store in found:
            store.evicts = False  # only the parent knows all that must stay
        stores.main, stores.scratch = [*found, None, None][:2]
        stores.read_only = order.mode != "compile"
        events.subscribe(self)
        hooks.acquire("events")
        hooks.acquire("store")
        devices.stand_in(order.cuda_arch)

    def can_fork(self) -> bool:
        return sys.platform == "linux" and devices.forkable()

    def admit(self, event: Event, request: Request) -> None:
        if self._refusing and event.outcome != "load" and not event.helper:
            raise _NotStored(lack_of(event.reasons, event.unstored))

    def finished(self, event: Event, request: Request) -> None:
        self._events.append(event)
        made = [each.key for each in event.walk() if each.outcome == "compile" and each.key and not each.helper]
        made += [event.key] if event.outcome == "compile" else []
        kept, self._sent = sorted(stores.touched - self._sent), set(stores.touched)
        data = {
            name: getattr(event, name) for name in ("function", "signature", "outcome", "seconds", "key", "unstored")
        }
        data["target"] = request.target
        data["lack"] = lack_of(event.reasons, event.unstored)
        shown = self._reporting and event.outcome in ("compile", "load") and not event.wants_literals
        self._send(event=data | {"made": made, "kept": kept, "shown": shown, "name": shown and _named(request)})

    def _running(self, action: Callable[[], object]) -> Reply:
        """Run the user's code, and report what it compiles."""
        self._reporting = True
        try:
            action()
        except (Exception, SystemExit) as error:
            faults.expected(error)
            if not isinstance(error, SystemExit) or error.code:
                return {"error": short_cause(error)}
        finally:
            self._reporting = False
        return {}

    def import_module(self, name: str) -> Reply:
        return self._running(lambda: self._finder.import_module(name))

    def define(self, number: int) -> Reply:
        return self._running(lambda: self._find(number))

    def prepare(self, _: None) -> Reply:
        """Do once what every job would otherwise do again."""
        from jitwarm.cache import prefetch

        prefetch.prepare(compiler=self._order.mode == "compile")
        gc.freeze()  # collections in a fork would otherwise copy every page
        return {}

    def find_workload(self, name: str) -> Reply:
        if os.path.isabs(name):
            return {} if os.path.isfile(name) else {"error": "no such file"}
        return self._running(lambda: self._finder.find(Entry(name)))

    def workload(self, name: str) -> Reply:
        devices.use_real_gpu()

        def run() -> None:
            if not os.path.isabs(name):
                self._finder.find(Entry(name))()
                return
            sys.argv[:], sys.path[:0] = [name], [os.path.dirname(name)]
            runpy.run_path(name, run_name="__main__")

        return self._running(run)

    def _find(self, number: int) -> Any:
        entry = self._entries[number]
        needs = find.modules(entry)
        for (kind, argument), cause in self._order.broken:
            if argument == number or (kind == "import_module" and argument in needs):
                raise ResolveError(f"cannot {'define it' if argument == number else f'import {argument}'}: {cause}")
        return self._finder.find(entry)

    def item_after_others(self, item: Item) -> Reply:
        """First make ready what the entry says that the program calls before it."""
        self._replay(item[0])
        return self.item(item)

    def _replay(self, number: int) -> None:
        self._replayed.add(number)
        for name in self._entries[number].after if self._order.mode != "resolve" else ():
            for other in self._by_name.get(name.replace(":", "."), ()):
                if other not in self._replayed:
                    self._replay(other)
                    for text in listing.texts(self._entries[other]):
                        self.item((other, text))

    def item(self, item: Item) -> Reply:
        from jitwarm.core.errors import Skipped

        started = time.perf_counter()
        reply: Reply = {"keys": [], "choices": {}}
        self._events.clear()
        try:
            self._make_ready(item, reply)
        except Skipped as error:
            reply |= {"outcome": "skipped", "reason": str(error), "target": error.target}
        except _NotStored as error:
            reply |= {"outcome": "failed", "reason": str(error), "lack": error.lack}
        except (Exception, SystemExit) as error:
            faults.expected(error)
            reply |= {"outcome": "failed", "reason": short_cause(error)}
        finally:
            self._refusing = False
        reply["keys"] += [event.key for event in self._events]
        return reply | {"seconds": time.perf_counter() - started}

    def _make_ready(self, item: Item, reply: Reply) -> None:
        from jitwarm.cache import loading, prefetch
        from jitwarm.core import notes

        entry, text = self._entries[item[0]], item[1]
        requests = listing.requests(self._finder, entry, text, self._find(item[0]))
        reply |= {"outcome": "loaded", "target": requests[0].target if requests else "cpu"}
        if self._order.target not in (None, reply["target"]):
            reply |= {"outcome": "skipped", "reason": f"its target is {reply['target']}"}
            return
        self._refusing = self._order.mode == "stored"
        for request in requests:
            if self._order.mode == "resolve":
                prefetch.check_open(request)
                continue
            if (result := prefetch.make_ready(request)) is None:
                continue
            if provenance := notes.provenance_of(request, result):
                reply["keys"] += [provenance.identity[0]] if provenance.identity else []
                reply["choices"] |= prefetch.choices_of_result(provenance)
                if provenance.unstored and not request.optional:
                    reply["unstored"] = request.unstorable or provenance.unstored
            if request is requests[0]:
                listing.check_return_type(self._finder, entry, text, loading.returned(request, result))
        if any(event.outcome == "compile" for event in self._events):
            reply["outcome"] = "compiled"

    def call(self, call: tuple[Callable[[find.Finder, Any], object], object]) -> Reply:
        import pickle

        return {"value": pickle.dumps(call[0](self._finder, call[1])).hex()}

    def choose(self, sighting: Sighting) -> Reply:
        """The first of a recorder's candidates that leads to the same code here, or else the first that is found."""
        from jitwarm.cache import prefetch
        from jitwarm.core.errors import Skipped

        fallback: Reply = {}
        cause = sighting.problem
        for number, entry in enumerate(sighting.candidates):
            try:
                requests = listing.requests(self._finder, entry, entry.signatures[0].text)
                if not requests or prefetch.is_same_program(requests[0], sighting.program):
                    now = requests[0].settings() if requests and sighting.settings else {}
                    changed = [
                        f"{name} {sighting.settings[name]}" for name in now if now[name] != sighting.settings[name]
                    ]
                    note = f"it ran with {', '.join(changed)}, so warm it with the same" if changed else ""
                    return {"choice": number, "note": note}
                if not entry.capture and not entry.closure:
                    note = sighting.problem or "it reads something that differs in a new process"
                    fallback = fallback or {"choice": number, "note": f"listed, but it may still compile: {note}"}
                cause = cause or "a copy of it compiles to other code"
            except Skipped:
                return {"choice": number, "note": ""}
            except (Exception, SystemExit) as error:
                faults.expected(error)
                cause = cause or short_cause(error)
        return fallback or {"note": cause or "it has no name, and nothing to capture it from"}


def _named(request: Request) -> tuple[str, str] | None:
    """The entry and the signature by which the program's own process can fetch what a workload compiled."""
    from jitwarm.manifest.resolve import naming
    from jitwarm.signature.names import importable_name

    with tolerate(JitwarmError):
        name, text = importable_name(request.owner), naming.signature_text(request, importable_name)
        if name and "__main__" not in name + text:
            return name, text
    return None
