"""The one place where "about to compile" is seen. Strict mode, the log and the store all hang on it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from numba.core import errors
from numba.core.compiler_lock import global_compiler_lock

from jitwarm.backends import events, hooks, notes, stores, unpickling
from jitwarm.backends.base import Request
from jitwarm.backends.events import Event
from jitwarm.backends.notes import Build, Notes
from jitwarm.errors import JitwarmError
from jitwarm.importing import collector_paused
from jitwarm.reasons import Reason
from jitwarm.store.graph import Graph, Node, Unstorable
from jitwarm.store.reads import digest

if TYPE_CHECKING:
    from jitwarm.backends.lookup import Plan, Step
    from jitwarm.backends.saving import Record

logger = logging.getLogger("jitwarm")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.staged: dict[Hashable, tuple[Step, Any]] = {}
        self.journal: list[Attempt] | None = None  # collects every attempt that ends with a result


thread = _Thread()


def attempts() -> list[Attempt]:
    """The attempts that this thread is in, innermost first."""
    return thread.attempts[::-1]


def origin() -> str:
    return thread.attempts[0].request.label if thread.attempts else ""


def nodes_in_sight() -> Iterator[Node]:
    return (node for attempt in attempts() if attempt.graph is not None for node in attempt.graph.nodes)


def subjects_in_sight() -> Iterator[Any]:
    return (node.subject for node in nodes_in_sight())


def store_is_on() -> bool:
    return bool(stores.readable()) and hooks.store_works()


class Attempt:
    """Making one signature ready: `fetch`, and if that gives None, compile and `keep`.

    It also has the interface of Numba's cache, which every kind of callable consults just before it compiles. A back
    end puts it in place of `stock`, the callable's own cache.
    """

    def __init__(self, request: Request, stock: Any = None) -> None:
        self.request = request
        self.stock: Any = stock.stock if isinstance(stock, Attempt) else stock
        self.notes = Notes()
        self.graph: Graph | None = None
        self.event: Event | None = None
        self.result: Any = None
        self.build: Build | None = None
        self.record: Record | None = None
        self.step: Step | None = None
        self._exit = ExitStack()
        self._compiling = False

    def __enter__(self) -> Attempt:
        self._exit.enter_context(global_compiler_lock)
        thread.attempts.append(self)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            with self._exit:
                try:
                    if self._compiling and isinstance(error, errors.ForceLiteralArg):
                        self._save(None, {"literals": sorted(error.requested_args)})
                finally:
                    thread.attempts.pop()
        finally:
            self._finish(error)

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self.fetch(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self.keep(result)
        if self.stock is not None and not self._replaces_stock():
            self.stock.save_overload(signature, result)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stock, name)

    def _replaces_stock(self) -> bool:
        return stores.main is not None and hooks.store_works()

    def fetch(self, *stock_arguments: Any) -> Any:
        """The result from a store or from Numba's cache. None means that the compile may go ahead."""
        request = self.request
        parent = next((outer.event for outer in attempts()[1:] if outer.event is not None), None)
        event = self.event = Event(request, parent)
        self._exit.enter_context(notes.taking(None))
        if staged := thread.staged.pop((id(request.owner), request.args), None):
            return self._installed(*staged)
        if parent is None and unpickling.thread.rebuilding:
            self._drop_inferred_return_type()
        plan = self._find()
        if plan is None and self.graph is not None and stores.before_compile and parent is None:
            plan = self._find() if stores.before_compile(request) else None
        if plan is None and self.stock is not None and not self._replaces_stock():
            self.result = self.stock.load_overload(*stock_arguments)
        if plan is not None or self.result is not None:
            event.outcome, event.source = "load", "store" if plan else "numba-cache"
        if parent is None:
            self._admit()
        if plan is None and self.result is None and self.graph is not None and (store := stores.writable()):
            self._exit.enter_context(store.lock(digest(self.graph.digest, request.machine().identity)))
            plan = self._find() if store.variants(self.graph.digest) else None
        if plan is not None and self._load(plan):
            return self.result
        if self.result is None:
            if parent is None and event.outcome == "load":  # it was admitted as a load, and could not be linked
                event.outcome, event.source = "compile", ""
                self._admit()
            self._compiling = True
            if parent is not None and not event.helper:
                event.reasons.insert(0, Reason(f"needed by {parent.function}", "callee"))
            self._exit.enter_context(notes.taking(self.notes if store_is_on() else None))
        return self.result

    def keep(self, result: Any) -> None:
        """The compile has succeeded."""
        self.result = result
        self._save(result, {})
        if self.build is not None:
            self.request.holder(result).jitwarm_build = self.build

    def _drop_inferred_return_type(self) -> None:
        """So that a copy has the entry of its original, if the compiler inferred this same type for that."""
        from jitwarm.backends import ahead, saving

        request, declared = self.request, self.request.return_type
        if declared is not None and ahead.find(request).step is None:
            request.return_type = None
            step = ahead.find(request).step
            if step is None or step.entry.meta["returns"] != saving.describe_result(declared):
                request.return_type = declared

    def _admit(self) -> None:
        assert self.event is not None
        self.event.reasons[:] = dict.fromkeys([*self.request.reasons(), *self.event.reasons])
        try:
            for subscriber in events.subscribers:
                subscriber.admit(self.event, self.request)
        except JitwarmError:
            self.event.outcome = "refused"
            raise

    def _find(self) -> Plan | None:
        assert self.event is not None
        if not store_is_on():
            return None
        with self._as_a_miss(), collector_paused():
            from jitwarm.backends import lookup

            busy = frozenset(lookup.slot(outer.request) for outer in attempts()[1:])
            if self.request.unstorable:
                raise Unstorable(self.request.unstorable)
            plan = lookup.Plan(busy)
            self.graph = plan.reader.graph_of(self.request)
            try:
                plan.add(self.request, self.graph)
            except lookup.Miss as miss:
                if not self.event.helper:
                    self.event.reasons[:] = dict.fromkeys([*self.event.reasons, *plan.explain(self.request, miss)])
            else:
                return plan
        return None

    def _load(self, plan: Plan) -> bool:
        from jitwarm.backends import library, loading

        assert self.event is not None
        results = None
        with self._as_a_miss():
            try:
                results = loading.link(plan)
            except library.Unloadable as error:
                self.event.reasons.append(Reason(f"its entry cannot be used: {error}", "unloadable"))
        if results is None:
            return False
        *callees, (slot, root) = plan.steps.items()
        for each, step in callees:
            if step.request.existing() is None:
                thread.staged[each] = step, results[each]
                try:
                    step.request.run()
                finally:
                    thread.staged.pop(each, None)
        self._installed(root, results[slot])
        return True

    def _installed(self, step: Step, result: Any) -> Any:
        from jitwarm.backends import loading

        assert self.event is not None
        self.step, self.result, self.build = step, result, loading.build(step, origin())
        self.event.outcome, self.event.source = "load", "memory" if step.held else "store"
        self.event.saved = step.entry.meta["seconds"]
        if result is None:
            self.notes = self.build.notes
            error = errors.ForceLiteralArg(set(step.entry.meta["literals"]))
            raise error.bind_fold_arguments(lambda args, kws: self.request.owner.fold_argument_types(args, kws)[1])
        self.request.holder(result).jitwarm_build = self.build
        return result

    def _save(self, result: Any, meta: dict[str, Any]) -> None:
        if not store_is_on():
            return
        from jitwarm.backends import saving

        assert self.event is not None
        build = self.build = Build(self.request, self.notes, origin())
        if self.graph is not None:
            calls = {
                (id(each.subject), each.args) for each in self.notes.references.values() if each.kind == "overload"
            }
            outer = [a for a in attempts()[1:] if (id(a.request.owner), a.request.args) in calls]
            within = sorted(a.graph.digest if a.graph else "" for a in outer)
            meta["seconds"] = time.perf_counter() - self.event.started
            with self._as_a_miss(), notes.taking(None):
                self.record = saving.save(self.request, result, build, self.graph, within, meta)
        if build.entry is None:
            self.event.unstored = build.unstored = build.unstored or self.event.unstored
        else:
            self.event.unstored = ""

    @contextmanager
    def _as_a_miss(self) -> Iterator[None]:
        """A fault on the way to or from the store costs the cache, not the program."""
        assert self.event is not None
        try:
            yield
        except Unstorable as error:
            self.event.unstored = str(error)
        except Exception as error:
            self.event.unstored = f"jitwarm failed on it ({type(error).__name__}: {error})"
            debugging = logger.isEnabledFor(logging.DEBUG)
            logger.warning("%s: %s [store-fault]", self.request.label, self.event.unstored, exc_info=debugging)

    def _finish(self, error: BaseException | None) -> None:
        if (outer := notes.thread.notes) is not None:
            if error is not None or (self.request.unstorable and self._compiling):
                outer.absorb(self.notes)
            elif self.result is not None:
                outer.use(self.request, self.build)
        if thread.journal is not None and self.result is not None:
            thread.journal.append(self)
        if (event := self.event) is None:
            return
        event.seconds = time.perf_counter() - event.started
        event.key = self.graph.digest if self.graph else ""
        event.wants_literals = isinstance(error, errors.ForceLiteralArg)
        if error is not None and event.outcome != "refused" and not event.wants_literals:
            event.outcome = "failed"
        if event.parent is not None:
            event.parent.children.append(event)
            return
        event.build = self.build
        for subscriber in events.subscribers:
            subscriber.finished(event, self.request)
        event.build = None
