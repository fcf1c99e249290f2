"""What code outside Numba has registered with it: overloads, intrinsics, lowerings, models, boxers and rewrites.

A registration for a user's own function is part of that function's fingerprint. Any other could affect any compile,
so each compile notes what it asked of the registries, and `applicable` picks the registrations that could answer.
"""

from __future__ import annotations

import functools
import inspect
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from numba.core import datamodel, errors, imputils, pythonapi, types
from numba.core.registry import cpu_target
from numba.core.rewrites.registry import rewrite_registry
from numba.core.typing import templates
from numba.core.typing.typeof import typeof_impl

from jitwarm.core import faults, origins
from jitwarm.core.digests import digest
from jitwarm.core.graph import Graph
from jitwarm.core.state import Part, process
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.walk import cell_contents

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing.context import BaseContext as TypingContext

_CACHES = frozenset({"_impl_cache", "_compiled_overloads", "_inline_overloads", "_overload_cache", "_abc_impl", "key"})
_LOWERINGS = ("functions", "getattrs", "setattrs", "casts", "constants")
# The modules that declare the types of Python's and NumPy's functions. Only `templates` makes classes for extensions.
_DECLARING_MODULES = ("numba.core.typing.", "numba.cuda.typing.")
# The only attributes of the subclass that `infer_global` makes of a template.
_ONLY_A_KEY = frozenset({"key", "__module__", "__doc__", "__abstractmethods__", "_abc_impl"})
_IN_A_METHOD = re.compile(r"(\w+)\.(?:_init_once\w*|generic|generic_resolve|resolve_\w+)\.<locals>\.")
_METHODS = MethodType, staticmethod, classmethod
_DECORATING_MODULES = ("extending", "imputils", "templates")
_foreign_code: weakref.WeakKeyDictionary[type, list[object]] = weakref.WeakKeyDictionary()


@dataclass(eq=False)
class Registration:
    label: str
    parts: dict[str, object]  # what to fingerprint
    asked: frozenset[str] = frozenset()  # the registration affects only a compile that asked for one of these names
    classes: tuple[type, ...] = ()  # and whose graph reaches all of these classes
    template: Any = None  # and whose calls this template accepts
    jitable: bool = False  # `register_jitable`: the function is its own implementation
    needs_proof: bool = False  # a load cannot run the registered code again
    attribute_template: type[templates.AttributeTemplate] | None = None
    is_rewrite: bool = False
    is_numbas_own: bool = False

    @functools.cached_property
    def identity(self) -> str:
        """Names a template in any process."""
        code = [reads(part.__code__).digest if type(part) is FunctionType else "" for part in self.parts.values()]
        return digest(self.label, code, self.parts.get("typing code"))


def question(key: object) -> str | None:
    """The name under which a compile notes that it asked for `key`. Users' own functions need none."""
    if isinstance(key, str):
        return key
    return (
        origins.label(key) if callable(key) and not isinstance(key, types.Type) and origins.is_toolchain(key) else None
    )


def attribute_question(name: str) -> str:
    return f".{name}"


