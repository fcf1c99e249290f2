"""Fingerprints of Numba's own kinds of value, and the key of a request."""

from __future__ import annotations

import ctypes
import re
import weakref
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import codegen, compiler, compiler_machinery, entrypoints, funcdesc, types
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.asnumbatype import as_numba_type
from numba.experimental.jitclass.base import JitClassType

from jitwarm.core import addresses, origins, registry
from jitwarm.core.compiling import thread
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import SETTINGS, Graph, Node
from jitwarm.core.notes import Dependency
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import extensions, instances
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.walk import Walker
from jitwarm.numba_api import replaced

if TYPE_CHECKING:
    from jitwarm.core.protocols import CompileResult, Dispatcher

ADDRESS = re.compile(r"(?<=#)[0-9a-f]{6,}|(?<=0x)[0-9a-fA-F]{6,}")
"""Where the name of a type holds the `id` of an object."""

specials: dict[str, Callable[[Reader, object, Node, bool], str | None]] = {}
"""Like `Reader.special`, for the kinds of value that other targets add."""

# Extension code holds these objects. `extensions` tracks what is registered in them, and the rest is only caches.
_REGISTRIES = frozenset({"DataModelManager", "Registry", "Context", "CPUContext", "CPUTarget"})
_COMPILED = compiler.CompileResult, codegen.CodeLibrary, funcdesc.FunctionDescriptor
_TYPE_CACHES = frozenset({"_code", "name", "_literal_type_cache"})
_NUMBAS_STATE = frozenset(
    """__doc__ __module__ _cache _cache_hits _cache_misses _compiler _type class_type doc func_code locals overloads
    targetctx targetoptions typingctx""".split()  # noqa: SIM905
)
_plain_types: dict[int, str] = {}  # by type code, which Numba never reuses
# Numba calls these on a type or a model, but their results are in the key, or do not affect the code.
_HARMLESS_METHODS = frozenset({"__hash__", "__eq__", "__ne__", "__repr__", "__str__", "__reduce__", "__getstate__"})
# A proxy's methods run only in Python, and a template's methods are tracked through its registration.
_NOT_BY_THEIR_CLASS = frozenset({"StructRefProxy", "FunctionTemplate", "AttributeTemplate"})
# Numba looks for these on a type whether or not a base class has them.
_ASKED_OF_ANY_TYPE = frozenset({"dtype", "ndim", "layout", "iterator_type", "yield_type", "types", "count", "copy"})
_SIGNATURE_ATTRIBUTES = frozenset({"signatures", "nopython_signatures", "overloads"})


class _Remembered(Part):
    def __init__(self) -> None:
        self.settings: dict[str, Node] = {}  # the latest node for each target, to save hashing the settings again
        # An extension's type may fill its private attributes as it is used, so the key has their first values.
        self.private_attributes: dict[int, dict[str, object]] = {}  # by type code
        # The type of a generator names only its Python function. This maps the function to its dispatchers.
        self.generators: weakref.WeakKeyDictionary[FunctionType, weakref.WeakSet[Dispatcher]] = (
            weakref.WeakKeyDictionary()
        )


remembered = process.add(_Remembered())


class KeyParts(NamedTuple):
    function: Node  # its code, options and values, and the same for all that it reaches
    call: Node  # the signature, and the flags that the function inherits
    settings: Node  # the versions and the state of Python, Numba and LLVM
    replaced: Node  # the functions of Numba's that the program has replaced


