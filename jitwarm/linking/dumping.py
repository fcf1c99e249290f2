"""Numba's `CompileResult` to bytes. `results` does the reverse."""

from __future__ import annotations

import copy
import zlib
from types import FunctionType
from typing import TYPE_CHECKING

from numba.core import types
from numba.core.dispatcher import Dispatcher, LiftedLoop
from numba.core.environment import lookup_environment
from numba.core.typed_passes import _reload_parfors

from jitwarm.core import origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.protocols import CompileResult
from jitwarm.core.request import Packer, Reference, Request
from jitwarm.fingerprint import live_reads, volatile
from jitwarm.linking import environments, library, loops, unread
from jitwarm.linking.pickling import Live
from jitwarm.linking.references import is_inner
from jitwarm.linking.results import Parts

if TYPE_CHECKING:
    from numba.core.funcdesc import FunctionDescriptor

# References of these kinds are in pickles or in other functions' code, so the function's symbols do not show them.
_UNSEEN_KINDS = "object", "overload", "box"


def dump(request: Request, result: CompileResult, packer: Packer) -> dict[str, bytes]:
    symbols = library.Symbols(result.library)
    # Optimisation drops many references to functions that were only passed along.
    packer.references = {
        name: _portable(_weakened_if_only_passed_on(result, name, reference), packer)
        for name, reference in packer.references.items()
        if reference.kind in _UNSEEN_KINDS or name in symbols.needed
    }
    has_blocks = any(each.kind == "block" for each in packer.references.values())
    packer.starts_threads, packer.exclusive = symbols.threads, symbols.has_state or result.objectmode or has_blocks
    blobs = library.dump(result.library, symbols)
    volatile.refuse_addresses(packer.graph, result.library, zlib.decompress(blobs["object"]))
    return blobs | {"result": packer.dumps(parts_of(request.function, result, symbols))}


def parts_of(function: FunctionType, result: CompileResult, symbols: library.Symbols) -> Parts:
    if any(step is not _reload_parfors for step in result.reload_init or ()):
        raise Unstorable("its pipeline has steps of its own in `reload_init`; take them when the module is imported")
    held = [lookup_environment(name) for name in symbols.defined if name.startswith(environments.PREFIX)]
    returned = result.signature.return_type
    own_generator = isinstance(returned, types.Generator) and returned.gen_func is function and not result.objectmode
    return Parts(
        _bare(result.fndesc),
        (returned, *result.signature.args),
        {each.env_name: list(map(portable_value, each.consts)) for each in (result.environment, *held) if each},
        result.objectmode,
        result.entry_point is not None,
        bool(result.reload_init),
        _bare(result.target_context.get_generator_desc(returned)) if own_generator else None,
    )


def _weakened_if_only_passed_on(result: CompileResult, name: str, reference: Reference) -> Reference:
    """Code that only passes a jitted function along also works for an identical function, as from a factory."""
    subject = reference.subject
    if reference.kind not in ("identity", "passed on"):
        return reference
    is_jitted = isinstance(subject, Dispatcher) and not is_inner(subject)
    is_ignored = is_jitted and unread.is_only_passed_on(result.library._final_module, name)
    return Reference("passed on" if is_ignored else "identity", subject)


def _portable(reference: Reference, packer: Packer) -> Reference:
    subject = reference.subject
    if packer.reaches(subject) or reference.kind not in Reference.WEAK_KINDS - {"overload"}:
        return reference
    if reference.kind == "identity" and (subject is None or is_inner(subject)):
        return Reference("unread", None)
    if origins.is_numbas_object(subject):  # the packer may find it by name
        return reference
    raise Unstorable(f"extension code holds a {type(subject).__name__} by its address; keep that in a global")


def portable_value(value: object) -> object:
    """What object mode holds, in a form that unpickles as the program's own object wherever that matters."""
    if isinstance(value, LiftedLoop):
        return loops.Portable(value, portable_value)
    return value if live_reads.is_constant(value) else Live(value)


def _bare(descriptor: FunctionDescriptor) -> FunctionDescriptor:
    bare = copy.copy(descriptor)
    bare.typemap = bare.calltypes = bare.global_dict = None
    bare.doc = ""
    return bare
