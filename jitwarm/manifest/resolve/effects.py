"""Tell a script's definitions, which are safe to run, from the program's work, by reading the script's source.

This suits ordinary programs. It is no sandbox: a manifest is as trusted as the code that it names.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from types import CodeType

from jitwarm.manifest.resolve.harmless import Scope
from jitwarm.manifest.resolve.statements import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    Statement,
    dotted,
    executed,
    is_star_import,
    mentioned,
)

_RUN_TIME_INPUT = ("sys.argv", "sys.stdin")
# These take the script's functions as arguments without calling them.
_WRAPPERS = ("numba.", "functools.", "dataclasses.", "typing.", "staticmethod", "classmethod", "property", "dict")
_REPORTS = frozenset({"print", "info", "warning", "error", "critical", "write"})
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_JITS = re.compile(r"numba\w*\.(?:\w+\.)?(?:n?jit|cfunc|(?:gu)?vectorize)$")
_REGISTRATION = re.compile(
    r"numba\..*\b(?:overload\w*|lower_\w+|type_callable|register\w*|define_\w+|make_attribute_wrapper|box|unbox|reflect"
    r"|infer\w*)$"
)


class Effects:
    def __init__(self, statements: Sequence[Statement]) -> None:
        nodes = [statement.node for statement in statements]
        imported = _imported(nodes)
        self.origins = _with_aliases(imported, nodes)
        self.definitions = {node.name: node for node in nodes if isinstance(node, DEFINITIONS)}
        self.own = _own(nodes, set())
        self.variables = {name for s in statements if not isinstance(s.node, IMPORTS) for name in s.binds}
        starred = [node.module or "" for node in nodes if is_star_import(node)]
        self._numba_star = next((module for module in starred if module.startswith("numba")), "")
        self._scope = Scope(imported, self.variables, starred).after(nodes)
        self._entered: set[ast.stmt] = set()
        self._checked: set[ast.stmt] = set()  # the functions that some statement has been found to call
        self._classes = [each for node in nodes for each in ast.walk(node) if isinstance(each, ast.ClassDef)]

    def origin(self, node: ast.expr) -> str:
        """The dotted name of an expression with its first part expanded, so `np.sum` gives "numpy.sum"."""
        root, *rest = dotted(node)
        return ".".join([self.origins.get(root, root), *rest])

    def registered(self, node: ast.stmt) -> set[str] | None:
        """The names that a statement tells Numba about, or None if it is no registration."""
        calls = node.decorator_list if isinstance(node, DEFINITIONS) else []
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            calls = [node.value]
        registering = [call for call in calls if self._is_registration(call)]
        if isinstance(node, ast.ClassDef) and any(self.origin(each).endswith("infer_getattr") for each in registering):
            # The type that the class extends is in its `key` attribute.
            return mentioned(each for each in node.body if isinstance(each, ast.Assign)) & self.variables
        found = [call for call in registering if isinstance(call, ast.Call) and call.args]
        return mentioned(arg for call in found for arg in _innermost(call).args) & self.variables if found else None

    def compiles_at_once(self, node: ast.stmt) -> bool:
        """Whether a statement gives Numba explicit signatures."""
        calls = [each for each in executed(node) if isinstance(each, ast.Call) and each.args]
        firsts = [call.args[0] for call in calls if _JITS.match(self.origin(call))]
        return any(not isinstance(each, ast.Lambda) and dotted(each)[0] not in self.definitions for each in firsts)

    def reports_results(self, call: ast.Call) -> bool:
        """Whether the script's functions that a call reaches use jitted code and also print, log or write."""
        reached, pending = set[str](), {dotted(call.func)[0]}
        is_jitted = reports = False
        while pending:
            reached.add(name := pending.pop())
            definition = self.definitions.get(name)
            if definition and any(_JITS.match(self.origin(each)) for each in definition.decorator_list):
                is_jitted = True
            elif definition:
                callees = [dotted(node.func) for node in ast.walk(definition) if isinstance(node, ast.Call)]
                reports |= any(callee[-1] in _REPORTS for callee in callees)
                pending |= {callee[0] for callee in callees} - reached
        return is_jitted and reports

    def has_checked(self, code: CodeType) -> bool:
        """Whether `objection` has checked this function of the script, and the function is no property or operator."""
        line = code.co_firstlineno
        around = [each for each in self._checked if _spans(each, line)]
        if code.co_name.startswith("<"):  # a comprehension, or a lambda, which in a class may be a property
            return bool(around) or code.co_name != "<lambda>" or not any(_spans(each, line) for each in self._classes)
        methods = [each for cls in self._classes for each in cls.body if isinstance(each, FUNCTIONS)]
        return bool(around) and not any(_spans(each, line) and _runs_implicitly(each) for each in methods)

    def _is_registration(self, call: ast.expr) -> bool:
        is_starred = self._numba_star and dotted(call)[0] not in {*self.origins, *self.variables}
        return bool(_REGISTRATION.match(f"{self._numba_star}.{self.origin(call)}" if is_starred else self.origin(call)))

    def objection(self, node: ast.AST, own: set[str] | None = None, scope: Scope | None = None) -> str | None:
        """Why `node` is not safe to run, or None if it is. `own` and `scope` are given inside a function's body."""
        own, scope = self.own if own is None else own, scope or self._scope
        for found in executed(node):
            if isinstance(found, ast.While | ast.With | ast.Global):
                return f"has a {type(found).__name__.lower()} statement"
            if isinstance(found, ast.Attribute | ast.Name) and self.origin(found) in _RUN_TIME_INPUT:
                return f"reads {self.origin(found)}"
            if isinstance(found, ast.Call) and (reason := self._call(found, own, scope, node)):
                return reason
            for decorator in found.decorator_list if isinstance(found, DEFINITIONS) else ():
                if definition := self.definitions.get(dotted(decorator)[0]):
                    reason = self._body(definition, scope.is_foreign(decorator))
                else:
                    reason = scope.objection(decorator, [], [])
                if reason:
                    return reason
        return None

    def _call(self, call: ast.Call, own: set[str], scope: Scope, statement: ast.AST) -> str | None:
        root, *attributes = dotted(call.func)
        origin = self.origin(call.func)
        if root not in self.definitions and (reason := scope.objection(call.func, call.args, call.keywords)):
            return reason
        if root in own:
            return self._own_call(call, scope, statement)
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        passed = [dotted(argument)[0] for argument in arguments if isinstance(argument, ast.Name)]
        classes = {name for name, node in self.definitions.items() if isinstance(node, ast.ClassDef)}
        functions = [name for name in passed if name in own and name not in classes]
        if functions and not origin.startswith(_WRAPPERS) and attributes[-1:] not in (["append"], ["add"]):
            return f"passes the script's own {functions[0]} to {origin}"
        # `njit(f)(1)` runs f, where `njit(signature)(f)` and `overload(f)(g)` do not.
        wrapped = mentioned(call.func.args[:1]) & own if isinstance(call.func, ast.Call) else set()
        if origin.endswith("jitclass"):  # its first argument may be a spec that mentions another class
            wrapped &= self.definitions.keys()
        if wrapped and not own.intersection(passed):
            return f"calls the script's own {min(wrapped)}"
        return None

    def _own_call(self, call: ast.Call, scope: Scope, statement: ast.AST) -> str | None:
        """Of the script's own code, only decorators, constructors and factories of functions may run."""
        root, *attributes = dotted(call.func)
        definition = self.definitions.get(root)
        decorates = any(call in node.decorator_list for node in executed(statement) if isinstance(node, DEFINITIONS))
        if decorates or (not definition and attributes[-1:] in (["define"], ["append"], ["add"], ["update"])):
            return None
        direct = isinstance(call.func, ast.Name)
        if direct and (isinstance(definition, ast.ClassDef) or (definition and self._is_factory(definition))):
            return self._body(definition, scope.is_foreign(call))
        if attributes[:1] == ["class_type"]:
            return None
        return f"calls the script's own {'.'.join([root, *attributes])}"

    def _is_factory(self, definition: ast.stmt) -> bool:
        """Whether `definition` is a plain function that makes and returns a function or a class."""
        assert isinstance(definition, FUNCTIONS)
        if not all(self.origin(decorator).startswith("functools.") for decorator in definition.decorator_list):
            return False
        inside = [node for statement in definition.body for node in executed(statement)]
        made = _own([node for node in inside if isinstance(node, ast.stmt)], set())
        for node in inside:
            if isinstance(node, ast.Return) and node.value:
                value = node.value
                if isinstance(value, ast.Lambda) or mentioned([value]) & made:
                    return True
                if isinstance(value, ast.Call) and self.origin(value).startswith("numba."):
                    return True
        return False

    def _body(self, definition: ast.stmt, foreign_arguments: bool) -> str | None:
        """Why it is not safe to call one of the script's functions or classes."""
        if definition in self._entered:
            return None
        self._entered.add(definition)
        try:
            if isinstance(definition, ast.ClassDef):
                return self._construction(definition, foreign_arguments)
            assert isinstance(definition, FUNCTIONS)
            self._checked.add(definition)
            inside = [node for top in definition.body for node in executed(top) if isinstance(node, ast.stmt)]
            # A parameter may be one of the script's functions.
            callees = [node.func for node in ast.walk(definition) if isinstance(node, ast.Call)]
            called = {callee.id for callee in callees if isinstance(callee, ast.Name)}
            own = _own(inside, self.own | ({arg.arg for arg in definition.args.args} & called))
            parameters = [node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)]
            defaults = filter(None, (*definition.args.defaults, *definition.args.kw_defaults))
            foreign = foreign_arguments or any(map(self._scope.is_foreign, defaults))
            names = [node.name for node in inside if isinstance(node, DEFINITIONS)]
            scope = self._scope.after([], names).after(definition.body, parameters, foreign)
            reasons = (self.objection(statement, own, scope) for statement in definition.body)
            return next((f"calls {definition.name}, which {reason}" for reason in reasons if reason), None)
        finally:
            self._entered.discard(definition)

    def _construction(self, cls: ast.ClassDef, foreign_arguments: bool) -> str | None:
        if any("jitclass" in self.origin(decorator) for decorator in cls.decorator_list):
            return f"calls the script's own {cls.name}"
        if reason := next(filter(None, (self._scope.objection(base, [], []) for base in cls.bases)), None):
            return reason
        methods = [node for node in cls.body if isinstance(node, FUNCTIONS)]
        run: list[ast.stmt] = [node for node in methods if node.name in _CONSTRUCTORS]
        used = {node.attr for method in run for node in ast.walk(method) if isinstance(node, ast.Attribute)}
        run += [node for node in methods if node.name in used]
        run += [self.definitions[name] for name in sorted(mentioned(cls.bases)) if name in self.definitions]
        return next(filter(None, (self._body(each, foreign_arguments) for each in run)), None)


