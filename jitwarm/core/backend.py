"""A back end: the questions that jitwarm asks about one kind of callable."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import FunctionType
from typing import Any, Literal, NamedTuple

from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request, Types

Resolve = Callable[[str], Any]
"""Gives the object for a `module:name` in a signature."""
Predicted = Literal["ready", "load", "compile", "error", "interpreted"]


class Verdict(NamedTuple):
    """What a call would do. "compile" means only that nothing in memory fits: the store is asked afterwards."""

    outcome: Predicted
    request: Request | None = None
    reason: Reason | None = None
    chosen: Types | None = None  # the ready signature that would run
    values: tuple[object, ...] = ()  # the arguments in parameter order, if the compiler may ask for them as literals


class Recipe(NamedTuple):
    """How to make a callable again from its Python function, compiling nothing."""

    make: Callable[..., object]  # one of a capture's builders; called as make(function, **options)
    options: dict[str, Any]


class Hooks:
    """Patches to a compiler. Each layer of patches is in place only while something needs that layer."""

    def hook_events(self, patches: Patches) -> None:
        """Route compiles through an `Attempt`."""

    def hook_store(self, patches: Patches) -> None:
        """Prepare for loads, and note a compile's callees."""


class Backend(Hooks, ABC):
    @abstractmethod
    def owns(self, thing: object) -> bool: ...

    @abstractmethod
    def predict(self, thing: Any, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict: ...

    @abstractmethod
    def requests(self, thing: Any, text: str, resolve: Resolve) -> list[Request]:
        """The requests that one signature in a manifest stands for."""

    @abstractmethod
    def present(self, thing: Any) -> list[Request]:
        """The signatures that are in memory."""

    @abstractmethod
    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        """Put into `node` everything that the compiler reads from `node.subject`."""

    @abstractmethod
    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        """Compile a copy, and return its "types", "llvm", "asm", "ptx", "spirv" or "object". None if it lacks that."""

    def own_requests(self, thing: Any) -> list[Request]:
        """The requests that a manifest entry with no signatures stands for."""
        return []

    def quick_test(self, thing: Any) -> Callable[..., object] | None:
        """A fast test that takes a call's arguments, and is true only if that call needs no compile or load."""
        return None

    def recipe(self, thing: Any) -> tuple[FunctionType, Recipe] | None:
        """The Python function, and the recipe that makes `thing` from it. None if this kind cannot be captured."""
        return None

    def wake(self) -> None:
        """Do the compiler's one-time set-up now, so that a worker's forks need not repeat it."""

    def stand_in(self) -> None:
        """Make this process one that only builds. See `targets.gpu.devices.stand_in`."""
