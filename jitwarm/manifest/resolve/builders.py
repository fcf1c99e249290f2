"""The functions that a capture's pickle calls to put a callable together again. `capture.BUILDERS` names them."""

from __future__ import annotations

import builtins
import marshal
import os
import sys
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

from numba.extending import overload


def remake(make: Callable[..., Any], function: FunctionType, options: dict[str, Any]) -> Any:
    return make(function, **options)


def make_function(code: bytes) -> FunctionType:
    loaded = marshal.loads(code)
    return FunctionType(loaded, {"__builtins__": builtins}, closure=tuple(CellType() for _ in loaded.co_freevars))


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


def make_module(name: str, attributes: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(attributes)
    return module
