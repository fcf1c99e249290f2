"""Rebuild a script's functions by running only the statements that they need."""

from __future__ import annotations
import __future__

import ast
import copy
import io
import os
import sys
from collections.abc import Iterable
from types import ModuleType

from jitwarm.core import faults
from jitwarm.core.errors import ResolveError
from jitwarm.core.state import Part, process
from jitwarm.manifest import packages
from jitwarm.manifest.resolve.effects import Effects
from jitwarm.manifest.resolve.statements import IMPORTS, Statement, conditions, is_star_import, statements
from jitwarm.signature.words import suggestion


class _Rebuilt(Part):
    def __init__(self) -> None:
        self.scripts: dict[str, _Script] = {}


_rebuilt = process.add(_Rebuilt())


def script_module(path: str, names: Iterable[str]) -> ModuleType:
    """A module called `__main__` that holds `names` and what they need. Later calls add to the same module."""
    real = os.path.realpath(path)
    if real not in _rebuilt.scripts:
        _rebuilt.scripts.setdefault(real, _Script(os.path.abspath(path)))
    script = _rebuilt.scripts[real]
    for name in names:
        script.define(name)
    return script.module


def check_rebuildable(path: str, name: str) -> None:
    """Raise `ResolveError` if `script_module` would refuse to rebuild `name`. Runs none of the script."""
    _Script(os.path.abspath(path)).statements_for(name)


class _Script:
    def __init__(self, path: str) -> None:
        self.path = path
        self.name = os.path.basename(path)
        try:
            with io.open(path, "rb") as file:
                tree = ast.parse(file.read(), path)
            futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
            features = {alias.name for node in futures for alias in node.names}
            self.flags = sum(getattr(__future__, feature).compiler_flag for feature in features)
            self.body = [node for node in tree.body if node not in futures]
            self.statements = list(statements(self.body, self.flags))
        except OSError as error:
            faults.expected(error)
            raise ResolveError(f"cannot read the script {path}: {error.strerror}") from error
        except (SyntaxError, ValueError, AttributeError) as error:
            faults.expected(error)
            raise ResolveError(f"cannot parse the script {path}: {error}") from error
        self.effects = Effects(self.statements)
        self.set_by_functions = _globals_set_by_functions(tree)
        self.done: set[Statement] = set()
        self.module = ModuleType("__main__")
        self.module.__file__ = path
        self.folder = os.path.dirname(os.path.realpath(path))
        self.module.__package__ = packages.package_name(self.folder) or None  # as `python -m package.script` has it

    def statements_for(self, name: str) -> set[Statement]:
        """What has to run to define `name`. Raises `ResolveError` if any of that is not safe to run."""
        known = {bound for statement in self.statements for bound in statement.binds}
        if name not in known | self.set_by_functions and not any(is_star_import(s.node) for s in self.statements):
            raise ResolveError(f"{self.name} defines no {name}{suggestion(name, known)}")
        return self._needed({name})

    def define(self, name: str) -> None:
        chosen = self.statements_for(name) - self.done
        if chosen:
            folders = packages.search_folders(self.folder, self.effects.origins.values())
            sys.path[:0] = [folder for folder in folders if folder not in sys.path]
        for node in self.body:
            part = {statement for statement in chosen if (*statement.inside, statement.node)[0] is node}
            if part:
                self._run(_only([node], {statement.node for statement in part}), node.lineno)
                self.done |= part

    def _needed(self, names: set[str]) -> set[Statement]:
        chosen = self._with_dependencies(set(), names)
        # Star imports, changes to `sys.path` and registrations may matter too. One that is not safe is left out.
        tried: set[Statement] = set()
        while extra := [s for s in self.statements if s not in tried and self._may_matter(s, chosen)]:
            for statement in extra:
                tried.add(statement)
                try:
                    chosen = chosen | self._with_dependencies({statement}, set())
                except ResolveError:
                    continue
        return chosen

    def _may_matter(self, statement: Statement, chosen: set[Statement]) -> bool:
        node = statement.node
        if is_star_import(node):
            return True
        if isinstance(node, ast.Expr) and self.effects.origin(node.value).startswith("sys.path."):
            return True
        targets = self.effects.registered(node)
        return targets is not None and (not targets or any(targets & other.binds for other in chosen))

    def _with_dependencies(self, start: set[Statement], names: set[str]) -> set[Statement]:
        """`start`, and every statement that gives `names` their values, with all that those need in turn."""
        chosen: set[Statement] = set()
        pending, needed = list(start), set[str]()

        def need(more: set[str]) -> None:
            for name in sorted(more - needed):
                needed.add(name)
                if name in self.set_by_functions:
                    raise ResolveError(f"{name} is set by a function while {self.name} runs, so it cannot be rebuilt")
                # A statement that sets `sys.argv` or `sys.stdout` is not needed just because `sys` is.
                changed = self.effects.origins.get(name) != "sys"
                pending.extend(s for s in self.statements if name in s.binds or (changed and name in s.changes))

        need(names)
        while pending:
            statement = pending.pop()
            if statement not in chosen:
                self._check(statement)
                chosen.add(statement)
                need(statement.reads | statement.binds)
                # Whether an import succeeds decides which branch of its `try` runs.
                tries = {block for block in statement.inside if isinstance(block, ast.Try)}
                pending += [s for s in self.statements if isinstance(s.node, IMPORTS) and tries.intersection(s.inside)]
        return chosen

    def _check(self, statement: Statement) -> None:
        parts: list[ast.stmt | ast.expr] = [statement.node]
        parts += [test for block in statement.inside for test in conditions(block)]
        for part in parts:
            if reason := self.effects.objection(part):
                what = ", ".join(sorted(statement.binds or statement.changes))
                raise ResolveError(f"{what} cannot be rebuilt safely: {self.name}:{part.lineno} {reason}")

    def _run(self, nodes: list[ast.stmt], line: int) -> None:
        # Python compiles `np.sum(x)` differently when it sees that `np` is imported, and the store's key covers the
        # bytecode. So the compiler is shown every import, in a branch that never runs.
        imports: list[ast.stmt] = [s.node for s in self.statements if isinstance(s.node, IMPORTS)]
        unreached = ast.If(ast.Constant(False), imports or [ast.Pass()], [])
        module = ast.fix_missing_locations(ast.Module([unreached, *nodes], []))
        try:
            exec(compile(module, self.path, "exec", self.flags, dont_inherit=True), vars(self.module))
        except (Exception, SystemExit) as error:
            faults.expected(error)
            cause = str(error).strip().partition("\n")[0][:200]
            raise ResolveError(f"{self.name}:{line}: {type(error).__name__}: {cause}") from error


