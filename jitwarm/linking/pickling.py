"""Pickles in which users' classes and functions keep their identity.

Pickle would copy a class of `__main__`, or a jitted function, and the copy would be a stranger to the program. Here
each such object is replaced by a handle, which the loading process turns into its own object.
"""

from __future__ import annotations

import inspect
import io
import pickle
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

from numba.core import types
from numba.core.registry import cpu_target
from numba.core.serialize import NumbaPickler
from numba.core.types.abstract import _type_reconstructor

from jitwarm.core import faults, origins, registry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.request import Reference, Request, Types
from jitwarm.fingerprint.keys import ADDRESS
from jitwarm.signature.names import import_object, importable_name

Reduction = tuple[Any, ...]


def stable_name(thing: Any) -> str | None:
    """A name that finds `thing` in any process that can load its callers."""
    name = importable_name(thing)
    return None if name is None or name.startswith("__main__:") else name


class IdentityPickler(NumbaPickler):  # type: ignore[misc]
    """`handle` reduces an object that has an identity. `find` gives the object whose `id` is in a type's name."""

    def __init__(self, file: io.BytesIO, handle: Callable[[Any], Reduction | None], find: Callable[[int], Any]) -> None:
        super().__init__(file, protocol=4)
        self._handle, self._find = handle, find

    def reducer_override(self, thing: Any) -> Any:
        if _has_identity(thing) and (reduction := self._handle(thing)):
            return reduction
        if isinstance(thing, types.Dispatcher):
            return type(thing), (thing.dispatcher,)
        if _holds_its_iterator(thing):
            return type(thing), (thing.parent,)
        if isinstance(thing, types.Type) and ADDRESS.search(thing.name):
            _, (*construction, state) = thing.__reduce__()
            owners = [self._owner(text) for text in ADDRESS.findall(thing.name)]
            return _renamed_type, (*construction, {**state, "name": ADDRESS.split(thing.name)}, owners)
        if isinstance(thing, MethodType) and isinstance(thing.__self__, type):
            return getattr, (thing.__self__, thing.__name__)
        return super().reducer_override(thing)

    def _owner(self, text: str) -> Any:
        for base in (10, 16) if text.isdecimal() else (16,):
            if (owner := self._find(int(text, base))) is not None:
                return owner
        raise Unstorable("the name of one of its types holds an address")


def _holds_its_iterator(thing: Any) -> bool:
    """The type of `d.keys()` and that of its iterator hold each other, which Numba cannot unpickle."""
    return isinstance(thing, types.SimpleIterableType) and getattr(thing.iterator_type, "iterable", None) is thing


def _has_identity(thing: Any) -> bool:
    if isinstance(thing, type | FunctionType | ModuleType):
        return not origins.is_toolchain(thing) or "<" in getattr(thing, "__qualname__", "")
    if isinstance(thing, types.Type):
        return isinstance(thing, types.ClassType | types.DeferredType | types.BaseFunction)
    return type(thing).__module__.startswith("numba") and registry.backend_for(thing) is not None


def _renamed_type(constructor: Any, args: Any, state: dict[str, Any], owners: list[Any]) -> Any:
    addresses = [str(id(owner)) if isinstance(owner, types.DeferredType) else f"{id(owner):x}" for owner in owners]
    name = "".join(part + address for part, address in zip(state["name"], [*addresses, ""], strict=True))
    return _type_reconstructor(constructor, args, {**state, "name": name})


def dumps(value: Any, handle: Callable[[Any], Reduction | None], find: Callable[[int], Any]) -> bytes:
    file = io.BytesIO()
    IdentityPickler(file, handle, find).dump(value)
    return file.getvalue()


