"""Find and name the code of nested functions, without running the functions around them."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from jitwarm.core.errors import ResolveError
from jitwarm.core.origins import module_name
from jitwarm.signature.names import dotted_attribute
from jitwarm.signature.words import suggestion

LOCALS = ".<locals>."

# Python 3.12 made most comprehensions part of their function. Leaving them out keeps a name the same on every version.
_COMPREHENSION = re.compile(r"<(?:listcomp|setcomp|dictcomp|genexpr)>\.?")
_WRAPPED = ("__wrapped__", "py_func", "__func__", "fget", "func")
_MAX_WRAPPERS = 50


def find_code(module: ModuleType, qualname: str) -> tuple[CodeType, dict[str, Any]]:
    """The code of `outer.<locals>.inner` or `outer.<locals>.inner#2`, and the globals that it runs with."""
    outer, _, rest = qualname.partition(LOCALS)
    inner, _, number = _COMPREHENSION.sub("", rest).partition("#")
    owner = dotted_attribute(module, outer, module.__name__)
    known: list[str] = []
    for function in _functions_behind(owner, outer.rpartition(".")[2]):
        nested = _nested(function.__code__)
        known += nested
        codes = nested.get(inner, [])
        if len(codes) > 1 and not number:
            lines = ", ".join(f"#{n} on line {code.co_firstlineno}" for n, code in enumerate(codes, 1))
            raise ResolveError(f"{outer} defines {inner} {len(codes)} times; end the name with one of {lines}")
        if codes and int(number or 1) > len(codes):
            raise ResolveError(f"{outer} has no {inner}#{number}: it defines {len(codes)} of that name")
        if codes:
            return codes[int(number or 1) - 1], function.__globals__
    raise ResolveError(f"{outer} defines no function {inner}{suggestion(inner, known)}")


def nested_name(function: object) -> str | None:
    """The `module:outer.<locals>.inner` from which the code of a live function, plain or jitted, is found again."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        return None
    name = function.__globals__.get("__name__")
    module = sys.modules.get(name) if isinstance(name, str) else None
    # A spawned worker runs its parent's script in one namespace, and then copies that into the module.
    if module is None or (vars(module) is not function.__globals__ and name != "__mp_main__"):
        return None
    code = function.__code__
    if not code.co_flags & inspect.CO_NESTED:
        return None
    for outer, owner in _enclosing_candidates(module, function):
        for candidate in _functions_behind(owner, outer.rpartition(".")[2]):
            for inner, codes in _nested(candidate.__code__).items():
                for number, nested in enumerate(codes, 1):
                    qualname = f"{outer}{LOCALS}{inner}" + (f"#{number}" if len(codes) > 1 else "")
                    if nested is code and _finds(module, qualname, code):
                        return f"{module_name(str(name))}:{qualname}"
    return None


def _finds(module: ModuleType, qualname: str, code: CodeType) -> bool:
    try:
        return find_code(module, qualname)[0] is code
    except ResolveError:
        return False


def _enclosing_candidates(module: ModuleType, function: FunctionType) -> list[tuple[str, Any]]:
    """All the module's members, since a decorator may change `__qualname__`. The likeliest comes first."""
    claimed = getattr(function.__code__, "co_qualname", function.__qualname__).partition(LOCALS)[0]

    def members(prefix: str, namespace: Any, depth: int) -> Iterator[tuple[str, Any]]:
        for name, value in list(namespace.items()):
            if not (isinstance(name, str) and name.isidentifier()):
                continue
            if not issubclass(type(value), type):
                yield prefix + name, value
            elif depth and value.__module__ == module.__name__:
                yield from members(f"{prefix}{name}.", vars(value), depth - 1)

    return sorted(members("", vars(module), 3), key=lambda member: member[0] != claimed)


def _functions_behind(obj: object, name: str) -> list[FunctionType]:
    """The plain functions that `obj` is or wraps; those called `name` come first."""
    pending = [obj]
    for current in pending:
        inner = [_static_attribute(current, key) for key in _WRAPPED]
        if type(current) is FunctionType:
            # A decorator that does without `functools.wraps` keeps the function in a cell.
            inner += [_content(cell) for cell in current.__closure__ or ()]
        for found in inner:
            if callable(found) and len(pending) < _MAX_WRAPPERS and not any(found is seen for seen in pending):
                pending.append(found)
    functions = [found for found in pending if type(found) is FunctionType]
    return sorted(functions, key=lambda function: function.__code__.co_name != name)


def _static_attribute(obj: object, key: str) -> Any:
    """An attribute that can be read without running the object's own code."""
    found = inspect.getattr_static(obj, key, None)
    return getattr(obj, key, None) if inspect.ismemberdescriptor(found) else found


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _nested(code: CodeType) -> dict[str, list[CodeType]]:
    """The functions inside `code` by their names relative to it, each list in the order of the source."""
    found: dict[str, list[CodeType]] = {}

    def walk(parent: CodeType, prefix: str) -> None:
        for child in parent.co_consts:
            if not isinstance(child, CodeType):
                continue
            if _COMPREHENSION.match(child.co_name) or child.co_name.startswith("<generic parameters"):
                walk(child, prefix)
            elif child.co_flags & inspect.CO_OPTIMIZED:
                found.setdefault(prefix + child.co_name, []).append(child)
                walk(child, prefix + child.co_name + LOCALS)
            else:
                walk(child, f"{prefix}{child.co_name}.")

    walk(code, "")
    return {name: sorted(codes, key=lambda child: child.co_firstlineno) for name, codes in found.items()}
