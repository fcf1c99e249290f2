"""Fingerprints of Numba's own kinds of value, and the key of a request."""

from __future__ import annotations

import ctypes
import re
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from numba.core import entrypoints, types
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher, cpu_target
from numba.experimental.jitclass.base import JitClassType

from jitwarm.core import origins, registry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node
from jitwarm.core.request import Request
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.ingredients import SETTINGS
from jitwarm.fingerprint.walk import Fingerprints

ADDRESS = re.compile(r"(?<=#)[0-9a-f]{6,}|(?<=0x)[0-9a-fA-F]{6,}")
"""Where the name of a type holds the `id` of an object."""

specials: dict[str, Callable[[Reader, Any, Node, bool], str | None]] = {}
"""Like `Reader.special`, for the kinds of value that other targets add."""

# Extension code holds these. What is registered in them counts through `extensions`, and the rest of them is caches.
_REGISTRIES = frozenset({"DataModelManager", "Registry", "Context", "CPUContext", "CPUTarget"})
_TYPE_CACHES = frozenset({"_code", "name", "_literal_type_cache"})
_NUMBAS_STATE = frozenset(
    """__doc__ __module__ _cache _cache_hits _cache_misses _compiler _type class_type doc func_code locals overloads
    targetctx targetoptions typingctx""".split()  # noqa: SIM905
)
_plain_types: dict[int, str] = {}  # by type code, which Numba never reuses
_first_read: weakref.WeakKeyDictionary[Any, dict[bool, str]] = weakref.WeakKeyDictionary()


