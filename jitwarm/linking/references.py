"""Objects and addresses in machine code, by names that each process binds for itself.

Numba writes the address of a jitted function or of a jitclass's box into the code as a number, and a class as a pickle.
While the store is on, Numba writes a name instead, and the entry lists what each name stands for.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import bytecode, callconv, generators, pythonapi, serialize, types
from numba.core.base import BaseContext
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.typing.typeof import typeof
from numba.experimental.jitclass import boxing

from jitwarm.core import addresses, notes, origins
from jitwarm.core.compiling import nodes_in_sight, open_requests, thread
from jitwarm.core.errors import Unstorable
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.core.request import Reference, Request
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import instances
from jitwarm.fingerprint.dependencies import Importable, note
from jitwarm.linking import pickling, places
from jitwarm.linking.bindings import ADDRESS_OF, PREFIX, RECURSION, bind, bound, bound_object

if TYPE_CHECKING:
    from numba.core.funcdesc import FunctionDescriptor
    from numba.core.ir import FunctionIR
    from numba.core.lowering import BaseLower
    from numba.core.postproc import YieldPoint
    from numba.core.typing.templates import Signature

_MARKER = PREFIX + "pickle"
_THREAD_FUNCTIONS = (
    "get_num_threads",
    "set_num_threads",
    "get_thread_id",
    "get_parallel_chunksize",
    "set_parallel_chunksize",
)
_FARTHEST_OBJECT = 4  # steps from a variable
_UID = re.compile(r"B\d+v(\d+)")


class _Naming(Part):
    def __init__(self) -> None:
        self.names: dict[tuple[str, int], str] = {}  # by a reference's kind and the id of its subject
        self.constant: object = None  # the value that is being lowered
        self.numbering_apart = False

    def after_fork(self) -> None:
        if self.numbering_apart:
            _number_apart()


naming = process.add(_Naming())


def hook(patches: Patches) -> None:
    _number_apart()
    patches.wrap(BaseContext, "add_dynamic_addr", _address)
    patches.wrap(BaseContext, "get_constant_generic", _constant)
    patches.wrap(BaseContext, "make_constant_array", _constant)
    patches.wrap(types, "maybe_literal", _literal)
    patches.wrap(BaseContext, "call_unresolved", _recursive_call)
    patches.wrap(pythonapi.PythonAPI, "serialize_object", _pickle)
    patches.wrap(pythonapi.PythonAPI, "serialize_uncached", _pickle)
    patches.wrap(pythonapi.PythonAPI, "from_native_value", _boxed)
    patches.wrap(Dispatcher, "get_compile_result", _first_class)
    patches.wrap(callconv.CPUCallConv, "build_excinfo_struct", _exception)
    patches.wrap(generators.GeneratorDescriptor, "from_generator_fndesc", _generator)
    patches.wrap(generators.LowerYield, "__init__", _yield)
    patches.on_restore(_stop_numbering_apart)


def _number_apart() -> None:
    """Symbols hold a counter that starts at 1 in every process. Start it at random, so that no two symbols clash."""
    naming.numbering_apart = True
    bytecode.FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(8), "big") | 1 << 63)


def _stop_numbering_apart() -> None:
    naming.numbering_apart = False  # the counter runs on: going back could repeat a name


def unique_number() -> int:
    return int(next(bytecode.FunctionIdentity._unique_ids))


def _name(reference: Reference) -> str:
    key = reference.kind, id(reference.subject)
    if key not in naming.names or bound.by_name[naming.names[key]].subject is not reference.subject:
        naming.names[key] = f"{PREFIX}{unique_number():x}"
        bind(naming.names[key], reference)
    assert thread.notes is not None
    thread.notes.references[naming.names[key]] = reference
    return naming.names[key]


# Addresses


def symbol(builder: ir.IRBuilder, reference: Reference) -> ir.GlobalVariable:
    """A pointer that each process binds. Its type has no size, so that LLVM assumes nothing about what is there."""
    name, nothing = _name(reference), ir.ArrayType(ir.IntType(8), 0)
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, nothing, name)


def _is_observed(context: BaseContext) -> bool:
    return thread.notes is not None and context.codegen() is cpu_target.target_context.codegen()


def _constant(
    original: Original, context: BaseContext, builder: ir.IRBuilder | None, numba_type: types.Type, value: object
) -> ir.Value:
    if builder is None or not _is_observed(context):  # with no builder there is no module to hold a name
        return original(context, builder, numba_type, value)
    if type(value) is int and isinstance(numba_type, types.Integer) and (address := addresses.of_code(value)):
        return builder.ptrtoint(symbol(builder, Reference("address", address)), context.get_value_type(numba_type))
    with swapped(naming, "constant", value):
        return original(context, builder, numba_type, value)


def _literal(original: Original, value: object) -> types.Literal | None:
    """As a literal, an address would be folded into the code."""
    return None if type(value) is int and thread.notes is not None and addresses.of_code(value) else original(value)


def _address(original: Original, context: BaseContext, builder: ir.IRBuilder, address: int, info: str) -> ir.Value:
    if not address or not _is_observed(context) or (reference := _reference_at(address, info)) is None:
        return original(context, builder, address, info)
    return builder.bitcast(symbol(builder, reference), context.get_value_type(types.voidptr))


def _reference_at(address: int, info: str) -> Reference | None:
    """Two objects may share an address here and not in another process, so the constant being lowered decides."""
    if info == "box_class_instance":
        box = next(t for t, box in boxing._cache_specialized_box.items() if id(box) == address)
        return Reference("box", box.class_type)
    if info == "CPUDispatcher":
        return Reference("identity", ctypes.cast(address, ctypes.py_object).value)
    for name in _THREAD_FUNCTIONS:
        if llvm.address_of_symbol(name) == address:
            return Reference("threads", name)
    if (constant := naming.constant) is not None:
        kind = "identity" if id(constant) == address else _kind_of_address(constant)
        if ADDRESS_OF[kind](constant) == address:
            return Reference(kind, constant)
    for subject in (node.subject for node in nodes_in_sight()):
        if issubclass(type(subject), CFunc | Dispatcher) and id(subject) == address:
            return Reference("identity", subject)
        if type(subject) is CFunc and subject.address == address:
            return Reference("callback", subject)
    if known := addresses.of_code(address):
        return Reference("address", known)
    return next((Reference("identity", each) for each in _objects_near_the_caller() if id(each) == address), None)


def _objects_near_the_caller() -> Iterator[object]:
    """Extension code may hand Numba an object's `id()`. Yield that code's variables, and the objects that they hold."""
    frame: FrameType = sys._getframe()
    while frame.f_back and origins.is_toolchain_module(frame.f_globals.get("__name__")):
        frame = frame.f_back
    near = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
    yield from (node.subject for node in nodes_in_sight())
    for _ in range(_FARTHEST_OBJECT):
        yield from near
        near = list({id(inner): inner for each in near for inner in _held_by(each, frame.f_code.co_names)}.values())


def _held_by(holder: Any, names: tuple[str, ...]) -> Iterable[object]:
    if type(holder) in (tuple, list, dict):
        return holder.values() if type(holder) is dict else holder
    attributes = vars(holder) if issubclass(type(holder), ModuleType | type) else instances.attributes(holder)
    return [attributes[key] for name in names for key in (name, f"_{name}") if key in attributes]


def _kind_of_address(constant: object) -> str:
    if isinstance(constant, np.ndarray):
        return "array data"
    if isinstance(constant, CFunc):
        return "callback"
    if isinstance(constant, types.WrapperAddressProtocol):
        return "wrapper address"
    return "function pointer" if callable(constant) and hasattr(typeof(constant), "get_pointer") else "identity"


# Inner functions


def is_inner(thing: object) -> bool:
    """Numba makes a new jitted function of a lambda or nested function that compiled code passes to a call."""
    return isinstance(thing, Dispatcher) and thing.py_func.__qualname__.startswith("closure.<locals>.")


def _escapes(dispatcher: Dispatcher | None) -> None:
    """Note that an inner function is boxed or becomes a first-class value. Nothing else reads its address."""
    if thread.notes is not None and is_inner(dispatcher):
        _name(Reference("object", dispatcher))


def _boxed(
    original: Original, api: pythonapi.PythonAPI, numba_type: types.Type, *args: object, **kwargs: object
) -> ir.Value:
    if isinstance(numba_type, types.Dispatcher):
        _escapes(numba_type._wr())
    return original(api, numba_type, *args, **kwargs)


def _first_class(original: Original, dispatcher: Dispatcher, signature: Signature) -> object:
    _escapes(dispatcher)
    return original(dispatcher, signature)


# Recursion


def _recursive_call(
    original: Original,
    context: BaseContext,
    builder: ir.IRBuilder,
    name: str,
    signature: Signature,
    args: Sequence[ir.Value],
) -> ir.Value:
    if (taken := thread.notes) is not None:
        target = _recursion_target(int(found[1])) if (found := _UID.search(name)) else None
        if target is None:
            taken.unstorable = (
                "it calls itself through a signature that jitwarm cannot find; give it explicit signatures"
            )
        else:
            if (result := target.existing()) is not None:
                name = result.fndesc.mangled_name  # a loaded result's name has the type names of the building process
            taken.references[RECURSION + name] = Reference("overload", target.owner, target.args)
    return original(context, builder, name, signature, args)


def _recursion_target(uid: int) -> Request | None:
    attempts = open_requests()
    for frame in cpu_target.typing_context.callstack:
        if frame.func_id.unique_id == uid:
            same = (a.request for a in attempts if a.request.function is frame.func_id.func)
            return next((request for request in same if request.args == tuple(frame.args)), None)
    for use in (use for each in attempts for use in each.notes.walk()):
        if isinstance(use, notes.Use) and isinstance(owner := use.owner(), Dispatcher):
            result = owner.overloads.get(use.args)
            if result is not None and result.fndesc.uid == uid:
                return use.kind(owner, use.args)
    return None


def _generator(
    original: Original,
    func_ir: FunctionIR,
    fndesc: FunctionDescriptor,
    gentype: types.Generator,
    mangler: Callable[..., str],
) -> generators.GeneratorDescriptor:
    """Numba tells generators apart by the address of their function, which another process may reuse."""

    def unique_mangler(
        name: str, argtypes: Sequence[types.Type], *, abi_tags: Sequence[str] = (), uid: int | None = None
    ) -> str:
        return mangler(name, argtypes, abi_tags=abi_tags, uid=fndesc.uid)

    return original(func_ir, fndesc, gentype, unique_mangler)


def _yield(
    original: Original, self: generators.LowerYield, lower: BaseLower, yield_point: YieldPoint, live_vars: set[str]
) -> None:
    """Sort the live variables. Numba saves them in a set's order, so `--verify` would find two compiles different."""
    original(self, lower, yield_point, sorted(live_vars))