class Index(Part):
    """Follows registries as they grow. Other targets add theirs with `follow`."""

    def __init__(self) -> None:
        self.registry_classes: tuple[type, ...] = (templates.Registry, imputils.Registry)
        self.unregistered = imputils.Registry()  # the lowerings that a program has put straight into a context
        self.own_overloads: dict[FunctionType, Registration] = {}
        self.registries: dict[int, templates.Registry | imputils.Registry] = {id(self.unregistered): self.unregistered}
        self.tables: dict[str, Callable[[], Mapping[type, object]]] = {
            "data model": lambda: datamodel.default_manager._handlers,
            "boxing": lambda: pythonapi._boxers.functions,
            "unboxing": lambda: pythonapi._unboxers.functions,
            "reflection": lambda: pythonapi._reflectors.functions,
            "typeof": lambda: typeof_impl.registry,
            "rewrite": lambda: {cls: cls for kind in rewrite_registry.rewrites.values() for cls in kind},
        }
        self.contexts: list[Callable[[], TypingContext | BaseContext]] = [
            lambda: cpu_target.typing_context,
            lambda: cpu_target.target_context,
        ]
        self._attached: dict[int, tuple[object, list[Registration]]] = {}
        # A library may make thousands of functions jitable. A template is read only when the walk meets its function.
        self._unread: dict[int, list[type]] = {}  # by the id of the function
        self._keys: dict[type, object] = {}  # the function of each such template
        self._listed: list[Registration] = []
        self._tabled: dict[str, tuple[list[object], dict[type, Registration]]] = {}
        self._read: dict[int, int] = {}  # by the id of a registry's list: how many of its items are known
        self._templates: dict[type, Registration | None] = {}  # None for Numba's own
        self._by_classes: dict[frozenset[int], list[tuple[int, Registration]]] | None = None  # see `general`
        self._modules = 0
        self._updating = threading.RLock()

    def follow(
        self,
        classes: tuple[type, ...],
        registries: list[object],
        contexts: list[Callable[[], TypingContext | BaseContext]],
        tables: dict[str, Callable[[], Mapping[type, object]]],
    ) -> None:
        """Also follow another target's `registries`, and each Numba module's `registry` that is one of `classes`."""
        if classes[0] not in self.registry_classes:
            self.registry_classes += classes
            self.registries.update({id(each): each for each in registries})
            self.contexts += contexts
            self.tables.update(tables)
            self._modules = 0

    def attached(self, subject: object) -> list[Registration]:
        if id(subject) in self._unread:
            with self._updating:
                for template in self._unread.get(id(subject), ()):
                    self._read_template(subject, template)
                self._unread.pop(id(subject), None)
        return self._attached.get(id(subject), (None, []))[1]

    def general(self, reached: Set[int] = frozenset()) -> list[Registration]:
        """The registrations that belong to no single function, and whose classes all have their ids in `reached`."""
        if (groups := self._by_classes) is None:
            with self._updating:
                groups = {}
                tabled = (found for _, table in self._tabled.values() for found in table.values())
                for number, each in enumerate((*self._listed, *tabled)):
                    groups.setdefault(frozenset(map(id, each.classes)), []).append((number, each))
                self._by_classes = groups
        return [each for _, each in sorted(pair for ids in groups if reached >= ids for pair in groups[ids])]

    def of_template(self, template: type) -> Registration | None:
        """None if the template is Numba's own."""
        if template not in self._templates and template not in self._keys:
            self.update()
        if template in self._keys:
            self.attached(self._keys[template])
        return self._templates.setdefault(template, None)

    def has_typeof(self, kind: type) -> bool:
        tables = (table() for name, table in self.tables.items() if name.endswith("typeof"))
        return any(cls is not object and issubclass(kind, cls) for table in tables for cls in table)

    def update(self) -> None:
        with self._updating:  # a prediction may ask while another thread compiles
            self._update()

    def after_fork(self) -> None:
        self._updating = threading.RLock()

    def _update(self) -> None:
        for registry in self._all_registries():
            for name in _LOWERINGS if hasattr(registry, "casts") else ("functions", "attributes", "globals"):
                items = getattr(registry, name)
                if (start := self._read.get(id(items), 0)) < len(items):
                    self._read[id(items)], self._by_classes = len(items), None
                    for item in items[start:]:
                        (self._add_lowering if hasattr(registry, "casts") else self._add_typing)(name, item)
        for kind, table in self.tables.items():
            values = list(table().values())
            if kind not in self._tabled or self._tabled[kind][0] != values:
                # A graph knows a registration by its identity, so unchanged registrations must stay the same objects.
                _, known = self._tabled.get(kind, ((), {}))
                self._tabled[kind] = values, dict(_from_table(kind, dict(table()), known))
                self._by_classes = None

    def _all_registries(self) -> list[templates.Registry | imputils.Registry]:
        found = [templates.builtin_registry, imputils.builtin_registry]
        found += [registry for context in self.contexts for registry in context()._registries]
        if self._modules != len(sys.modules):  # Numba installs its modules' own registries only when it first compiles
            self._modules = len(sys.modules)
            modules = [module for name, module in list(sys.modules.items()) if name.startswith("numba.")]
            found += [getattr(module, "__dict__", {}).get("registry") for module in modules]
        self.registries.update({id(each): each for each in found if isinstance(each, self.registry_classes)})
        return list(self.registries.values())

    def _add_typing(self, section: str, item: Any) -> None:
        if section == "attributes":
            self._add_attributes(item)
        elif section == "functions":
            self._add_template(item.key, item)
        elif not isinstance(item[1], types.BaseFunction):
            self._add(item[0], Registration(f"type of {origins.label(item[0])}", {"type": item[1]}), [])
        else:
            for template in item[1].templates:
                self._add_template(item[0], template)

    def _add_template(self, key: object, template: type) -> None:
        if template in self._templates or template in self._keys:
            return
        if type(key) is FunctionType and not origins.is_toolchain(key):
            self._keys[template] = key
            self._unread.setdefault(id(key), []).append(template)
        else:
            self._read_template(key, template)

    def _read_template(self, key: object, template: type) -> None:
        # Nearly all templates are Numba's own, and every start has to skip them quickly.
        if self._templates.setdefault(template, None) or _is_numbas_own(key, template):
            return
        parts = _template_parts(template)
        jitable = _makes_jitable(template)
        code = list(parts.values())
        if is_overload(template):  # an overload is tracked by its answers, so its closure does not matter
            typing_code = getattr(parts.pop("_overload_func"), "__code__", None)
            parts["typing code"] = None if jitable else typing_code and reads(typing_code).digest
        found = Registration(
            f"typing of {question(key) or origins.label(key)}", parts, template=template, jitable=jitable
        )
        found.needs_proof = getattr(parts.get("_inline"), "has_cost_model", False)
        self._templates[template] = found
        self._add(key, found, code)

    def _add_attributes(self, template: type[templates.AttributeTemplate]) -> None:
        parts = _template_parts(template)
        classes = _foreign_classes([template.key])
        if not classes and not any(map(is_foreign_code, parts.values())):
            return
        if "_attr" in parts:
            names = [parts["_attr"]]
        else:
            names = [] if "generic_resolve" in parts else [name[8:] for name in parts if name.startswith("resolve_")]
        label = f"attribute {'/'.join(names) or 'lookup'} of {_class_name(template.key)}"
        asked = frozenset(map(attribute_question, names))
        self._templates[template] = found = Registration(label, parts, asked, classes, attribute_template=template)
        self._listed.append(found)

    def _add_lowering(self, section: str, item: Any) -> None:
        function, pattern = item[0], item[-1]
        if _is_made_by_a_template(function):
            return
        key = item[1] if len(item) == 3 else None
        parts = {"code": function, "types": pattern}
        found = Registration(
            f"lowering ({section}) by {origins.label(unwrapped(function))}", parts, classes=_foreign_classes(pattern)
        )
        if section == "functions":
            if key is not function:  # equal for an intrinsic's code generator, which the definition covers
                self.attached(key)  # read the function's templates first
                self._add(key, found, [function])
        elif found.classes or is_foreign_code(function):
            found.asked = frozenset([attribute_question(key)] if key else [])
            self._listed.append(found)

    def _add(self, key: object, found: Registration, code: Iterable[object]) -> None:
        if (name := question(key)) is None and callable(key) and not isinstance(key, types.Type):
            self._attached.setdefault(id(key), (key, []))[1].append(found)
        elif found.classes or found.jitable or any(map(is_foreign_code, code)):
            found.asked = frozenset([name] if name else [])
            self._listed.append(found)


