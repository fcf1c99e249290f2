"""What each name in stored code stands for in this process. `references` writes those names during a compile."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
from numba.core import codegen
from numba.core.registry import cpu_target
from numba.core.typing.typeof import typeof
from numba.experimental.jitclass import boxing
from numba.np.ufunc import parallel

from jitwarm.core.errors import Unloadable
from jitwarm.core.request import Reference
from jitwarm.core.state import Part, process

if TYPE_CHECKING:
    from jitwarm.core.protocols import CompileResult

# Numba's own cache refuses code that has a symbol like this, as it must: no other process could link the code.
PREFIX = "numba.dynamic.globals.jitwarm."
RECURSION = codegen.RuntimeLinker.PREFIX


class _Bound(Part):
    def __init__(self) -> None:
        self.by_name: dict[str, Reference] = {}
        self.cells: dict[str, ctypes.c_void_p] = {}  # through which recursive calls find their targets


bound = process.add(_Bound())


def conflicts(present: Reference, wanted: Reference) -> bool:
    """Whether two references under one name stand for different objects, as when a factory makes a class twice."""
    if wanted.kind in ("overload", "threads", "unread", "passed on") or present.kind == "unread":
        return False
    if wanted.kind == "block":
        return present.subject.function is not wanted.subject.function
    return present.subject is not wanted.subject


def bind(name: str, reference: Reference) -> None:
    """Bind a symbol to its address in this process, before the code that uses the symbol is linked."""
    if name in bound.by_name:
        return
    if reference.kind == "overload":
        engine = cpu_target.target_context.codegen()._engine
        if not engine.is_symbol_defined(name):
            bound.cells[name] = ctypes.c_void_p()
            llvm.add_symbol(name, ctypes.addressof(bound.cells[name]))
            engine._defined_symbols.add(name)
    elif reference.kind != "object":  # only pickles hold "object" references, and they call `bound_object`
        if not (address := ADDRESS_OF[reference.kind](reference.subject)):
            raise Unloadable("a C function that it calls has a null address here")  # LLVM would end the process
        llvm.add_symbol(name, address)
    bound.by_name[name] = reference


def _thread_function(name: str) -> int:
    parallel._launch_threads()
    return int(llvm.address_of_symbol(name))


ADDRESS_OF: dict[str, Callable[[Any], int]] = {
    "identity": id,
    "unread": id,  # an inner function, whose address nothing looks at
    "passed on": id,  # unread in this code, but other code may have the same symbol and read it
    "threads": _thread_function,
    "box": lambda class_type: id(boxing._specialize_box(class_type.instance_type)),
    "callback": lambda cfunc: cfunc.address,
    "array data": lambda array: array.ctypes.data,
    "function pointer": lambda function: typeof(function).get_pointer(function),
    "wrapper address": lambda wrapper: wrapper.__wrapper_address__(),
    "address": lambda address: address.value,
    "block": lambda block: id(block.entry_point()),
}


def complete(name: str, result: CompileResult) -> None:
    """Point a recursive call at its target, once the target is loaded too."""
    if name in bound.cells and not bound.cells[name].value:
        bound.cells[name].value = result.library.get_pointer_to_function(result.fndesc.mangled_name)


def bound_object(name: str) -> object:
    """Called by pickles in machine code."""
    return bound.by_name[name].subject
