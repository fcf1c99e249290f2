"""Pickle the attributes of a stand-in, with the Python functions and the globals that they lead to.

No compile has needed these values. So none is shipped that may be a secret, nor any object of an ordinary class, which
may be a client with its credentials.
"""

from __future__ import annotations

import sys
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jitwarm.core import faults, origins
from jitwarm.fingerprint.bytecode import reads
from jitwarm.native import skipped_statements, stand_ins
from jitwarm.native.errors import Refused
from jitwarm.native.pickling import Describe, Description, pickled
from jitwarm.native.secrets import SecretCheck

if TYPE_CHECKING:
    from collections.abc import Callable

    from jitwarm.native.exports import Place
    from jitwarm.native.shipped.index import ClassRecipe, Shipped

_LARGEST = 16 << 20  # bytes of one value


class Copier:
    """Adds to `shipped_globals`. `describe` is for all that compiled code could hold too."""

    def __init__(
        self,
        shipped_globals: dict[Place, Shipped],
        module_name: Callable[[str], str],
        describe: Describe,
        describe_class: Callable[[type], Description],
        script: str | None,
    ) -> None:
        self._globals, self._module_name = shipped_globals, module_name
        self._describe_value, self._describe_class = describe, describe_class
        self._packages: set[str] = set()  # those of the classes
        self._homes: dict[int, Place] = {}  # by id: the first name of each object whose identity matters
        self._doubtful: dict[int, str] = {}  # by id: why a script's value may be unfinished
        self._secrets = SecretCheck({script} if script else set())

    def recipe(self, cls: type, place: Place) -> ClassRecipe:
        if (package := cls.__module__.partition(".")[0]) not in self._packages:
            self._packages.add(package)
            for name in filter(self._is_own, sorted(sys.modules)):
                self._note_homes(self._module_name(name), origins.namespace_of(name))
        self._doubtful = {id(each.value): each.cause for each in skipped_statements.doubtful_values()}
        self._note_homes(place[0], {f"{place[1]}.{name}": value for name, value in vars(cls).items()})
        return stand_ins.recipe(cls, self._ship)

    def _is_own(self, module: str) -> bool:
        """Whether it belongs to the project, or to the same package as a class that gets a stand-in."""
        is_installed = origins.is_installed(origins.namespace_of(module))
        return not origins.is_toolchain_module(module) and (
            module.partition(".")[0] in self._packages or not is_installed
        )

    def _note_homes(self, module: str, namespace: origins.Namespace) -> None:
        self._secrets.source_files.add(origins.file_of(namespace))
        for name, value in list(namespace.items()):
            if (type(value) is object or type(value).__hash__ is None) and not str(name).endswith("__"):
                self._homes.setdefault(id(value), (module, name))

    def _ship(self, value: object, place: Place | None = None) -> Shipped:
        def describe(thing: object) -> Description | None:
            if id(thing) in self._doubtful:
                raise Refused(self._doubtful[id(thing)])
            if (home := self._homes.get(id(thing))) and home != place:
                self._ship_global(home, thing)
                description: Description | None = "global", *home
            else:
                description = self._describe(thing)
            self._secrets.allow(description or ())
            return description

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

    def _describe(self, thing: Any) -> Description | None:
        """Other packages' functions, classes and modules go by their names."""
        kind = type(thing)
        if kind in (str, bytes, int, float):
            self._secrets.check(thing)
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
        self._secrets.allow((*names, *getattr(thing, "__dict__", ())))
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
                self._secrets.check(each if isinstance(each, str | bytes) else repr(each))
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
