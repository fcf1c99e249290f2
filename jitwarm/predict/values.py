"""What an expression of the project stands for, as far as the source shows and as far as it concerns Numba."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from jitwarm.predict.scopes import Assigned, Imported, Scope

_JITTERS = re.compile(r"numba\w*\.(?:\w+\.)*(n?jit|cfunc|(?:gu)?vectorize|stencil|jitclass)")
# The operators whose special method is not named after their `ast` node.
_OPERATORS = {
    "Mult": "mul",
    "MatMult": "matmul",
    "Div": "truediv",
    "USub": "neg",
    "NotEq": "ne",
    "LtE": "le",
    "GtE": "ge",
}
_CALLING_METHODS = {"reduce", "accumulate", "reduceat", "outer", "at", "forall"}


class Jitter(NamedTuple):
    """One of Numba's decorators, or a decorator of the project's that applies one."""

    kind: str
    has_signatures: bool = False  # it then compiles where it is applied, and never later
    runs_python: bool = False  # it is in object mode


@dataclass(frozen=True)
class Jitted:
    scope: Scope  # of the function, the jitclass or the method
    jitter: Jitter
    variable: str = ""  # "module:fast" if a call's result is bound to a global, as in `fast = njit(slow)`


class Instance(NamedTuple):
    cls: Jitted


class JittedParameter(NamedTuple):
    """The result of a project's decorator that jits its parameter."""

    jitter: Jitter


Value = str | Scope | Jitter | Jitted | Instance | JittedParameter | None
"""A `str` is the full name of a module, or of something outside the project. A `Scope` is a plain function or class."""


