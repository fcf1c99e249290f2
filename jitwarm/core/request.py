"""A request: one callable with one signature. It is the unit that is compiled, stored, planned and refused."""

from __future__ import annotations

import functools
import inspect
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

from jitwarm.core import origins
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.reasons import Reason

Types = tuple[Any, ...]
"""Numba's types, one for each argument."""
Flags = tuple[tuple[str, Any], ...]
"""The compiler flags that a function can inherit from its caller, as plain data."""


class Machine(NamedTuple):
    """A kind of CPU or GPU."""

    name: str
    identity: str
    also_runs: tuple[str, ...] = ()  # the identities of other machines whose code runs here, best first

    def rank(self, identity: str) -> int | None:
        """How well code for another machine suits this one: 0 is best, and None means that it cannot run."""
        order = self.identity, *self.also_runs
        return order.index(identity) if identity in order else None


class Reference:
    """A place in machine code that each process fills with an object or an address of its own.

    Plain Numba writes the address of a function or an array into code without keeping the object alive. So references
    of those kinds are weak.
    """

    WEAK_KINDS = frozenset(
        {"identity", "passed on", "overload", "callback", "array data", "function pointer", "wrapper address"}
    )

    def __init__(self, kind: str, subject: object, args: Types = ()) -> None:
        self.kind, self.args = kind, args  # `linking.bindings.bind` has the kinds
        weak = kind in self.WEAK_KINDS and type(subject).__weakrefoffset__
        self._subject: Callable[[], object] = weakref.ref(subject) if weak else lambda: subject

    @property
    def subject(self) -> Any:
        return self._subject()

    def __reduce__(self) -> tuple[object, ...]:
        return Reference, (self.kind, self.subject, self.args)


class Packer(Protocol):
    """Pickles the parts of one entry, so that the program's functions and classes keep their identity."""

    graph: Graph
    references: dict[str, Reference]  # by symbol; `Request.dump` drops those that the code does not hold
    starts_threads: bool  # `Request.dump` sets this if the code needs Numba's thread pool
    exclusive: bool  # `Request.dump` sets this if the code has state of its own

    def dumps(self, value: object) -> bytes: ...

    def loads(self, data: bytes) -> Any: ...

    def reaches(self, thing: object) -> bool: ...


class Request(ABC):
    """Each back end has its own kind. A *result* is whatever its compiler makes, such as a `CompileResult`."""

    kind = ""
    target = "cpu"
    package = "numba"  # the compiler, as `registry.PACKAGES` names it
    unstorable = ""  # why no request of this kind is stored
    in_place = False  # the only way to make it ready is a compile in the program's process, which cannot be undone
    optional = False  # not listed itself, only implied by a listed signature, so a failure to compile is no error
    may_fail = False  # a manifest lists it with `fails`, so the compiler's error is all that there is to store

    def __init__(self, owner: Any, args: Types, return_type: Any = None, flags: Flags | None = None) -> None:
        self.owner = owner  # the callable
        self.args = tuple(args)
        self.return_type = return_type
        # Inherited flags are those of the compile in progress, so they are read now.
        self.flags = self.current_flags() if flags is None else flags

    # What it is

    @property
    def function(self) -> Any:
        """The Python function that is compiled."""
        return self.owner.py_func

    @property
    def slot(self) -> Hashable:
        """Equal for the requests whose results Numba would keep in the same place."""
        return id(self.owner), self.args

    @functools.cached_property
    def label(self) -> str:
        return origins.label(self.function)

    @property
    def is_numbas_own(self) -> bool:
        return origins.is_toolchain_module(self.label.partition(":")[0]) or self.label.startswith("<generated>:__numba")

    @property
    def shown_args(self) -> Types:
        """The types as a manifest lists them."""
        return self.args

    @property
    @abstractmethod
    def signature(self) -> str:
        """The text of `shown_args`."""

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    def current_flags(self) -> Flags:
        return ()

    def options(self) -> dict[str, Any]:
        return {}

    # What is ready

    @abstractmethod
    def ready(self) -> list[Types]:
        """The signatures of this callable that are in memory."""

    @abstractmethod
    def existing(self) -> Any:
        """The result for this signature, if it is in memory."""

    def has_failed(self) -> bool:
        """Whether Numba remembers an error for this signature, and will not compile it again."""
        return False

    @abstractmethod
    def nearest(self) -> Types | None:
        """Of the callable's other signatures, the one that differs least."""

    @abstractmethod
    def reasons(self) -> list[Reason]:
        """Why none of the signatures in memory fits this request."""

    def returns(self, result: Any) -> Any:
        """The type that a result returns, or None if it does not say."""
        return getattr(getattr(result, "signature", None), "return_type", None)

    def in_numbas_cache(self) -> bool:
        return False

    # Making it ready

    @abstractmethod
    def run(self) -> None:
        """Have Numba compile or load this signature in its usual way, which opens an `Attempt`."""

    def run_fully(self) -> None:
        """Like `run`, in a worker: build all that a program will need for this signature."""
        self.run()

    def run_ahead(self) -> None:
        """Like `run`, in the program's own process: do nothing that `withdraw` cannot undo."""
        self.run()

    def offer(self, blobs: dict[str, bytes], packer: Packer, result: Any) -> None:  # noqa: B027
        """List a prefetched entry, or a `result` compiled early, among the callable's signatures. Installs no code."""

    def loaded(self) -> None:  # noqa: B027
        """Called when the result has come from the store. Do to the callable whatever compiling would have done."""

    def withdraw(self) -> bool:
        """Take the result out of memory as if it had never been asked for, and say whether that was possible."""
        return False

    # Storing it

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """The versions and settings that shape the code."""

    @abstractmethod
    def machine(self) -> Machine: ...

    def refusal(self, entry: StoreEntry, graph: Graph) -> Reason | None:
        """Why an entry cannot be used, although its key matches and this machine can run its code."""
        return None

    def holder(self, result: Any) -> Any:
        """The part of a result that callers link to. It carries the result's `Provenance`."""
        return result.library

    def dump(self, result: Any, packer: Packer) -> dict[str, bytes]:
        """Turn a result into an entry's blobs, or raise `Unstorable`."""
        raise Unstorable(self.unstorable)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> Any:
        """Turn the blobs into a result again, or raise `Unloadable`."""
        raise Unstorable(self.unstorable)
