"""Numba's `CompileResult` to bytes and back."""

from __future__ import annotations

import copy
import zlib
from typing import Any

import numpy as np
from numba.core import compiler, types
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target
from numba.core.typed_passes import _reload_parfors
from numba.core.typing import signature

from jitwarm.core.errors import Unloadable, Unstorable
from jitwarm.core.protocols import CompileResult
from jitwarm.core.request import Packer, Reference, Request
from jitwarm.linking import library
from jitwarm.linking.references import is_inner
from jitwarm.numba_api import compat


def dump(request: Request, result: CompileResult, packer: Packer) -> dict[str, bytes]:
    symbols = library.Symbols(result.library)
    packer.starts_threads = symbols.threads
    # Optimisation drops many a function that was only passed along.
    packer.references = {
        name: _portable(reference, packer)
        for name, reference in packer.references.items()
        if reference.kind in ("object", "overload", "box") or name in symbols.needed
    }
    if result.lifted:
        raise Unstorable("it has a block or a loop that Numba compiles apart, in object mode")
    if any(step is not _reload_parfors for step in result.reload_init or ()):
        raise Unstorable("its pipeline has steps of its own to take before it is loaded")
    blobs = library.dump(result.library, symbols)
    environments = [lookup_environment(name) for name in symbols.defined if name.startswith(library.ENVIRONMENT)]
    constants = {each.env_name: list(each.consts) for each in (result.environment, *environments) if each is not None}
    if not all(_is_constant(value) for values in constants.values() for value in values):
        raise Unstorable("it holds a Python object that a copy could not stand in for")
    generator = result.signature.return_type
    own_generator = isinstance(generator, types.Generator) and generator.gen_func is request.function
    blobs["result"] = packer.dumps(
        (
            _bare(result.fndesc),
            (result.signature.return_type, *result.signature.args),
            constants,
            result.objectmode,
            result.entry_point is not None,
            bool(result.reload_init),
            _bare(result.target_context.get_generator_desc(generator))
            if own_generator and not result.objectmode
            else None,
        )
    )
    if not request.is_numbas_own:
        blobs["types"] = zlib.compress(str(result.type_annotation).encode(errors="replace"), 1)
    return blobs


def _portable(reference: Reference, packer: Packer) -> Reference:
    own = reference.kind == "identity" and is_inner(reference.subject) and not packer.reaches(reference.subject)
    return Reference("unread", None) if own else reference


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, str | bytes | int | float | complex | type | np.dtype | types.Type)


def _bare(descriptor: Any) -> Any:
    bare = copy.copy(descriptor)
    bare.typemap = bare.calltypes = bare.global_dict = None
    bare.doc = ""
    return bare


class _Annotation:
    def __init__(self, packed: bytes | None) -> None:
        self._packed = packed

    def __str__(self) -> str:
        return zlib.decompress(self._packed).decode() if self._packed else ""


def load(request: Request, blobs: dict[str, bytes], packer: Packer) -> Any:
    descriptor, kinds, constants, objectmode, callable_, parallel, generator = packer.loads(blobs["result"])
    context = cpu_target.target_context
    code = library.load(blobs)
    compat.pass_on_reload_steps(code, [_reload_parfors] if parallel else [])
    known = lookup_environment(descriptor.env_name) if objectmode else None
    if known and (known.globals is not request.function.__globals__ or known.consts != constants[descriptor.env_name]):
        raise Unloadable("its code is in use by another function of the same name")
    for name, values in constants.items():
        environment = lookup_environment(name)
        if environment is None:
            environment = Environment._memo[name] = Environment(request.function.__globals__)
            environment.env_name, environment.consts[:] = name, values
        library.linked.environments.append(environment)
        if context.codegen()._engine.is_symbol_defined(name):
            context.codegen().set_env(name, environment)
    environment = lookup_environment(descriptor.env_name)
    entry_point = context.get_executable(code, descriptor, environment) if callable_ else None
    if generator is not None:
        context.insert_generator(kinds[0], generator, [code])
    return compiler.compile_result(
        typing_context=context.typing_context,
        target_context=context,
        library=code,
        environment=environment,
        entry_point=entry_point,
        fndesc=descriptor,
        type_annotation=_Annotation(blobs.get("types")),
        signature=signature(*kinds),
        objectmode=objectmode,
        lifted=(),
        reload_init=[_reload_parfors] if parallel else [],
    )
