"""Pickles in which users' classes and functions keep their identity.

Pickle would copy a class of `__main__`, or a jitted function, and the copy would not be the program's own object. Here
each such object is replaced by a handle, which the loading process turns into its own object.
"""

from __future__ import annotations

import importlib
import inspect
import io
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from numba.core import types
from numba.core.registry import cpu_target
from numba.core.serialize import NumbaPickler
from numba.core.types.abstract import _type_reconstructor

from jitwarm.core import addresses, faults, origins, redaction, registry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph
from jitwarm.core.notes import ByIdentity, Namespace
from jitwarm.core.request import Reference, Request, Types
from jitwarm.fingerprint.bytecode import nested_code, reads
from jitwarm.fingerprint.extensions import Registration, numbas_overload
from jitwarm.fingerprint.keys import ADDRESS
from jitwarm.fingerprint.values import CachedFunction
from jitwarm.fingerprint.walk import cell_contents, global_value
from jitwarm.signature.names import import_object, importable_name

Reduction = tuple[Any, ...]

_KEEP_IN_A_GLOBAL = "keep that in a global of a module, or pass it as an argument"
_LARGE_INTEGER = re.compile(rb"\x8a([\x05-\x07])(?=(.{5,7}))", re.DOTALL)  # LONG1, its length and its bytes
_STRING_LITERAL = re.compile(r"Literal\[str\]\(.*?\)", re.DOTALL)


def stable_name(thing: object) -> str | None:
    """A name that finds `thing` in any process that can load its callers."""
    name = importable_name(thing)
    return None if name is None or name.startswith("__main__:") else name


class IdentityPickler(NumbaPickler):  # type: ignore[misc]
    """`handle` reduces an object that has an identity. `find` gives the object whose `id` is in a type's name."""

    def __init__(
        self, file: io.BytesIO, handle: Callable[[object], Reduction | None], find: Callable[[int], object]
    ) -> None:
        super().__init__(file, protocol=4)
        self._handle, self._find = handle, find

    def reducer_override(self, thing: Any) -> object:
        if _has_identity(thing) and (reduction := self._handle(thing)):
            return reduction
        if isinstance(thing, types.Dispatcher):
            return type(thing), (thing.dispatcher,)
        if _holds_its_iterator(thing):
            return type(thing), (thing.parent,)
        if isinstance(thing, types.Type) and (reduction := self._type(thing)):
            return reduction
        if isinstance(thing, MethodType) and isinstance(thing.__self__, type):
            return getattr, (thing.__self__, thing.__name__)
        return super().reducer_override(thing)

    def _type(self, numba_type: types.Type) -> Reduction | None:
        from jitwarm.linking.places import Late

        holds_address = ADDRESS.search(_STRING_LITERAL.sub("", numba_type.name))
        if not holds_address and not isinstance(numba_type, types.Tuple):
            return None
        _, (*construction, state) = numba_type.__reduce__()
        if isinstance(numba_type, types.Tuple):
            # Numba knows a union by its name alone, so this tuple's `dtype` may hold classes from before a reload.
            state = {**state, "dtype": Late(types.UnionType, numba_type.types)}
        names = ADDRESS.split(numba_type.name) if holds_address else [numba_type.name]
        owners = [self._owner(text) for text in ADDRESS.findall(numba_type.name) if holds_address]
        return _renamed_type, (*construction, {**state, "name": names}, owners)

    def _owner(self, text: str) -> object:
        for base in (10, 16) if text.isdecimal() else (16,):
            if (owner := self._find(int(text, base))) is not None:
                return owner
        raise Unstorable("the name of one of its types holds an address; give the type a name without it")


def _holds_its_iterator(thing: object) -> bool:
    """The type of `d.keys()` and that of its iterator hold each other, which Numba cannot unpickle."""
    return isinstance(thing, types.SimpleIterableType) and getattr(thing.iterator_type, "iterable", None) is thing


def _has_identity(thing: object) -> bool:
    if isinstance(thing, type | FunctionType | ModuleType):
        return not origins.is_toolchain(thing) or "<" in getattr(thing, "__qualname__", "")
    if isinstance(thing, types.Type):
        return isinstance(thing, types.ClassType | types.DeferredType | types.BaseFunction)
    return origins.claimed_module(type(thing)).startswith("numba") and registry.backend_for(thing) is not None