class Evaluator:
    """`module` finds a module of the project by name. If a name has several values, a jitted value or jitter wins."""

    def __init__(self, module: Callable[[str], Scope | None]) -> None:
        self._module = module
        self._known: dict[object, Value] = {}

    def of(self, node: ast.AST, scope: Scope) -> Value:
        return self._once(node, lambda: self._of(node, scope))

    def named(self, name: str) -> Value:
        """The value of a full name, such as "geo.distance.pairwise"."""
        first, *rest = name.split(".")
        value: Value = first
        for part in rest:
            value = self._attribute(value, part)
        return value

    def operator_in(self, node: ast.AST, scope: Scope) -> Value:
        """The method of a jitclass that an expression such as `len(tree)` or `tree[0]` calls."""
        match node:
            case ast.Subscript(owner, _, context):
                method = "setitem" if isinstance(context, ast.Store) else "getitem"
            case ast.Call(ast.Name("len" | "abs" | "bool" | "int" | "float" | "hash" | "str" as method), [owner]):
                pass
            case ast.BinOp(owner, operator) | ast.UnaryOp(operator, owner) | ast.Compare(owner, [operator]):
                method = _OPERATORS.get(type(operator).__name__, type(operator).__name__.lower())
            case _:
                return None
        value = self.of(owner, scope)
        return self._attribute(value, f"__{method}__") if isinstance(value, Instance) else None

    def defined_by(self, scope: Scope) -> Value:
        """What the name of a function or a class is bound to, after its decorators."""

        def decorated() -> Value:
            assert scope.parent is not None
            for decorator in getattr(scope.node, "decorator_list", ()):
                if isinstance(jitter := self.of(decorator, scope.parent), Jitter):
                    return Jitted(scope, jitter)
            result = self.result_of(scope)
            if isinstance(result, JittedParameter):
                return result.jitter
            return result if isinstance(result, Jitter) else scope

        return self._once(scope, decorated)

    def result_of(self, function: Scope) -> Value:
        return _best(self.of(each, function) for each in function.returned)

    def _once(self, subject: object, work: Callable[[], Value]) -> Value:
        if subject not in self._known:
            self._known[subject] = None  # for a name that is defined in terms of itself
            self._known[subject] = work()
        return self._known[subject]

    def _of(self, node: ast.AST, scope: Scope) -> Value:
        match node:
            case ast.Name(name):
                return scope.class_of(name) or self._bound(scope.holder_of(name), name)
            case ast.Attribute(owner, name):
                return self._attribute(self.of(owner, scope), name)
            case ast.Call():
                return self._call(node, scope)
            case ast.Subscript(owner, _):  # as in `kernel[blocks, threads]`
                return value if isinstance(value := self.of(owner, scope), Jitted) else None
            case ast.Lambda() if node in scope.inner:
                return self.defined_by(scope.inner[node])
            case ast.IfExp(_, one, other):
                return _best(self.of(each, scope) for each in (one, other))
        return None

    def _bound(self, scope: Scope, name: str) -> Value:
        def value(binding: Imported | Assigned | Scope) -> Value:
            if isinstance(binding, Assigned):
                found = self.of(binding.value, binding.scope)
                if isinstance(found, Jitted) and isinstance(binding.value, ast.Call) and scope.parent is None:
                    return replace(found, variable=found.variable or f"{scope.module}:{name}")
                return _instance(found) if binding.is_annotation else found
            return self.named(binding.name) if isinstance(binding, Imported) else self.defined_by(binding)

        bindings = scope.bindings.get(name, [Imported(f"{module}.{name}") for module in scope.starred])
        return self._once((scope, name), lambda: _best(map(value, bindings)))

    def _attribute(self, owner: Value, name: str) -> Value:
        match owner:
            case str():
                if found := _JITTERS.fullmatch(full := f"{owner}.{name}"):
                    return Jitter(found[1], has_signatures=found[1] == "cfunc")
                module = self._module(owner)
                value = module and self._bound(module, name)
                return full if value is None or (isinstance(value, str) and self._module(full)) else value
            case Scope(is_class=True):
                return self._bound(owner, name)
            case Instance(Jitted(cls, jitter)):
                methods = (each for each in cls.bindings.get(name, ()) if isinstance(each, Scope))
                return next((Jitted(each, jitter) for each in methods if not _is_property(each)), None)
            case Jitted(function) if name == "py_func":
                return function
            case Jitted() if name in _CALLING_METHODS:
                return owner
        return None

    def _call(self, call: ast.Call, scope: Scope) -> Value:
        callee, arguments = self.of(call.func, scope), call.args
        if callee == "functools.partial" and arguments:
            callee, arguments = self.of(arguments[0], scope), arguments[1:]
            if not isinstance(callee, Jitter):
                return callee
        if isinstance(callee, Scope):
            return callee if callee.is_class else self.result_of(callee)
        if not isinstance(callee, Jitter):
            return _instance(callee)
        first = self.of(arguments[0], scope) if arguments else None
        if isinstance(first, Scope):
            return Jitted(first, callee)
        if arguments and isinstance(arguments[0], ast.Name):
            name = arguments[0].id
            if name in (each.arg for each in scope.holder_of(name).parameters):
                return JittedParameter(callee)
        is_layout = callee.kind == "guvectorize" and len(arguments) == 1
        is_given = any(not isinstance(each, ast.Starred) for each in arguments[:1]) and not is_layout
        forces_objects = any(each.arg == "forceobj" and ast.unparse(each.value) != "False" for each in call.keywords)
        has_signatures = callee.has_signatures or (is_given and callee.kind not in ("jitclass", "stencil"))
        return Jitter(callee.kind, has_signatures, callee.runs_python or forces_objects)


def _is_property(method: Scope) -> bool:
    """Whether `method` is a property. Numba compiles a jitclass's getters along with its constructor."""
    decorators = map(ast.unparse, getattr(method.node, "decorator_list", ()))
    return any(each == "property" or each.endswith(".setter") for each in decorators)


def _instance(value: Value) -> Value:
    return Instance(value) if isinstance(value, Jitted) and value.scope.is_class else None


def _best(values: Iterable[Value]) -> Value:
    """Prefer a jitted value or a jitter, so that `njit` wins over a stand-in defined under `except ImportError`."""
    known = [each for each in values if each is not None]
    return next((each for each in known if not isinstance(each, str | Scope)), next(iter(known), None))
