"""The functions of Numba's and llvmlite's that a program has replaced with its own, as in a hot fix."""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, compress, count, pairwise, repeat
from operator import attrgetter, eq, is_
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

from jitwarm.core import faults, origins, patches
from jitwarm.core.state import Part, process

_PACKAGES = "numba.", "llvmlite."
_NO_PART_OF_A_COMPILE = "numba.cuda", "numba.tests", "numba.testing"  # numba-cuda is a package of its own
# Where the function is in each kind of value that Numba keeps code in.
_CODE_IN = {
    staticmethod: "__func__",
    classmethod: "__func__",
    MethodType: "__func__",
    property: "fget",
    functools.partial: "func",
    _Intrinsic: "_defn",
}
_Table = Mapping[Any, Any]


class _Seen(NamedTuple):
    """The attributes of one module or class, at the last scan."""

    table: _Table
    values: list[object]
    inner: dict[str, _Table]  # of a module: the tables of its classes


class _Scan(Part):
    def __init__(self) -> None:
        self.module_count = 0  # of the whole process
        self.modules: dict[str, ModuleType] = {}  # the compiler's
        self.seen: dict[str, _Seen] = {}  # by the name of each module and class
        self.views: list[Iterable[object]] = []  # of their attributes
        self.values: list[object] = []  # the values in `views` at the last scan
        self.foreign: list[object] = []  # the values that come from other packages
        self.found: dict[str, object] = {}


_scan = process.add(_Scan())


def functions() -> dict[str, object]:
    """The replacements, by full name. A module that is not imported yet has none, so a load need not import it.

    Every key calls this, and there are over 15,000 attributes to look at. So the loops are left to `itertools`.
    """
    module_count = len(sys.modules)
    modules = _scan.modules if module_count == _scan.module_count else _compilers_modules()
    if modules != _scan.modules or _differ(chain.from_iterable(_scan.views), _scan.values):
        seen = dict(_look_at(modules))
        changed = (each.values for name, each in seen.items() if each is not _scan.seen.get(name))
        candidates = list(_foreign_among([*_scan.foreign, *chain.from_iterable(changed)]))
        tables = {name: each.table for name, each in seen.items()}
        values = list(chain.from_iterable(each.values for each in seen.values()))
        _scan.found = _by_name(tables, set(map(id, candidates))) | dict(_swapped_loops(tables["NumPy's ufuncs"]))
        _scan.foreign = list({id(each): each for each in candidates}.values())
        _scan.modules, _scan.seen, _scan.values = modules, seen, values
        _scan.views = [table.values() for table in tables.values()]
    _scan.module_count = module_count
    return _scan.found


def _differ(now: Iterable[object], before: list[object]) -> bool:
    """Lists compare by identity first, so `==` runs only on a replaced value. A function equals no other function."""
    try:
        return list(now) != before
    except Exception as error:  # such as from an array
        faults.expected(error)
        return True


def _compilers_modules() -> dict[str, ModuleType]:
    named = (each for each in list(sys.modules.items()) if each[0].startswith(_PACKAGES))
    return {name: module for name, module in named if module is not None and not name.startswith(_NO_PART_OF_A_COMPILE)}


def _look_at(modules: dict[str, ModuleType]) -> Iterator[tuple[str, _Seen]]:
    """A compile changes only a few tables. For any other, this gives the same `_Seen` as before."""

    def look(name: str, table: _Table, *, is_module: bool = False) -> _Seen:
        if (known := _scan.seen.get(name)) and known.table is table and not _differ(table.values(), known.values):
            return known
        values = list(table.values())
        classes = compress(values, map(issubclass, map(type, values), repeat(type))) if is_module else ()
        own = {f"{name}.{cls.__name__}": members for cls in classes if (members := vars(cls)).get("__module__") == name}
        return _Seen(table, values, own)

    for name, module in modules.items():
        yield name, (attributes := look(name, origins.namespace(module), is_module=True))
        for cls, members in attributes.inner.items():
            yield cls, look(cls, members)
    # The code for each loop of NumPy's ufuncs, which Numba makes at its first compile.
    by_ufunc = getattr(sys.modules.get("numba.np.ufunc_db"), "_ufunc_db", None) or {}
    yield "NumPy's ufuncs", look("NumPy's ufuncs", by_ufunc)
    for ufunc, loops in by_ufunc.items():
        yield (name := f"the loops of {getattr(ufunc, '__name__', ufunc)}"), look(name, loops)