class Reader(Fingerprints):
    def __init__(self) -> None:
        super().__init__()
        entrypoints.init_all()  # Numba would, before it compiles
        extensions.index.update()
        self._settings: dict[str, Node] = {}

    def graph_of(self, request: Request) -> Graph:
        """All that is known before compiling. Its digest is the key."""
        if request.target not in self._settings:
            node = self._settings[request.target] = Node(None, False)
            node.label, node.facts = SETTINGS, request.settings()
            self.sealed(node)
        return self.graph(*self._roots(request), self._settings[request.target])

    def program_of(self, request: Request) -> Graph:
        """The same without versions and settings: what the program alone decides."""
        return self.graph(*self._roots(request))

    def _roots(self, request: Request) -> tuple[Node, Node]:
        call = Node(None, False)
        call.label = request.label
        self.fact(call, "signature", (request.kind, request.args, request.return_type), False)
        call.facts.update({f"option {name}": repr(value) for name, value in request.flags})
        return self.node(request.owner, False), self.sealed(call)

    def special(self, value: Any, node: Node, at_compile_time: bool) -> str | None:
        if isinstance(value, types.Type):
            return self._type(value, node)
        for special in specials.values():
            if (text := special(self, value, node, at_compile_time)) is not None:
                return text
        if isinstance(value, JitClassType):
            node.refer(value, False, "")
            return self._with_python_side(self._type(value.class_type, node), value, node, at_compile_time)
        if isinstance(value, type):
            return node.refer(value, True, origins.label(value)) if self._is_extension_class(value) else None
        if type(value).__name__ in _REGISTRIES and origins.is_toolchain(type(value)):
            return origins.label(type(value))
        if isinstance(value, _Intrinsic):
            plain = origins.is_toolchain(value._defn) and not value._defn.__closure__
            return origins.label(value._defn) if plain else node.refer(value, True, origins.label(value._defn))
        if isinstance(value, ctypes._CFuncPtr) or type(value).__module__ == "_cffi_backend":  # type: ignore[attr-defined]
            if at_compile_time:
                raise Unstorable("it is a pointer into this process")
            node.opaque.append(value)
            return "foreign function"
        if not isinstance(value, FunctionType | tuple) and registry.backend_for(value):
            text = node.refer(value, False, origins.label(value))
            return self._with_python_side(text, value, node, at_compile_time and isinstance(value, CPUDispatcher))
        if callable(value) and extensions.index.attached(value):
            name = origins.label(value)
            return node.refer(value, at_compile_time and isinstance(value, FunctionType), name)
        return None

    def _with_python_side(self, text: str, value: Any, node: Node, at_compile_time: bool) -> str:
        """Extension code can also read `py_func`, and whatever the program has set on a jitted function or class."""
        if not at_compile_time:
            return text
        named = reads(node.function.__code__).names if node.function is not None else frozenset()
        attributes = {
            name: attribute
            for name, attribute in vars(value).items()
            if name not in _NUMBAS_STATE and (name in named or not name.startswith(("_", "py_func")))
        }
        return f"{text} with {self.text(attributes, node, True)}" if attributes else text

    def members(self, node: Node, names: set[str], probing: bool) -> Iterator[Node]:
        if not isinstance(node.subject, CPUDispatcher):
            yield from super().members(node, names, probing)
        elif "dispatcher" in names:  # the way from the type of a jitted function to the function
            for name, value in vars(node.subject).items():
                if name in names and name not in _NUMBAS_STATE and not name.startswith(("__", "py_func")):
                    yield self.member(node, name, value, True)

    def _is_extension_class(self, cls: type) -> bool:
        return not origins.is_toolchain(cls) and issubclass(cls, types.Type)

    def reads_whole(self, cls: type) -> bool:
        bases = [base for base in cls.__mro__ if base.__module__.startswith("numba")]
        return any(base.__name__ != "StructRefProxy" for base in bases)

    def fill(self, node: Node) -> None:
        subject = node.subject
        registrations = extensions.index.attached(subject)
        if isinstance(subject, Registration):
            node.label = subject.label
            for name, part in subject.parts.items():
                self.fact(node, name.strip("_").replace("code", "implementation"), part, True)
        elif isinstance(subject, types.ClassType):
            node.label = f"jitclass {subject.class_name}"
            self.fact(node, "fields", list(subject.struct.items()), False)
            self.fact(node, "methods", (subject.jit_methods, subject.jit_props, subject.jit_static_methods), False)
        elif isinstance(subject, types.DeferredType):
            node.label = "deferred type"
            self.fact(node, "definition", subject._define, False)
        elif isinstance(subject, types.BaseFunction | JitClassType):
            node.label = "function type" if isinstance(subject, types.Type) else node.label
        elif isinstance(subject, _Intrinsic):
            self.fact(node, "definition", (subject._defn, subject._ctor_kwargs), True)
        elif not isinstance(subject, type | FunctionType) and (backend := registry.backend_for(subject)):
            backend.fingerprint(self, node)
            node.open = isinstance(subject, CPUDispatcher)
        elif (
            node.runs_at_compile_time
            or not registrations
            or isinstance(subject, type)
            or any(r.jitable for r in registrations)
        ):
            # In compiled code, a function with an overload is only a name for that overload.
            super().fill(node)
            node.frozen = isinstance(subject, FunctionType) and not origins.is_toolchain(subject)
            self._refuse_unlisted_typing(subject, registrations)
        for number, registration in enumerate(registrations):
            node.facts[f"registration {number}"] = node.refer(registration, True, registration.label)

    def _refuse_unlisted_typing(self, subject: Any, registrations: list[Registration]) -> None:
        if registrations or not callable(subject) or origins.is_toolchain(subject):
            return
        if cpu_target.typing_context._lookup_global(subject) is not None:
            raise Unstorable(f"{origins.label(subject)} was put straight into Numba's typing context")

    def _type(self, numba_type: Any, node: Node) -> str:
        if (text := _plain_types.get(numba_type._code)) is not None:
            return text
        children = len(node.children)
        text = self._spell_type(numba_type, node)
        # Only a text that names no object stays true, and one cut short by a cycle is not the whole type.
        if len(node.children) == children and "<enclosing" not in text and not isinstance(numba_type, types.Omitted):
            _plain_types[numba_type._code] = text
        return text

    def _spell_type(self, t: Any, node: Node) -> str:
        if isinstance(t, types.ClassType | types.DeferredType):
            return node.refer(t, False, ADDRESS.sub("", t.name))
        if isinstance(t, types.BaseFunction):
            # Not its templates: Numba adds to those as it loads its own modules.
            node.refer(t, False, "")
            state = t.typing_key, getattr(t, "sig", None)
        elif isinstance(t, types.BoundFunction):
            state = t.typing_key, t.this
        elif isinstance(t, types.Dispatcher):
            state = t.dispatcher
        elif isinstance(t, types.Omitted):
            state = t.value
        elif isinstance(t, types.Literal):
            state = t.literal_value
        elif isinstance(t, types.ClassInstanceType):
            state = t.class_type
        elif origins.is_toolchain(type(t)) and isinstance(t, types.Number):
            state = t.name  # not its attributes: numba-cuda adds to float16's as it first compiles
        elif origins.is_toolchain(type(t)) and not isinstance(t.key, str):
            state = t.key
        else:
            state = (
                ADDRESS.sub("", t.name),
                {name: value for name, value in vars(t).items() if name not in _TYPE_CACHES},
            )
        return f"{self.text(type(t), node, False)}({self.text(state, node, not origins.is_toolchain(type(t)))})"


def refuse_drift(graph: Graph) -> None:
    """Numba compiles an overload once for each process, so what it read then counts, not what it would read now."""
    for node in graph.nodes:
        if node.frozen and _first_read.get(node.subject, {}).get(node.runs_at_compile_time, node.digest) != node.digest:
            raise Unstorable(f"what {node.label} reads has changed since it was first compiled in this process")


def note_read(graph: Graph) -> None:
    for node in graph.nodes:
        if node.frozen:
            _first_read.setdefault(node.subject, {}).setdefault(node.runs_at_compile_time, node.digest)
