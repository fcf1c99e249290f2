"""Pickle a callable so that its copy in another process compiles to the same code. The copy is never called."""

from __future__ import annotations

import enum
import io
import marshal
import os
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from numba.core import types
from numba.core.dispatcher import LiftedLoop
from numba.core.extending import _Intrinsic
from numba.core.serialize import NumbaPickler
from numba.experimental.jitclass.base import JitClassType

from jitwarm.core import faults, origins, registry
from jitwarm.core.backend import Recipe
from jitwarm.core.errors import JitwarmError, SignatureError
from jitwarm.core.faults import tolerate
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.bytecode import reads
from jitwarm.linking import loops
from jitwarm.manifest import libraries
from jitwarm.manifest.resolve import arrays, builders, c_functions, capture
from jitwarm.signature.names import importable_name
from jitwarm.signature.spell import spell


class CaptureError(JitwarmError):
    """A callable holds a value that cannot be pickled."""


class Depth(enum.IntEnum):
    """What a copy holds by value. Everything else is imported by name, and may then differ from the original."""

    NAMELESS = 0  # only what has no importable name
    JITTED = 1  # also every jitted function, with the globals and module attributes that it reads now
    EXTENSIONS = 2  # also the program's own overloads, intrinsics and jitclasses, and the functions that they call


class Copy(NamedTuple):
    data: bytes
    functions: list[FunctionType]  # those that it holds by value
    names: set[str]  # the `module:name` of all that it imports by name
    deeper: set[Depth]  # the greater depths at which the copy would be another


def copy(thing: object, objects: list[object], *, deep: int) -> Copy:
    """Pickle `(thing, objects)` to the `Depth` given by `deep`. Raises `CaptureError`."""
    file = io.BytesIO()
    pickler = _Pickler(file, Depth(deep))
    try:
        pickler.dump((thing, objects))
    except Exception as error:
        faults.expected(error)
        culprit = next(_unpicklable(pickler), "it, or a type in its signature,")
        raise CaptureError(f"{culprit} cannot be captured ({type(error).__name__}: {error})") from None
    return Copy(file.getvalue(), pickler.functions, pickler.names, pickler.deeper)


def captured_name(thing: object, objects: list[object]) -> str:
    """The name `captured:N` of `thing`, which is added to `objects` unless it is there."""
    if not any(thing is other for other in objects):
        objects.append(thing)
    return f"captured:{[id(other) for other in objects].index(id(thing))}"


def is_copied(thing: object, depth: Depth) -> bool:
    """Whether a copy of this depth holds a function or class in a signature by value, although it may have a name."""
    if isinstance(thing, JitClassType):
        return depth >= Depth.EXTENSIONS and _is_own_extension_code(thing)
    return depth >= Depth.JITTED and hasattr(thing, "py_func")


def _unpicklable(failed: _Pickler) -> Iterator[str]:
    """The variables at fault, those of the innermost function first."""
    for function in reversed(failed.functions):
        cells = {function.__code__.co_freevars[number]: value for number, value in _cells(function).items()}
        for kind, values in (("closure variable", cells), ("global", failed.globals_of(function))):
            for name, value in values.items():
                try:
                    _Pickler(io.BytesIO(), failed.depth).dump(value)
                except Exception as error:
                    faults.expected(error)
                    yield f"the {kind} {name} of {origins.label(function)}"


