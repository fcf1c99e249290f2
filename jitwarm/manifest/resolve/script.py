"""Rebuild a script's functions by running only the statements that they need."""

from __future__ import annotations
import __future__

import ast
import copy
import itertools
import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from types import CodeType, ModuleType

from jitwarm.core import faults, origins, program
from jitwarm.core.errors import ResolveError
from jitwarm.core.state import Part, process
from jitwarm.manifest import packages
from jitwarm.manifest.resolve import implicit_calls
from jitwarm.manifest.resolve.effects import Effects
from jitwarm.manifest.resolve.statements import (
    DEFINITIONS,
    IMPORTS,
    Statement,
    conditions,
    executed,
    is_main_guard,
    is_star_import,
    mentioned,
    statements,
)
from jitwarm.signature.words import suggestion


class _Rebuilt(Part):
    def __init__(self) -> None:
        self.scripts: dict[str, Script] = {}
        self.partly_run: dict[Script, None] = {}  # with the modules under `scripts`
        self.may_change_modules = True


_rebuilt = process.add(_Rebuilt())


def script_module(path: str, names: Iterable[str]) -> ModuleType:
    """A module called `__main__` that holds `names` and what they need. Later calls add to the same module."""
    real = os.path.realpath(path)
    if real not in _rebuilt.scripts:
        _rebuilt.scripts.setdefault(real, _main_script(path))
    script = _rebuilt.scripts[real]
    for name in names:
        folders = packages.search_folders(os.path.dirname(real), script.effects.origins.values())
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]
        script.define([name])
    return script.module


def partly_run() -> list[Script]:
    return list(_rebuilt.partly_run)


def keep_modules_unchanged() -> None:
    """For the recorder: refuse statements such as `settings.SIZE = 5`, whose effect every later function would see."""
    _rebuilt.may_change_modules = False


def check_rebuildable(path: str, name: str) -> None:
    """Raise `ResolveError` if `script_module` would refuse to rebuild `name`. Runs none of the script."""
    _main_script(path).statements_for([name])


def does_work(path: str, *, calls_jitted_code: bool) -> bool:
    """Whether importing this file, which has compiled a function, runs a job and does not just define things."""
    module = ModuleType("imported")
    module.__file__ = path
    script = Script(module)
    effects, statements = script.effects, [each.node for each in script.statements]
    nodes = [node for each in statements if not isinstance(each, (*DEFINITIONS, ast.With)) for node in executed(each)]
    calls = [node for node in nodes if isinstance(node, ast.Call) and effects.objection(node)]
    own_calls = [call for call in calls if mentioned([call]) & effects.own]
    for_effect = any(isinstance(node, ast.Expr) and effects.objection(node) for node in nodes)
    return (for_effect and bool(calls_jitted_code or own_calls)) or any(map(effects.reports_results, own_calls))


def _main_script(path: str) -> Script:
    module = ModuleType("__main__")
    module.__file__ = os.path.abspath(path)
    module.__package__ = packages.package_name(os.path.dirname(os.path.realpath(path))) or None  # as with `python -m`
    return Script(module)


class Script:
    """Fills an empty module from its `__file__`."""

    def __init__(self, module: ModuleType) -> None:
        self.module, self.path = module, module.__file__ or ""
        self.name = os.path.basename(self.path)
        try:
            tree = ast.parse(program.read(self.path), self.path)
            futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
            features = {alias.name for node in futures for alias in node.names}
            self.flags = sum(getattr(__future__, feature).compiler_flag for feature in features)
            self.body = [node for node in tree.body if node not in futures]
            self.statements = list(statements(self.body, self.flags))
        except OSError as error:
            faults.expected(error)
            raise ResolveError(f"cannot read the script {self.path}: {error.strerror}") from error
        except (SyntaxError, ValueError, AttributeError) as error:
            faults.expected(error)
            raise ResolveError(f"cannot parse the script {self.path}: {error}") from error
        if module.__name__ != "__main__":
            self.statements = [each for each in self.statements if not any(map(is_main_guard, each.inside))]
        self.effects = Effects(self.statements)
        self.set_by_functions = _globals_set_by_functions(tree)
        self.bound = {name for statement in self.statements for name in statement.binds}
        self.done: set[Statement] = set()

    def may_define(self, name: str) -> bool:
        has_star = not name.startswith("__") and any(is_star_import(each.node) for each in self.statements)
        return has_star or name in self.bound | self.set_by_functions

    def statements_for(self, names: list[str]) -> set[Statement]:
        """The statements that must run to define `names`. Raises `ResolveError` if any is not safe to run."""
        for name in itertools.filterfalse(self.may_define, names):
            raise ResolveError(f"{self.name} defines no {name}{suggestion(name, self.bound)}")
        return self._needed(set(names))

    def define(self, names: list[str]) -> None:
        chosen = self.statements_for(names)
        _rebuilt.partly_run[self] = None
        for node in self.body:
            if part := {each for each in chosen - self.done if (*each.inside, each.node)[0] is node}:
                self.done |= part  # first, as a module that these statements import may ask for a name in turn
                try:
                    self._run(_only([node], {statement.node for statement in part}), node.lineno)
                except ResolveError:
                    self.done -= part
                    raise

    def _needed(self, names: set[str]) -> set[Statement]:
        chosen = self._with_dependencies(set(), names)
        # Star imports, changes to `sys.path` and registrations may matter too. Any that are not safe are left out.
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
        if self.effects.compiles_at_once(node):  # an eager compile must run before later statements change its globals
            earlier = {name for each in self.statements if each.node.lineno < node.lineno for name in each.binds}
            later = (each.changes | each.binds & earlier for each in chosen if each.node.lineno > node.lineno)
            if any(names & statement.reads for names in later):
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
        for name in () if _rebuilt.may_change_modules else sorted(statement.changes & self.effects.origins.keys()):
            if not origins.is_toolchain_module(self.effects.origins[name]):
                raise ResolveError(f"{self.name}:{statement.node.lineno} changes {name}, which other code may read")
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
        only_imports = all(isinstance(node, IMPORTS) for node in nodes)
        try:
            code = compile(module, self.path, "exec", self.flags, dont_inherit=True)
            with nullcontext() if only_imports else implicit_calls.refused(self._is_checked):
                exec(code, vars(self.module))
        except implicit_calls.ImplicitCall as call:
            raise ResolveError(f"{self.name}:{line} cannot be run safely, as it would call {call}") from None
        except (Exception, SystemExit) as error:
            faults.expected(error)
            cause = str(error).strip().partition("\n")[0][:200]
            raise ResolveError(f"{self.name}:{line}: {type(error).__name__}: {cause}") from error

    def _is_checked(self, code: CodeType) -> bool:
        return code.co_filename == self.path and self.effects.has_checked(code)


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
