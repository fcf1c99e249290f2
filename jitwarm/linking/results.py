"""Make a `CompileResult` of Numba's from an entry's bytes."""

from __future__ import annotations

import functools
from collections import UserDict
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import compiler
from numba.core.dispatcher import LiftedLoop
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target
from numba.core.typed_passes import _reload_parfors
from numba.core.typing import signature

from jitwarm.linking import environments, library
from jitwarm.numba_api import compat

if TYPE_CHECKING:
    from numba.core.funcdesc import FunctionDescriptor
    from numba.core.generators import GeneratorDescriptor
    from numba.core.typing.templates import Signature

    from jitwarm.core.protocols import CompileResult
    from jitwarm.core.request import Types

Recompile = Callable[[], "CompileResult"]


class Parts(NamedTuple):
    """All of a result but its machine code."""

    descriptor: FunctionDescriptor
    types: Types  # the return type, and then those of the arguments
    constants: dict[str, list[object]]  # by the name of the environment that holds them
    objectmode: bool
    callable: bool
    parallel: bool
    generator: GeneratorDescriptor | None

    @property
    def signature(self) -> Signature:
        return signature(*self.types)


class _Annotation:
    """Stands in for the inferred types, which an entry does not keep. Looking at them recompiles the function.

    Numba's own annotation holds the IR, and so keeps alive the values whose addresses are in the code. This does too.
    """

    def __init__(self, recompile: Recompile, kept_alive: object) -> None:
        self._recompile, self._kept_alive = recompile, kept_alive

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._recompile().type_annotation, name)

    def __str__(self) -> str:
        return str(self._recompile().type_annotation)


class _Metadata(UserDict[str, Any]):
    """Like `_Annotation`, for the passes' metadata. Numba adds its timers at each load, which must not recompile."""

    def __init__(self, recompile: Recompile) -> None:
        self._recompile = recompile
        self._timers: dict[str, float] = {}

    @functools.cached_property
    def data(self) -> dict[str, object]:  # type: ignore[override]
        return {**(self._recompile().metadata or {}), "timers": self._timers}

    def setdefault(self, key: str, default: object = None) -> object:
        return self._timers if key == "timers" else super().setdefault(key, default)


def link(
    function: FunctionType,
    blobs: dict[str, bytes],
    parts: Parts,
    recompile: Recompile | None = None,
    kept_alive: object = None,
) -> compiler.CompileResult:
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
