"""The functions of Numba's and llvmlite's that a program has replaced with its own, as in a hot fix."""

from __future__ import annotations

import dis
import functools
import itertools
import operator
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

from jitwarm.core import origins
from jitwarm.core.state import Part, process

_PACKAGES = "numba.", "llvmlite."
_NO_PART_OF_A_COMPILE = "numba.cuda", "numba.tests", "numba.testing"  # numba-cuda is a package of its own
# Where the function is in each kind of value that Numba keeps code in.
_CODE_IN = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    functools.partial: "func",
    _Intrinsic: "_defn",
}


class _Scan(Part):
    def __init__(self) -> None:
        self.modules = 0  # how many the process had
        self.tables: dict[str, Mapping[Any, Any]] = {}  # the attributes of each module and class
        self.views: list[Any] = []  # of their values
        self.values: list[Any] = []  # all of them, as they were
        self.found: dict[str, Any] = {}


_scan = process.add(_Scan())


def functions() -> dict[str, Any]:
    """By full name. A module that is not imported yet has none, so a load need not import it."""
    if _scan.modules != len(sys.modules):
        _scan.modules, _scan.tables = len(sys.modules), dict(_tables())
        _scan.views = [table.values() for table in _scan.tables.values()]
    values = list(itertools.chain.from_iterable(_scan.views))
    if len(values) != len(_scan.values) or any(map(operator.is_not, values, _scan.values)):
        known = set(map(id, _scan.values)).difference(map(id, _scan.found.values()))
        foreign = {id(value) for value in values if id(value) not in known and _is_foreign(value)}
        items = ((owner, item) for owner, table in _scan.tables.items() if foreign for item in list(table.items()))
        places = [(owner, name, value) for owner, (name, value) in items if id(value) in foreign]
        found = {f"{owner}.{name}": value for owner, name, value in places if name not in _imported_by(owner)}
        _scan.values, _scan.found = values, dict(sorted(found.items(), key=lambda item: item[0]))
    return _scan.found


def _tables() -> Iterator[tuple[str, Mapping[Any, Any]]]:
    for name, module in list(sys.modules.items()):
        if name.startswith(_PACKAGES) and not name.startswith(_NO_PART_OF_A_COMPILE) and module is not None:
            yield name, (attributes := origins.namespace(module))
            for cls in [each for each in list(attributes.values()) if issubclass(type(each), type)]:
                if vars(cls).get("__module__") == name:
                    yield f"{name}.{cls.__name__}", vars(cls)
    # The code for each loop of NumPy's ufuncs, which Numba makes at its first compile.
    for ufunc, loops in (getattr(sys.modules.get("numba.np.ufunc_db"), "_ufunc_db", None) or {}).items():
        yield f"the loops of {getattr(ufunc, '__name__', ufunc)}", loops


@functools.cache
def _imported_by(owner: str) -> set[str]:
    """The names that a module takes from other packages, such as colorama. Those never were Numba's functions."""
    loader = getattr(sys.modules.get(owner), "__loader__", None)
    code = loader.get_code(owner) if loader and hasattr(loader, "get_code") else None
    names, source = set(), ""
    for before, step in itertools.pairwise(dis.get_instructions(code) if code else ()):
        source = step.argval if step.opname == "IMPORT_NAME" else source
        if before.opname == "IMPORT_FROM" and not f"{source}.".startswith(_PACKAGES) and source in sys.modules:
            names.add(step.argval)
    return names


def _is_foreign(value: Any) -> bool:
    kind = type(value)
    if kind is FunctionType or issubclass(kind, type):  # generated code has no module, or claims that of its maker
        module = value.__globals__.get("__name__") if kind is FunctionType else origins.claimed_module(value)
        return module in sys.modules and not origins.is_toolchain_module(module)
    if kind in _CODE_IN or issubclass(kind, Dispatcher):
        return _is_foreign(getattr(value, _CODE_IN.get(kind, "py_func")))
    return False