def _renamed_type(
    constructor: Callable[..., types.Type], args: tuple[object, ...], state: dict[str, Any], owners: list[object]
) -> types.Type:
    ids = [str(id(owner)) if isinstance(owner, types.DeferredType) else f"{id(owner):x}" for owner in owners]
    name = "".join(part + address for part, address in zip(state["name"], [*ids, ""], strict=True))
    return _type_reconstructor(constructor, args, {**state, "name": name})


def dumps(value: object, handle: Callable[[object], Reduction | None], find: Callable[[int], object]) -> bytes:
    file = io.BytesIO()
    IdentityPickler(file, handle, find).dump(value)
    return _without_addresses(file.getvalue())


def _without_addresses(data: bytes) -> bytes:
    """The key leaves out the number that is a function's address, so no pickle may hold it."""
    if any(
        addresses.of_code(int.from_bytes(found[2][: found[1][0]], "little")) for found in _LARGE_INTEGER.finditer(data)
    ):
        raise Unstorable("it hands a function's address to Python as a constant; pass the address as an argument")
    return data


class Live:
    """A value of the program's that object mode must use itself, so an entry names it and holds no copy."""

    def __init__(self, value: object) -> None:
        self.value = value


class EntryPacker:
    """Pickles for one entry. The program's objects are named by their positions in the graph, which the key fixes."""

    def __init__(self, graph: Graph, request: Request, *, namespaces_by_name: bool = False) -> None:
        self.graph = graph
        self.references: dict[str, Reference] = {}
        self.starts_threads = self.exclusive = False
        self.args = request.args
        self.namespaces_by_name = namespaces_by_name

    def reaches(self, thing: object) -> bool:
        return thing is not None and id(thing) in self.graph.position

    def find(self, address: int) -> object:
        if address in self.graph.position:
            return self.graph.nodes[self.graph.position[address]].subject
        return next((node.function for node in self.graph.nodes if id(node.function) == address), None)

    def functions(self) -> Iterator[tuple[int, FunctionType]]:
        return ((number, node.function) for number, node in enumerate(self.graph.nodes) if node.function is not None)

    def variable_of(self, value: object) -> tuple[str, int, int | str] | None:
        """The cell or the global in which one of the graph's functions has `value`."""
        for number, function in self.functions():
            for position, cell in enumerate(function.__closure__ or ()):
                if cell_contents(cell) is value:
                    return "cell", number, position
            for name, *_ in reads(function.__code__).globals:
                if global_value(function.__globals__, name) is value:
                    return "global", number, name
        return None

    def dumps(self, value: object) -> bytes:
        file = io.BytesIO()
        try:
            _EntryPickler(file, self).dump(value)
        except Unstorable:
            raise
        except Exception as error:
            faults.expected(error)
            raise Unstorable(f"a part of it cannot be pickled ({error}); {_KEEP_IN_A_GLOBAL}") from None
        return _without_addresses(file.getvalue())

    def loads(self, data: bytes) -> Any:
        return _EntryUnpickler(data, self).load()


