"""Pickle Python objects in the form that `shipped.constants` reads: with no Numba, and for any release of NumPy."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from llvmlite import ir

from jitwarm.core import origins, registry
from jitwarm.native import stand_ins
from jitwarm.native.copying import Copier
from jitwarm.native.errors import Refused
from jitwarm.native.exports import Mentioned, Place, module_of_script
from jitwarm.native.pickling import Description, pickled
from jitwarm.native.shipped.index import unnamed_class
from jitwarm.signature.names import importable_name

if TYPE_CHECKING:
    from collections.abc import Callable

    from jitwarm.native.shipped.index import Member, Pickle, Shown


@dataclass
class InThePackage:
    """Stands for the package's module of this name."""

    module: str


class Packer:
    """It serves one manifest entry, whose `script` is the file that `__main__` stands for."""

    def __init__(self, script: str | None) -> None:
        self.script = script
        self.mentioned = Mentioned()
        self._begun: set[Place] = set()  # the classes that have a recipe, or are getting one
        self._copier = Copier(self.mentioned.globals, self.module, _Describer(self).described, self.for_class, script)
        self.known_names: dict[int, str] = {}  # by id, for the objects that `importable_name` cannot find

    def module(self, name: str) -> str:
        return module_of_script(self.script) if name == "__main__" and self.script else name

    def dumps(self, value: object, *, allows_numba: bool = False) -> Pickle:
        return pickled(value, _Describer(self, allows_numba).described)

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

    def for_class(self, cls: Any) -> Description:
        place = shown = self.place(cls)
        if place is None:
            place = self.module(cls.__module__), unnamed_class(cls)
            module, name = place[0], place[1].partition("#")[0]
            shown = None if name in origins.namespace_of(cls.__module__) else (module, name)
        if place not in self._begun:
            self._begun.add(place)  # its methods may name the class
            self.mentioned.classes[place] = self._copier.recipe(cls, place)
            if shown and stand_ins.is_possible(cls) and not origins.is_toolchain_module(place[0]):
                self.mentioned.members[shown] = {"kind": "value", "value": self.dumps(cls)}
        return "class", *place

    def for_function(self, function: Any) -> Description:
        if (place := self.place(function)) is None:
            raise Refused(f"it takes the function {origins.label(function)}, which has no name in its module")
        if place not in self.mentioned.members:
            self.mentioned.members[place] = {}  # a default may be the function itself
            self.mentioned.members[place] = self.described(inspect.unwrap(function))
        return "function", *place


def _fields(dtype: np.dtype[Any]) -> object:
    """What `np.dtype` takes in order to make this dtype."""
    if dtype.subdtype is not None:
        return dtype.subdtype
    if dtype.names is None or dtype.fields is None:
        return dtype.char if dtype.kind in "iu" and dtype.isnative else dtype.str
    formats, offsets, titles = ([(*dtype.fields[name], None)[part] for name in dtype.names] for part in range(3))
    shape = {"itemsize": dtype.itemsize, "aligned": dtype.isalignedstruct}
    return {"names": dtype.names, "formats": formats, "offsets": offsets, "titles": titles, **shape}


class _Describer:
    def __init__(self, packer: Packer, allows_numba: bool = False) -> None:
        self._packer, self._allows_numba = packer, allows_numba

    def described(self, thing: Any) -> Description | None:
        """What `shipped.constants` makes this from. None leaves it to pickle."""
        if isinstance(thing, InThePackage):
            return "module", f".{thing.module}"
        if isinstance(thing, np.dtype):
            return "dtype", _fields(thing)
        if type(thing) is np.ndarray and not thing.dtype.hasobject:
            order: Literal["C", "F"] = "F" if np.isfortran(thing) else "C"
            return "array", thing.dtype, thing.shape, order, thing.tobytes(order)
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
