"""The questions that every back end answers."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from jitwarm.backends.patches import Patches
from jitwarm.reasons import Reason
from jitwarm.store import origins

if TYPE_CHECKING:
    from jitwarm.backends.keys import Reader
    from jitwarm.backends.machines import Machine
    from jitwarm.backends.notes import Notes
    from jitwarm.backends.pickling import Packer
    from jitwarm.store.graph import Node

Types = tuple[Any, ...]
Flags = tuple[tuple[str, Any], ...]
"""The compiler flags that differ from their defaults, inherited ones included, as plain data."""
Resolve = Callable[[str], Any]

warmed: weakref.WeakKeyDictionary[Any, dict[Types, None]] = weakref.WeakKeyDictionary()
"""By callable: the signatures that have been fetched, and that their first call will install."""


class Request:
    """One callable with one signature: the unit that is compiled, stored, planned and refused.

    A *result* is whatever the compiler makes for this kind of callable.
    """

    kind = ""
    target = "cpu"
    unstorable = ""  # why no request of this kind is stored
    in_place = False  # it can be made ready only by compiling it in the program's own process, for good
    optional = False  # it only comes along with a listed signature, so its failure is no fault

    def __init__(self, owner: Any, args: Types, return_type: Any = None, flags: Flags | None = None) -> None:
        self.owner = owner
        self.args = tuple(args)
        self.return_type = return_type
        # Inherited flags are those of the compile in progress, so they are read now.
        self.flags = self.current_flags() if flags is None else flags

    # What it is

    @property
    def function(self) -> Any:
        """The Python function that is compiled."""
        return self.owner.py_func

    @functools.cached_property
    def label(self) -> str:
        return origins.label(self.function)

    @property
    def is_numbas_own(self) -> bool:
        return origins.is_versioned_module(self.label.partition(":")[0]) or self.label.startswith("<generated>:__numba")

    @property
    def shown_args(self) -> Types:
        """The types as a manifest lists them."""
        return self.args

    @functools.cached_property
    def signature(self) -> str:
        from jitwarm.signature.spell import describe

        return describe(self.shown_args)

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    def current_flags(self) -> Flags:
        return ()

    def options(self) -> dict[str, Any]:
        return {}

    # What is ready

    def ready(self) -> list[Types]:
        """The signatures of this callable that are in memory."""
        return []

    def existing(self) -> Any:
        """The result for this signature, if it is in memory."""

    def returns(self, result: Any) -> Any:
        """The type that a result returns, or None if it does not say."""
        return getattr(getattr(result, "signature", None), "return_type", None)

    def in_numbas_cache(self) -> bool:
        return False

    def nearest(self) -> Types | None:
        if not (others := [args for args in (*self.ready(), *warmed.get(self.owner, ())) if args != self.args]):
            return None
        from jitwarm.signature.difference import nearest

        return nearest(self.args, others)

    def reasons(self) -> list[Reason]:
        """Why nothing in memory serves."""
        if (near := self.nearest()) is None:
            return [Reason("no signature of this function is ready", "first-call")]
        from jitwarm.signature.difference import differences

        return differences(self.parameters, self.args, near)

    # Making it ready

    def run(self) -> None:
        """Have Numba make this signature ready in its own way, which leads through the seam."""
        raise NotImplementedError

    def run_fully(self) -> None:
        """Like `run`, in a worker: build all that a program will need for this signature."""
        self.run()

    def run_ahead(self) -> None:
        """Like `run`, in the program's own process: do nothing that `withdraw` cannot undo."""
        self.run()

    def offer(self, result: Any) -> None:
        """Show a fetched result among the callable's signatures, where no call can be led astray by that."""

    def withdraw(self) -> bool:
        """Take the result out of memory as if it had never been asked for, and say whether that was possible."""
        return False

    # Storing it

    def settings(self) -> dict[str, str]:
        """The versions and settings that shape the code."""
        from jitwarm.backends.machines import settings

        return settings()

    def machine(self) -> Machine:
        from jitwarm.backends.machines import cpu

        return cpu()

    def holder(self, result: Any) -> Any:
        """The part of a result that callers link to. It carries the record of how the result was built."""
        return result.library

    def dump(self, result: Any, packer: Packer, notes: Notes) -> dict[str, bytes]:
        """Serialise a result, or raise `Unstorable`."""
        from jitwarm.backends import results

        return results.dump(self, result, packer, notes)

    def load(self, blobs: dict[str, bytes], packer: Packer) -> Any:
        from jitwarm.backends import results

        return results.load(self, blobs, packer)


class Verdict(NamedTuple):
    """What a call would do. "compile" means only that nothing in memory serves: the store is asked afterwards."""

    outcome: str  # "ready", "compile", "error" or "interpreted"
    request: Request | None = None
    reason: Reason | None = None
    chosen: Types | None = None  # the ready signature that would run
    values: tuple[Any, ...] = ()  # the arguments in parameter order, where the compiler may ask for them as literals


class Recipe(NamedTuple):
    """How to make a callable again from its Python function, compiling nothing."""

    make: Callable[..., Any]  # importable; called as make(function, **options)
    options: dict[str, Any]


class Skipped(Exception):
    """A signature that cannot be warmed on this machine, through no fault of the manifest."""

    target = "cpu"


class Backend:
    def owns(self, thing: Any) -> bool:
        return False

    def hook_events(self, patches: Patches) -> None:
        """Route this kind's compiles through `seam.Attempt`."""

    def hook_store(self, patches: Patches) -> None:
        """Note what this kind's compiles depend on."""

    def predict(self, thing: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
        raise NotImplementedError

    def quick_test(self, thing: Any) -> Callable[..., Any] | None:
        """A fast function of a call's arguments that is true only where that call is ready."""
        return None

    def requests(self, thing: Any, text: str, resolve: Resolve) -> list[Request]:
        """What one signature in a manifest stands for."""
        raise NotImplementedError

    def own_requests(self, thing: Any) -> list[Request]:
        """What a manifest entry with no signatures stands for."""
        return []

    def present(self, thing: Any) -> list[Request]:
        """The signatures that are in memory."""
        return self.own_requests(thing)

    def fingerprint(self, reader: Reader, node: Node) -> None:
        """Put into `node` all that the compiler takes from its subject."""
        raise NotImplementedError

    def wake(self) -> None:
        """Load what the compiler loads before its first compile, so that a worker's forks need not."""

    def stand_in(self) -> None:
        """Make this process one that only builds. See `devices.stand_in`."""

    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        """Compile a copy, and give its "types", "llvm", "asm", "ptx", "spirv" or "object". None if it has none."""
        from jitwarm.backends import listings

        return listings.of(request, show, debug)

    def recipe(self, thing: Any) -> tuple[FunctionType, Recipe] | None:
        return None