class _Pickler(NumbaPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, depth: Depth) -> None:
        super().__init__(file, protocol=4)
        self.depth = depth
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()
        self.deeper: set[Depth] = set()
        self._jitted: set[FunctionType] = set()
        self._addresses: dict[object, int] = {}
        self._arrays = arrays.ShapesOnly()

    def _reaches(self, depth: Depth) -> bool:
        """Whether this copy goes as deep as `depth`. If not, note that a copy which does would differ."""
        if self.depth < depth:
            self.deeper.add(depth)
        return self.depth >= depth

    def _name(self, thing: object) -> str | None:
        if name := importable_name(thing):
            self.names.add(name)
        return name

    def persistent_id(self, thing: object) -> tuple[object, ...] | None:
        if isinstance(thing, type | FunctionType) and (builder := capture.builder_name(thing)):
            return "builder", builder
        if c_functions.is_address(thing):
            return "address", str(self._addresses.setdefault(thing, len(self._addresses)))
        if isinstance(thing, types.Type):
            if not isinstance(thing, types.Dispatcher | types.Omitted):
                with tolerate(SignatureError):
                    return self._type(thing)
            return None
        return ("name", name) if self._may_import(thing) and (name := self._name(thing)) else None

    def _type(self, numba_type: types.Type) -> tuple[object, ...]:
        """Its text, and the jitclasses in it that are copied. Pickle would keep their addresses in the type's name."""
        classes: list[object] = []

        def name(thing: object) -> str | None:
            if isinstance(thing, JitClassType) and not (self._may_import(thing) and importable_name(thing)):
                return captured_name(thing, classes)
            return self._name(thing)

        return "type", spell([numba_type], name), *classes

    def _may_import(self, thing: object) -> bool:
        """Whether to refer to `thing` by its name, if it has one. Pickle itself does so for Numba's and NumPy's."""
        if not isinstance(thing, type | FunctionType | _Intrinsic):
            recipe = _recipe(thing)
            return recipe is not None and (origins.is_toolchain(recipe[0]) or not self._reaches(Depth.JITTED))
        if origins.is_toolchain(thing):
            return False
        if self._is_compiled(thing):
            return not self._reaches(Depth.JITTED)
        return not (_is_own_extension_code(thing) and self._reaches(Depth.EXTENSIONS))

    def _is_compiled(self, thing: object) -> bool:
        """A library may make the user's function jitable only while the program runs."""
        return thing in self._jitted or any(each.jitable for each in extensions.index.attached(thing))

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, types.Dispatcher):
            return type(thing), (thing.dispatcher,)
        if isinstance(thing, types.Type) and type(thing).__reduce__ is types.Type.__reduce__ and _hides_state(thing):
            attributes = {name: value for name, value in vars(thing).items() if name != "_code"}
            *construction, state = thing.__reduce__()[1]
            # With a new dict each time, a type that is met again inside its own state is still made whole.
            return builders.make_type, (*construction, dict(state)), attributes, None, None, builders.fill_type
        if isinstance(thing, JitClassType):
            return self._jitclass(thing)
        if isinstance(thing, LiftedLoop):
            self._jitted.add(thing.py_func)
            return loops.Portable(thing, self._as_compiled).__reduce__()
        if isinstance(thing, _Attributes):
            return builders.make_module, (thing.name, thing.values)
        if isinstance(thing, FunctionType) and not origins.is_toolchain(thing):
            return self._function(thing)
        if recipe := _recipe(thing):
            function, (make, options) = recipe
            self._jitted.add(function)
            return builders.remake, (make, function, options)
        return arrays.reduce(thing) or c_functions.reduce(thing) or super().reducer_override(thing)

    def _jitclass(self, cls: Any) -> tuple[object, ...]:
        original = cls.__base__
        members: dict[str, object] = {"__module__": origins.module_name(original.__module__)}
        members["__qualname__"] = original.__qualname__
        for name, member in (pair for base in original.__mro__[-2::-1] for pair in vars(base).items()):
            if isinstance(member, FunctionType | property | staticmethod):
                members[name] = member
                functions = member, *(getattr(member, part, None) for part in ("fget", "fset", "__func__"))
                self._jitted.update(each for each in functions if isinstance(each, FunctionType))
        return builders.make_jitclass, (original.__name__, members, list(cls.class_type.struct.items()))

    def _function(self, function: FunctionType) -> tuple[object, ...]:
        self.functions.append(function)
        namespace, cells = self.globals_of(function), _cells(function)
        if self._is_compiled(function):
            namespace = {name: self._as_compiled(value) for name, value in namespace.items()}
            cells = {number: self._as_compiled(value) for number, value in cells.items()}
        names = "__name__", "__qualname__", "__defaults__", "__kwdefaults__"
        attributes = {name: getattr(function, name) for name in names}
        attributes["__module__"] = function.__module__ and origins.module_name(function.__module__)
        overloads = [_overload_of(each.template) for each in extensions.index.attached(function) if each.template]
        state = namespace, cells, attributes | vars(function), overloads
        code = marshal.dumps(_without_folders(function.__code__))
        return builders.make_function, (code,), state, None, None, builders.fill_function

    def _as_compiled(self, value: object) -> object:
        """A global or closure value of compiled code, without the contents of arrays that Numba does not copy."""
        if isinstance(value, _Attributes):
            value.values = {name: self._as_compiled(each) for name, each in value.values.items()}
        return tuple(map(self._as_compiled, value)) if type(value) is tuple else self._arrays.replace(value)

    def globals_of(self, function: FunctionType) -> dict[str, object]:
        """Those that its code reads."""
        namespace: dict[str, object] = {}
        if function.__module__ is not None:
            namespace["__name__"] = origins.module_name(function.__globals__.get("__name__"))
        if package := function.__globals__.get("__package__"):
            namespace["__package__"] = package
        for chain in reads(function.__code__).globals:
            self._add(namespace, function.__globals__, chain)
        return namespace

    def _add(self, namespace: dict[str, object], source: dict[str, object], chain: tuple[str, ...]) -> None:
        """Copy a global into `namespace`. The `chain` for `settings.grid.size` is those three names."""
        name, *rest = chain
        if name not in source:
            return
        value = source[name]
        if rest and isinstance(value, ModuleType) and not origins.is_toolchain(value) and self._reaches(Depth.JITTED):
            kept = namespace.setdefault(name, _Attributes(value.__name__))
            if isinstance(kept, _Attributes) and hasattr(value, rest[0]):
                self._add(kept.values, {rest[0]: getattr(value, rest[0])}, tuple(rest))
        else:
            namespace[name] = value