def _swapped_loops(by_ufunc: _Table) -> Iterator[tuple[str, object]]:
    """The loops to which the program has given other code of Numba's own."""
    for ufunc, name, original in _original_loops() if by_ufunc else ():
        now = by_ufunc.get(ufunc, {}).get(name)
        if type(now) is FunctionType and _code_and_cells(now) != original and origins.is_toolchain(now):
            yield f"the loops of {ufunc.__name__}.{name}", now


@functools.cache
def _original_loops() -> list[tuple[Any, str, object]]:
    sys.modules["numba.np.ufunc_db"]._fill_ufunc_db(by_ufunc := dict[Any, _Table]())
    loops = ((ufunc, name, each) for ufunc, table in by_ufunc.items() for name, each in table.items())
    return [(ufunc, name, _code_and_cells(each)) for ufunc, name, each in loops if type(each) is FunctionType]


def _code_and_cells(value: object) -> object:
    """Equal for the closures that a factory makes from the same arguments."""
    if type(value) is not FunctionType:
        return value
    return value.__code__, [_code_and_cells(cell.cell_contents) for cell in value.__closure__ or ()]


def _foreign_among(values: list[object]) -> Iterator[object]:
    kinds = list(map(type, values))
    plain = list(compress(values, map(is_, kinds, repeat(FunctionType))))
    holders = {
        kind
        for kind in set(kinds)
        if kind in _CODE_IN or issubclass(kind, type | Dispatcher) or _is_foreign_callable(kind)
    }
    others = list(compress(values, map(holders.__contains__, kinds)))
    homes = [*map(dict.get, map(attrgetter("__globals__"), plain), repeat("__name__")), *map(_module_of, others)]
    for number in compress(count(), map(eq, homes, repeat(patches.__name__))):
        homes[number] = _module_of(_beneath_hooks(plain[number])) if number < len(plain) else None
    return compress(plain + others, map(set(filter(_is_foreign_module, set(homes))).__contains__, homes))


def _is_foreign_callable(kind: type) -> bool:
    """Whether its instances can stand in for a function, as a mock does. Calling a type only makes a signature."""
    is_foreign = _is_foreign_module(origins.claimed_module(kind)) and not issubclass(kind, types.Type)
    return is_foreign and any("__call__" in vars(base) for base in kind.__mro__)


def _beneath_hooks(value: object) -> object:
    """The program may have replaced a function before jitwarm hooked it."""
    while type(value) is FunctionType and value.__globals__ is vars(patches) and "__wrapped__" in vars(value):
        value = vars(value)["__wrapped__"]
    return value


def _is_foreign_module(name: object) -> bool:
    return name == "unittest.mock" or (name in sys.modules and not origins.is_toolchain_module(name))


def _module_of(value: Any) -> object:
    """The name of the module that defines `value`. Generated code has none, or claims the module that generated it."""
    if (kind := type(value)) is FunctionType:
        return value.__globals__.get("__name__")
    if issubclass(kind, type):
        return origins.claimed_module(value)
    if kind in _CODE_IN or issubclass(kind, Dispatcher):
        return _module_of(getattr(value, _CODE_IN.get(kind, "py_func")))
    return origins.claimed_module(kind) if _is_foreign_callable(kind) else None


def _by_name(tables: dict[str, _Table], ids: set[int]) -> dict[str, object]:
    found = {
        f"{owner}.{name}": _beneath_hooks(value)
        for owner, table in tables.items()
        if ids and not ids.isdisjoint(map(id, table.values()))
        for name, value in list(table.items())
        if id(value) in ids and name not in _imported_by(owner)
    }
    return dict(sorted(found.items(), key=lambda item: item[0]))


@functools.cache
def _imported_by(owner: str) -> set[str]:
    """The names that a module takes from other packages, such as colorama. Those never were Numba's functions."""
    loader = getattr(sys.modules.get(owner), "__loader__", None)
    code = loader.get_code(owner) if loader and hasattr(loader, "get_code") else None
    names, source = set(), ""
    for before, step in pairwise(dis.get_instructions(code) if code else ()):
        source = step.argval if step.opname == "IMPORT_NAME" else source
        if before.opname == "IMPORT_FROM" and not f"{source}.".startswith(_PACKAGES) and source in sys.modules:
            names.add(step.argval)
    return names
