"""Make the jitted function that a program would make at run time, from its code, closure values and options."""

from __future__ import annotations

from types import CellType, CodeType, FunctionType
from typing import Any

from jitwarm.core.errors import ResolveError
from jitwarm.manifest import values
from jitwarm.manifest.model import Entry
from jitwarm.signature.names import Resolve
from jitwarm.signature.words import closest


def from_code(code: CodeType, namespace: dict[str, Any], qualname: str, entry: Entry, resolve: Resolve) -> Any:
    cells = _cells(code, entry, resolve)
    # A nested function that calls itself does so through a cell, which can be filled only once it is jitted.
    itself = CellType()
    cells.setdefault(code.co_name, itself)
    if missing := [name for name in code.co_freevars if name not in cells]:
        example = ", ".join(f"{name}: VALUE" for name in missing)
        raise ResolveError(f"{code.co_name} uses {', '.join(missing)} from around it; add closure: {{{example}}}")
    function = FunctionType(code, namespace, closure=tuple(cells[name] for name in code.co_freevars))
    function.__qualname__ = getattr(code, "co_qualname", qualname)
    itself.cell_contents = _jit(_with_defaults(function, entry, resolve), entry, resolve)
    return itself.cell_contents


def from_function(found: object, entry: Entry, resolve: Resolve) -> Any:
    original = getattr(found, "py_func", found)
    if not isinstance(original, FunctionType):
        raise ResolveError(f"closure, defaults and options need a plain or @jit function, not a {type(found).__name__}")
    if not entry.closure and entry.defaults is None:
        return _jit(original, entry, resolve)
    code = original.__code__
    cells = dict(zip(code.co_freevars, original.__closure__ or (), strict=True)) | _cells(code, entry, resolve)
    function = FunctionType(code, original.__globals__, original.__name__, original.__defaults__, tuple(cells.values()))
    for name in ("__module__", "__qualname__", "__kwdefaults__"):
        setattr(function, name, getattr(original, name))
    return _jit(_with_defaults(function, entry, resolve), entry, resolve)


def _cells(code: CodeType, entry: Entry, resolve: Resolve) -> dict[str, CellType]:
    for name in entry.closure or ():
        if name not in code.co_freevars:
            guess = closest(name, code.co_freevars)
            advice = f"did you mean {guess}?" if guess else f"it uses {', '.join(code.co_freevars) or 'none'}"
            raise ResolveError(f"{code.co_name} has no closure variable {name}: {advice}")
    return {name: CellType(values.decode(data, resolve)) for name, data in (entry.closure or {}).items()}


def _with_defaults(function: FunctionType, entry: Entry, resolve: Resolve) -> FunctionType:
    if entry.defaults is not None:
        count = function.__code__.co_argcount
        if len(entry.defaults) > count:
            raise ResolveError(f"{len(entry.defaults)} defaults are given, but {function.__name__} takes only {count}")
        function.__defaults__ = tuple(values.decode(data, resolve) for data in entry.defaults) or None
    return function


def _jit(function: FunctionType, entry: Entry, resolve: Resolve) -> Any:
    import numba

    options: dict[str, Any] = {name: values.decode(data, resolve) for name, data in (entry.options or {}).items()}
    if isinstance(options.get("fastmath"), list):
        options["fastmath"] = set(options["fastmath"])
    if isinstance(options.get("locals"), dict):
        options["locals"] = {
            name: values.decode({"type": given}, resolve) if isinstance(given, str) else given
            for name, given in options["locals"].items()
        }
    if options.get("target") == "cuda":
        from numba import cuda

        return cuda.jit(function, **{name: value for name, value in options.items() if name != "target"})
    if not options.get("forceobj"):
        options = {"nopython": True, **options}
    return numba.jit(**options)(function)