def applicable(asked: set[str] | None, graph: Graph, declines: Callable[[Registration], bool]) -> list[Registration]:
    """The general registrations that could affect a compile and that `graph` lacks, in a fixed order."""
    reached = graph.position.keys()
    found = [
        each
        for each in index.general(reached)
        if (asked is None or not each.asked or not each.asked.isdisjoint(asked))
        and id(each) not in reached
        and (asked is None or each.template is None or not each.asked or not declines(each))
    ]
    return sorted(found, key=lambda each: each.label)


def accepts(
    template: type[templates.FunctionTemplate], args: tuple[types.Type, ...], kwargs: dict[str, types.Type]
) -> bool | None:
    """Ask a template about a call, as type inference would. None if it raises anything but a `TypingError`."""
    plain = tuple(map(types.unliteral, args)), {name: types.unliteral(value) for name, value in kwargs.items()}
    for positional, named in ((args, kwargs), plain):
        try:
            if overload := getattr(template, "_overload_func", None):
                try:
                    inspect.signature(overload).bind(*positional, **named)
                except TypeError:
                    continue
                answer = overload(*positional, **named)
            else:
                answer = template(cpu_target.typing_context).apply(positional, named)
        except errors.TypingError:
            continue
        except Exception as error:
            faults.expected(error)
            return None
        if answer is not None:
            return True
    return False


