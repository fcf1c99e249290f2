"""The main path. Just before Numba would compile a signature: look it up, admit it, then load it or compile and save.

Every back end routes its compiles through an `Attempt`, so strict mode, the log and the store all see the same events.
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from numba.core import errors
from numba.core.compiler_lock import global_compiler_lock

from jitwarm.cache import admission, helpers, loading
from jitwarm.cache.plan import Lookup, Plan, PlannedLoad, Saved, look_up
from jitwarm.core import compiling, events, faults, lazy_imports, origins, settings
from jitwarm.core.compiling import OpenRequest, shared, taking_notes, thread
from jitwarm.core.digests import digest
from jitwarm.core.entry import EntryMeta, StoreEntry
from jitwarm.core.errors import JitwarmError, Unloadable, Unstorable
from jitwarm.core.events import Event
from jitwarm.core.graph import Graph
from jitwarm.core.notes import Provenance
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.numba_api import hooks
from jitwarm.signature.spell import describe_type
from jitwarm.store.chain import stores

if TYPE_CHECKING:
    from jitwarm.core.protocols import Cache

# Frames for jitwarm's own work at the deepest point of a compile.
_STACK_ALLOWANCE = 100


class Attempt(OpenRequest):
    """A context in which one signature is made ready: call `fetch`, and if that gives None, compile and call `keep`.

    An attempt also has the methods of Numba's cache, which a callable calls at just those two moments. So most back
    ends only put the attempt in the place of `numbas_cache` for the length of the compile.
    """

    event: Event

    def __init__(self, request: Request, numbas_cache: Cache | None = None) -> None:
        super().__init__(request)
        if isinstance(numbas_cache, Attempt):  # the same function is being compiled for another signature
            numbas_cache = numbas_cache.numbas_cache
        self.numbas_cache: Cache | None = numbas_cache
        self.saved: Saved | None = None  # of a compile
        self.step: PlannedLoad | None = None  # of a load
        self._callers: list[OpenRequest] = []
        self._linked_callees: dict[Hashable, tuple[PlannedLoad, object]] = {}
        self._exit = ExitStack()
        self._compiling = self._quiet = self._admitted = self._locked = self._unloadable = False
        self._to_verify: StoreEntry | None = None
        self._wait_for_worker = shared.wait_for_worker
        self._is_part_of_a_compile = thread.notes is not None  # then the enclosing compile's entry covers a failure
        self._helper = ""  # the name in `helpers`, if the function is one of Numba's helpers
        self._served = True  # False if only libraries have turned the store on, and this function is not theirs

    def __enter__(self) -> Attempt:
        if admission.would_wait():
            admission.refuse_now(self.request)
        with self._exit as undo:
            undo.enter_context(global_compiler_lock)
            self._callers = compiling.open_requests()
            in_scope = stores.scope is None or any(stores.serves(each.request.label) for each in (self, *self._callers))
            self._served = in_scope and not thread.in_pycc
            undo.enter_context(_more_stack(self._new_frames()))
            undo.callback(thread.open.__delitem__, slice(len(thread.open), None))
            thread.open.append(self)
            self._exit = undo.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            with self._exit:
                if self._compiling and isinstance(error, Exception):
                    self._save_failure(error)
        finally:
            self._tell_caller(error)
            self._announce(error)

    def _new_frames(self) -> int:
        """How many frames of jitwarm's the stack has gained since the enclosing attempt began."""
        frame: FrameType | None = sys._getframe()
        while frame:
            self.frames += str(frame.f_globals.get("__name__")).startswith("jitwarm.")
            frame = frame.f_back
        return self.frames - self._callers[0].frames if self._callers else self.frames + _STACK_ALLOWANCE

    # The steps

    def fetch(self, *cache_arguments: object) -> Any:
        """The result from a store or from Numba's cache. None means that the compile may go ahead."""
        try:
            self._begin()
            if linked := self._linked_by_caller():
                return self._install(*linked)
            while self.result is None and not self._compiling:
                found = self._look_up(cache_arguments)
                if found.plan is None and self.result is None and self._a_worker_has_stored_it():
                    continue
                self._admit(found)
                if found.plan is not None:
                    self._load(found.plan)  # if the plan cannot be linked, the next pass of the loop compiles
                elif self.result is None and not self._another_process_has_stored_it():
                    self._start_compile()
        except (JitwarmError, errors.ForceLiteralArg, Warning):
            raise
        except Exception as error:
            if self.step is not None:  # the store has the error that compiling would raise
                raise
            hooks.hook_failed("events", self.request.package, faults.contain(error, self._place_of_fault()))
        return self.result

    def _place_of_fault(self) -> str:
        with faults.tolerate(Exception):  # the fault may be that Numba keeps the function elsewhere
            return origins.label(self.request.function)
        return "a compile"

    def keep(self, result: object) -> None:
        """The compile has succeeded."""
        self.result = result
        self._save(result, {})

    def compile_quietly(self) -> None:
        """In place of `fetch`, for a copy that is only inspected. Nothing is refused, logged or stored."""
        self._begin()
        self._quiet = True
        hooks.prepare_for_notes()
        self._exit.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")  # the load has already issued them
        self._exit.enter_context(taking_notes(self.notes if hooks.store_is_on() else None))

    def _begin(self) -> None:
        self.event = Event(self.request, next((each.event for each in self._callers if each.event), None))
        self._exit.enter_context(taking_notes(None))
        if thread.unpickling and self.event.parent is None:
            _drop_inferred_return_type(self.request)
        if self._callers and self.request.is_numbas_own:
            self._helper = helpers.name_of(self.request)
            self._exit.enter_context(helpers.as_first_needed(self._helper))
            self.warning_filters = warnings.filters

    def _look_up(self, cache_arguments: tuple[object, ...]) -> Lookup:
        """Ask the store, or Numba's own cache if the store is off."""
        found = Lookup(self.graph)
        if self._served and not self._unloadable:
            found = look_up(self.request, busy=frozenset(each.request.slot for each in self._callers))
        if found.plan is None and self.numbas_cache is not None and not self._replaces_numbas_cache():
            self.result = self.numbas_cache.load_overload(*cache_arguments)
        self.graph = found.graph
        return found

    def _admit(self, found: Lookup) -> None:
        """Ask the subscribers once, and again only if a request that was admitted as a load has to be compiled."""
        if not self._admitted or (self.event.outcome == "load" and self._to_verify is None):
            source: events.Source = "store" if found.plan else "" if self.result is None else "numba-cache"
            self._admitted = True
            admission.admit(self.event, self.request, found, source)

    def _a_worker_has_stored_it(self) -> bool:
        """Wait, once, for a background worker that has this request."""
        wait, self._wait_for_worker = self._wait_for_worker, None
        return bool(wait and self.graph and not self._admitted and self.event.parent is None and wait(self.request))

    def _another_process_has_stored_it(self) -> bool:
        """Take the key's lock, so that no two processes compile the same code. True if the key then has any entry."""
        if self._locked or self._unloadable or self.graph is None or (store := stores.writable()) is None:
            return False
        self._locked = True
        self._exit.enter_context(store.lock(digest(self.graph.digest, self.request.machine().identity)))
        return bool(store.variants(self.graph.digest))

    def _load(self, plan: Plan) -> None:
        *callees, (slot, own) = plan.steps.items()
        self._unloadable = True  # until the entry is installed
        # Verify an entry once. An identical function then shares its code, as it did in the callers that are stored.
        is_verified = (own.entry.key, own.entry.variant) in stores.touched
        if settings.flag("VERIFY") and own.entry.blobs.get("bitcode") and not is_verified:
            self._to_verify = own.entry
            return
        try:
            results = loading.link(plan)
        except Unloadable as error:
            self.event.reasons.append(Reason(f"its entry cannot be used: {error}", "unloadable"))
            return
        except Exception as error:
            self.event.unstored = faults.contain(error, self.request.label)
            return
        with loading.callees_warnings(plan):
            for callee, step in callees:
                if step.request.existing() is None:
                    # Numba installs the callee in its own way, which opens an attempt that finds the result here.
                    self._linked_callees[callee] = step, results[callee]
                    step.request.run()
        self._install(own, results[slot])

    def _linked_by_caller(self) -> tuple[PlannedLoad, object] | None:
        callers = (each for each in self._callers if isinstance(each, Attempt))
        return next(filter(None, (each._linked_callees.pop(self.request.slot, None) for each in callers)), None)

    def _install(self, step: PlannedLoad, result: object) -> object:
        self.provenance = loading.provenance(step, compiling.top_level_label())
        self._name_helper(self.provenance, step.packer.graph)
        self.event.outcome, self.event.source = "load", "memory" if step.held else "store"
        self.event.assumed = step.entry.meta["assumed"]
        self.event.saved, self.event.copy = step.entry.meta["seconds"], step.entry.meta["copy"]
        if result is None:  # the compiler had failed, or had asked for the values of some arguments
            self.step, self.notes = step, self.provenance.notes
            if "error" in step.entry.meta:
                failure, self.event.raises = step.packer.loads(step.entry.blobs["error"]), step.entry.meta["error"]
                raise failure
            error = errors.ForceLiteralArg(set(step.entry.meta["literals"]))
            raise error.bind_fold_arguments(lambda args, kws: self.request.owner.fold_argument_types(args, kws)[1])
        self.request.holder(result).jitwarm_provenance = self.provenance
        self.step, self.result = step, result
        return result

    def _start_compile(self) -> None:
        if self.event.parent is not None and not self.event.helper:
            self.event.reasons.insert(0, Reason(f"needed by {self.event.parent.function}", "callee"))
        self._compiling = True
        hooks.prepare_for_notes()
        if self._served and hooks.store_is_on():
            from jitwarm.cache import warning_log
            from jitwarm.fingerprint import dependencies
            from jitwarm.fingerprint.import_mode import AllImportsLazy

            self._exit.enter_context(taking_notes(self.notes))
            self._exit.enter_context(warning_log.listening())
            if lazy_imports.are_all_lazy():
                dependencies.note(AllImportsLazy())

    def _save(self, result: Any, meta: EntryMeta, error: Exception | None = None) -> None:
        if not self._compiling or not self._served or not hooks.store_is_on():
            return
        provenance = self.provenance = Provenance(self.request, self.notes, compiling.top_level_label())
        provenance.unstored = "" if self.graph else self.event.unstored
        try:
            if result is not None:
                self.request.holder(result).jitwarm_provenance = provenance
            if self._to_verify is not None and result is not None:
                from jitwarm.cache import same_code

                same_code.verify(self.request, self._to_verify, result)
            if self.graph is not None:
                from jitwarm.cache import saving

                self._name_helper(provenance, self.graph)
                meta |= {"seconds": time.perf_counter() - self.event.started, "within": self._unfinished_callees()}
                with taking_notes(None):
                    self.saved = saving.save(self.request, result, provenance, self.graph, meta, error)
                self.event.copy = self.saved.entry.meta["copy"]
        except Unstorable as cause:
            provenance.unstored = provenance.unstored or str(cause)
        except Exception as fault:
            provenance.unstored = faults.contain(fault, self.request.label)
        self.event.unstored, self.event.assumed = provenance.unstored, sorted(self.notes.assumed)

    def _save_failure(self, error: Exception) -> None:
        from jitwarm.linking import failures

        if isinstance(error, errors.ForceLiteralArg):
            self._save(None, {"literals": sorted(error.requested_args)})
        elif failures.is_verdict(error):
            self.event.raises = type(error).__name__
            may_pass_later = failures.may_be_a_warning(self.notes) or lazy_imports.are_all_lazy()
            if not self._is_part_of_a_compile and not may_pass_later:
                self._save(None, {"error": self.event.raises}, error)

    def _name_helper(self, provenance: Provenance, graph: Graph) -> None:
        if self._helper:
            provenance.helper = self._helper
            helpers.made(self._helper, provenance.notes, graph.toolchain)

    def _unfinished_callees(self) -> list[str]:
        """The keys of the callers that this function calls back, as in mutual recursion."""
        called = {(id(each.subject), each.args) for each in self.notes.references.values() if each.kind == "overload"}
        return sorted(each.graph.digest if each.graph else "" for each in self._callers if each.request.slot in called)

    def _tell_caller(self, error: BaseException | None) -> None:
        if (callers_notes := thread.notes) is not None:
            if error is not None or (self.request.unstorable and self._compiling):
                callers_notes.absorb(self.notes)
            elif self.result is not None:
                callers_notes.use(self.request, self.provenance)
        if self._callers and self.result is not None:
            self._callers[-1].nested_results.append((self.request.owner, self.result))
        if thread.journal is not None and self.result is not None:
            thread.journal.append(self)

    def _announce(self, error: BaseException | None) -> None:
        if not (event := self.event) or self._quiet:  # with no event, Numba found the signature in memory
            return
        event.seconds = time.perf_counter() - event.started
        event.key = self.graph.digest if self.graph else ""
        event.wants_literals = isinstance(error, errors.ForceLiteralArg)
        if error is not None and event.outcome != "refused" and not (event.wants_literals or self.step):
            event.outcome = "failed"
        if event.parent is not None:
            event.parent.children.append(event)
            return
        event.provenance = self.provenance
        events.announce(event, self.request)
        event.provenance = None

    # Standing in for Numba's cache

    def load_overload(self, signature: object, target_context: object) -> Any:
        return self.fetch(signature, target_context)

    def save_overload(self, signature: object, result: object) -> None:
        self.keep(result)
        if self.numbas_cache is not None and not self._replaces_numbas_cache():
            self.numbas_cache.save_overload(signature, result)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.numbas_cache, name)

    def _replaces_numbas_cache(self) -> bool:
        return self._served and admission.replaces_numbas_cache(self.request)


@contextmanager
def _more_stack(frames: int) -> Iterator[None]:
    """Raise the recursion limit, so that jitwarm's frames do not shorten the call chains that Numba can compile."""
    raised = sys.getrecursionlimit() + frames
    try:
        sys.setrecursionlimit(raised)
        yield
    finally:
        if sys.getrecursionlimit() == raised:  # or the program has set a limit of its own meanwhile
            sys.setrecursionlimit(raised - frames)


def _drop_inferred_return_type(request: Request) -> None:
    """Unpickling declares the return type that the original inferred. Drop that type, so both get the same key."""
    declared = request.return_type
    if declared is not None and look_up(request).step is None:
        request.return_type = None
        step = look_up(request).step
        if step is None or step.entry.meta["returns"] != describe_type(declared):
            request.return_type = declared
