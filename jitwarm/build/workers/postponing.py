"""Import modules without compiling their explicit signatures, so that several workers can share that work.

Numba's decorators add each signature and then close the function to others. Those calls are kept here, and made as soon
as the module uses the function, with the globals that the function had at its definition. If that could give the module
another result than a compile at the definition, the worker gives up before the module has seen one.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from numba.core import sigutils, typeinfer
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitwarm.core import events, origins, registry
from jitwarm.core.compiling import shared
from jitwarm.core.errors import Unstorable
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.faults import tolerate
from jitwarm.core.graph import Node
from jitwarm.core.notes import RoutineFastmath, Use
from jitwarm.core.patches import Patches
from jitwarm.core.request import Request
from jitwarm.fingerprint.answers import OverloadCall
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.keys import Reader
from jitwarm.replay.calls import Replayed
from jitwarm.targets.cpu.jit_request import JitRequest
from jitwarm.targets.cpu.ufunc import LoopRequest

_DECORATORS = "numba.core.decorators", "numba.np.ufunc.decorators"
# For each class: the method that adds a signature, and those that the decorator calls after the last.
_METHODS = {
    CPUDispatcher: ("compile", "disable_compile"),
    DUFunc: ("add", "disable_compile"),
    GUFunc: ("add", "disable_compile", "build_ufunc"),
}
_UNBOUND = object()


class _Function:
    """What its decorator would have done to one function."""

    def __init__(self, thing: Any, first: Request, number: int) -> None:
        self.thing, self.number = thing, number
        self.requests: list[Request] = []  # in the order of the decorator's list
        self.closing: list[str] = []  # the methods to call after them
        self.nodes = Reader().program_of(first).nodes  # all that it reached at its definition
        self._first, self._namespace = first, first.function.__globals__
        self._globals = self._values(name for name, *_ in reads(first.function.__code__).globals)

    def reads_other_values(self) -> bool:
        """Than at its definition. A callee with explicit signatures answers for itself."""

        def facts(node: Node) -> object:
            return {name: text for name, text in node.facts.items() if name not in ("signatures", "options")}

        now = {id(node.subject): facts(node) for node in Reader().program_of(self._first).nodes}
        checked = (node for node in self.nodes if node.subject is self.thing or not _is_closed(node.subject))
        return any(
            now.get(id(node.subject), facts(node)) != facts(node) for node in checked if node.subject is not None
        )

    @contextmanager
    def as_at_definition(self) -> Iterator[None]:
        """A function that calls itself had no name then, and Numba found it through `register_dispatcher`."""
        now = self._values(self._globals)
        self._bind(self._globals)
        try:
            with typeinfer.register_dispatcher(self.thing) if type(self.thing) is CPUDispatcher else nullcontext():
                yield
        finally:
            self._bind(now)

    def _values(self, names: Iterable[str]) -> dict[str, object]:
        return {name: self._namespace.get(name, _UNBOUND) for name in names}

    def _bind(self, values: dict[str, object]) -> None:
        for name, value in values.items():
            self._namespace[name] = value
            if value is _UNBOUND:
                del self._namespace[name]


class Postponed(Subscriber):
    """Postpones from when it is made until `stop`. `give_up` takes the cause, and ends the process."""

    def __init__(self, known: set[tuple[str, str]], give_up: Callable[[str], None]) -> None:
        """Only the `known` functions and signatures wait. Another might fail, which the module would have to see."""
        self._known, self._give_up = known, give_up
        self._functions: dict[int, _Function] = {}  # by id, in the order of their definitions
        self._numbers = itertools.count()
        self._late: list[_Function] = []  # those that are catching up
        self._is_importing = True
        self._patches = Patches()
        for cls, (adding, *closing) in _METHODS.items():
            self._postpone_adding(cls, adding)
            for name in closing:
                self._postpone_closing(cls, name)
            self._catch_up_on_use(cls)
        self._patches.set(shared, "wait_for_worker", self.catch_up_on_callees)
        events.subscribe(self)

    def stop(self) -> None:
        self._is_importing = False
        self._patches.restore()
        events.unsubscribe(self)

    def finished(self, event: Event, request: Request) -> None:
        """Only the compile shows which extension code it runs, and which of Numba's routines it shares with others."""
        if event.provenance is None:
            return
        uses = list(event.provenance.notes.walk())
        made = [event.provenance, *(use.provenance for use in uses if isinstance(use, Use) and use.provenance)]
        dependencies = (dependency for each in made for dependency in each.notes.dependencies)
        if self._late and any(isinstance(each, OverloadCall | Replayed) for each in dependencies):
            self._give_up(f"an import uses {request.label}, whose extension code has to run at its definition")
        options = [node.facts.get("options", "") for each in self._defined_earlier() for node in each.nodes]
        routines = {use.name for use in uses if isinstance(use, RoutineFastmath)}
        if routines and any("fastmath" in each for each in options):
            self._give_up(f"an import uses {request.label}, which may inherit the fastmath of an earlier function")

    def _postpone_adding(self, cls: type, name: str) -> None:
        original = getattr(cls, name)

        def add(thing: Any, *args: Any, **kwargs: Any) -> Any:
            if _calling_module() in _DECORATORS:
                kind = JitRequest if cls is CPUDispatcher else LoopRequest
                request = kind(thing.gufunc_builder if cls is GUFunc else thing, *sigutils.normalize_signature(*args))
                if self._postpone(thing, request):
                    return None
                self._catch_up(id(thing))
            return original(thing, *args, **kwargs)

        self._patches.set(cls, name, add)

    def _postpone(self, thing: Any, request: Request) -> bool:
        if (request.label, request.signature) in self._known:
            with tolerate(Unstorable):
                if id(thing) not in self._functions:
                    self._functions[id(thing)] = _Function(thing, request, next(self._numbers))
                self._functions[id(thing)].requests.append(request)
                return True
        return False

    def _postpone_closing(self, cls: type, name: str) -> None:
        original = getattr(cls, name)

        def close(thing: Any, *args: Any, **kwargs: Any) -> Any:
            if id(thing) not in self._functions:
                return original(thing, *args, **kwargs)
            self._functions[id(thing)].closing.append(name)
            return thing

        self._patches.set(cls, name, close)

    def _catch_up_on_use(self, cls: type) -> None:
        original_call, original_get = cls.__call__, cls.__getattribute__

        def call(thing: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._catch_up(id(thing))
            return original_call(thing, *args, **kwargs)

        def get(thing: Any, name: str) -> Any:
            is_use = id(thing) in self._functions and not name.startswith("__") and name != "py_func"
            if is_use and not origins.is_toolchain_module(_calling_module()):
                self._catch_up(id(thing))
            return original_get(thing, name)  # type: ignore[call-arg]

        self._patches.set(cls, "__call__", call)
        self._patches.set(cls, "__getattribute__", get)

    def compile(self, function: str, signature: str) -> bool:
        """Compile one postponed signature into the store. Return whether there is such a one."""
        found = [
            (each, request)
            for each in self._functions.values()
            for request in each.requests
            if request.label == function and request.signature == signature
        ]
        for each, request in found:
            with each.as_at_definition():
                self.catch_up_on_callees(request)
                request.run_fully()
            if not request.withdraw():  # a caller's key has the signatures in order, so they are best added together
                each.requests.remove(request)
        return bool(found)

    def catch_up_on_callees(self, request: Request) -> bool:
        """Finish the postponed functions that a compile of `request` can reach. Return whether there were any.

        For an import, also finish those that share a callee with it, as the first caller decides that callee's flags.
        """
        due: list[int] = []
        if self._functions:
            with tolerate(Unstorable):
                nodes = Reader().graph_of(request).nodes
                reached = {id(node.subject) for node in nodes if _is_jitted(node.subject)}
                earlier = self._defined_earlier() if self._is_importing else []
                sharing = {id(f.thing) for f in earlier if any(id(node.subject) in reached for node in f.nodes)}
                due = [each for each in self._functions if each in reached | sharing and each != id(request.owner)]
        for each in due:
            self._catch_up(each)
        return bool(due)

    def _defined_earlier(self) -> list[_Function]:
        """The postponed functions that would have compiled before what is compiling now."""
        return [each for each in self._functions.values() if not self._late or each.number < self._late[-1].number]

    def _catch_up(self, address: int) -> None:
        if function := self._functions.pop(address, None):
            self._late.append(function)
            try:
                with function.as_at_definition():
                    if self._is_importing and function.reads_other_values():
                        label = function.requests[0].label
                        self._give_up(f"an import uses {label} after changing a value that it reads")
                    for request in function.requests:
                        self.catch_up_on_callees(request)
                        request.run()
            finally:
                self._late.pop()
            for name in function.closing:
                getattr(function.thing, name)()


def _is_jitted(thing: object) -> bool:
    return registry.backend_for(thing) is not None


def _is_closed(thing: Any) -> bool:
    return _is_jitted(thing) and not getattr(thing, "_can_compile", False)


def _calling_module() -> object:
    """Of the function that calls this."""
    return sys._getframe(2).f_globals.get("__name__")
