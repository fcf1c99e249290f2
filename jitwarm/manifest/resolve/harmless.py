"""The calls into Python, NumPy and Numba that rebuilding a script's function may make. Any other call is refused.

A harmless call changes nothing outside this process, and gives the same result in every run.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping

from jitwarm.manifest.resolve.statements import MUTATORS, dotted, executed, mentioned

_BUILTINS = """abs all any ascii bin bool bytearray bytes callable chr classmethod complex dict divmod enumerate filter
    float format frozenset getattr hasattr hex int isinstance issubclass iter len list map max min next object oct ord
    pow property range repr reversed round set setattr slice sorted staticmethod str sum super tuple type zip"""
_STANDARD_MODULES = """abc bisect cmath collections copy dataclasses decimal enum fractions functools heapq itertools
    math numbers operator re statistics string struct textwrap types typing"""
_NUMPY_NOT_HARMLESS = r"save\w*|load\w*|from(?:file|regex)|genfromtxt|memmap|DataSource|show_\w+|info|test\w*|f2py|lib"

# Calling these is harmless, and so is calling the methods of what they return.
_HARMLESS = re.compile(
    rf"(?:{'|'.join(_BUILTINS.split())}|[A-Z]\w*(?:Error|Exception))(?:\.\w+)?"
    rf"|(?:{'|'.join(_STANDARD_MODULES.split())})\..+"
    r"|(?:numba\w*|llvmlite)\.(?!pycc|runtests|test|gdb).+"
    rf"|numpy\.(?!(?:{_NUMPY_NOT_HARMLESS}|random|ctypeslib)\b)\w+(?:\.(?:outer|reduce|accumulate))?"
    r"|numpy\.(?:linalg|fft|polynomial|lib\.stride_tricks)\..+|numpy\.random\.(?:[A-Z]\w+|default_rng)"
    r"|os\.(?:path\.\w+|environ(?:\.\w+)?|getenv|getcwd|cpu_count|fspath)"
    r"|sys\.(?:path|platform|version_info)(?:\.\w+)?|warnings\.(?:filterwarnings|simplefilter)"
)
# Calling these is harmless, but what they return can reach files or run machine code.
_RETURNS_HANDLE = re.compile(
    r"ctypes\.(?:util\.find_library|CDLL|cdll\.LoadLibrary|C?FUNCTYPE|POINTER|c_\w+|cast|sizeof)"
    r"|pathlib\.\w*Path(?:\.(?:parents?|resolve|absolute|joinpath))*|logging\.getLogger|importlib\.util\.find_spec"
)
# The result is plain data or a Numba object, whatever the arguments are.
_RETURNS_DATA = re.compile(
    r"bool|int|float|complex|str|len|range|round|collections\.namedtuple"
    r"|(?:math|os|numba\w*)\..+|numpy\.(?!vectorize|frompyfunc).+"
)
_CALLS_ARGUMENTS = re.compile(
    r"map|filter|iter|(?:itertools|operator)\..+|functools\.reduce|collections\.defaultdict|re\.subn?"
    r"|numpy\.(?:fromfunction|apply_\w+|piecewise|pad)"
)
_CALLED_KEYWORDS = ("key", "default_factory")
_WRITING_METHODS = ("tofile", "dump")  # of an array
_SEEDED = re.compile(r"numpy\.random\.(?!Generator$)\w+")


class Scope:
    """Tells which expressions may give a *foreign* value: one that comes from code not known to be harmless.

    `imported` maps each name that an import binds to its full name, and `defined` holds the script's other globals.
    A name that is neither, nor a local, comes from one of the `starred` modules, which are imported with `*`.
    """

    def __init__(self, imported: Mapping[str, str], defined: set[str], starred: Iterable[str]) -> None:
        self._imported, self._defined, self._starred = imported, defined, tuple(starred)
        self._foreign: set[str] = set()

    def after(self, nodes: Iterable[ast.stmt], parameters: Iterable[str] = (), foreign: bool = False) -> Scope:
        """The scope in which `nodes` run. With `foreign`, any of the `parameters` may hold a foreign value."""
        assignments = [pair for top in nodes for node in executed(top) for pair in _assignments(node)]
        bound = {name for names, _ in assignments for name in names} - self._imported.keys() - {""}
        scope = Scope(self._imported, self._defined | bound | set(parameters), self._starred)
        scope._foreign = self._foreign | set(parameters if foreign else ())
        # An import stays what it is: `sys.path.append(x)` does not make `sys` foreign.
        variables = [(names & bound, value) for names, value in assignments]
        while new := {n for names, value in variables if scope.is_foreign(value) for n in names} - scope._foreign:
            scope._foreign |= new
        return scope

    def _full_names(self, node: ast.expr) -> list[str]:
        """What `np.linalg.inv` may stand for. There is nothing for an expression that starts with a variable."""
        root, *rest = dotted(node)
        if root in self._imported:
            roots = [self._imported[root]]
        elif not root or root in self._defined or root.startswith("__"):
            roots = []
        else:
            roots = [root] if hasattr(builtins, root) else [f"{module}.{root}" for module in self._starred]
        return [".".join([each, *rest]) for each in roots]

    def _is(self, node: ast.expr, pattern: re.Pattern[str]) -> bool:
        names = self._full_names(node) if dotted(node)[0] not in self._foreign else []
        return bool(names) and all(map(pattern.fullmatch, names))

    def is_foreign(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name | ast.Attribute) and _is_plain_name(node):
            return dotted(node)[0] in self._foreign or (bool(self._full_names(node)) and not self._is(node, _HARMLESS))
        if isinstance(node, ast.Call):
            is_partial = node.args and self._full_names(node.func) == ["functools.partial"]
            function = node.args[0] if is_partial else node.func
            if _is_plain_name(function) and self._is(function, _RETURNS_DATA):
                return self.is_foreign(function)
        return any(map(self.is_foreign, ast.iter_child_nodes(node)))

    def objection(
        self, function: ast.expr, arguments: Iterable[ast.expr], keywords: Iterable[ast.keyword]
    ) -> str | None:
        """Why this call is not known to be harmless, or None if it is."""
        arguments, keywords = list(arguments), list(keywords)
        called = [each.value for each in keywords if each.arg in _CALLED_KEYWORDS]
        called += [*arguments, *(each.value for each in keywords)] if self._is(function, _CALLS_ARGUMENTS) else []
        called += [] if self._is(function, _RETURNS_HANDLE) else [function]
        culprit = function if dotted(function)[-1] in _WRITING_METHODS else next(filter(self.is_foreign, called), None)
        if culprit is not None:
            names = self._full_names(culprit) if _is_plain_name(culprit) else []
            return f"calls {names[0] if names else ast.unparse(culprit)[:60]}, which is not known to be harmless"
        if self._is(function, _SEEDED) and not arguments and not keywords:
            return "draws random numbers without a seed"
        return None


def _is_plain_name(node: ast.AST) -> bool:
    """True for `a.b.c`, and false for `a().c`."""
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_plain_name(node.value))


def _assignments(node: ast.AST) -> Iterator[tuple[set[str], ast.AST]]:
    """The variables that `node` binds or puts something into, each time with what it puts there."""
    if isinstance(node, ast.Assign):
        yield _variables(node.targets), node.value
    elif isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr) and node.value:
        yield _variables([node.target]), node.value
    elif isinstance(node, ast.For | ast.comprehension):
        yield _variables([node.target]), node.iter
    elif isinstance(node, ast.Match):
        yield {name for each in ast.walk(node) if (name := getattr(each, "name", None))}, node.subject
    elif isinstance(node, ast.Call) and dotted(node.func)[-1] in MUTATORS:
        yield from (({dotted(node.func)[0]}, each) for each in (*node.args, *node.keywords))


def _variables(targets: Iterable[ast.expr]) -> set[str]:
    nested = ast.Tuple, ast.List
    return {name for each in targets for name in (mentioned([each]) if isinstance(each, nested) else dotted(each)[:1])}
