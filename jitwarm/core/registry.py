"""Find the back end for a callable."""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

from jitwarm.core import lazy_imports
from jitwarm.core.backend import Backend, Hooks
from jitwarm.core.origins import label
from jitwarm.core.patches import Patches
from jitwarm.core.state import Part, process


class Package(NamedTuple):
    """A compiler that a program may import."""

    last_defined: str  # a name that is defined last in its module, and so shows that the import is complete
    modules: tuple[str, ...]  # of `jitwarm.targets`, each with a `BACKEND`
    noting: tuple[str, ...] = ()  # of `jitwarm`, each with a `hook` that only a compile or a replay needs


# Where two modules hook the same method, the later one's hook runs first.
_CPU = ("jit", "jitclass", "ufunc", "cfunc", "stencil", "pipelines", "refusals")
_NOTING = ("cache.observing", "linking.references", "linking.blocks", "replay.noting", "cache.warning_log")
PACKAGES = {
    "numba": Package("njit", tuple(f"cpu.{name}" for name in _CPU), _NOTING),
    "numba.cuda": Package("compile_ptx", ("gpu.cuda",)),
    "numba_cuda_mlir.cuda": Package("shared_array", ("gpu.mlir",)),
    "numba_dpex": Package("__version__", ("gpu.dpex",)),
}


class _Predictions(Part):
    def __init__(self) -> None:
        # Each callable's `Backend.quick_test`, by its id. Code that removes a signature must remove the test too.
        self.quick_tests: dict[int, Callable[..., object]] = {}


quick_tests = process.add(_Predictions()).quick_tests


def keep_quick_test(thing: object, test: Callable[..., object]) -> None:
    if id(thing) not in quick_tests:
        weakref.finalize(thing, quick_tests.pop, id(thing), None).atexit = False
    quick_tests[id(thing)] = test


def is_imported(package: str) -> bool:
    """Also true in an `ImportWatch` callback, which runs while Python still counts the import as unfinished."""
    return PACKAGES[package].last_defined in getattr(sys.modules.get(package), "__dict__", ())


def hooks_of(package: str) -> list[Hooks]:
    if lazy_imports.are_all_lazy():
        lazy_imports.exempt_jitwarm()
    return [importlib.import_module(f"jitwarm.targets.{name}").BACKEND for name in PACKAGES[package].modules]


def installers(package: str, layer: str) -> list[Callable[[Patches], None]]:
    """The functions that make the patches of one layer, in order."""
    found = hooks_of(package)
    if layer == "notes":
        return [importlib.import_module(f"jitwarm.{name}").hook for name in PACKAGES[package].noting]
    return [each.hook_events if layer == "events" else each.hook_store for each in found]


def backends_of(package: str) -> list[Backend]:
    return [each for each in hooks_of(package) if isinstance(each, Backend)]


def backends() -> tuple[Backend, ...]:
    return _backends_of_all(tuple(filter(is_imported, PACKAGES)))


@functools.cache
def _backends_of_all(packages: tuple[str, ...]) -> tuple[Backend, ...]:
    # The later ones first: another target's dispatcher may be a subclass of the CPU's.
    return tuple(backend for package in reversed(packages) for backend in backends_of(package))


def backend_for(thing: object) -> Backend | None:
    return next((backend for backend in backends() if backend.owns(thing)), None)


def unwrap(
    function: Any, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[Backend | None, Any, tuple[object, ...], dict[str, object]]:
    """See through bound methods and `functools.partial` to the call that reaches Numba."""
    while (backend := backend_for(function)) is None:
        if isinstance(function, functools.partial):
            function, args, kwargs = function.func, (*function.args, *args), {**function.keywords, **kwargs}
        elif isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        else:
            break
    return backend, function, args, kwargs


def not_jitted(thing: object) -> TypeError:
    name = label(thing) if callable(thing) else f"a value of type {type(thing).__name__}"
    return TypeError(f"{name} is not jitted: pass the function that a Numba decorator returned")
