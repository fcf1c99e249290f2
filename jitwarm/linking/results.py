"""Numba's `CompileResult` to bytes and back."""

from __future__ import annotations

import copy
import functools
import zlib
from collections import UserDict
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from numba.core import compiler, types
from numba.core.dispatcher import Dispatcher, LiftedLoop
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target
from numba.core.typed_passes import _reload_parfors
from numba.core.typing import signature

from jitwarm.core import origins
from jitwarm.core.errors import Unstorable
from jitwarm.core.protocols import CompileResult
from jitwarm.core.request import Packer, Reference, Request
from jitwarm.fingerprint import live_reads, volatile
from jitwarm.linking import environments, library, loops, unread
from jitwarm.linking.pickling import Live
from jitwarm.linking.references import is_inner
from jitwarm.numba_api import compat

Recompile = Callable[[], CompileResult]
# These are named in pickles or in other code than the function's own, so its symbols do not show them.
_UNSEEN_KINDS = "object", "overload", "box"


class Parts(NamedTuple):
    """All of a result but its machine code."""

    descriptor: Any
    types: tuple[Any, ...]  # the return type, and then those of the arguments
    constants: dict[str, list[Any]]  # by the name of the environment that holds them
    objectmode: bool
    callable: bool
    parallel: bool
    generator: Any

    @property
    def signature(self) -> Any:
        return signature(*self.types)


def dump(request: Request, result: CompileResult, packer: Packer) -> dict[str, bytes]:
    symbols = library.Symbols(result.library)
    # Optimisation drops many a function that was only passed along.
    packer.references = {
        name: _portable(_by_its_use(result, name, reference), packer)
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


def _by_its_use(result: CompileResult, name: str, reference: Reference) -> Reference:
    """Code that only passes a jitted function along can serve an identical one, as from a factory's second call."""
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


def _bare(descriptor: Any) -> Any:
    bare = copy.copy(descriptor)
    bare.typemap = bare.calltypes = bare.global_dict = None
    bare.doc = ""
    return bare


class _Annotation:
    """The inferred types, which an entry does not keep. They are worked out when someone looks.

    Numba's own holds the function's IR, and so keeps alive the values whose addresses are in the code. So does this.
    """

    def __init__(self, recompile: Recompile, kept_alive: object) -> None:
        self._recompile, self._kept_alive = recompile, kept_alive

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._recompile().type_annotation, name)

    def __str__(self) -> str:
        return str(self._recompile().type_annotation)


class _Metadata(UserDict[str, Any]):
    """The same for what the compiler's passes leave. Numba adds its timers at each load, which must not compile."""

    def __init__(self, recompile: Recompile) -> None:
        self._recompile = recompile
        self._timers: dict[str, float] = {}

    @functools.cached_property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        return {**(self._recompile().metadata or {}), "timers": self._timers}

    def setdefault(self, key: str, default: Any = None) -> Any:
        return self._timers if key == "timers" else super().setdefault(key, default)


def link(
    function: FunctionType,
    blobs: dict[str, bytes],
    parts: Parts,
    recompile: Recompile | None = None,
    kept_alive: object = None,
) -> Any:
    context = cpu_target.target_context
    code = library.load(blobs)
    reload_steps = [_reload_parfors] if parts.parallel else []
    compat.pass_on_reload_steps(code, reload_steps)
    code.environments = [environments.restore(name, values, function) for name, values in parts.constants.items()]
    environment = lookup_environment(parts.descriptor.env_name)
    if parts.generator is not None:
        context.insert_generator(parts.types[0], parts.generator, [code])
    recompile = recompile and functools.cache(recompile)
    return compiler.compile_result(
        typing_context=context.typing_context,
        target_context=context,
        library=code,
        environment=environment,
        entry_point=context.get_executable(code, parts.descriptor, environment) if parts.callable else None,
        fndesc=parts.descriptor,
        type_annotation=recompile and _Annotation(recompile, kept_alive),
        metadata=recompile and _Metadata(recompile),
        signature=parts.signature,
        objectmode=parts.objectmode,
        lifted=tuple(each for each in parts.constants[parts.descriptor.env_name] if isinstance(each, LiftedLoop)),
        reload_init=reload_steps,
    )
