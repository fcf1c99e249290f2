"""Pickle the attributes of a stand-in, with the Python functions and the globals that they lead to.

No compile has needed these values. So none is shipped that may be a secret: one that comes from the environment, text
with words that are not in the source, or an object such as a client with its credentials.
"""

from __future__ import annotations

import functools
import io
import pickle
import re
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jitwarm.core import faults, origins, source_text
from jitwarm.fingerprint.bytecode import reads
from jitwarm.manifest.resolve.script_imports import ScriptImports
from jitwarm.manifest.resolve.variables import Environment
from jitwarm.native import stand_ins
from jitwarm.native.errors import Refused
from jitwarm.native.sources import names_used_at_import

if TYPE_CHECKING:
    from jitwarm.native.exports import Place
    from jitwarm.native.shipped.index import ClassRecipe, Pickle, Shipped

Description = tuple[object, ...]
Describe = Callable[[Any], Description | None]

_LARGEST = 16 << 20  # bytes of one value
_LONGEST_STATE = 10  # bytes in which a date or a time is pickled
_WORD = re.compile(r"(?!\d{1,4}\b)\w+")
_used_at_import = functools.cache(names_used_at_import)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, describe: Describe) -> None:
        super().__init__(file, protocol=4)
        self._describe = describe

    def persistent_id(self, thing: Any) -> Description | None:
        return self._describe(thing)

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is property:
            return property, (thing.fget, thing.fset, thing.fdel)
        if type(thing) in (staticmethod, classmethod):
            return type(thing), (thing.__func__,)
        return (type(thing), (thing.func,)) if type(thing) is functools.cached_property else NotImplemented


def pickled(value: object, describe: Describe) -> Pickle:
    try:
        _Pickler(file := io.BytesIO(), describe).dump(value)
    except Refused:
        raise
    except Exception as error:  # an object's `__reduce__` may raise anything
        faults.expected(error)
        raise Refused(f"it holds a value that cannot be shipped: {error}") from None
    return file.getvalue()


