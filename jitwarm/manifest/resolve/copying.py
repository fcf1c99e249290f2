"""Pickle a callable so that its copy in another process compiles to the same code. The copy is never called."""

from __future__ import annotations

import enum
import io
import marshal
import operator
import os
import sys
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, NamedTuple

from numba.core import types
from numba.core.dispatcher import LiftedLoop
from numba.core.extending import _Intrinsic
from numba.core.serialize import NumbaPickler
from numba.experimental.jitclass.base import JitClassType

from jitwarm.core import faults, origins, registry
from jitwarm.core.backend import Recipe
from jitwarm.core.errors import JitwarmError, SignatureError
from jitwarm.core.faults import tolerate
from jitwarm.core.origins import namespace_of
from jitwarm.fingerprint import extensions, live_reads
from jitwarm.fingerprint.bytecode import Chain, nested_code, reads
from jitwarm.fingerprint.walk import ABSENT, cell_contents
from jitwarm.linking import loops
from jitwarm.manifest.resolve import arrays, builders, c_functions, capture, module_kinds
from jitwarm.manifest.resolve.nested import nested_name
from jitwarm.manifest.resolve.privacy import Privacy, defaults_of
from jitwarm.signature.names import importable_name
from jitwarm.signature.spell import spell

if TYPE_CHECKING:
    from numba.core.typing.templates import _OverloadFunctionTemplate


class CaptureError(JitwarmError):
    """A callable holds a value that cannot be pickled, or that must not be written down."""


class Depth(enum.IntEnum):
    """What a copy holds by value. Everything else is imported by name, and may then differ from the original."""

    NAMELESS = 0  # only what has no importable name
    JITTED = 1  # also every jitted function, with the globals and module attributes that it reads now
    EXTENSIONS = 2  # also the program's own overloads, intrinsics and jitclasses, and the functions that they call


class Copy(NamedTuple):
    data: bytes
    functions: list[FunctionType]  # the functions that it holds by value
    names: set[str]  # the `module:name` of all that it imports by name
    deeper: set[Depth]  # the greater depths at which the copy would differ
    held_data: list[str]  # the variables from which it holds arrays, or text that is not in the source


def copy(thing: object, objects: list[object], privacy: Privacy | None, *, deep: int) -> Copy:
    """Pickle `(thing, objects)` to the `Depth` given by `deep`. Raises `CaptureError`.

    A copy that goes only to a worker of this process needs no `privacy`.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, Depth(deep), privacy)
    try:
        pickler.dump((thing, objects))
    except CaptureError:
        raise
    except Exception as error:
        faults.expected(error)
        culprit = next(_unpicklable(pickler), "it, or a type in its signature,")
        raise CaptureError(f"{culprit} cannot be captured ({type(error).__name__}: {error})") from None
    if privacy and (variable := privacy.variable_in(file.getvalue())):
        raise CaptureError(f"a capture would hold the value of the environment variable {variable}")
    return Copy(file.getvalue(), pickler.functions, pickler.names, pickler.deeper, pickler.held_data)


def lasting_name(thing: object) -> str | None:
    """The importable name of `thing`, unless that name leads into a module that the program generated."""
    name = importable_name(thing)
    return name if name and not module_kinds.is_generated(namespace_of(name.partition(":")[0])) else None


def captured_name(thing: object, objects: list[object]) -> str:
    """The name `captured:N` of `thing`, which is appended to `objects` if it is not there yet."""
    if not any(thing is other for other in objects):
        objects.append(thing)
    return f"captured:{[id(other) for other in objects].index(id(thing))}"


def is_copied(thing: object, depth: Depth) -> bool:
    """Whether a copy of this depth holds a signature's function or class by value, even if it has a name."""
    if isinstance(thing, JitClassType):
        return depth >= Depth.EXTENSIONS and _is_own_extension_code(thing)
    return depth >= Depth.JITTED and hasattr(thing, "py_func")


def _unpicklable(failed: _Pickler) -> Iterator[str]:
    """Describe the variables that cannot be pickled, starting with those of the innermost function."""
    for function in reversed(failed.functions):
        for place, value in _variables(function, failed.globals_of(function), failed.cells_of(function)):
            try:
                _Pickler(io.BytesIO(), failed.depth, failed.privacy).dump(value)
            except Exception as error:
                faults.expected(error)
                yield place


