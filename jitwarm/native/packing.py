"""Pickle Python objects in the form that `shipped.constants` reads: with no Numba, and for any release of NumPy."""

from __future__ import annotations

import functools
import inspect
import io
import pickle
import re
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir

from jitwarm.core import faults, origins, registry, source_text
from jitwarm.core.digests import digest
from jitwarm.manifest.resolve.variables import Environment
from jitwarm.native import stand_ins
from jitwarm.native.errors import Refused
from jitwarm.native.exports import Mentioned, Place, module_of_script
from jitwarm.signature.names import importable_name

if TYPE_CHECKING:
    from collections.abc import Callable

    from jitwarm.native.shipped.index import Member, Pickle, Shipped, Shown

_LARGEST_SHIPPED = 16 << 20  # bytes of one value that a method reads
_environment = functools.cache(Environment)


class Packer:
    """It serves one manifest entry, whose `script` is the file that `__main__` stands for."""

    def __init__(self, script: str | None) -> None:
        self.script = script
        self.mentioned = Mentioned()
        self._packages: set[str] = set()  # those of the classes, whose Python functions may be copied
        self.known_names: dict[int, str] = {}  # by id, for the objects that `importable_name` cannot find

    def module(self, name: str) -> str:
        return module_of_script(self.script) if name == "__main__" and self.script else name

    def dumps(self, value: object, *, allows_numba: bool = False) -> Pickle:
        return _Pickler(self, allows_numba).dumps(value)

    def dumps_python(self, value: object) -> Pickle:
        return _PicklerOfPython(self).dumps(value)

    def _ship(self, value: object) -> Shipped:
        """For a part of a stand-in."""
        try:
            data = self.dumps_python(value)
        except Refused as error:
            faults.expected(error)
            return str(error)
        return data if len(data) <= _LARGEST_SHIPPED else f"it is larger than {_LARGEST_SHIPPED >> 20} MB"

    def described(self, function: Callable[..., object]) -> Member:
        """What `help` and `inspect` show of a function."""
        signature = inspect.signature(function, follow_wrapped=False)
        return {
            "kind": "unbuilt",
            "name": function.__name__,
            "doc": function.__doc__,
            "parameters": [
                (each.name, int(each.kind), self._shown(each.default), self._shown(each.annotation))
                for each in signature.parameters.values()
            ],
            "return_annotation": self._shown(signature.return_annotation),
        }

    def _shown(self, value: object) -> Shown:
        if value is inspect.Parameter.empty:
            return None
        try:
            return self.dumps(value)
        except Refused:
            return inspect.formatannotation(value) if isinstance(value, type) else re.sub(r" at 0x\w+", "", repr(value))

    def place(self, thing: object) -> Place | None:
        module, _, name = (self.known_names.get(id(thing)) or importable_name(thing) or "").partition(":")
        return (self.module(module), name) if name else None

    def for_class(self, cls: Any) -> tuple[object, ...]:
        place = shown = self.place(cls)
        if place is None:  # its name may be another's too, as in `class Angle(namedtuple("Angle", ...))`
            module, name = self.module(cls.__module__), cls.__qualname__.replace("<locals>.", "")
            place = module, f"{name}#{digest(len(cls.__mro__), getattr(cls, '_fields', ()))}"
            shown = None if name in origins.namespace_of(cls.__module__) else (module, name)
        if place not in self.mentioned.classes:
            self._packages.add(cls.__module__.partition(".")[0])
            # First a blank, as its methods may name the class.
            self.mentioned.classes[place] = {"name": "", "form": "", "attributes": {}, "of_members": {}}
            self.mentioned.classes[place] = stand_ins.recipe(cls, self._ship)
            if shown and stand_ins.is_possible(cls) and not origins.is_toolchain_module(place[0]):
                self.mentioned.members[shown] = {"kind": "value", "value": self.dumps(cls)}
        return "class", *place

    def for_function(self, function: Any) -> tuple[object, ...]:
        if (place := self.place(function)) is None:
            raise Refused(f"it takes the function {origins.label(function)}, which has no name in its module")
        if place not in self.mentioned.members:
            self.mentioned.members[place] = {}  # a default may be the function itself
            self.mentioned.members[place] = self.described(inspect.unwrap(function))
        return "function", *place

    def may_copy(self, thing: type | FunctionType) -> bool:
        """Whether it comes from the project, or from the same package as a class that gets a stand-in."""
        home = origins.home(thing) or ""
        is_own = home.partition(".")[0] in self._packages or not origins.is_installed(origins.namespace_of(home))
        return is_own and not origins.is_toolchain(thing)

    def for_python_function(self, function: FunctionType) -> tuple[object, ...]:
        module = self.module(str(function.__globals__.get("__name__")))
        for name, value in stand_ins.globals_of(function).items():
            if (module, name) not in self.mentioned.globals:
                self.mentioned.globals[module, name] = ""  # functions may call each other
                self.mentioned.globals[module, name] = self._ship(value)
        return "Python function", module, stand_ins.parts_of(function)