def _spans(definition: ast.stmt, line: int) -> bool:
    first = min(each.lineno for each in (definition, *getattr(definition, "decorator_list", ())))
    return first <= line <= (definition.end_lineno or first)


def _runs_implicitly(method: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    is_operator = method.name.endswith("__") and method.name not in _CONSTRUCTORS
    return is_operator or any(dotted(each)[-1] not in ("staticmethod", "classmethod") for each in method.decorator_list)


def _innermost(call: ast.Call) -> ast.Call:
    return _innermost(call.func) if isinstance(call.func, ast.Call) else call


def _imported(nodes: Iterable[ast.stmt]) -> dict[str, str]:
    """The full name of what each import binds, such as "numpy" for `np`."""
    found: dict[str, str] = {}
    for node in (each for top in nodes for each in ast.walk(top)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                found[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            found.update({alias.asname or alias.name: f"{module}.{alias.name}" for alias in node.names})
    return found


def _with_aliases(imported: dict[str, str], nodes: Iterable[ast.stmt]) -> dict[str, str]:
    """After `fast = numba.njit(fastmath=True)`, `fast` counts as another name for `numba.njit`."""
    origins = dict(imported)
    for node in (each for top in nodes for each in ast.walk(top)):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            root, *rest = dotted(node.value)
            if origins.get(root, "").startswith(("numba", "functools")):
                origins[node.targets[0].id] = ".".join([origins[root], *rest])
    return origins


def _own(nodes: Sequence[ast.stmt], known: set[str]) -> set[str]:
    """The names that hold the script's own code: its definitions, and whatever is assigned from them."""
    own = known | {node.name for node in nodes if isinstance(node, DEFINITIONS)}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            has_code = mentioned([node.value]) & own or any(isinstance(n, ast.Lambda) for n in ast.walk(node.value))
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if has_code:
                own |= mentioned(target for target in targets if isinstance(target, ast.Name | ast.Tuple))
    return own