def _variables(
    function: FunctionType, namespace: dict[str, object], cells: dict[int, object]
) -> Iterator[tuple[str, object]]:
    """The function's closure values and globals, each with a description for messages."""
    named = [(f"closure variable {function.__code__.co_freevars[number]}", value) for number, value in cells.items()]
    named += [(f"global {name}", value) for name, value in namespace.items() if name not in ("__name__", "__package__")]
    for name, value in named:
        parts = value.leaves() if isinstance(value, _Attributes) else [value]
        yield from ((f"the {name} of {origins.label(function)}", part) for part in parts)


class _Pickler(NumbaPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, depth: Depth, privacy: Privacy | None) -> None:
        super().__init__(file, protocol=4)
        self.depth, self.privacy = depth, privacy
        self.held_data: list[str] = []
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()
        self.deeper: set[Depth] = set()
        self._jitted: set[FunctionType] = set()
        self._live: dict[FunctionType, Collection[Chain]] = {}  # what only object mode reads, and so is left out
        self._stand_ins: dict[int, object] = {}  # replacements for those live values, by the value's id
        self._addresses: dict[object, int] = {}
        self._arrays = arrays.ShapesOnly()

    def _reaches(self, depth: Depth) -> bool:
        """Whether this copy goes as deep as `depth`. If not, note that a copy of that depth would differ."""
        if self.depth < depth:
            self.deeper.add(depth)
        return self.depth >= depth

    def _name(self, thing: object) -> str | None:
        if name := lasting_name(thing):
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
        """The type as text, plus its copied jitclasses. Pickle would keep their addresses in the type's name."""
        classes: list[object] = []

        def name(thing: object) -> str | None:
            if isinstance(thing, JitClassType) and not (self._may_import(thing) and lasting_name(thing)):
                return captured_name(thing, classes)
            return self._name(thing)

        return "type", spell([numba_type], name), *classes

    def _may_import(self, thing: object) -> bool:
        """Whether to refer to `thing` by name, if it has one. Pickle does that itself for Numba's and NumPy's code."""
        if not isinstance(thing, type | FunctionType | _Intrinsic):
            recipe = _recipe(thing)
            return recipe is not None and (origins.is_toolchain(recipe[0]) or not self._reaches(Depth.JITTED))
        if origins.is_toolchain(thing):
            return False
        if self._is_compiled(thing):
            return not self._reaches(Depth.JITTED)
        return not (_is_own_extension_code(thing) and self._reaches(Depth.EXTENSIONS))

    def _is_compiled(self, thing: object) -> bool:
        """Whether Numba compiles `thing`. A library may make a user's function jitable only while the program runs."""
        return thing in self._jitted or any(each.jitable for each in extensions.index.attached(thing))

    def reducer_override(self, thing: object) -> object:
        if isinstance(thing, types.Dispatcher):
            return type(thing), (thing.dispatcher,)
        if isinstance(thing, types.Type) and type(thing).__reduce__ is types.Type.__reduce__ and _hides_state(thing):
            attributes = {name: value for name, value in vars(thing).items() if name != "_code"}
            *construction, state = thing.__reduce__()[1]
            # Use a new dict each time, so that a type that recurs inside its own state is still rebuilt completely.
            return builders.make_type, (*construction, dict(state)), attributes, None, None, builders.fill_type
        if isinstance(thing, JitClassType):
            return self._jitclass(thing)
        if isinstance(thing, LiftedLoop):
            self._jitted.add(function := thing.py_func)
            in_loop = {each.value.name for each in loops.frozen_reads(thing.func_ir)}
            self._live[function] = [each for each in live_reads.of(function, everything=True) if each[0] not in in_loop]
            return loops.Portable(thing, self._as_compiled).__reduce__()
        if isinstance(thing, _Attributes):
            return builders.make_module, (thing.name, thing.values)
        if isinstance(thing, ModuleType) and not origins.is_toolchain(thing):
            self.names.add(f"{thing.__name__}:")
        if isinstance(thing, ModuleType | type) and not origins.is_toolchain(thing):
            self._check_attributes(thing)
        if isinstance(thing, FunctionType) and (not origins.is_toolchain(thing) or _is_numbas_closure(thing)):
            return self._function(thing)
        if recipe := _recipe(thing):
            function, (make, options) = recipe
            self._jitted.add(function)
            if "pipeline_class" not in options:
                self._live[function] = live_reads.of(function, everything=bool(options.get("forceobj")))
            return builders.remake, (make, function, options)
        return arrays.reduce(thing) or c_functions.reduce(thing) or super().reducer_override(thing)

    def _jitclass(self, cls: JitClassType) -> tuple[object, ...]:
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
        namespace, cells = self.globals_of(function), self.cells_of(function)
        own_attributes = vars(function)
        if self._is_compiled(function):
            if privacy := self.privacy:  # drop private attributes, such as the source it was generated from
                own_attributes = {k: v for k, v in own_attributes.items() if not privacy.objection({k: v})}
            namespace = {name: self._as_compiled(value) for name, value in namespace.items()}
            cells = {number: self._as_compiled(value) for number, value in cells.items()}
        self._check_privacy(function, namespace, cells, own_attributes)
        names = "__name__", "__qualname__", "__defaults__", "__kwdefaults__"
        attributes = {name: getattr(function, name) for name in names}
        if not self._is_compiled(function):  # Numba requires an overload's annotations to match its implementation's
            with tolerate(NameError):
                attributes["__annotations__"] = function.__annotations__
        attributes["__module__"] = function.__module__ and origins.module_name(function.__module__)
        overloads = [_overload_of(each.template) for each in extensions.index.attached(function) if each.template]
        state = namespace, cells, attributes | own_attributes, overloads
        if origins.is_toolchain(function):  # the function counts as Numba's own only with its module's globals
            return builders.find_function, (nested_name(function),), state, None, None, builders.fill_function
        code = marshal.dumps(_without_folders(function.__code__))
        return builders.make_function, (code,), state, None, None, builders.fill_function

    def _check_privacy(
        self, function: FunctionType, namespace: dict[str, object], cells: dict[int, object], attributes: object
    ) -> None:
        """Raise `CaptureError` if the function holds a value that must not be written. Note the data it holds."""
        if self.privacy is None:
            return
        label, live = origins.label(function), self._live.get(function, ())
        unneeded = {f"the {kind} {chain[0]} of {label}" for chain in live for kind in ("global", "closure variable")}
        library = function.__module__.partition(".")[0] if module_kinds.is_from_a_library(function) else ""
        values = list(_variables(function, namespace, cells))
        for place, value in (*values, (f"an attribute of {label}", attributes)):
            if objection := self.privacy.objection(value, is_needed=place not in unneeded, library=library):
                raise CaptureError(f"{place} {objection}")
        if objection := self.privacy.objection_to_defaults(function, library=library):
            raise CaptureError(f"a default of {label} {objection}")
        values.append((f"a default of {label}", defaults_of(function)))
        if function.__doc__ in function.__code__.co_consts[:1] and not os.path.isfile(function.__code__.co_filename):
            values.append((f"the docstring of {label}", function.__doc__))
        self.held_data += [place for place, value in values if self.privacy.is_data(value)]
        if objection := self.privacy.objection([code.co_consts for code in nested_code(function.__code__)]):
            raise CaptureError(f"the generated code of {label} {objection}")

    def _check_attributes(self, owner: ModuleType | type) -> None:
        """Check a class or module that cannot be imported, and is therefore pickled with all its attributes."""
        if self.privacy is None or (sys.modules.get(owner.__name__) is owner or importable_name(owner)):
            return
        attributes = {name: value for name, value in vars(owner).items() if not name.startswith("__")}
        if isinstance(owner, enum.EnumMeta):  # the compiler reads every member
            values: object = [each.value for each in owner.__members__.values()]  # type: ignore[var-annotated]
        else:
            values = attributes
        place = f"an attribute of {origins.label(owner)}"
        if objection := self.privacy.objection(values):
            raise CaptureError(f"{place} {objection}")
        self.held_data += [place] * self.privacy.is_data(values)

    def _stand_in(self, value: object) -> object:
        """A replacement for a value that only object mode reads. Stored code takes the real value at run time."""
        is_read_early = issubclass(type(value), type | ModuleType) or live_reads.is_inspected(value)
        return value if is_read_early else self._stand_ins.setdefault(id(value), object())

    def cells_of(self, function: FunctionType) -> dict[int, object]:
        code, live = function.__code__, self._live.get(function, ())
        needed = {chain[0] for chain in reads(code).cells if chain not in live}
        found = {}
        for number, cell in enumerate(function.__closure__ or ()):
            if (value := cell_contents(cell)) is not ABSENT:
                is_kept = not live or code.co_freevars[number] in needed or live_reads.is_constant(value)
                found[number] = value if is_kept else self._stand_in(value)
        return found

    def _as_compiled(self, value: object) -> object:
        """A global or closure value of compiled code, without the contents of arrays that Numba does not copy."""
        if isinstance(value, _Attributes):
            value.values = {name: self._as_compiled(each) for name, each in value.values.items()}
        if type(value) is not tuple:
            return self._arrays.replace(value)
        items = tuple(map(self._as_compiled, value))
        return value if all(map(operator.is_, items, value)) else items  # `Privacy` knows a tuple by its identity

    def globals_of(self, function: FunctionType) -> dict[str, object]:
        """The globals that the function's code reads."""
        namespace: dict[str, object] = {}
        if origins.is_toolchain(function):
            return namespace
        if function.__module__ is not None:
            namespace["__name__"] = origins.module_name(function.__globals__.get("__name__"))
        if package := function.__globals__.get("__package__"):
            namespace["__package__"] = package
        live = self._live.get(function, ())
        # Live reads come first, so that the real value replaces the stand-in if compiled code reads it too.
        for chain in sorted(reads(function.__code__).globals, key=lambda chain: chain not in live):
            self._add(namespace, function.__globals__, chain, is_live=chain in live)
        return namespace

    def _add(self, namespace: dict[str, object], source: dict[str, object], chain: Chain, *, is_live: bool) -> None:
        """Copy a global into `namespace`. The `chain` for `settings.grid.size` is those three names."""
        name, *rest = chain
        if name not in source:
            return
        value = source[name]
        if rest and isinstance(value, ModuleType) and not origins.is_toolchain(value) and self._reaches(Depth.JITTED):
            kept = namespace.setdefault(name, _Attributes(value.__name__))
            if isinstance(kept, _Attributes) and hasattr(value, rest[0]):
                self._add(kept.values, {rest[0]: getattr(value, rest[0])}, tuple(rest), is_live=is_live)
        else:
            namespace[name] = self._stand_in(value) if is_live else value