class Reader(Walker):
    def __init__(self) -> None:
        super().__init__()
        entrypoints.init_all()  # Numba would, before it compiles
        extensions.index.update()
        self.private_attributes = remembered.private_attributes
        self.answers: dict[object, Any] = thread.open[0].answers if thread.open else {}  # of extension code, by call
        self.undo: list[Callable[[], object]] = []  # run at the end of a lookup: see `memos`
        self._toolchain: dict[str, tuple[Node, Node]] = {}  # by target
        self._readings: dict[Dependency, Node] = {}

    def parts_of_key(self, request: Request) -> KeyParts:
        """What shows only during the compile is not in the key; each load checks it. See `cache.completing`."""
        return KeyParts(self.node(request.owner, False), self._call(request), *self.toolchain_of(request))

    def graph_of(self, request: Request) -> Graph:
        """The key is this graph's digest."""
        return self.graph(*self.parts_of_key(request))

    def program_of(self, request: Request) -> Graph:
        """Like `graph_of`, without the toolchain: what the program alone decides."""
        return self.graph(self.node(request.owner, False), self._call(request))

    def _call(self, request: Request) -> Node:
        call = Node(None, False)
        call.label = request.label
        self.fact(call, "signature", (request.kind, request.args, request.return_type), False)
        call.facts.update({f"option {name}": repr(value) for name, value in request.flags})
        return self.sealed(call)

    def toolchain_of(self, request: Request) -> tuple[Node, Node]:
        return self.toolchain(request.target, request.settings)

    def toolchain(self, target: str, present_settings: Callable[[], dict[str, str]]) -> tuple[Node, Node]:
        if target not in self._toolchain:
            facts, settings = present_settings(), remembered.settings.get(target)
            if settings is None or settings.facts != facts:
                settings = Node(None, False)
                settings.label, settings.facts = SETTINGS, facts
                remembered.settings[target] = self.sealed(settings)
            patches = Node(None, True)
            patches.label, patches.needs_proof = SETTINGS, True
            for name, value in replaced.functions().items():
                self.fact(patches, f"the program's own {name}", value, True)
            self._toolchain[target] = settings, self.sealed(patches)
        return self._toolchain[target]

    def reading(self, dependency: Dependency) -> Node:
        """A node with the dependency's current value. Cached, as the entries of a plan share many dependencies."""
        if dependency not in self._readings:
            dependency.read(self, node := Node(None, False))
            self._readings[dependency] = self.sealed(node)
        return self._readings[dependency]

    def special(self, value: object, node: Node, at_compile_time: bool) -> str | None:
        kind = type(value)
        if issubclass(kind, types.Type):
            return self._type(value, node)
        if (signature := _foreign_signature(value)) is not None:
            if at_compile_time and "argtypes" not in node.names and "cast" not in node.names:
                node.cannot_track("it is a C function, whose calls cannot be seen")
            node.typed_by_program += [] if at_compile_time else [value]
            node.opaque.append(value)
            return node.refer(value, False, f"C function {self.text(signature, node, False)}")
        if instances.intercepts_attributes(kind) and not origins.is_numbas_object(value):
            return node.refer(value, False, origins.label(kind)) if extensions.index.attached(value) else None
        for special in specials.values():
            if (text := special(self, value, node, at_compile_time)) is not None:
                return text
        if isinstance(value, JitClassType):
            node.refer(value, False, "")
            return self._with_python_side(self._type(value.class_type, node), value, node, at_compile_time)
        if isinstance(value, type):
            return node.refer(value, True, origins.label(value)) if self._is_extension_class(value) else None
        if kind.__name__ in _REGISTRIES and origins.is_toolchain(kind):
            return origins.label(kind)
        if isinstance(value, _COMPILED) and at_compile_time:
            return node.cannot_track("it is the result of a compile")
        if isinstance(value, _Intrinsic):
            plain = origins.is_toolchain(value._defn) and not value._defn.__closure__
            return origins.label(value._defn) if plain else node.refer(value, True, origins.label(value._defn))
        if not isinstance(value, FunctionType | tuple) and registry.backend_for(value):
            text = node.refer(value, False, origins.label(value))
            return self._with_python_side(text, value, node, at_compile_time and isinstance(value, CPUDispatcher))
        if callable(value) and extensions.index.attached(value):
            text = node.refer(value, at_compile_time and kind is FunctionType, origins.label(value))
            has_state = at_compile_time and not origins.is_toolchain(kind)
            return f"{text} {self.text(instances.attributes(value), node, True)}" if has_state else text
        return None

    def can_be_typed(self, kind: type) -> bool:
        return any("_numba_type_" in vars(cls) for cls in kind.__mro__) or extensions.index.has_typeof(kind)

    def called_results(self, dispatcher: Dispatcher) -> list[CompileResult]:
        """The results for the signatures that the program had used before this top-level compile began."""
        new = [result for _, result in thread.open[0].nested_results] if thread.open else []
        results = (each for each in dispatcher.overloads.values() if not hasattr(each, "jitwarm_offered"))
        return [result for result in results if not any(result is each for each in new)]

    def _with_python_side(self, text: str, value: Any, node: Node, at_compile_time: bool) -> str:
        """Extension code can also read `py_func`, and whatever the program has set on a jitted function or class."""
        if not at_compile_time:
            return text
        named = reads(node.function.__code__).names if node.function is not None else node.names
        attributes = {
            name: attribute
            for name, attribute in vars(value).items()
            if name not in _NUMBAS_STATE and (name in named or not name.startswith(("_", "py_func")))
        }
        if named & _SIGNATURE_ATTRIBUTES and getattr(value, "_can_compile", False):
            signatures = [each.signature for each in self.called_results(value)]
            attributes["signatures"] = [(each.return_type, each.args) for each in signatures]
        return f"{text} with {self.text(attributes, node, True)}" if attributes else text

    def members(self, node: Node, names: set[str], computes_names: bool) -> Iterator[Node]:
        if not issubclass(type(node.subject), CPUDispatcher):
            yield from super().members(node, names, computes_names)
        elif "dispatcher" in names:  # code can get from a jitted function's type to the function through `.dispatcher`
            for name, value in vars(node.subject).items():
                if name in names and name not in _NUMBAS_STATE and not name.startswith(("__", "py_func")):
                    yield self.member(node, name, value, True)

    def _is_extension_class(self, cls: type) -> bool:
        return not origins.is_toolchain(cls) and issubclass(cls, types.Type)

    def is_called_by_the_compiler(self, cls: type, name: str) -> bool:
        bases = [base for base in cls.__mro__ if origins.is_toolchain(base) and base.__module__.startswith("numba")]
        if not bases or any(base.__name__ in _NOT_BY_THEIR_CLASS for base in bases) or name in _HARMLESS_METHODS:
            return False
        if name in ("__init__", "__new__", "preprocess_fields") and any(base.__name__ == "Type" for base in bases):
            return False  # what a type's constructor makes is in the key
        is_method = hasattr(type(vars(cls)[name]), "__get__")
        return not is_method or any(hasattr(base, name) for base in bases) or name in _ASKED_OF_ANY_TYPE

    def fill(self, node: Node) -> None:
        subject = node.subject
        registrations = extensions.index.attached(subject)
        if not registrations and _foreign_signature(subject) is not None:
            node.label = "C function"  # only its type shapes the code, and a capture's stand-in has no name
        elif instances.intercepts_attributes(type(subject)) and not origins.is_numbas_object(subject):
            super().fill(node)
        elif isinstance(subject, Registration):
            node.label, node.needs_proof = subject.label, subject.needs_proof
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
            self._refuse_unlisted_typing(subject, registrations)
        if type(subject) is type and subject in as_numba_type.lookup:
            self.fact(node, "as_numba_type", as_numba_type.lookup[subject], False)
        is_pass = issubclass(type(subject), type(compiler_machinery.CompilerPass))
        if is_pass and (registered := compiler_machinery._pass_registry._registry.get(subject)):
            self.fact(node, "instance", instances.initial_attributes(registered.pass_inst), True)
        for number, registration in enumerate(registrations):
            node.facts[f"registration {number}"] = node.refer(registration, True, registration.label)

    def _refuse_unlisted_typing(self, subject: object, registrations: list[Registration]) -> None:
        if registrations or not callable(subject) or origins.is_toolchain(subject):
            return
        if cpu_target.typing_context._lookup_global(subject) is not None:
            raise Unstorable(f"{origins.label(subject)} was put straight into Numba's typing context; use @overload")

    def _type(self, numba_type: types.Type, node: Node) -> str:
        if (text := _plain_types.get(numba_type._code)) is not None:
            return text
        before = len(node.children), len(node.untracked)
        text = self._spell_type(numba_type, node)
        # Cache only a text that names no object, and that a cycle has not cut short.
        if (
            (len(node.children), len(node.untracked)) == before
            and "<enclosing" not in text
            and not isinstance(numba_type, types.Omitted)
        ):
            _plain_types[numba_type._code] = text
        return text

    def _spell_type(self, t: types.Type, node: Node) -> str:
        state: object
        if isinstance(t, types.ClassType | types.DeferredType):
            return node.refer(t, False, ADDRESS.sub("", t.name))
        if isinstance(t, types.BaseFunction):
            # Leave out the templates: Numba adds more as it loads its own modules.
            node.refer(t, False, "")
            state = t.typing_key, t.key if isinstance(t, types.ExternalFunctionPointer) else getattr(t, "sig", None)
        elif isinstance(t, types.Generator):
            if len(makers := list(remembered.generators.get(t.gen_func, ()))) > 1:
                raise Unstorable(f"{origins.label(t.gen_func)} is jitted twice, and its generators have one type")
            state = t.key, makers
        elif isinstance(t, types.BoundFunction):
            state = t.typing_key, t.this
        elif isinstance(t, types.Dispatcher):
            state = t.dispatcher
        elif isinstance(t, types.Omitted):
            state = _refusing_address(t.value)
        elif isinstance(t, types.Literal):
            state = _refusing_address(t.literal_value)
        elif isinstance(t, types.ClassInstanceType):
            state = t.class_type
        elif origins.is_toolchain(type(t)) and isinstance(t, types.Number):
            state = t.name  # not its attributes: numba-cuda adds to float16's as it first compiles
        elif origins.is_toolchain(type(t)) and not isinstance(t.key, str):
            state = t.key
        else:
            attributes = {name: value for name, value in vars(t).items() if name not in _TYPE_CACHES}
            if not origins.is_toolchain(type(t)):
                if t._code not in self.private_attributes:
                    self.private_attributes[t._code] = {n: _as_now(t, v) for n, v in attributes.items() if n[0] == "_"}
                attributes = {n: v for n, v in attributes.items() if n[0] != "_"} | self.private_attributes[t._code]
                node.refer(t, False, "")  # so that an entry names this very type, and holds no copy of it
            state = ADDRESS.sub("", t.name), attributes
        return f"{self.text(type(t), node, False)}({self.text(state, node, not origins.is_toolchain(type(t)))})"