def numbas_overload(typing_function: FunctionType) -> Registration:
    """For the few of Numba's own overloads whose answers a load must cache. An entry names each by its function."""
    if typing_function not in index.own_overloads:
        known = (each for each in templates.builtin_registry.functions if is_overload(each))
        template = next(each for each in known if each._overload_func is typing_function)
        found = Registration(f"typing of {origins.label(template.key)}", {}, template=template, is_numbas_own=True)
        index.own_overloads[typing_function] = found
    return index.own_overloads[typing_function]


def _is_made_by_a_template(lowering: Any) -> bool:
    """A template adds such a lowering at a moment that depends on what has compiled. The key has the template."""
    if getattr(getattr(lowering, "__code__", None), "co_freevars", ()) == ("real_impl",):  # for an attribute
        lowering = lowering.__closure__[0].cell_contents
    in_numba = origins.home(lowering) in ("numba.core.typing.templates", "numba.cuda.typing.templates")
    return in_numba or "._init_once.<locals>." in getattr(lowering, "__qualname__", "") or _is_in_a_method(lowering)


def _is_in_a_method(lowering: object) -> bool:
    """Whether `lowering` is defined in one of the methods by which Numba sets up a template or types a call with it."""
    if type(lowering) is not FunctionType or not (found := _IN_A_METHOD.match(lowering.__qualname__)):
        return False
    cls = lowering.__globals__.get(found[1])
    return isinstance(cls, type) and issubclass(cls, templates.AttributeTemplate | templates.FunctionTemplate)


def _from_table(
    kind: str, table: dict[type, object], known: dict[type, Registration]
) -> Iterator[tuple[type, Registration]]:
    for cls, code in table.items():
        if cls in known and known[cls].parts["code"] is code:
            yield cls, known[cls]
            continue
        classes = () if kind.endswith("rewrite") else _foreign_classes([cls])
        if classes or is_foreign_code(code):
            needs_proof = not kind.endswith(("boxing", "reflection", "typeof"))
            label = f"{kind} of {origins.label(cls)}"
            found = Registration(label, {"code": code}, classes=classes, needs_proof=needs_proof)
            found.is_rewrite = kind.endswith("rewrite")
            yield cls, found


def is_overload(template: type | None) -> bool:
    """Each compiler has its own copy of the base class."""
    return any(cls.__name__ == "_OverloadFunctionTemplate" for cls in getattr(template, "__mro__", ()))


def foreign_code_of(template: type) -> list[object]:
    """The extension's code that runs when `template` types a call or an attribute. Empty for an overload."""
    if template not in _foreign_code:
        definition = getattr(template, "_definition_func", None)
        code = [definition] if definition else [] if hasattr(template, "_overload_func") else _code_of(template)
        _foreign_code[template] = list(filter(is_foreign_code, code))
    return _foreign_code[template]


