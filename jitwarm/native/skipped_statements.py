"""Refuse a function whose values a script may change in a statement that the build has not run.

A build runs only the statements that seem to define a function. The store can afford a wrong guess, as the key then
differs. A package would give another answer, as with a table that the script fills by calling `init()`.
"""

from __future__ import annotations

import ast
import enum
import sys
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jitwarm.core import origins, registry
from jitwarm.manifest.resolve.script import partly_run
from jitwarm.manifest.resolve.statements import DEFINITIONS, IMPORTS, dotted, executed, is_main_guard
from jitwarm.native.errors import Refused

if TYPE_CHECKING:
    from collections.abc import Iterator

    from jitwarm.manifest.resolve.script import Script

_CONSTANT = int, float, complex, str, bytes, range, type(None), enum.Enum, PurePath, np.number, np.bool_, np.dtype
_CODE = type, BuiltinFunctionType, np.ufunc
_DESCRIBING = "shape", "size", "ndim", "dtype"


class Doubtful(NamedTuple):
    value: object
    cause: str


def doubtful_values() -> Iterator[Doubtful]:
    """Those that this process has taken from scripts, and that the skipped statements may change."""
    for script in partly_run():
        for node in _uses(script):
            if _may_change(value := _value(script, node), script):
                place = f"{script.name}:{node.lineno}"
                yield Doubtful(value, f"{place} uses {ast.unparse(node)}, and a build does not run that line")


def check() -> None:
    for script in partly_run():
        _check_order(script)
    for each in doubtful_values():
        raise Refused(f"{each.cause}, which may change what the function reads")


def _check_order(script: Script) -> None:
    """Numba reads globals at a function's first call, and a build reads them after the last assignment."""
    leads_to_a_call = {name for name, value in vars(script.module).items() if registry.backend_for(value)}
    definitions = [each for each in script.statements if isinstance(each.node, DEFINITIONS)]
    while (
        more := {name for each in definitions if each.reads & leads_to_a_call for name in each.binds} - leads_to_a_call
    ):
        leads_to_a_call |= more
    read_so_far: set[str] = set()
    settled: dict[str, int] = {}  # each with the line of the first call that may have read it
    for each in script.statements:
        if each in script.done:
            changed = set() if isinstance(each.node, IMPORTS) else (each.binds | each.changes) & settled.keys()
            for name in sorted(changed):
                raise Refused(
                    f"{script.name}:{each.node.lineno} changes {name} after line {settled[name]} may have compiled the "
                    "function, so a build cannot tell which value it has"
                )
            read_so_far |= each.reads
        elif each not in definitions and each.reads & leads_to_a_call:
            settled = dict.fromkeys(read_so_far, each.node.lineno) | settled


def _uses(script: Script) -> Iterator[ast.Name | ast.Attribute]:
    """The globals that an import of the script would use in what was skipped, or in the functions which that calls."""
    plain = {
        each.node.name: each.node
        for each in script.statements
        if isinstance(each.node, DEFINITIONS)
        and not any(script.effects.origin(decorator).startswith("numba.") for decorator in each.node.decorator_list)
    }
    skipped = (each for each in script.statements if each not in script.done)
    at_import = (each.node for each in skipped if not any(map(is_main_guard, each.inside)))
    pending = [(list(executed(node)), set[str]()) for node in at_import if not isinstance(node, ast.With)]
    for nodes, local in pending:  # it grows
        for use in _more_than_read(nodes):
            if (name := dotted(use)[0]) in plain:
                inside = list(ast.walk(plain.pop(name)))
                pending.append((inside, _locals(inside)))
            elif name not in local:
                yield use


def _locals(nodes: list[ast.AST]) -> set[str]:
    stored = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    declared = {name for each in nodes if isinstance(each, ast.Global) for name in each.names}
    return (stored | {each.arg for each in nodes if isinstance(each, ast.arg)}) - declared


def _more_than_read(nodes: list[ast.AST]) -> Iterator[ast.Name | ast.Attribute]:
    """Each whole name such as `a.b`, unless it is only an operand, or is printed or measured. Parents come first."""
    passed_over: set[ast.AST] = set()
    for node in nodes:
        is_reading_call = isinstance(node, ast.Call) and ast.unparse(node.func) in ("print", "len")
        is_description = isinstance(node, ast.Attribute) and node.attr in _DESCRIBING and isinstance(node.ctx, ast.Load)
        if is_reading_call or is_description or isinstance(node, ast.BinOp | ast.Compare | ast.FormattedValue):
            passed_over.update(ast.iter_child_nodes(node))
        elif isinstance(node, ast.Subscript) and node in passed_over:
            passed_over.add(node.value)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            continue  # its owner changes
        elif isinstance(node, ast.Name | ast.Attribute):
            passed_over.update(ast.iter_child_nodes(node))
            if node not in passed_over and isinstance(node.ctx, ast.Load):
                yield node


def _value(script: Script, node: ast.expr) -> object:
    """The first thing along a dotted name that is not a module. None if the build has had no need of it."""
    root, *rest = dotted(node)
    if root in (namespace := vars(script.module)):
        value = namespace[root]
    else:
        root, *rest = script.effects.origin(node).split(".")
        value = sys.modules.get(root) if dotted(node)[0] in script.effects.origins else None
    while isinstance(value, ModuleType) and rest:
        value = origins.namespace(value).get(rest.pop(0)) if origins.is_of_the_project(vars(value)) else None
    return value


def _may_change(value: object, script: Script) -> bool:
    """Whether it can be changed, or is code of the project that may change something."""
    if isinstance(value, tuple):
        return any(_may_change(each, script) for each in value)
    if isinstance(value, FunctionType | ModuleType):
        namespace = value.__globals__ if isinstance(value, FunctionType) else vars(value)
        return namespace is not vars(script.module) and origins.is_of_the_project(namespace)
    return not (isinstance(value, _CONSTANT + _CODE) or origins.is_numbas_object(value))