class _Attributes:
    """Stands in for a module, and holds only the attributes that one function reads."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.values: dict[str, object] = {}

    def leaves(self) -> Iterator[object]:
        for value in self.values.values():
            yield from value.leaves() if isinstance(value, _Attributes) else [value]


def _is_own_extension_code(thing: object) -> bool:
    """Whether `thing` is the program's own function, intrinsic or jitclass, with only registrations we can copy."""
    if isinstance(thing, JitClassType):
        return not module_kinds.is_from_a_library(thing.__base__)
    function = thing._defn if isinstance(thing, _Intrinsic) else thing
    if not isinstance(function, FunctionType) or module_kinds.is_from_a_library(function):
        return False
    return all(each.template for each in extensions.index.attached(function))


def _hides_state(part: object) -> bool:
    """Whether a Numba type, or a type nested in it, has a `__getstate__` that an extension defines."""
    if isinstance(part, types.Type):
        bases = (base for base in type(part).__mro__ if not origins.is_toolchain(base))
        return any("__getstate__" in vars(base) for base in bases) or (part.key is not part and _hides_state(part.key))
    return isinstance(part, tuple) and any(map(_hides_state, part))


def _is_numbas_closure(function: FunctionType) -> bool:
    """Whether this is a nested function of Numba's. A hook is nested too, but bound to the hooked function's name."""
    is_named = namespace_of(function.__module__).get(function.__qualname__) is function
    return not is_named and bool(nested_name(function))


def _recipe(thing: object) -> tuple[FunctionType, Recipe] | None:
    if isinstance(thing, type | FunctionType | tuple) or not origins.claimed_module(type(thing)).startswith("numba"):
        return None
    backend = registry.backend_for(thing)
    return backend.recipe(thing) if backend else None


def _overload_of(template: type[_OverloadFunctionTemplate]) -> tuple[FunctionType, dict[str, object]]:
    """The function that `@overload` decorated, and the decorator's options."""
    options = {"jit_options": template._jit_options, "strict": template._strict, **template.metadata}
    options |= {"inline": template._inline.value, "prefer_literal": template.prefer_literal}
    return template._overload_func, options


def _without_folders(code: CodeType) -> CodeType:
    constants = tuple(_without_folders(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=os.path.basename(code.co_filename), co_consts=constants)
