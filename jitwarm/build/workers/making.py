"""How a worker makes one listed signature ready, after those that its entry's `after` names."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from jitwarm.build.causes import Lack, lack_of, short_cause
from jitwarm.build.items import Item, describe, is_neighbour
from jitwarm.build.workers.protocol import (
    BlockedQuery,
    Deferred,
    DefineFunction,
    ImportModule,
    ItemReply,
    MakeReady,
    Query,
    WorkerConfig,
)
from jitwarm.build.workers.reporting import write_error
from jitwarm.core import faults, notes
from jitwarm.core.errors import JitwarmError, ResolveError, Skipped
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.faults import tolerate
from jitwarm.manifest.resolve import find, listing
from jitwarm.store import last_build, locks
from jitwarm.store.chain import stores

if TYPE_CHECKING:
    from jitwarm.core.request import Request


class _NotStored(JitwarmError):
    def __init__(self, lack: Lack) -> None:
        super().__init__(lack)
        self.lack = lack


class _Blocked(BaseException):
    """Unwinds a compile. Numba would catch an `Exception`, and try other ways to type the call."""


class ItemMaker(Subscriber):
    """It serves one job, as each job is a fork with a copy of its own."""

    def __init__(self, config: WorkerConfig, finder: find.Finder, ask: Callable[[Query], object]) -> None:
        self._config, self._finder, self._ask = config, finder, ask
        self._entries = config.manifest.entries
        self._by_name = config.manifest.positions_by_name()
        self._only_loads = False
        self._events: list[Event] | None = None  # of the present item
        self._refuses_compiles = self._is_on_a_neighbour = False
        self._replayed: set[int] = set()
        self._refused: set[int] = set()  # the entries with a reply that was `refused`

    def admit(self, event: Event, request: Request) -> None:
        if self._refuses_compiles and event.outcome != "load" and (self._only_loads or not event.helper):
            raise _NotStored(lack_of(event.reasons, event.unstored))

    def finished(self, event: Event, request: Request) -> None:
        if self._events is not None:
            self._events.append(event)

    def run(self, step: MakeReady) -> ItemReply | Deferred:
        """A job for one order of its items cannot be cut in two."""
        if (entry := self._entries[step.item[0]]).made_at_run_time:
            from jitwarm.build.workers import by_name

            is_sought = self._config.mode != "resolve"
            return by_name.look_for(entry.function, step.item[1], step.other_keys) if is_sought else ItemReply()
        self._only_loads = step.only_loads
        locks.waiting.on_long_wait = self._offer_to_defer if step.replays else None
        with tolerate(_Blocked):
            if step.replays and self._config.mode != "resolve":
                self._replay(step.item[0])
            return self._try_item(step.item)
        return Deferred()

    def _offer_to_defer(self) -> None:
        if self._ask(BlockedQuery()):
            raise _Blocked("another process is compiling a callee")

    def find(self, number: int) -> object:
        """An entry's callable. Raises if finding it would repeat a step that killed an earlier worker."""
        entry = self._entries[number]
        needs = find.modules(entry)
        for step, cause in self._config.broken:
            if step == DefineFunction(number):
                raise ResolveError(f"cannot define it: {cause}")
            if isinstance(step, ImportModule) and step.name in needs:
                raise ResolveError(f"cannot import {step.name}: {cause}")
        return self._finder.find(entry)

    def _replay(self, number: int) -> None:
        """Make ready the entries that this one's `after` names, and theirs before them."""
        self._replayed.add(number)
        for other in self._predecessors(number):
            if other not in self._replayed:
                self._replay(other)
                for text in listing.texts(self._entries[other]):
                    self._try_item((other, text))

    def _predecessors(self, number: int) -> list[int]:
        names = (name.replace(":", ".") for name in self._entries[number].after)
        return [other for name in names for other in self._by_name.get(name, ())]

    def _try_item(self, item: Item) -> ItemReply:
        started, reply = time.perf_counter(), ItemReply()
        events: list[Event] = []
        self._events, self._is_on_a_neighbour = events, is_neighbour(self._config.manifest, item)
        try:
            self._make_ready(item, reply)
            if reply.outcome == "loaded" and any(event.compiled for event in events):
                reply.outcome = "compiled"
                reply.unstored = reply.unstored or next((each.unstored for each in events if each.raises), "")
        except Skipped as error:
            reply.is_rejected = self._is_on_a_neighbour
            reply.outcome, reply.reason, reply.target = "skipped", str(error), error.target
        except _NotStored as error:
            known = "" if self._only_loads else last_build.recall(self._entries[item[0]].function, item[1])
            reply.outcome, reply.lack = "failed", error.lack._replace(last_build=known)
            reply.reason = str(reply.lack)
        except (Exception, SystemExit) as error:
            faults.expected(error)
            if self._is_on_a_neighbour:
                reply.outcome, reply.is_rejected = "skipped", True
                _remember_rejection(events)
            else:
                reply.outcome, reply.reason = "failed", short_cause(error)
        finally:
            self._refuses_compiles, self._is_on_a_neighbour, self._events = False, False, None
        reply.keys += [event.key for event in events]
        lacks_predecessor = not self._refused.isdisjoint(self._predecessors(item[0]))
        if lacks_predecessor or any(event.outcome == "refused" for event in events):
            reply.refused = True
            self._refused.add(item[0])
        reply.write_error = reply.unstored and write_error()
        reply.seconds = time.perf_counter() - started
        return reply

    def _make_ready(self, item: Item, reply: ItemReply) -> None:
        from jitwarm.cache import loading, prefetch, readiness

        entry, text = self._entries[item[0]], item[1]
        requests = listing.requests(self._finder, entry, text, thing := self.find(item[0]))
        reply.target = requests[0].target if requests else "cpu"
        if self._config.target not in (None, reply.target):
            reply.outcome, reply.reason = "skipped", f"its target is {reply.target}"
            reply.is_rejected = self._is_on_a_neighbour
            return
        if self._config.mode == "compile" and self._config.cpu is None and not self._is_on_a_neighbour:
            reply.ready = describe(readiness.inspector(), entry, thing, requests)
        self._refuses_compiles = self._only_loads or self._config.mode == "stored"
        for request in requests:
            if self._config.mode == "resolve":
                prefetch.check_open(request)
                continue
            if self._is_on_a_neighbour and not request.optional and _was_rejected(request):
                raise Skipped("Numba has rejected it before")
            if (result := prefetch.make_ready(request)) is None:
                continue
            if provenance := notes.provenance_of(request, result):
                reply.keys += [provenance.identity[0]] if provenance.identity else []
                reply.choices |= prefetch.choices_of_result(provenance)
                if provenance.unstored and not request.optional:
                    reply.unstored = request.unstorable or provenance.unstored
            if request is requests[0]:
                listing.check_return_type(self._finder, entry, text, loading.returned(request, result))


def _remember_rejection(events: list[Event]) -> None:
    """The store keeps a typing error with all that the compile read. Any other is remembered by its key alone."""
    for event in events[-1:]:
        if (
            event.outcome == "failed"
            and event.key
            and (event.unstored or not event.raises)
            and (store := stores.writable())
        ):
            store.remember(f"rejected {event.key}", True)


def _was_rejected(request: Request) -> bool:
    from jitwarm.cache.plan import look_up

    found = look_up(request)
    return found.step is None and any(store.recall(f"rejected {found.key}") for store in stores.local())