def own_typing_of(callee: object) -> list[FunctionType]:
    """The methods by which a subclass of a dispatcher or a ufunc changes how its calls are typed."""
    found = (getattr(type(callee), name, None) for name in ("get_call_template", "compile", "_type_me"))
    return [each for each in found if type(each) is FunctionType and not origins.is_toolchain(each)]


def unwrapped(code: object) -> object:
    """The user's function in one of the closures that Numba's decorators make."""
    if type(code) is FunctionType and origins.is_toolchain(code):
        inner = (each for each in map(cell_contents, code.__closure__ or ()) if is_foreign_code(each))
        return next(map(unwrapped, inner), code)
    return code


def _makes_jitable(template: type) -> bool:
    return "register_jitable" in getattr(getattr(template, "_overload_func", None), "__qualname__", "")


def _is_numbas_own(key: object, template: type) -> bool:
    if type(key) is FunctionType and not str(origins.home(key)).startswith("numba") and _makes_jitable(template):
        return False
    if _is_declared_by_numba(template):
        return True
    if vars(template).keys() <= _ONLY_A_KEY and _is_declared_by_numba(template.__mro__[1]):
        return origins.is_toolchain(key)
    if definition := getattr(template, "_definition_func", None):
        return origins.is_toolchain(definition)
    overload = getattr(template, "_overload_func", None)
    return origins.is_toolchain(key) and not any(map(is_foreign_code, [overload] if overload else _code_of(template)))


def _is_declared_by_numba(template: type) -> bool:
    return template.__module__.startswith(_DECLARING_MODULES) and not template.__module__.endswith("templates")


def _code_of(template: type) -> Iterator[object]:
    for cls in template.__mro__:
        home = cls.__module__  # each target has its own copy of the base classes
        is_base = home.startswith("numba") and home.endswith(".typing.templates")
        if not is_base or vars(sys.modules[home]).get(cls.__name__) is not cls:
            methods = (value.__func__ if type(value) in _METHODS else value for value in vars(cls).values())
            yield from (each for each in methods if type(each) is FunctionType)
            yield cls if cls.__module__ != "abc" else None


def _template_parts(template: type) -> dict[str, Any]:
    """A template's own attributes, down to the base class that Numba exports."""
    parts: dict[str, object] = {}
    for cls in reversed(template.__mro__):
        if origins.is_toolchain(cls) and vars(sys.modules[cls.__module__]).get(cls.__name__) is cls:
            parts["base"] = cls.__name__
            continue
        for name, value in vars(cls).items():
            if name not in _CACHES and (name[:2] != "__" or isinstance(value, FunctionType)):
                parts[name] = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    return parts


def is_foreign_code(value: object, depth: int = 2) -> bool:
    """Whether `value` is code from outside the toolchain. Looks into the closures that Numba's decorators make."""
    if isinstance(value, type):
        return not origins.is_toolchain(value)
    if not isinstance(value, FunctionType):  # perhaps a `functools.partial`, or an object that can be called
        inner = value.func if isinstance(value, functools.partial) else type(value) if callable(value) else None
        return inner is not None and is_foreign_code(inner, depth)
    if not origins.is_toolchain(value):
        return origins.home(value) is not None or not origins.is_toolchain_module(value.__module__)
    if not depth or not value.__closure__ or not value.__globals__["__name__"].endswith(_DECORATING_MODULES):
        return False
    return any(is_foreign_code(cell_contents(cell), depth - 1) for cell in value.__closure__)


def _as_class(pattern: object) -> type:
    if isinstance(pattern, types.VarArg):
        return _as_class(pattern.dtype)
    if isinstance(pattern, types.TypeRef):
        return _as_class(pattern.instance_type)
    return pattern if isinstance(pattern, type) else type(pattern)


def _class_name(pattern: object) -> str:
    return origins.label(_as_class(pattern))


def _foreign_classes(patterns: Iterable[object]) -> tuple[type, ...]:
    return tuple(cls for cls in map(_as_class, patterns) if not origins.is_toolchain(cls))


index = process.add(Index())