def _globals_set_by_functions(tree: ast.Module) -> set[str]:
    stored = set()
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef):
            inside = list(ast.walk(function))
            declared = {name for node in inside if isinstance(node, ast.Global) for name in node.names}
            assigned = {node.id for node in inside if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
            defined = {node.name for node in inside[1:] if isinstance(node, ast.FunctionDef | ast.ClassDef)}
            stored |= declared & (assigned | defined)
    return stored


def _only(body: list[ast.stmt], keep: set[ast.stmt]) -> list[ast.stmt]:
    """`body` with only the statements in `keep`, inside their `if` and `try` blocks. A `with` is not entered."""

    def block(nodes: list[ast.stmt]) -> list[ast.stmt]:
        return _only(nodes, keep) or [ast.Pass()]

    kept: list[ast.stmt] = []
    for node in body:
        if node in keep:
            kept.append(node)
        elif isinstance(node, ast.With):
            kept += _only(node.body, keep)
        elif isinstance(node, ast.If | ast.Try) and not keep.isdisjoint(ast.walk(node)):
            shell = copy.copy(node)
            shell.body, shell.orelse = block(node.body), _only(node.orelse, keep)
            if isinstance(shell, ast.Try):
                shell.finalbody = block(shell.finalbody)
                shell.handlers = [
                    ast.copy_location(ast.ExceptHandler(handler.type, handler.name, block(handler.body)), handler)
                    for handler in shell.handlers
                ]
            kept.append(shell)
    return kept
