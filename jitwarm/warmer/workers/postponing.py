"""Import modules without compiling their explicit signatures, so that several workers can share that work.

Numba's decorators add each signature and then close the function to others. Those calls are kept here, and made as soon
as the module uses the function, with the globals that the function had at its definition.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from numba.core import sigutils, typeinfer
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitwarm.core import origins
from jitwarm.core.compiling import shared
from jitwarm.core.errors import Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.patches import Patches
from jitwarm.core.request import Request
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.keys import Reader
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

    def __init__(self, thing: Any, first: Request) -> None:
        self.thing = thing
        self.requests: list[Request] = []  # in the order of the decorator's list
        self.closing: list[str] = []  # the methods to call after them
        self._namespace = first.function.__globals__
        self._globals = self._values(name for name, *_ in reads(first.function.__code__).globals)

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


class Postponed:
    """Postpones from when it is made until `stop`."""

    def __init__(self) -> None:
        self._functions: dict[int, _Function] = {}  # by id, in the order of their definitions
        self._patches = Patches()
        for cls, (adding, *closing) in _METHODS.items():
            self._postpone_adding(cls, adding)
            for name in closing:
                self._postpone_closing(cls, name)
            self._catch_up_on_use(cls)
        self._patches.set(shared, "wait_for_worker", self.catch_up_on_callees)

    def stop(self) -> None:
        self._patches.restore()

    def _postpone_adding(self, cls: type, name: str) -> None:
        original = getattr(cls, name)

        def add(thing: Any, *args: Any, **kwargs: Any) -> Any:
            if _calling_module() not in _DECORATORS:
                return original(thing, *args, **kwargs)
            kind = JitRequest if cls is CPUDispatcher else LoopRequest
            request = kind(thing.gufunc_builder if cls is GUFunc else thing, *sigutils.normalize_signature(*args))
            return self._functions.setdefault(id(thing), _Function(thing, request)).requests.append(request)

        self._patches.set(cls, name, add)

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
        """Finish the postponed functions that a compile of `request` can reach. Return whether there were any."""
        due: list[int] = []
        if self._functions:
            with tolerate(Unstorable):
                reached = Reader().graph_of(request).position
                due = [each for each in self._functions if each in reached and each != id(request.owner)]
        for each in due:
            self._catch_up(each)
        return bool(due)

    def _catch_up(self, address: int) -> None:
        if function := self._functions.pop(address, None):
            with function.as_at_definition():
                for request in function.requests:
                    self.catch_up_on_callees(request)
                    request.run()
            for name in function.closing:
                getattr(function.thing, name)()


def _calling_module() -> object:
    """Of the function that calls this."""
    return sys._getframe(2).f_globals.get("__name__")
