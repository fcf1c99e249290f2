"""Have Numba infer the type of each variable in a function, allowing only operations that can run as Python."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numba.core import analysis, compiler, ir, ir_utils, ssa, typeinfer, types, typing
from numba.core.registry import CPUDispatcher

from jitwarm.core import origins
from jitwarm.interpret import operations
from jitwarm.interpret.operations import Operation, numbas_typing
from jitwarm.interpret.values import Function, Obstacle, describe

Callee = Callable[[Any, Sequence[Any], dict[str, Any]], Operation | None]
"""Gives the call of a jitted function with these types of arguments and keywords, and None for any other function."""

_ATTRIBUTES = dict.fromkeys(("shape", "size", "ndim", "dtype", "T"), types.Array)
_ATTRIBUTES |= dict.fromkeys(("real", "imag"), types.Number)
_NO_WARNINGS = SimpleNamespace(catch_warnings=lambda **place: nullcontext())  # Numba's catcher is not thread-safe


class _Inferer(typeinfer.TypeInferer):  # type: ignore[misc]
    def constrain_statement(self, statement: ir.Stmt) -> None:
        if not isinstance(statement, ir.Raise):  # the compiler rewrites each `raise` before inference
            super().constrain_statement(statement)


class Inference:
    """The typing context of one function. `code` is that function in Numba's IR, with `typemap` for its variables."""

    def __init__(
        self, function: FunctionType, args: Sequence[types.Type], callee: Callee, *, raises: bool | None
    ) -> None:
        self._callee, self._raises = callee, raises
        code = compiler.run_frontend(function)
        analysis.rewrite_semantic_constants(code, args)
        analysis.dead_branch_prune(code, args)
        self.code = code = ssa.reconstruct_ssa(code)
        code._definitions = ir_utils.build_definitions(code.blocks)
        analysis.dead_branch_prune(code, args)
        inferer = _Inferer(self, code, _NO_WARNINGS)
        for position, name in enumerate(code.arg_names):
            inferer.seed_argument(name, position, args[position])
        inferer.build_constraint()
        inferer.propagate()
        self.typemap, self.result, _ = inferer.unify()

    def operation(self, function: Any, args: Sequence[types.Type], keywords: dict[str, types.Type]) -> Operation:
        if isinstance(function, Function):
            function, args = function.value, [*function.this, *args]
        elif isinstance(function, types.Dispatcher):
            function = function.dispatcher
        found = self._callee(function, args, keywords) or operations.find(function, args, keywords, raises=self._raises)
        if found is None:
            name = describe(function) if isinstance(function, types.Type) else origins.label(function)
            raise Obstacle(f"it uses {name.removeprefix('_operator:')}({', '.join(map(describe, args))})")
        return found

    # What Numba's inference asks of a context

    def __getattr__(self, name: str) -> Any:
        return getattr(numbas_typing(), name)

    def resolve_value_type(self, value: object) -> types.Type:
        is_typed = issubclass(value, np.generic | tuple | BaseException) if isinstance(value, type) else False
        if callable(value) and not is_typed and not isinstance(value, CPUDispatcher | types.Type):
            return Function(value)
        return numbas_typing().resolve_value_type(value)

    def resolve_function_type(
        self, function: object, args: Sequence[types.Type], keywords: dict[str, types.Type]
    ) -> typing.Signature | None:
        if isinstance(function, str):  # a step of a loop
            return numbas_typing().resolve_function_type(function, args, keywords)
        return typing.signature(self.operation(function, args, dict(keywords)).result, *args)

    def resolve_setitem(self, *args: types.Type) -> typing.Signature | None:
        return self.resolve_function_type(operator.setitem, args, {})

    def resolve_getattr(self, owner: types.Type, name: str) -> types.Type | None:
        if isinstance(owner, types.Module):
            return self.resolve_value_type(getattr(owner.pymod, name))
        if isinstance(owner, types.BaseNamedTuple) and name in owner.fields:
            return owner[owner.fields.index(name)]
        if isinstance(owner, types.Array) and callable(method := getattr(np.ndarray, name, None)):
            return Function(method, owner)
        if isinstance(owner, _ATTRIBUTES.get(name, ())):
            return numbas_typing().resolve_getattr(owner, name)
        raise Obstacle(f"it reads the attribute {name} of {describe(owner)}")
