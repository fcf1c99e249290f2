"""Fill a module of the package. Each function is made at its first use, so the import stays quick."""

from __future__ import annotations

import functools
import importlib
import marshal
from typing import TYPE_CHECKING, Any

from . import constants, functions, originals, package

if TYPE_CHECKING:
    from .index import Member


class _Holder:
    """Stands for a class, or any other object, that has jitted functions as attributes."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        if args or kwargs:
            held = ", ".join(name for name, value in vars(type(self)).items() if isinstance(value, staticmethod))
            raise TypeError(f"{self.__module__}.{type(self).__name__} is not jitted, so it has only {held} here")


def fill(namespace: dict[str, Any]) -> None:
    module = namespace["__name__"].removeprefix(package.NAME).removeprefix(".")
    modules = package.index["modules"]
    members, prefix = modules[module]["members"], f"{module}." if module else ""
    inner = {name.removeprefix(prefix) for name in modules if name and name.rpartition(".")[0] == module}
    names = sorted({name.partition(".")[0] for name in members} | inner)

    def make(name: str) -> Any:
        if name in members:
            return _make(module, name, marshal.loads(members[name]))
        within = {each.removeprefix(f"{name}.").partition(".")[0] for each in members if each.startswith(f"{name}.")}
        attributes = {each: staticmethod(make(f"{name}.{each}")) for each in within}
        return type(name, (_Holder,), attributes | {"__module__": namespace["__name__"]})

    def __getattr__(name: str) -> object:
        if name in inner and name not in members:
            return importlib.import_module(f"{namespace['__name__']}.{name}")
        if name not in names:
            raise AttributeError(
                f"module {namespace['__name__']!r} has no attribute {name!r}; it holds only compiled code"
            )
        return namespace.setdefault(name, make(name))

    namespace["__getattr__"], namespace["__dir__"] = __getattr__, lambda: sorted({*names, *namespace})
    namespace["__all__"] = [name for name in names if not name.startswith("_")]
    for name in inner & members.keys():  # as after `from .smooth import smooth`, the function hides the module
        importlib.import_module(f"{namespace['__name__']}.{name}")
        del namespace[name]
    if not module:
        namespace["__cpu__"] = package.LEVEL


def _make(module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> object:
    changed_file = originals.changed_file(module, member.get("modules", ()))
    if member["kind"] == "value" and not (changed_file and "first_name" in member):
        return (changed_file and originals.find(module, name)) or constants.loads(member["value"])
    if changed_file or member["kind"] == "unbuilt":
        unbuilt = functions.Unbuilt(module, name, member | {"kind": "unbuilt"}, arguments)
        unbuilt.changed_file = changed_file
        return unbuilt
    if member["kind"] == "jit":
        return functions.Function(module, name, member, arguments)
    if member["kind"] == "ufunc" and member["is_lazy"]:
        from .lazy_ufuncs import DynamicGufunc, LazyUfunc

        return (DynamicGufunc if member["layout"] else LazyUfunc)(module, name, member, arguments).ufunc
    if member["kind"] == "ufunc":
        from .ufuncs import Ufunc

        return Ufunc(module, name, member, arguments).ufunc
    if member["kind"] == "cfunc":
        from .callbacks import Callback

        return Callback(module, name, member, arguments)
    factory = functions.Factory(module, name, member)
    listed = [(constants.loads(pickled), product) for pickled, product in member["products"]]
    factory.products = [
        (given, functools.cache(functools.partial(_make, module, name, each, given))) for given, each in listed
    ]
    return factory
