"""Take a user's named tuple, enum or exception apart, so that the package can make one if its module won't import.

No attribute is left out in silence, since an inherited one would then answer in its place. One that cannot be shipped
goes as the reason for that, and raises when it is used.
"""

from __future__ import annotations

import collections
import enum
import marshal
import os
import typing
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import TYPE_CHECKING, Any

from jitwarm.core import origins

if TYPE_CHECKING:
    from collections.abc import Callable

    from jitwarm.native.shipped.index import ClassRecipe, Shipped

_OF_ANY_NAMED_TUPLE = frozenset(vars(collections.namedtuple("Empty", ()))) - {"__doc__"}
# These have done their work once the class or its members exist.
_FOR_DEFINING = "__module__", "__slots__", "__init_subclass__", "_abc_impl"
_FOR_DEFINING_MEMBERS = "__new__", "__new_member__", "__init__", "_new_member_", "_generate_next_value_"


def is_possible(cls: type) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_field_defaults")
    return (is_named_tuple or issubclass(cls, BaseException | enum.Enum)) and not is_standard(cls)


def is_standard(thing: type | FunctionType) -> bool:
    return origins.is_toolchain(thing) and str(origins.home(thing)).partition(".")[0] not in origins.TOOLCHAIN


def recipe(cls: Any, ship: Callable[[object], Shipped]) -> ClassRecipe:
    is_enum = issubclass(cls, enum.Enum)
    members = dict(cls.__members__) if is_enum else {}
    bases = tuple(base for base in cls.__bases__ if base is not typing.Generic)
    if _is_from_namedtuple(cls):
        kind, names, form = "named tuple", cls._fields, cls.__new__.__defaults__
    elif is_enum:
        kind, names, form = "enum", tuple(members), (bases, [each.value for each in members.values()])
    else:
        kind, names, form = "class", (), (bases, vars(cls).get("__slots__"))
    own = {} if origins.is_toolchain(cls) else dict(vars(cls))  # such as one of Numba's errors
    attributes = {name: ship(value) for name, value in own.items() if not _comes_with_the_class(cls, name, value)}
    return {
        "name": cls.__name__,
        "kind": kind,
        "names": names,
        "form": ship(form) if origins.is_toolchain(type(cls)) else f"it has the metaclass {origins.label(type(cls))}",
        # Python's own notes, such as `__annotations__`, are read by tools that would not expect an error.
        "attributes": {
            name: each
            for name, each in attributes.items()
            if type(each) is bytes or not name.endswith("__") or hasattr(own[name], "__get__")
        },
        "of_members": {
            name: {key: ship(value) for key, value in vars(member).items() if key == "__doc__" or not _is_reserved(key)}
            for name, member in members.items()
        },
    }


def _is_from_namedtuple(cls: type) -> bool:
    return issubclass(cls, tuple) and "_field_defaults" in vars(cls)


def _is_reserved(name: str) -> bool:
    return name.startswith("_") and name.endswith("_")


def _comes_with_the_class(cls: Any, name: str, value: object) -> bool:
    """Whether Python makes this attribute for the stand-in too, or the stand-in has no use for it."""
    if name in _FOR_DEFINING or isinstance(value, GetSetDescriptorType | MemberDescriptorType):
        return True
    function = value.__func__ if isinstance(value, classmethod | staticmethod) else value
    is_method = type(function) is FunctionType and "__file__" in function.__globals__
    is_users_method = is_method and not origins.is_toolchain(function)
    if issubclass(cls, enum.Enum):
        is_enums_own = _is_reserved(name) and not name.startswith("__") and name != "_boundary_" and not is_users_method
        return name in cls.__members__ or name in _FOR_DEFINING_MEMBERS or is_enums_own
    return _is_from_namedtuple(cls) and (name in cls._fields or (name in _OF_ANY_NAMED_TUPLE and not is_users_method))


def parts_of(function: FunctionType) -> tuple[object, ...]:
    """Its code, defaults and closure."""
    closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
    return marshal.dumps(_without_folder(function.__code__)), function.__defaults__, function.__kwdefaults__, closure


def is_always_there(module: str) -> bool:
    """Whether a module is there wherever the package runs."""
    return origins.is_toolchain_module(module) and module.partition(".")[0] not in origins.TOOLCHAIN - {"numpy"}


def _without_folder(code: CodeType) -> CodeType:
    constants = tuple(_without_folder(each) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_filename=os.path.basename(code.co_filename), co_consts=constants)
