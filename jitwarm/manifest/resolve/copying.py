"""Pickle a callable so that its copy in another process compiles to the same code."""

from __future__ import annotations

import io
import marshal
import os
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from numba.core import types
from numba.core.extending import _Intrinsic
from numba.core.serialize import NumbaPickler

from jitwarm.core import origins, registry
from jitwarm.core.errors import SignatureError
from jitwarm.core.faults import tolerate
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.bytecode import reads
from jitwarm.manifest.resolve import capture
from jitwarm.manifest.resolve.copies import fill_function, make_function, make_module, remake
from jitwarm.signature.names import importable_name
from jitwarm.signature.spell import spell


class Copy(NamedTuple):
    data: bytes
    functions: list[FunctionType]  # those that it holds by value
    names: set[str]  # of what it holds by reference


def copy(thing: Any, objects: list[Any], *, deep: bool) -> Copy:
    """What has a name is kept by name; with `deep`, only what is not jitted, and modules only for their attributes."""
    file = io.BytesIO()
    pickler = _Pickler(file, deep)
    pickler.dump((thing, objects))
    return Copy(file.getvalue(), pickler.functions, pickler.names)


class _Pickler(NumbaPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, deep: bool) -> None:
        super().__init__(file, protocol=4)
        self.deep = deep
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()
        self._jitted: list[FunctionType] = []

    def _name(self, thing: Any) -> str | None:
        if name := importable_name(thing):
            self.names.add(name)
        return name

    def persistent_id(self, thing: Any) -> tuple[str, str] | None:
        if isinstance(thing, type | FunctionType) and (builder := capture.builder_name(thing)):
            return "builder", builder
        if isinstance(thing, types.Type):
            if not isinstance(thing, types.Dispatcher | types.Omitted):
                with tolerate(SignatureError):
                    return "type", spell([thing], self._name)
            return None
        if isinstance(thing, type | FunctionType | _Intrinsic):
            # A library may register the user's function as jitable only while the program runs.
            compiled = thing in self._jitted or any(each.jitable for each in extensions.index.attached(thing))
            named = not origins.is_toolchain(thing) and not (self.deep and compiled)
        elif recipe := _recipe(thing):
            named = not self.deep or origins.is_toolchain(recipe[0])
        else:
            return None
        return ("name", name) if named and (name := self._name(thing)) else None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.Dispatcher):
            return type(thing), (thing.dispatcher,)
        if isinstance(thing, _Attributes):
            return make_module, (thing.name, thing.values)
        if isinstance(thing, FunctionType) and not origins.is_toolchain(thing):
            return self._function(thing)
        if recipe := _recipe(thing):
            function, (make, options) = recipe
            self._jitted.append(function)
            return remake, (make, function, options)
        return super().reducer_override(thing)

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        self.functions.append(function)
        namespace: dict[str, Any] = {"__name__": origins.module_name(function.__globals__.get("__name__"))}
        if function.__module__ is None:
            del namespace["__name__"]
        if package := function.__globals__.get("__package__"):
            namespace["__package__"] = package
        for chain in reads(function.__code__).globals:
            self._add(namespace, function.__globals__, chain)
        cells = {}
        for number, cell in enumerate(function.__closure__ or ()):
            with tolerate(ValueError):
                cells[number] = cell.cell_contents
        attributes = {
            name: getattr(function, name) for name in ("__name__", "__qualname__", "__defaults__", "__kwdefaults__")
        }
        attributes["__module__"] = function.__module__ and origins.module_name(function.__module__)
        overloads = [_overload_of(each.template) for each in extensions.index.attached(function) if each.template]
        state = namespace, cells, attributes | vars(function), overloads
        return make_function, (marshal.dumps(_placeless(function.__code__)),), state, None, None, fill_function

    def _add(self, namespace: dict[str, Any], source: dict[str, Any], chain: tuple[str, ...]) -> None:
        name, *rest = chain
        if name not in source:
            return
        value = source[name]
        if self.deep and rest and isinstance(value, ModuleType) and not origins.is_toolchain(value):
            kept = namespace.setdefault(name, _Attributes(value.__name__))
            if isinstance(kept, _Attributes) and hasattr(value, rest[0]):
                self._add(kept.values, {rest[0]: getattr(value, rest[0])}, tuple(rest))
        else:
            namespace[name] = value


class _Attributes:
    """A module, as far as one function reads it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.values: dict[str, Any] = {}


def _recipe(thing: Any) -> Any:
    if isinstance(thing, type | FunctionType | tuple) or not type(thing).__module__.startswith("numba"):
        return None
    backend = registry.backend_for(thing)
    return backend and backend.recipe(thing)


def _overload_of(template: Any) -> tuple[Any, dict[str, Any]]:
    options = {"jit_options": template._jit_options, "strict": template._strict, **template.metadata}
    return template._overload_func, options | {
        "inline": template._inline.value,
        "prefer_literal": template.prefer_literal,
    }


def _placeless(code: CodeType) -> CodeType:
    constants = tuple(_placeless(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=os.path.basename(code.co_filename), co_consts=constants)
