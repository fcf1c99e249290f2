"""`objmode` blocks. Numba compiles each separately, and the code around a block holds a pickle to compile it again.

While the store is on, that code holds a symbol for the block's entry point, and the entry holds the block's own code.
"""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING

from numba.core import pythonapi

from jitwarm.core.compiling import thread
from jitwarm.core.errors import Unstorable
from jitwarm.core.patches import Original, Patches
from jitwarm.core.request import Reference, Types
from jitwarm.linking import dumping, library, references, results

if TYPE_CHECKING:
    from llvmlite import ir
    from numba.core import types

    from jitwarm.core.protocols import CompileResult


class Block:
    def __init__(self, function: FunctionType, blobs: dict[str, bytes], parts: results.Parts) -> None:
        self.function = function  # the function that the block was lifted out of
        self.result: CompileResult | None = None
        self._blobs, self._parts = blobs, parts

    def entry_point(self) -> object:
        self.result = self.result or results.link(self.function, self._blobs, self._parts)
        return self.result.entry_point

    def __reduce__(self) -> tuple[object, ...]:
        return Block, (self.function, self._blobs, self._parts)


def hook(patches: Patches) -> None:
    patches.wrap(pythonapi.ObjModeUtils, "load_dispatcher", _load_dispatcher)


def _load_dispatcher(
    original: Original, utilities: pythonapi.ObjModeUtils, function_type: types.ObjModeDispatcher, argument_types: Types
) -> ir.Value:
    if thread.notes is None:
        return original(utilities, function_type, argument_types)
    dispatcher = function_type.dispatcher
    entry_point = dispatcher.compile(tuple(argument_types))
    result = next(each for each in dispatcher.overloads.values() if each.entry_point is entry_point)
    symbols = library.Symbols(result.library)
    try:
        blobs = library.dump(result.library, symbols, for_callers=False)
        block = Block(dispatcher.py_func, blobs, dumping.parts_of(dispatcher.py_func, result, symbols))
    except Unstorable as error:
        thread.notes.unstorable = str(error)
        return original(utilities, function_type, argument_types)
    block.result = result
    builder = utilities.pyapi.builder
    return builder.bitcast(references.symbol(builder, Reference("block", block)), utilities.pyapi.pyobj)