# Pickles


def _pickle(original: Original, api: pythonapi.PythonAPI, value: object) -> ir.Value:
    taken = thread.notes
    if taken is None or api.context.aot_mode:
        return original(api, value)

    def handle(thing: object) -> pickling.Reduction | None:
        if isinstance(thing, FunctionType | ModuleType) and id(thing) not in named:
            return None  # Numba's own pickle holds a copy of these too
        # Pickle would copy a class that goes by another name, as `Result = namedtuple("result", ...)` does.
        if (
            isinstance(thing, type)
            and not hasattr(thing, "class_type")
            and pickling.stable_name(thing) == origins.label(thing)
        ):
            if not origins.is_toolchain(thing):
                note(Importable(thing))
                _name(Reference("object", thing))  # Numba unpickles it once, so the code cannot serve a reloaded class
            return None
        if _MARKER not in api.module.globals:
            marker = ir.GlobalVariable(api.module, ir.IntType(8), _MARKER)
            marker.linkage, marker.initializer = "weak", ir.Constant(ir.IntType(8), 0)
        return bound_object, (_name(Reference("object", thing)),)

    def find(address: int) -> object:
        things = (thing for node in nodes_in_sight() for thing in (node.subject, node.function))
        named.add(address)
        return next((thing for thing in things if id(thing) == address), None)

    def dumps(thing: object) -> bytes:
        try:
            return pickling.dumps(thing, handle, find)
        except Unstorable as error:
            taken.unstorable = str(error)
            return serialize.dumps(thing)  # type: ignore[no-any-return]

    named: set[int] = set()
    with swapped(pythonapi, "serialize", SimpleNamespace(**{**vars(serialize), "dumps": dumps})):
        return original(api, value)


def _exception(original: Original, *args: object, **kwargs: object) -> tuple[object, object, object]:
    error, error_args, place = original(*args, **kwargs)
    if thread.notes is None:
        return error, error_args, place
    if error_args and all(type(each) is str for each in error_args):  # Numba's own checks put places into messages
        error_args = tuple(places.portable_text(each, nodes_in_sight()) for each in error_args)
    if place is not None:
        name, file, line = place
        place = places.portable_place(name, file, line, nodes_in_sight())
    return error, error_args, place
