"""The functions that a capture's pickle calls to put a callable together again. `capture.BUILDERS` names them."""

from __future__ import annotations

import builtins
import functools
import importlib
import marshal
import os
import sys
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from numba.core.funcdesc import FunctionDescriptor
from numba.experimental import jitclass
from numba.extending import overload

from jitwarm.manifest.resolve.nested import find_code

if TYPE_CHECKING:
    from numba.core import types

_UNFILLED = "_jitwarm_unfilled"


@functools.cache
def compile_without_imports() -> None:
    """For workers: keep Numba from importing the module of each function it compiles. A copy needs no module."""
    FunctionDescriptor.lookup_module = lambda self: sys.modules.get(self.modname) or ModuleType(self.modname)


def remake(make: Callable[..., object], function: FunctionType, options: dict[str, object]) -> object:
    return make(function, **options)


def make_function(code: bytes) -> FunctionType:
    loaded = marshal.loads(code)
    return FunctionType(loaded, {"__builtins__": builtins}, closure=tuple(CellType() for _ in loaded.co_freevars))


def find_function(name: str) -> FunctionType:
    """Rebuild a nested function of Numba's own from its `module:qualname`, with empty closure cells."""
    module, _, qualname = name.partition(":")
    code, namespace = find_code(importlib.import_module(module), qualname)
    return FunctionType(code, namespace, closure=tuple(CellType() for _ in code.co_freevars))


def fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    namespace, cells, attributes, overloads = state
    function.__globals__.update(namespace)
    for number, value in cells.items():
        function.__closure__[number].cell_contents = value  # type: ignore[index]
    for name, value in attributes.items():
        setattr(function, name, value)
    file = getattr(sys.modules.get(function.__module__), "__file__", None) or ""
    if os.path.basename(file) == function.__code__.co_filename:
        function.__code__ = function.__code__.replace(co_filename=file)
    for implementation, options in overloads:
        overload(function, **options)(implementation)


def make_jitclass(name: str, members: dict[str, object], fields: list[tuple[str, object]]) -> object:
    return jitclass(fields)(type(name, (), members))


def make_type(constructor: Callable[..., types.Type], args: tuple[object, ...], state: dict[str, object]) -> types.Type:
    """Rebuild an extension's Numba type. Numba interns equal types, so the result may be an instance already in use."""
    made = constructor(*args)
    vars(made).update(state, **{_UNFILLED: True})
    return type(made)._intern(made)


def fill_type(numba_type: object, attributes: dict[str, object]) -> None:
    """Give a newly made type the attributes that its pickling leaves out, such as caches. The key reads those too."""
    if vars(numba_type).pop(_UNFILLED, False):
        vars(numba_type).update(attributes)


def make_module(name: str, attributes: dict[str, object]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(attributes)
    return module
