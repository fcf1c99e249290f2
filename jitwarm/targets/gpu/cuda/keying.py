"""What the key of a numba-cuda compile covers: the facts known beforehand, and the hooks that note the rest."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from numba.cuda import launchconfig, models
from numba.cuda.codegen import CUDACodeLibrary, ExternalCodeLibrary
from numba.cuda.compiler import ExternFunction
from numba.cuda.core import bytecode
from numba.cuda.core.base import BaseContext
from numba.cuda.core.compiler import CompilerBase
from numba.cuda.core.options import FastMathOptions
from numba.cuda.core.targetconfig import ConfigStack
from numba.cuda.descriptor import cuda_target
from numba.cuda.dispatcher import CUDADispatcher, _Kernel
from numba.cuda.typing.context import BaseContext as TypingContext

from jitwarm.cache import observing
from jitwarm.core import origins
from jitwarm.core.compiling import thread
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Original, Patches
from jitwarm.core.state import Part, process
from jitwarm.targets.gpu.cuda import compiling
from jitwarm.targets.gpu.cuda.compiler import COMPILER, is_own_file
from jitwarm.targets.gpu.cuda.requests import DeviceRequest
from jitwarm.targets.gpu.keying import Keying
from jitwarm.targets.gpu.links import Link, LinkedFile

if TYPE_CHECKING:
    from types import FunctionType

    from llvmlite.ir import IRBuilder
    from numba.cuda import types
    from numba.cuda.compiler import CUDACompileResult
    from numba.cuda.core.funcdesc import ExternalFunctionDescriptor
    from numba.cuda.flags import Flags
    from numba.cuda.typing.templates import Signature

    from jitwarm.core.request import Types

_LAUNCH_READERS = (launchconfig, launchconfig.current_launch_config, launchconfig.ensure_current_launch_config)


class _Symbols(Part):
    renumbered = False  # whether this process has given numba-cuda's counters a random start

    def after_fork(self) -> None:
        self.renumbered = False


_symbols = process.add(_Symbols())


# Known beforehand


class CudaKeying(Keying):
    def hook(self, patches: Patches) -> None:
        patches.wrap(CUDADispatcher, "get_overload", _get_overload)
        patches.wrap(CUDACodeLibrary, "add_linking_library", _link)
        patches.wrap(BaseContext, "compile_subroutine", _subroutine)
        patches.wrap(CompilerBase, "__init__", _renumber_symbols)
        observing.hook_questions(patches, TypingContext, BaseContext)
        super().hook(patches)  # last, since it affects CPU keys too and cannot be undone
        origins.lazy_modules.update(f"numba.cuda.{name}" for name in ("fp16", "bf16", "fp8"))

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        super().fingerprint(reader, node)
        # A kernel's own signatures are left out, so that it shares its entries with the copies that `forall` makes.
        functions = [result for result in node.subject.overloads.values() if not isinstance(result, _Kernel)]
        if functions and not node.subject._can_compile:
            signatures = [(each.signature.return_type, each.signature.args) for each in functions]
            reader.fact(node, "signatures", signatures, False)

    def options_to_key(self, options: dict[str, object]) -> dict[str, object]:
        return {name: value for name, value in options.items() if name != "extensions"}

    def files_to_key(self, files: Iterable[Link]) -> Iterable[Link]:
        return [link for link in files if not is_own_file(link)]  # numba-cuda appends its own sources to `link`

    def text(self, reader: Fingerprinter, value: object, node: Node, at_compile_time: bool) -> str | None:
        if isinstance(value, ExternFunction):
            declaration, library = _declared(value)
            COMPILER.linker.add_to_key(node, files := _files_of(library))
            teardowns = [getattr(link, "teardown_callback", None) for link in files]
            order = [teardowns.index(callback) for callback in library._teardown_functions]
            form = value.name, value.sig.return_type, value.sig.args, type(declaration.call_conv)
            return f"declared {reader.text((*form, library.use_cooperative, order), node, False)}"
        if any(value is each for each in _LAUNCH_READERS):
            raise Unstorable("it reads the launch configuration")
        return super().text(reader, value, node, at_compile_time)


KEYING = CudaKeying(COMPILER, cuda_target, models.cuda_data_manager)


def _declared(function: ExternFunction) -> tuple[ExternalFunctionDescriptor, ExternalCodeLibrary]:
    """The descriptor and the library that `declare_device` made."""
    [(_, lowering)] = cuda_target.target_context._defns[function].versions
    return lowering.__defaults__[0], lowering.libs[0]


def _files_of(library: ExternalCodeLibrary) -> list[Link]:
    """The library keeps its files in a set. Those with a set-up callback are put back in the order that was given."""

    def place(link: Link) -> tuple[object, ...]:
        callback, file = getattr(link, "setup_callback", None), LinkedFile(link, COMPILER.linker)
        return library._setup_functions.index(callback) if callback else -1, file.name, file.digest

    return sorted(library._linking_files, key=place)


# Noted during the compile


def _get_overload(original: Original, dispatcher: CUDADispatcher, signature: Signature | Types) -> object:
    found = original(dispatcher, signature)
    compiling.note_use(dispatcher, tuple(getattr(signature, "args", signature)))
    return found


def _link(original: Original, self: CUDACodeLibrary, library: CUDACodeLibrary) -> object:
    """An intrinsic's typing runs once for each process, so the helpers that it chose show only when they are linked."""
    provenance = getattr(library, "jitwarm_provenance", None)
    if provenance is not None and (taken := thread.notes) is not None:
        if isinstance(request := provenance.request(), DeviceRequest):
            compiling.note_callee(request, provenance)
        else:
            taken.absorb(provenance.notes)
    return original(self, library)


def _subroutine(
    original: Original,
    context: BaseContext,
    builder: IRBuilder,
    impl: FunctionType,
    sig: Signature,
    locals: dict[str, types.Type] | None = None,
    flags: Flags | None = None,
    caching: bool = True,
) -> CUDACompileResult:
    def compile_with(function: FunctionType, fastmath: tuple[str, ...] | None) -> CUDACompileResult:
        if fastmath is None:
            return original(context, builder, function, sig, locals, flags, caching)
        chosen = (flags or ConfigStack().top()).copy()
        chosen.fastmath = FastMathOptions(set(fastmath))
        return original(context.subtarget(fastmath=chosen.fastmath), builder, function, sig, locals, chosen, caching)

    if thread.notes is None:
        return compile_with(impl, None)
    return observing.note_routine(compile_with, context, impl, sig, caching, "cuda")


def _renumber_symbols(original: Original, *args: object, **kwargs: object) -> None:
    """Symbols hold counters that start at 1 in every process, so stored functions from two processes would collide."""
    if not _symbols.renumbered:
        from numba.cuda import cudaimpl

        _symbols.renumbered = True
        cudaimpl._unique_smem_id = start = int.from_bytes(os.urandom(8), "big") | 1 << 63
        bytecode.FunctionIdentity._unique_ids = itertools.count(start)
    original(*args, **kwargs)
