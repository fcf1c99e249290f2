"""The names that a module's source binds, scope by scope."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
DEFINITIONS = *FUNCTIONS, ast.ClassDef


class Imported(NamedTuple):
    name: str  # in full, as in "numba.cuda.jit"


class Assigned(NamedTuple):
    value: ast.expr
    scope: Scope  # where it is evaluated
    is_annotation: bool = False  # the name then holds an instance of `value`


@dataclass(eq=False)
class Scope:
    """The body of a module, a function or a class."""

    node: ast.AST
    file: str
    module: str
    qualname: str = ""
    parent: Scope | None = None
    bindings: dict[str, list[Imported | Assigned | Scope]] = field(default_factory=dict)
    starred: list[str] = field(default_factory=list)  # the modules of `from module import *`
    returned: list[ast.expr] = field(default_factory=list)
    inner: dict[ast.AST, Scope] = field(default_factory=dict)

    @property
    def parameters(self) -> list[ast.arg]:
        arguments = self.node.args if isinstance(self.node, FUNCTIONS) else None
        return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs] if arguments else []

    @property
    def defaults(self) -> list[tuple[ast.arg, ast.expr]]:
        if not isinstance(self.node, FUNCTIONS):
            return []
        given = self.node.args
        values = [*given.defaults, *given.kw_defaults]
        return [(each, value) for each, value in zip(self.parameters[::-1], values[::-1], strict=False) if value]

    def holder_of(self, name: str) -> Scope:
        """The scope in which code of this scope finds `name`, or else the module's scope."""
        scope = self
        while scope.parent and (name not in scope.bindings or (scope is not self and scope.is_class)):
            scope = scope.parent
        return scope

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    def class_of(self, name: str) -> Scope | None:
        """The class for which `name` is `self` or `cls` here."""
        method = self.holder_of(name)
        is_first = name in ("self", "cls") and [each.arg for each in method.parameters[:1]] == [name]
        return method.parent if is_first and method.parent and method.parent.is_class else None

    def bind(self, name: str, value: Imported | Assigned | Scope) -> None:
        self.bindings.setdefault(name, []).append(value)


def of_module(tree: ast.Module, file: str, module: str) -> Scope:
    scope = Scope(tree, file, module)
    for node in tree.body:
        _read(node, scope)
    return scope


def body_of(node: ast.AST) -> list[ast.AST]:
    return [node.body] if isinstance(node, ast.Lambda) else list(getattr(node, "body", ()))


def _read(node: ast.AST, scope: Scope) -> None:
    match node:
        case ast.Import(names):
            for alias in names:
                top = alias.name.partition(".")[0]
                scope.bind(alias.asname or top, Imported(alias.name if alias.asname else top))
        case ast.ImportFrom(module, names, level):
            package = scope.module.split(".")[
                : len(scope.module.split(".")) - level + scope.file.endswith("__init__.py")
            ]
            source = ".".join([*package * bool(level), *filter(None, [module])])
            for alias in names:
                scope.starred += [source] * (alias.name == "*")
                scope.bind(alias.asname or alias.name, Imported(f"{source}.{alias.name}"))
        case ast.Assign(targets, value):
            for target in targets:
                _assign(target, Assigned(value, scope))
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
            _assign(target, Assigned(value, scope))
        case ast.Name(name, ast.Store()):
            scope.bindings.setdefault(name, [])
        case ast.Return(ast.expr() as value):
            scope.returned.append(value)
    if isinstance(node, DEFINITIONS):
        _define(node, scope)
    else:
        for child in ast.iter_child_nodes(node):
            _read(child, scope)


def _assign(target: ast.expr, value: Assigned) -> None:
    match target, value.value:
        case ast.Name(name), _:
            value.scope.bind(name, value)
        case ast.Attribute(ast.Name(owner), name), _ if cls := value.scope.class_of(owner):
            cls.bind(name, value)
        case ast.Tuple(targets), ast.Tuple(values):
            for each, its_value in zip(targets, values, strict=False):
                _assign(each, Assigned(its_value, value.scope))


def _define(node: ast.AST, outer: Scope) -> None:
    name = getattr(node, "name", "<lambda>")
    prefix = outer.qualname and outer.qualname + ("." if outer.is_class else ".<locals>.")
    scope = outer.inner[node] = Scope(node, outer.file, outer.module, prefix + name, outer)
    outer.bind(name, scope)
    for each in scope.parameters:
        scope.bindings[each.arg] = [Assigned(each.annotation, outer, is_annotation=True)] if each.annotation else []
    for each, default in scope.defaults:
        scope.bind(each.arg, Assigned(default, outer))
    scope.returned += [node.body] if isinstance(node, ast.Lambda) else []
    for child in body_of(node):
        _read(child, scope)
