"""Have workers make a manifest's signatures ready in a store, for one machine. Runs none of the user's code itself."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from jitwarm.core.entry import Pair
from jitwarm.manifest.model import Manifest, Named
from jitwarm.manifest.resolve import find
from jitwarm.store import upkeep
from jitwarm.store.disk import Store
from jitwarm.warmer import scheduling, workloads
from jitwarm.warmer.causes import Lack
from jitwarm.warmer.results import Result, result_for
from jitwarm.warmer.workers.pool import Pool
from jitwarm.warmer.workers.protocol import Choices, Item, Job, Order, Reply, Step
from jitwarm.warmer.workers.resources import default_jobs

if TYPE_CHECKING:
    from concurrent.futures import Executor


def order_for(manifest: Manifest, store: Store | None, scratch: Store | None = None) -> Order:
    path = [os.path.abspath(each) for each in sys.path if isinstance(each, str)]
    return Order(manifest, path, store.path if store else None, scratch.path if scratch else None)


class Build:
    def __init__(
        self,
        order: Order,
        items: list[Item],
        *,
        imports: Iterable[Named] = (),
        workloads: Iterable[Named] = (),
        jobs: int | None = None,
        limit: float | None = None,
        executor: Executor | None = None,
        on_result: Callable[[Result], None] = lambda result: None,
        slots: threading.Semaphore | None = None,
        made: set[str] | None = None,
    ) -> None:
        """Builds that run side by side share `slots`, a limit on busy workers, and `made`, the keys they compiled."""
        self.manifest, self.items = order.manifest, items
        self.replies: dict[Item, Reply] = {}
        self.choices: dict[Item, Choices] = {}  # may also be given for items that are stored already
        self.kept: set[Pair] = set()  # every entry that a worker loaded or wrote
        self.seen: dict[str, list[Reply]] = {}  # by workload
        self._named = {("import_module", each.name): each for each in imports}
        step = "find_workload" if order.mode == "resolve" else "workload"
        self._named |= {(step, each.name): each for each in workloads}
        self._order = order._replace(setup=self._setup(order))
        self._hints = next((Store(path) for path in (order.store, order.scratch) if path), None)
        if self._hints:
            self._hints.evicts = False  # not before it is known what has to stay
        self._size = jobs or default_jobs()
        self._on_result = on_result
        # These compile as they are defined, and are then announced as items.
        self._listed_whole = {self.manifest.entries[number].function for number, text in items if not text}
        self._made = set() if made is None else made
        self._others: dict[tuple[str, ...], Result] = {}
        self._started: set[Item] = set()
        self._progress = threading.Condition()
        self._over = False
        self._extra: list[threading.Thread] = []
        self._pool = Pool(self._order, self._size, self._on_reply, self._on_event, limit, slots)
        if executor is not None:
            from jitwarm.warmer.workers.remote import RemotePool

            self._pool = RemotePool(self._order, self._size, executor, self._on_reply, self._on_event, limit)

    def _setup(self, order: Order) -> tuple[Step, ...]:
        entries = {number: self.manifest.entries[number] for number, _ in self.items}
        modules = [name for kind, name in self._named if kind == "import_module"]
        modules += [name for entry in entries.values() for name in find.modules(entry) if name != "__main__"]
        steps: list[Step] = [("import_module", name) for name in dict.fromkeys(modules)]
        steps += [("define", number) for number, entry in entries.items() if entry.script and not entry.capture]
        return (*steps, ("prepare", None)) if entries and order.mode != "resolve" else tuple(steps)

    def run(self) -> None:
        try:
            with self._pool:
                alone = [Job((step,), alone=True) for step in self._named if step[0] != "import_module"]
                self._pool.run([*alone, *self._jobs()], wanted=lambda step: step[1] not in self._started)
                for thread in self._extra:
                    thread.join()
                if self._order.mode == "compile" and (contests := scheduling.contests(self.choices)):
                    self._pool.run(contests)
            self._prune()
        finally:
            with self._progress:
                self._over = True
                self._progress.notify_all()

    def _prune(self) -> None:
        """Workers evict nothing, since none of them knows all that has to stay."""
        if self._hints and self._hints.writable and self._order.mode == "compile":
            self._hints.protect(self.kept)
            if self._made:
                upkeep.prune(self._hints)

    def stop(self) -> None:
        self._pool.close()

    def findings(self) -> tuple[Any, ...]:
        """What `results` is made from, for a forked copy of this build to `adopt`."""
        return self.replies, self.choices, self._made, self._others

    def adopt(self, findings: tuple[Any, ...]) -> None:
        self.replies, self.choices, self._made, self._others = findings

    def _jobs(self) -> list[Job]:
        mode = self._order.mode
        if not self.items:  # with nothing but imports, one empty step still has a worker set itself up
            return [Job((("import_module", "sys"),))] if self._order.setup else []
        if mode == "resolve":
            return [scheduling.in_order(self.items)]
        return scheduling.jobs(self.manifest, self.items, self._size, self._hints if mode == "compile" else None)

    def expedite(self, item: Item) -> None:
        """Return once `item` is done, without waiting for any other."""
        with self._progress:
            if item in self.replies or self._over:
                return
        # If a worker is on it already, the store's lock makes this one wait for that, and load.
        thread = threading.Thread(target=self._pool.run_now, args=(scheduling.in_order([item]),), daemon=True)
        thread.start()
        self._extra.append(thread)
        self._started.add(item)  # last, or the pool could drop the item and close before it knows of the thread
        with self._progress:
            while item not in self.replies and thread.is_alive():
                self._progress.wait(0.2)

    def _on_event(self, step: Step, event: Reply) -> None:
        self._made.update(event["made"])
        self.kept.update(map(tuple, event["kept"]))
        if not event["shown"]:
            return
        if step[0] == "workload":
            self.seen.setdefault(step[1], []).append(event)
        where = self._named[step].where if step in self._named else ""
        result = Result(event["function"], event["signature"], "loaded", where, "", event["seconds"], event["unstored"])
        if event["target"] == "cuda" and step[0] != "workload":
            result = result._replace(machine=self._order.cuda_arch or "")
        if event["outcome"] == "compile":
            result = self._compiled(result, Lack(*event["lack"]))
        key = event["key"], result.function, result.signature
        if key not in self._others or (self._others[key].outcome == "loaded" and result.outcome != "loaded"):
            self._others[key] = result
            is_news = result.outcome != "loaded" and result.function not in self._listed_whole
            if is_news and self._order.mode != "resolve":
                self._on_result(result)

    def _on_reply(self, step: Step, reply: Reply) -> None:
        kind, item = step
        if kind == "item_after_others" and item not in self.replies:
            with self._progress:
                self.replies[item] = reply
                self._progress.notify_all()
            self.choices[item] = reply.get("choices", {})
            if self._hints and reply.get("outcome") == "compiled":
                scheduling.remember_duration(self._hints, self.manifest, item, reply["seconds"])
            self._on_result(self.result(item))
        elif step in self._named and step not in self._others:
            if cause := reply.get("crash") or reply.get("error"):
                self._others[step] = Result(item, "", "failed", self._named[step].where, cause)
                self._on_result(self._others[step])
            elif kind == "workload" and self._hints and self._order.mode == "compile":
                workloads.remember(self._order, item, self.seen.setdefault(item, []))

    def result(self, item: Item) -> Result:
        reply = self.replies[item]
        if "crash" in reply:
            return result_for(self.manifest, item, "failed", reply["crash"])
        reason, unstored = reply.get("reason", ""), reply.get("unstored", "")
        result = result_for(self.manifest, item, reply["outcome"], reason, reply["seconds"], unstored)
        # Another job may have compiled it as a callee, or another worker while it imported.
        made_elsewhere = result.outcome == "loaded" and not self._made.isdisjoint(reply["keys"])
        if result.outcome == "compiled" or (made_elsewhere and self._order.mode != "resolve"):
            result = self._compiled(result, Lack("", unstored))
        elif "lack" in reply:
            result = result._replace(lack=Lack(*reply["lack"]))
        return result._replace(machine=self._order.cuda_arch or "") if reply.get("target") == "cuda" else result

    def target(self, item: Item) -> str:
        """The target of a finished item's function, such as "cpu" or "cuda"."""
        return str(self.replies[item].get("target", "cpu"))

    def _compiled(self, result: Result, lack: Lack) -> Result:
        """Where the question is whether all is stored, a compile is a failure."""
        if self._order.mode != "stored":
            return result._replace(outcome="compiled")
        return result._replace(outcome="failed", reason=str(lack), lack=lack)

    def others(self) -> list[Result]:
        """What imports and workloads compiled or loaded beyond the items, and their failures."""
        listed = {key for reply in list(self.replies.values()) for key in reply.get("keys", ())} - {""}
        found = [
            self._compiled(result, Lack("")) if result.outcome == "loaded" and key[0] in self._made else result
            for key, result in list(self._others.items())
            if key[0] not in listed
        ]
        return [result for result in found if self._order.mode != "resolve" or not result.signature]

    def results(self) -> list[Result]:
        return [*self.others(), *(self.result(item) for item in self.items if item in self.replies)]