class _EntryPickler(IdentityPickler):
    def __init__(self, file: io.BytesIO, packer: EntryPacker) -> None:
        super().__init__(file, _by_name, packer.find)
        self._packer = packer
        self._args = {id(arg): number for number, arg in enumerate(packer.args)}

    def persistent_id(self, thing: Any) -> tuple[object, ...] | None:
        kind = type(thing)
        if id(thing) in self._args:
            return "argument", self._args[id(thing)]
        if kind is not tuple and self._packer.reaches(thing):
            return "subject", self._packer.graph.position[id(thing)]
        if kind is FunctionType:
            return next((("function", n) for n, function in self._packer.functions() if function is thing), None)
        if kind is Namespace:
            return self._namespace(thing.value, thing.code)
        if kind is Live:
            if place := self._packer.variable_of(thing.value):
                return place
            raise Unstorable(f"its object-mode code holds a {type(thing.value).__name__}; {_KEEP_IN_A_GLOBAL}")
        is_a_copy = kind is ByIdentity and not origins.is_toolchain(type(thing.value))
        is_a_copy = is_a_copy and not self._packer.reaches(thing.value)
        if (
            is_a_copy
            or kind in (addresses.Address, CachedFunction)
            or (kind is Registration and not thing.is_numbas_own)
        ):
            raise Unstorable(f"it holds an object that another process could not find; {_KEEP_IN_A_GLOBAL}")
        return None

    def reducer_override(self, thing: object) -> object:
        if type(thing) is Registration:
            return numbas_overload, (thing.template._overload_func,)
        return super().reducer_override(thing)

    def _namespace(self, names: dict[str, Any], code: object) -> tuple[object, ...]:
        sharing = {n: function.__code__ for n, function in self._packer.functions() if function.__globals__ is names}
        if sharing:
            return "globals", max(sharing, key=lambda n: any(each is code for each in nested_code(sharing[n])))
        module = sys.modules.get(names.get("__name__", ""))
        if self._packer.namespaces_by_name and module is not None and origins.namespace(module) is names:
            return "module's globals", origins.module_name(names["__name__"])
        raise Unstorable("it reads the globals of generated code")


def _by_name(thing: object) -> Reduction | None:
    """Reduce an object that has an identity and is not in the graph."""
    if isinstance(thing, types.BaseFunction):
        return _function_type, (thing.typing_key,)
    if name := stable_name(thing):
        return import_object, (name,)
    if origins.is_toolchain(thing) and isinstance(thing, FunctionType | ModuleType):
        return None
    if isinstance(thing, ModuleType) and sys.modules.get(name := origins.label(thing)) is thing:
        return importlib.import_module, (name,)
    raise Unstorable(f"it holds {origins.label(thing)}, which another process could not find; {_KEEP_IN_A_GLOBAL}")


class _EntryUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, packer: EntryPacker) -> None:
        super().__init__(io.BytesIO(data))
        self._nodes, self._args = packer.graph.nodes, packer.args

    def persistent_load(self, place: tuple[Any, ...]) -> object:
        match place:
            case "argument", number:
                return self._args[number]
            case "subject", number:
                return self._nodes[number].subject
            case "function", number:
                return self._nodes[number].function
            case "globals", number:
                return Namespace(self._nodes[number].function.__globals__, self._nodes[number].function.__code__)
            case "module's globals", name:
                return Namespace(vars(importlib.import_module(name)))
            case "cell", number, position:
                return self._nodes[number].function.__closure__[position].cell_contents
        _, number, name = place
        return global_value(self._nodes[number].function.__globals__, name)


def _function_type(function: object) -> types.Type:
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


def _defaults(function: FunctionType) -> dict[int, object]:
    parameters = inspect.signature(function).parameters.values()
    return {number: p.default for number, p in enumerate(parameters) if p.default is not p.empty}


_plain: dict[int, bytes | None] = {}


def plain_pickle(numba_type: object) -> bytes | None:
    """The pickle of a type. None if the type names an object of the user's, or has a literal that may be user data."""
    if not isinstance(numba_type, types.Type):  # the index of a `static_getitem`
        return _pickle_if_plain(numba_type)
    if numba_type._code not in _plain:
        _plain[numba_type._code] = None if _has_data(numba_type) else _pickle_if_plain(numba_type)
    return _plain[numba_type._code]


def _has_data(numba_type: types.Type) -> bool:
    """A string in Numba's own code, such as a part of a message, is no data."""
    if "Literal[str]" not in (name := numba_type.name) or redaction.of_message(name) == name:
        return False
    being_typed = filter(origins.is_toolchain, (frame.func_id.func for frame in cpu_target.typing_context.callstack))
    constants = (each for function in being_typed for code in nested_code(function.__code__) for each in code.co_consts)
    return not (isinstance(numba_type, types.StringLiteral) and numba_type.literal_value in constants)


def _pickle_if_plain(value: object) -> bytes | None:
    def refuse(thing: object) -> None:
        raise Unstorable

    try:
        return dumps(value, refuse, lambda address: None)
    except Exception as error:
        faults.expected(error)
        return None