class _Attributes:
    """Stands in for a module, and holds only the attributes that one function reads."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.values: dict[str, object] = {}


def _cells(function: FunctionType) -> dict[int, object]:
    found = {}
    for number, cell in enumerate(function.__closure__ or ()):
        with tolerate(ValueError):  # an empty cell
            found[number] = cell.cell_contents
    return found


def _is_own_extension_code(thing: object) -> bool:
    """Whether it is the program's own function, intrinsic or jitclass, and a copy can have all its registrations."""
    if isinstance(thing, JitClassType):
        return not libraries.is_installed(thing.__base__.__module__)
    function = thing._defn if isinstance(thing, _Intrinsic) else thing
    if not isinstance(function, FunctionType) or libraries.is_installed(function.__module__ or ""):
        return False
    return all(each.template for each in extensions.index.attached(function))


def _hides_state(part: object) -> bool:
    """Whether a type, or one that is nested in it, has an extension's `__getstate__`."""
    if isinstance(part, types.Type):
        bases = (base for base in type(part).__mro__ if not origins.is_toolchain(base))
        return any("__getstate__" in vars(base) for base in bases) or (part.key is not part and _hides_state(part.key))
    return isinstance(part, tuple) and any(map(_hides_state, part))


def _recipe(thing: object) -> tuple[FunctionType, Recipe] | None:
    if isinstance(thing, type | FunctionType | tuple) or not origins.claimed_module(type(thing)).startswith("numba"):
        return None
    backend = registry.backend_for(thing)
    return backend.recipe(thing) if backend else None


def _overload_of(template: Any) -> tuple[FunctionType, dict[str, object]]:
    """The function that `@overload` decorated, and the decorator's options."""
    options = {"jit_options": template._jit_options, "strict": template._strict, **template.metadata}
    options |= {"inline": template._inline.value, "prefer_literal": template.prefer_literal}
    return template._overload_func, options


def _without_folders(code: CodeType) -> CodeType:
    constants = tuple(_without_folders(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=os.path.basename(code.co_filename), co_consts=constants)