def _as_now(numba_type: object, attribute: Any) -> object:
    """A copy of a container. An extension's type may keep, in a dict, the types that have been made from it so far."""

    def is_derived(each: object) -> bool:
        return issubclass(type(each), types.Type) and any(part is numba_type for part in vars(each).values())

    if type(attribute) is dict:
        return {key: each for key, each in attribute.items() if not is_derived(each)}
    return attribute.copy() if type(attribute) in (list, set) else attribute


def _refusing_address(value: object) -> object:
    """A literal or a default is folded into the code, where no other process could bind an address."""
    if type(value) is int and addresses.of_code(value):
        raise Unstorable("a function's address is part of a type; pass it as an argument, or keep it in a global")
    return value


def _foreign_signature(value: Any) -> object:
    """The signature of a ctypes or cffi function, or of any object that Numba calls through its address. Else None."""
    kind = type(value)
    if issubclass(kind, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        kinds = value.restype, *(value.argtypes or ())
        return value.argtypes is None, kind._flags_, [getattr(each, "__name__", None) for each in kinds]
    if issubclass(kind, types.WrapperAddressProtocol):
        return origins.label(kind), value.signature().return_type, value.signature().args
    if kind.__module__ == "_cffi_backend" or (
        kind is BuiltinFunctionType and type(value.__self__).__module__ == "_cffi_backend"
    ):
        from numba.core.typing import cffi_utils

        return str(cffi_utils.ffi.typeof(value)) if cffi_utils.is_cffi_func(value) else kind.__name__
    return None
