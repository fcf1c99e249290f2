"""Environments: the Python objects that a function's code can reach, through a variable in that code.

Numba gives a caller that variable for each of its callees, and for theirs, used or not. A chain of calls would then
grow with the square of its length, in the store and at each load. With the store on, a caller gets those that it uses.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target

from jitwarm.core.patches import Original, Patches
from jitwarm.core.state import Part, process

PREFIX = "_ZN08NumbaEnv"


class _Set(Part):
    def __init__(self) -> None:
        # Those whose variable has been set. LLVM makes one variable of all that have the same name.
        self.by_name: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


_set = process.add(_Set()).by_name


def restore(name: str, constants: list[Any], function: FunctionType) -> Any:
    """For loaded code, which holds the variable `name`."""
    if (environment := lookup_environment(name)) is None:
        environment = Environment._memo[name] = Environment(function.__globals__)
        environment.env_name, environment.consts[:] = name, constants
    codegen = cpu_target.target_context.codegen()
    if _set.get(name) is not environment and codegen._engine.is_symbol_defined(name):
        codegen.set_env(name, environment)
        _set[name] = environment
    return environment


def hook(patches: Patches) -> None:
    patches.wrap(JITCodeLibrary, "_get_module_for_linking", _for_callers)
    patches.wrap(JITCodeLibrary, "_optimize_final_module", _after_linking)


def _variables(module: Any) -> Iterator[Any]:
    return (each for each in module.global_variables if each.name.startswith(PREFIX) and not each.is_declaration)


def _for_callers(original: Original, library: Any) -> Any:
    """LLVM links a `linkonce_odr` variable into a caller only if the code that it links refers to it."""
    is_new = library._shared_module is None
    module = original(library)
    if is_new and module is not library._final_module:
        for variable in _variables(module):
            variable.linkage = "linkonce_odr"
    return module


def _after_linking(original: Original, library: Any) -> None:
    for variable in _variables(library._final_module):
        variable.linkage = "common"  # as Numba declares it
    original(library)