class EntryPacker:
    """Pickles for one entry. A handle is a position in the entry's graph, which equal keys make equal."""

    def __init__(self, graph: Graph, request: Request) -> None:
        self.graph = graph
        self.references: dict[str, Reference] = {}
        self.starts_threads = False
        self._args = request.args

    def reaches(self, thing: Any) -> bool:
        return id(thing) in self.graph.position

    def find(self, address: int) -> Any:
        if address in self.graph.position:
            return self.graph.nodes[self.graph.position[address]].subject
        return next((node.function for node in self.graph.nodes if id(node.function) == address), None)

    def dumps(self, value: Any) -> bytes:
        file = io.BytesIO()
        pickler = _EntryPickler(file, self._handle, self.find)
        pickler.args = {id(arg): number for number, arg in enumerate(self._args)}
        try:
            pickler.dump(value)
        except Unstorable:
            raise
        except Exception as error:
            faults.expected(error)
            raise Unstorable(f"a part of it cannot be pickled ({error})") from None
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        return _EntryUnpickler(data, self.graph, self._args).load()

    def _handle(self, thing: Any) -> Reduction | None:
        if self.reaches(thing):
            return _subject_at, (self.graph.position[id(thing)],)
        if isinstance(thing, types.BaseFunction):
            return _function_type, (thing.typing_key,)
        for number, node in enumerate(self.graph.nodes):
            if node.function is thing:
                return _function_at, (number,)
        if name := stable_name(thing):
            return import_object, (name,)
        if origins.is_toolchain(thing) and isinstance(thing, FunctionType | ModuleType):
            return None
        raise Unstorable(f"it holds {origins.label(thing)}, which another process could not find")


class _EntryPickler(IdentityPickler):
    args: dict[int, int]

    def persistent_id(self, thing: Any) -> int | None:
        return self.args.get(id(thing))


class _EntryUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, graph: Graph, args: Types) -> None:
        super().__init__(io.BytesIO(data))
        self._nodes, self._args = graph.nodes, args

    def persistent_load(self, number: int) -> Any:
        return self._args[number]

    def find_class(self, module: str, name: str) -> Any:
        if module == __name__ and name == "_subject_at":
            return lambda number: self._nodes[number].subject
        if module == __name__ and name == "_function_at":
            return lambda number: self._nodes[number].function
        return super().find_class(module, name)


def _subject_at(number: int) -> Any:
    raise pickle.UnpicklingError("only the entry's own graph can resolve this")


def _function_at(number: int) -> Any:
    raise pickle.UnpicklingError("only the entry's own graph can resolve this")


def _function_type(function: Any) -> Any:
    cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


def without_defaults(request: Request) -> Types:
    """Replace omitted arguments with None: a default such as NaN does not equal its own copy."""
    defaults = _defaults(request.function) if any(isinstance(arg, types.Omitted) for arg in request.args) else {}
    return tuple(
        None
        if isinstance(arg, types.Omitted) and number in defaults and arg == types.Omitted(defaults[number])
        else arg
        for number, arg in enumerate(request.args)
    )


def with_defaults(request: Request) -> None:
    if None in request.args:
        defaults = _defaults(request.function)
        request.args = tuple(types.Omitted(defaults[n]) if arg is None else arg for n, arg in enumerate(request.args))


def _defaults(function: FunctionType) -> dict[int, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {number: p.default for number, p in enumerate(parameters) if p.default is not p.empty}


_plain: dict[int, bytes | None] = {}


def plain_pickle(numba_type: Any) -> bytes | None:
    """The pickle of a type that names no object of the user's."""
    if not isinstance(numba_type, types.Type):  # the index of a `static_getitem`
        return _pickle_if_plain(numba_type)
    if numba_type._code not in _plain:
        _plain[numba_type._code] = _pickle_if_plain(numba_type)
    return _plain[numba_type._code]


def _pickle_if_plain(value: Any) -> bytes | None:
    def refuse(thing: Any) -> None:
        raise Unstorable

    try:
        return dumps(value, refuse, lambda address: None)
    except Exception as error:
        faults.expected(error)
        return None