def _fields(dtype: np.dtype[Any]) -> object:
    """What `np.dtype` takes in order to make this dtype."""
    if dtype.subdtype is not None:
        return dtype.subdtype
    if dtype.names is None or dtype.fields is None:
        return dtype.char if dtype.kind in "iu" and dtype.isnative else dtype.str
    formats, offsets, titles = ([(*dtype.fields[name], None)[part] for name in dtype.names] for part in range(3))
    shape = {"itemsize": dtype.itemsize, "aligned": dtype.isalignedstruct}
    return {"names": dtype.names, "formats": formats, "offsets": offsets, "titles": titles, **shape}


class _Pickler(pickle.Pickler):
    """For the values in compiled code."""

    def __init__(self, packer: Packer, allows_numba: bool = False) -> None:
        self._file, self._packer, self._allows_numba = io.BytesIO(), packer, allows_numba
        super().__init__(self._file, protocol=4)

    def dumps(self, value: object) -> Pickle:
        try:
            self.dump(value)
        except Refused:
            raise
        except Exception as error:  # an object's `__reduce__` may raise anything
            faults.expected(error)
            raise Refused(f"it holds a value that cannot be shipped: {error}") from None
        return self._file.getvalue()

    def persistent_id(self, thing: Any) -> tuple[object, ...] | None:
        if isinstance(thing, np.dtype):
            return "dtype", _fields(thing)
        if type(thing) is np.ndarray and not thing.dtype.hasobject:
            return "array", thing.dtype, thing.shape, thing.tobytes()
        if isinstance(thing, np.generic):
            return "scalar", thing.dtype, thing.tobytes()
        if isinstance(thing, ir.Value):  # it marks an argument of a `raise` that is not a constant
            return ("run-time value",)
        if isinstance(thing, type) and thing in np.sctypeDict.values():
            return "scalar class", np.dtype(thing)
        if isinstance(thing, type) and stand_ins.is_possible(thing):
            return self._packer.for_class(thing)
        if not isinstance(thing, type | tuple | str) and callable(thing) and registry.backend_for(thing):
            return self._packer.for_function(thing)
        if isinstance(thing, type | FunctionType | ModuleType) and not self._is_there(origins.home(thing) or ""):
            raise Refused(f"it needs the Python object {origins.label(thing)} as it runs")
        return None

    def _is_there(self, module: str) -> bool:
        return stand_ins.is_always_there(module) or (self._allows_numba and module.partition(".")[0] == "numba")


class _PicklerOfPython(_Pickler):
    """For the parts of a stand-in. Other packages' functions, classes and modules go by their names."""

    def __init__(self, packer: Packer) -> None:
        super().__init__(packer)
        self._not_data: dict[int, object] = {}  # by id: the names and the bytecode in descriptions

    def persistent_id(self, thing: Any) -> tuple[object, ...] | None:
        if isinstance(thing, str | bytes) and id(thing) not in self._not_data and _is_secret(thing):
            raise Refused("it holds text from the build's environment")
        if described := self._described(thing):
            parts = *described, *(described[-1] if isinstance(thing, FunctionType) else ())  # type: ignore[misc]
            self._not_data.update((id(each), each) for each in parts)
        return described

    def _described(self, thing: Any) -> tuple[object, ...] | None:
        if isinstance(thing, ModuleType):
            return "module", self._packer.module(thing.__name__)
        if isinstance(thing, FunctionType) and thing.__closure__ and stand_ins.is_standard(thing):
            return "Python's wrapper", origins.home(thing), stand_ins.parts_of(thing)  # such as a dataclass's `repr`
        if isinstance(thing, FunctionType):
            return self._packer.for_python_function(thing) if self._packer.may_copy(thing) else None
        if isinstance(thing, type) and not origins.is_toolchain(thing) and not stand_ins.is_possible(thing):
            return self._packer.for_class(thing) if self._packer.may_copy(thing) else None
        kind = type(thing)
        if not (origins.is_toolchain(kind) or stand_ins.is_possible(kind) or isinstance(thing, type)):
            raise Refused(f"it holds an instance of {origins.label(kind)}")  # such as a client with its credentials
        return super().persistent_id(thing)

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is property:
            return property, (thing.fget, thing.fset, thing.fdel)
        if type(thing) in (staticmethod, classmethod):
            return type(thing), (thing.__func__,)
        return (type(thing), (thing.func,)) if type(thing) is functools.cached_property else NotImplemented


def _is_secret(text: str | bytes) -> bool:
    return _environment().has(text) and not source_text.has(text)
