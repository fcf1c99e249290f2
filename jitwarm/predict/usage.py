"""Find the project's jitted functions, and the lines where Python code uses them."""

from __future__ import annotations

import ast
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from jitwarm.core import faults
from jitwarm.core.paths import shortened
from jitwarm.predict import scopes
from jitwarm.predict.scopes import Scope
from jitwarm.predict.values import Evaluator, Instance, Jitted, Jitter

# Functions with these decorators run only as part of a compile.
_EXTENDING = re.compile(r"numba\w*\..*\b(?:overload\w*|register_jitable|intrinsic|lower_\w+|type_callable|(?:un)?box)")
_WORD = re.compile(rb"\w+")


@dataclass
class Uses:
    """The uses of one jitted function. Each key of `calls` and `mentions` is a "file:line"."""

    jitter: Jitter
    calls: dict[str, None] = field(default_factory=dict)
    mentions: dict[str, None] = field(default_factory=dict)  # passed around, so Python may call it elsewhere
    by_jitted_code: bool = False

    @property
    def by_python(self) -> list[str]:
        return [*self.calls, *(each for each in self.mentions if not self.by_jitted_code and each not in self.calls)]


class Project:
    """Parses a file only if it mentions Numba, or a name that is known to lead to a jitted function."""

    def __init__(self, files: dict[str, list[str]]) -> None:
        self.files = files
        self.functions: dict[tuple[Scope, str], Uses] = {}  # by the `scope` and the `variable` of a `Jitted`
        self.unreadable: list[str] = []  # each file with the cause
        self.evaluator = Evaluator(self._module)
        self._by_module = {name: file for file, names in reversed(files.items()) for name in names}
        self._parsed: dict[str, Scope | None] = {}
        self._found: list[tuple[Jitted, Scope, str, str]] = []  # with the scope, the kind and the place of the use
        self._read_all()

    def _read_all(self) -> None:
        waiting = {file: set(_WORD.findall(self._content(file))) for file in self.files}
        words = {b"numba", b"numba_cuda_mlir"}
        while due := [file for file, own in waiting.items() if not own.isdisjoint(words)]:
            for file in due:
                del waiting[file]
                try:
                    if scope := self._scope(file):
                        self._visit_body(scope, is_compiled=False)
                        words.update(name.encode() for name in self._leading_names(scope))
                except RecursionError as error:
                    faults.expected(error, RecursionError)
                    self.unreadable.append(f"{shortened(file)}: an expression is nested too deeply")
        compiled = {function.scope for function, *_ in self._found if not function.jitter.runs_python}
        for function, scope, how, place in self._found:
            uses = self.functions.setdefault((function.scope, function.variable), Uses(function.jitter))
            if how == "compiled" or (how != "object mode" and _is_within(scope, compiled)):
                uses.by_jitted_code = True
            elif how != "defined" or function.jitter.has_signatures:
                (uses.mentions if how == "mentioned" else uses.calls)[place] = None

    def _leading_names(self, scope: Scope) -> set[str]:
        """The names by which another file could reach this scope's jitted functions or jit decorators."""
        names = {name for inner in scope.inner.values() if inner.is_class for name in self._leading_names(inner)}
        for name in scope.bindings:
            value = self.evaluator.of(ast.Name(name), scope)
            value = self.evaluator.result_of(value) if isinstance(value, Scope) else value
            names |= {name} if isinstance(value, Jitter | Jitted | Instance) else set()
        return names

    def _content(self, file: str) -> bytes:
        try:
            return Path(file).read_bytes()
        except OSError as error:
            faults.expected(error)
            self.unreadable.append(f"{shortened(file)}: {error.strerror}")
            return b""

    def _module(self, name: str) -> Scope | None:
        return self._scope(self._by_module[name]) if name in self._by_module else None

    def _scope(self, file: str) -> Scope | None:
        if file not in self._parsed:
            self._parsed[file] = None
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # such as for invalid escape sequences in the file
                    self._parsed[file] = scopes.of_module(ast.parse(self._content(file)), file, self.files[file][0])
            except (SyntaxError, ValueError, RecursionError) as error:
                faults.expected(error, RecursionError)
                self.unreadable.append(f"{shortened(file)}: {error}")
        return self._parsed[file]

    def _visit_body(self, scope: Scope, *, is_compiled: bool) -> None:
        for node in scopes.body_of(scope.node):
            self._visit(node, scope, "compiled" if is_compiled else "")

    def _visit(self, node: ast.AST, scope: Scope, context: str, role: str = "mentioned") -> None:
        """`context` is "compiled", "object mode" or empty. `role` is how the parent node uses this node's value."""
        if node in scope.inner:
            self._visit_definition(scope.inner[node], scope, context)
            return
        is_read = isinstance(node, ast.Call | ast.Name | ast.Attribute) and not _is_written(node)
        if is_read and isinstance(value := self.evaluator.of(node, scope), Jitted):
            self._note(value, scope, node, context, role)
        if isinstance(method := self.evaluator.operator_in(node, scope), Jitted):
            self._note(method, scope, node, context, "called")
        if isinstance(node, ast.With) and any("objmode" in ast.unparse(each.context_expr) for each in node.items):
            context = "object mode"
        for child in ast.iter_child_nodes(node):
            self._visit(child, scope, context, self._role(child, node, scope))

    def _role(self, child: ast.AST, parent: ast.AST, scope: Scope) -> str:
        match parent:
            case ast.Call(func) if child is func:
                return "called"
            case ast.Call(func) if any(isinstance(self.evaluator.of(each, scope), Jitted) for each in (func, parent)):
                return "compiled"  # an argument of a jitted function, or of a factory of jitted functions
            case ast.Subscript() if isinstance(self.evaluator.of(parent, scope), Jitted):
                return "called"
            case ast.Attribute() | ast.Expr() | ast.arg() | ast.Assign([ast.Name()]) | ast.AnnAssign(ast.Name()):
                return "defined"  # `Evaluator` follows the new name, and `f.py_func` compiles nothing
        return "mentioned"

    def _visit_definition(self, inner: Scope, scope: Scope, context: str) -> None:
        if isinstance(value := self.evaluator.defined_by(inner), Jitted):
            self._note(value, scope, inner.node, context, "defined")
        decorators = (getattr(each, "func", each) for each in getattr(inner.node, "decorator_list", ()))
        names = (self.evaluator.of(each, scope) for each in decorators)
        extends = any(isinstance(name, str) and _EXTENDING.fullmatch(name) for name in names)
        for _, default in inner.defaults:
            self._visit(default, inner, context)
        self._visit_body(inner, is_compiled=extends or context == "compiled")

    def _note(self, function: Jitted, scope: Scope, node: ast.AST, context: str, role: str) -> None:
        if function.jitter.has_signatures and role != "defined":  # an eager function has compiled before any use
            role = "compiled"
        how = "compiled" if "compiled" in (context, role) else "object mode" if context and role == "called" else role
        self._found.append((function, scope, how, f"{shortened(scope.file)}:{getattr(node, 'lineno', 0)}"))


def _is_written(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _is_within(scope: Scope | None, outer: set[Scope]) -> bool:
    return scope is not None and (scope in outer or _is_within(scope.parent, outer))