class Copier:
    """Adds to `shipped_globals`. `describe` is for all that compiled code could hold too."""

    def __init__(
        self,
        shipped_globals: dict[Place, Shipped],
        module_name: Callable[[str], str],
        describe: Describe,
        describe_class: Callable[[type], Description],
    ) -> None:
        self._globals, self._module_name = shipped_globals, module_name
        self._describe_value, self._describe_class = describe, describe_class
        self._packages: set[str] = set()  # those of the classes
        self._files: set[str] = set()
        self._homes: dict[int, Place] = {}  # by id: the first name of each object whose identity matters
        self._unfinished: set[int] = set()  # the ids of those that a script uses as it runs
        self._not_data: set[str | bytes] = set()  # names and bytecode
        self._environment = Environment()

    def recipe(self, cls: type, place: Place) -> ClassRecipe:
        if (package := cls.__module__.partition(".")[0]) not in self._packages:
            self._packages.add(package)
            for name in filter(self._is_own, sorted(sys.modules)):
                self._note_homes(self._module_name(name), origins.namespace_of(name))
        self._note_homes(place[0], {f"{place[1]}.{name}": value for name, value in vars(cls).items()})
        return stand_ins.recipe(cls, self._ship)

    def _is_own(self, module: str) -> bool:
        """Whether it belongs to the project, or to the same package as a class that gets a stand-in."""
        is_installed = origins.is_installed(origins.namespace_of(module))
        return not origins.is_toolchain_module(module) and (
            module.partition(".")[0] in self._packages or not is_installed
        )

    def _note_homes(self, module: str, namespace: origins.Namespace) -> None:
        self._files.add(file := origins.file_of(namespace))
        is_script = isinstance(namespace.get("__loader__"), ScriptImports) or namespace.get("__name__") == "__main__"
        used_by_script = _used_at_import(file) if is_script and file.endswith(".py") else ()
        for name, value in list(namespace.items()):
            if (type(value) is object or type(value).__hash__ is None) and not str(name).endswith("__"):
                self._homes.setdefault(id(value), (module, name))
                if name in used_by_script:
                    self._unfinished.add(id(value))

    def _ship(self, value: object, place: Place | None = None) -> Shipped:
        def describe(thing: object) -> Description | None:
            if id(thing) in self._unfinished:
                raise Refused("a script may fill it, and the build runs no script")
            if (home := self._homes.get(id(thing))) and home != place:
                self._ship_global(home, thing)
                return self._marked(("global", *home))
            return self._marked(self._describe(thing))

        try:
            data = pickled(value, describe)
        except Refused as error:
            faults.expected(error)
            return str(error)
        return data if len(data) <= _LARGEST else f"it is larger than {_LARGEST >> 20} MB"

    def _ship_global(self, place: Place, value: object) -> None:
        if place not in self._globals:
            self._globals[place] = ""  # functions may call each other
            self._globals[place] = self._ship(value, place)

    def _marked(self, description: Description | None) -> Description | None:
        self._not_data.update(each for each in description or () if isinstance(each, str | bytes))
        return description

    def _describe(self, thing: Any) -> Description | None:
        """Other packages' functions, classes and modules go by their names."""
        kind = type(thing)
        if kind in (str, bytes, int, float):
            self._check(thing)
            return None
        if isinstance(thing, np.ndarray | np.generic | np.dtype):
            return self._from_numpy(thing)
        if isinstance(thing, ModuleType):
            name = thing.__name__
            return ("globals", self._module_name(name)) if self._is_own(name) else ("module", name)
        if not (origins.is_toolchain(kind) or stand_ins.is_possible(kind) or isinstance(thing, type)):
            raise Refused(f"it holds an instance of {origins.label(kind)}")
        of_a_member = ("_name_", "_value_") if origins.is_toolchain(kind) else ()  # such as `HTTPStatus.OK`
        names = (getattr(thing, name, None) for name in ("__module__", "__qualname__", "__name__", *of_a_member))
        self._marked((*names, *getattr(thing, "__dict__", ())))  # pickle writes these as text too
        if kind is FunctionType:
            return self._function(thing)
        if isinstance(thing, type) and not origins.is_toolchain(thing) and not stand_ins.is_possible(thing):
            return self._describe_class(thing) if self._is_own(origins.home(thing) or "") else None
        return self._describe_value(thing)

    def _from_numpy(self, thing: Any) -> Description | None:
        """Pickled apart, as the words that describe a dtype are not data."""
        dtype = thing if isinstance(thing, np.dtype) else thing.dtype
        if dtype is not thing and dtype.kind in "SUOT":
            for each in np.ravel(thing).tolist():
                self._check(each if isinstance(each, str | bytes) else repr(each))
        is_frozen = isinstance(thing, np.ndarray) and not thing.flags.writeable
        return "read-only array" if is_frozen else "pickle", pickled(thing, self._describe_value)

    def _function(self, function: FunctionType) -> Description | None:
        if function.__closure__ and stand_ins.is_standard(function):  # such as a dataclass's `repr`
            return "Python's wrapper", origins.home(function), *stand_ins.parts_of(function)
        if not self._is_own(origins.home(function) or ""):
            return None
        module = self._module_name(str(function.__globals__.get("__name__")))
        self._note_homes(module, function.__globals__)
        for chain in reads(function.__code__).globals:
            owner, namespace = module, function.__globals__
            for name in chain:
                if name in namespace:
                    self._ship_global((owner, name), namespace[name])
                if not (isinstance(value := namespace.get(name), ModuleType) and self._is_own(value.__name__)):
                    break
                owner, namespace = self._module_name(value.__name__), origins.namespace(value)
        return "Python function", module, *stand_ins.parts_of(function)

    def _check(self, value: str | bytes | float) -> None:
        if value not in self._not_data and self._may_be_a_secret(value):
            raise Refused("it holds a value that is not from the source, and so may be a secret")

    def _may_be_a_secret(self, value: str | bytes | float) -> bool:
        def is_in_source(text: str | bytes) -> bool:
            return source_text.has(text, self._files)

        if not isinstance(value, str | bytes):
            return self._environment.has(str(value)) and not is_in_source(str(value))
        if isinstance(value, bytes):
            return (len(value) > _LONGEST_STATE or self._environment.has(value)) and not is_in_source(value)
        if is_in_source(value) or value in sys.modules:
            return False
        has_other_words = not all(is_in_source(word) or is_in_source(word.lower()) for word in _WORD.findall(value))
        return has_other_words or self._environment.has(value)
