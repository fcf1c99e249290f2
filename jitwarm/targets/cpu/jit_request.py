"""One signature of a `@jit` function, and the prefetched results that such a function shows before their first call."""

from __future__ import annotations

import functools
import io
import weakref
from typing import TYPE_CHECKING, Any

from numba.core import cpu_options
from numba.core.registry import cpu_target

from jitwarm.cache import loading
from jitwarm.cache.attempt import Attempt
from jitwarm.cache.plan import look_up
from jitwarm.core import origins, registry
from jitwarm.core.compiling import taking_notes
from jitwarm.core.errors import Unloadable
from jitwarm.core.faults import tolerate
from jitwarm.core.request import Flags, Packer, Types
from jitwarm.core.state import Part, process
from jitwarm.numba_api import flags
from jitwarm.targets.cpu.base import CpuRequest
from jitwarm.targets.cpu.class_members import member_of_class

if TYPE_CHECKING:
    from numba.core.caching import Cache, NullCache
    from numba.core.compiler import CompileResult
    from numba.core.dispatcher import Dispatcher

    from jitwarm.core.protocols import Signature


class _Offers(Part):
    def __init__(self) -> None:
        self.functions: weakref.WeakSet[Dispatcher] = weakref.WeakSet()  # the dispatchers that may have an `Offer`


_offers = process.add(_Offers())


class Offer:
    """Stands for a prefetched result among a function's signatures, but not in the C table that calls go through.

    So the first call still opens an `Attempt`, which checks that the globals and callees are unchanged, and links the
    code. A program that inspects the result earlier, as with `inspect_asm`, gets a copy that is not installed.
    """

    objectmode = False
    jitwarm_offered = True

    def __init__(self, request: JitRequest, signature: Signature) -> None:
        self.signature = signature
        self._owner, self._request = weakref.ref(request.owner), (request.args, request.return_type, request.flags)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_result":
            raise AttributeError(name)
        # When a function is freed, Numba asks each of its results for the entry point.
        return None if self._owner() is None else getattr(self._result, name)

    @functools.cached_property
    def _result(self) -> CompileResult:
        request = JitRequest(self._owner(), *self._request)
        with Attempt(request) as attempt, tolerate(Unloadable):
            attempt.compile_quietly()  # linking a jitclass compiles its getters
            with taking_notes(None):
                if (plan := look_up(request).plan) is not None:
                    return loading.link(plan)[request.slot]
        return request.compile_unreported()


def is_offered(dispatcher: Dispatcher, args: Types) -> bool:
    return type(dispatcher.overloads.get(args)) is Offer


def offers(dispatcher: Dispatcher) -> list[Types]:
    return [args for args, result in list(dispatcher.overloads.items()) if type(result) is Offer]


def installed(dispatcher: Dispatcher) -> dict[Types, CompileResult]:
    return {args: result for args, result in list(dispatcher.overloads.items()) if not is_offered(dispatcher, args)}


class JitRequest(CpuRequest):
    kind = "jit"

    @property
    def function(self) -> Any:
        """Not `owner.py_func`, which `functools.wraps(other_jitted)` overwrites with `other_jitted.py_func`."""
        return self.owner._compiler.py_func

    @functools.cached_property
    def _member(self) -> tuple[str, Types] | None:
        return member_of_class(self.function, self.args)

    @functools.cached_property
    def label(self) -> str:
        return self._member[0] if self._member else origins.label(self.function)

    @property
    def shown_args(self) -> Types:
        return self._member[1] if self._member else self.args

    @property
    def unstorable(self) -> str:  # type: ignore[override]
        if self.owner.targetdescr is cpu_target:
            return ""
        return "it is compiled for a target that jitwarm does not know; use Numba's CPU target, or `ignore` it"

    def current_flags(self) -> Flags:
        return flags.effective(self.owner.targetdescr, self.owner._compiler.targetoptions)

    def options(self) -> dict[str, object]:
        return options_of(self.owner)

    def ready(self) -> list[Types]:
        return list(self.owner.overloads)

    def has_failed(self) -> bool:
        return (self.args, self.return_type) in self.owner._compiler._failed_cache

    def existing(self) -> CompileResult | None:
        return None if is_offered(self.owner, self.args) else self.owner.overloads.get(self.args)

    def compile_copy(self) -> CompileResult:
        return self.owner._compiler._compile_core(self.args, self.return_type)

    def loaded(self) -> None:
        if isinstance(parallel := self.owner._compiler.targetoptions.get("parallel"), dict):
            cpu_options.ParallelOptions(parallel)  # like a compile, empties the dict: later signatures get the defaults

    def in_numbas_cache(self) -> bool:
        return in_cache(self.owner._cache, self.args)

    def run(self) -> None:
        if not self.owner._can_compile:
            signatures = ", ".join(JitRequest(self.owner, args).signature for args in self.owner.overloads)
            raise TypeError(f"it was given explicit signatures and compiles no others: {signatures}")
        self.owner.compile(self.args if self.return_type is None else self.return_type(*self.args))

    def offer(self, blobs: dict[str, bytes], packer: Packer, result: CompileResult | None) -> None:
        # To match a jitted caller's arguments against a `FunctionType`, Numba would compile the function passed.
        if not self.owner._can_compile or "FunctionType" in self.signature:
            return
        if not (known := result or packer.loads(blobs["result"])).objectmode:
            self.owner.overloads.setdefault(self.args, Offer(self, known.signature))
            _offers.functions.add(self.owner)

    def withdraw(self) -> bool:
        if not self.owner._can_compile or self.args not in self.owner.overloads:
            return False
        del self.owner.overloads[self.args]
        registry.quick_tests.pop(id(self.owner), None)
        self.owner._clear()
        for args, result in installed(self.owner).items():
            self.owner._insert([arg._code for arg in args], result.entry_point, result.objectmode)
        return True


def in_cache(cache: Cache | NullCache | Attempt, signature: Signature | Types) -> bool:
    """Whether Numba's own cache would serve this signature. Loads no code."""
    if not getattr(cache, "_enabled", False):
        return False
    with tolerate(Exception):
        name = cache._cache_file._load_index().get(cache._index_key(signature, cpu_target.target_context.codegen()))
        with io.open(cache._cache_file._data_path(name), "rb"):
            return True
    return False


def options_of(dispatcher: Dispatcher) -> dict[str, object]:
    options = {name: value for name, value in dispatcher._compiler.targetoptions.items() if value is not None}
    return options | ({"locals": flags.declared_locals(declared)} if (declared := dispatcher._compiler.locals) else {})


def drop_offers(dispatcher: Dispatcher) -> None:
    for args in offers(dispatcher):
        del dispatcher.overloads[args]


def drop_all_offers() -> None:
    for dispatcher in list(_offers.functions):
        drop_offers(dispatcher)
