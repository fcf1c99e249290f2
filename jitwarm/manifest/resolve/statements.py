"""The top-level statements of a script, with the names that each one binds, changes and reads."""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import TypeGuard

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)

# Methods that change the object that they are called on.
MUTATORS = {
    *("append", "extend", "insert", "sort", "reverse", "update", "setdefault", "add", "remove", "pop", "clear"),
    *("fill", "resize", "setflags", "define"),
}


@dataclass(eq=False)
class Statement:
    """A statement that is run whole or not at all. `inside` holds the `if` and `try` blocks around it."""

    node: ast.stmt
    inside: tuple[ast.stmt, ...]
    binds: set[str]
    changes: set[str]
    reads: set[str]


def dotted(node: ast.expr) -> list[str]:
    """`a.b[0].c()` gives a, b, c. The first is empty when the expression does not start with a name."""
    if isinstance(node, ast.Attribute):
        return [*dotted(node.value), node.attr]
    if isinstance(node, ast.Subscript | ast.Starred):
        return dotted(node.value)
    if isinstance(node, ast.Call):
        return dotted(node.func)
    return [node.id if isinstance(node, ast.Name) else ""]


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and what is beneath it, except the bodies of functions, which defining them does not run."""
    yield node
    deferred: list[ast.AST] = []
    if isinstance(node, FUNCTIONS):
        deferred += node.body
    elif isinstance(node, ast.Lambda):
        deferred.append(node.body)
    for child in ast.iter_child_nodes(node):
        if child not in deferred:
            yield from executed(child)


def mentioned(nodes: Iterable[ast.AST]) -> set[str]:
    return {found.id for node in nodes for found in ast.walk(node) if isinstance(found, ast.Name)}


def is_star_import(node: ast.AST) -> TypeGuard[ast.ImportFrom]:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"


def is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    """The bodies of a compound statement, from which single statements can be picked."""
    if isinstance(node, ast.If):
        return [node.body, node.orelse]
    if isinstance(node, ast.Try):
        return [node.body, *(handler.body for handler in node.handlers), node.orelse, node.finalbody]
    return [node.body] if isinstance(node, ast.With) else []


def conditions(node: ast.stmt) -> list[ast.expr]:
    if isinstance(node, ast.Try):
        return [handler.type for handler in node.handlers if handler.type]
    return [node.test] if isinstance(node, ast.If) else []


def statements(body: list[ast.stmt], flags: int, inside: tuple[ast.stmt, ...] = ()) -> Iterator[Statement]:
    for node in body:
        if isinstance(node, ast.With):
            targets = mentioned(item.optional_vars for item in node.items if item.optional_vars)
            yield Statement(node, inside, targets, set(), set())
        for block in blocks(node):
            yield from statements(block, flags, (*inside, node))
        if not blocks(node):
            code = compile(ast.Module([node], []), "<script>", "exec", flags, dont_inherit=True)
            binds = _operands(code, "STORE_NAME", "STORE_GLOBAL")
            reads = _reads(code) | mentioned(test for block in inside for test in conditions(block))
            yield Statement(node, inside, binds, set(_changed(node)), reads)


def _operands(code: CodeType, *operations: str) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname in operations}


def _reads(code: CodeType, top: bool = True) -> set[str]:
    """The globals that `code` reads. Bytecode tells them from locals, which the syntax tree does not."""
    reads, local = set(), set()
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME" and not top:
            local.add(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS") and step.argval not in local:
            reads.add(step.argval)
    return reads.union(*(_reads(child, False) for child in code.co_consts if isinstance(child, CodeType)))


def _changed(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, DEFINITIONS):
        return
    for found in executed(node):
        if isinstance(found, ast.Attribute | ast.Subscript) and isinstance(found.ctx, ast.Store):
            yield dotted(found)[0]
        elif isinstance(found, ast.Expr) and isinstance(found.value, ast.Call):
            root, *attributes = dotted(found.value)
            if attributes and attributes[-1] in MUTATORS:
                yield root
