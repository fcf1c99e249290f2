"""The shapes of the Numba objects that jitwarm passes around, as far as it uses them. Numba has no type stubs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, Protocol

KeywordTypes = Mapping[str, object] | Iterable[tuple[str, object]]
"""The types of a call's keyword arguments. Numba passes a dict in some places and pairs in others."""


class Signature(Protocol):
    args: tuple[Any, ...]
    return_type: Any


class FunctionDescriptor(Protocol):
    mangled_name: str
    env_name: str
    uid: int
    calltypes: dict[Any, Signature | None] | None


class CodeLibrary(Protocol):
    """The machine code of one compile, with the LLVM module that callers link in."""

    name: str
    _final_module: Any
    _finalized: bool
    _compiled_object: bytes | None
    _object_caching_enabled: bool

    def get_pointer_to_function(self, name: str) -> int: ...

    def _ensure_finalized(self) -> None: ...

    def _get_compiled_object(self) -> bytes: ...

    def _get_module_for_linking(self) -> Any: ...


class CompileResult(Protocol):
    """What the CPU compiler makes for one signature."""

    signature: Signature
    library: CodeLibrary
    fndesc: FunctionDescriptor
    entry_point: Callable[..., Any] | None
    objectmode: bool
    environment: Any
    lifted: Sequence[Any]
    reload_init: Sequence[Callable[[], None]] | None
    target_context: Any
    type_annotation: object
    metadata: dict[str, Any] | None


class Cache(Protocol):
    """Numba's own cache, which each kind of callable asks just before it compiles."""

    def load_overload(self, signature: Any, target_context: Any) -> Any: ...

    def save_overload(self, signature: Any, result: Any) -> None: ...


class Dispatcher(Protocol):
    """What `@jit` returns."""

    py_func: FunctionType
    overloads: dict[tuple[Any, ...], CompileResult]
    targetoptions: dict[str, Any]
    locals: dict[str, Any]
    typingctx: Any
    _can_compile: bool
    _cache: Cache
    _compiler: Any

    def compile(self, signature: Any) -> Callable[..., Any]: ...
