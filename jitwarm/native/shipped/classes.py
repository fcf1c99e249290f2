"""The user's named tuples, enums and exceptions: the real ones if their module imports, and otherwise stand-ins.

A stand-in has the same bases, attributes and methods. The methods get the globals that they had in the build.
"""

from __future__ import annotations

import builtins
import collections
import functools
import marshal
import threading
import types
from collections.abc import Callable, MutableMapping
from typing import TYPE_CHECKING, Any, NoReturn

from . import originals, package

if TYPE_CHECKING:
    from .index import ClassRecipe, Pickle, Shipped

Loads = Callable[["Pickle"], Any]

_classes: dict[tuple[str, str], type] = {}
_unfinished: dict[tuple[int, str, str], type] = {}  # by thread too, since an attribute may name its own class


def find(module: str, name: str, loads: Loads) -> type:
    if found := _classes.get((module, name)) or _unfinished.get((threading.get_ident(), module, name)):
        return found
    return _classes.setdefault((module, name), _original(module, name) or _stand_in(module, name, loads))


def _original(module: str, name: str) -> type | None:
    if "#" not in name:
        return found if isinstance(found := originals.find(module, name), type) else None
    from .index import unnamed_class

    namespace = originals.find(module, "__dict__") or {}
    held = (cls for each in list(namespace.values()) if issubclass(type(each), type) for cls in each.__mro__)
    return next((cls for cls in held if cls.__module__ == namespace["__name__"] and unnamed_class(cls) == name), None)


def _stand_in(module: str, name: str, loads: Loads) -> type:
    if changed_file := originals.changed_file(module):
        raise RuntimeError(f"{package.NAME}.{module}.{name.partition('#')[0]} {originals.out_of_date(changed_file)}")
    recipe = package.index["classes"][module, name]
    load = _load_or_mark if recipe["kind"] == "named tuple" else _load  # that one can do without its defaults
    made = _bare_class(recipe, load(f"{module}.{name}", recipe["form"], loads))
    if (module, name) in _classes:  # an attribute of a base has named it
        return _classes[module, name]
    made.__module__, made.__qualname__ = f"{package.NAME}.{module}", name.partition("#")[0]
    _unfinished[key := (threading.get_ident(), module, name)] = made
    try:
        for attribute, shipped in recipe["attributes"].items():
            setattr(made, attribute, value := _load_or_mark(f"{module}.{name}.{attribute}", shipped, loads))
            if isinstance(value, functools.cached_property):
                value.__set_name__(made, attribute)
        for member, attributes in recipe["of_members"].items():
            for attribute, shipped in attributes.items():
                value = _load_or_mark(f"{module}.{name}.{member}.{attribute}", shipped, loads)
                if isinstance(value, _Lacking):  # the members that do have it still get their own
                    setattr(made, attribute, value)
                else:
                    vars(made[member])[attribute] = value
    finally:
        del _unfinished[key]
    return made  # type: ignore[no-any-return]


def _bare_class(recipe: ClassRecipe, form: Any) -> Any:
    name, names = recipe["name"], recipe["names"]
    if recipe["kind"] == "named tuple":
        defaults = None if isinstance(form, _Lacking) else form
        return functools.partial(collections.namedtuple, rename=True)(name, names, defaults=defaults)
    if recipe["kind"] == "enum":
        members = zip(names, form[1], strict=True)
        return types.new_class(name, form[0], exec_body=lambda body: MutableMapping.update(body, members))
    return type(name, form[0], {} if form[1] is None else {"__slots__": form[1]})


def _load(what: str, shipped: Shipped, loads: Loads) -> Any:
    try:
        if isinstance(shipped, bytes):
            return loads(shipped)
    except ImportError as error:
        shipped = f"it needs {error.name}"
    raise RuntimeError(f"{package.NAME} has no copy of {what}, as {shipped}; install the module that defines it")


def _load_or_mark(what: str, shipped: Shipped, loads: Loads) -> Any:
    try:
        return _load(what, shipped, loads)
    except RuntimeError as error:
        return _Lacking(str(error), is_special=what.endswith("__"))


class _Lacking:
    """Takes the place of an attribute, so that an inherited one does not."""

    def __init__(self, message: str, *, is_special: bool) -> None:
        self._message, self._is_special = message, is_special

    def __get__(self, instance: object, owner: type | None = None) -> object:
        """Python ignores an error in looking up a method such as `__eq__`, so that error has to wait for the call."""
        return self if self._is_special else self()

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(self._message)


class _Globals(dict[str, Any]):
    """Those of one module of the user's. Each is loaded when a method first reads it."""

    def __init__(self, module: str, loads: Loads) -> None:
        super().__init__(__name__=module, __builtins__=builtins)
        self._module, self._loads = module, loads

    def __missing__(self, name: str) -> Any:
        shipped = package.index["globals"][self._module, name]  # after a KeyError, Python looks among the builtins
        return self.setdefault(name, _load(f"{self._module}.{name}", shipped, self._loads))


globals_of = functools.cache(_Globals)


class ModuleStandIn:
    """For a method that reads a module of the user's, as in `units.KM`."""

    def __init__(self, names: _Globals) -> None:
        self._names = names

    def __getattr__(self, name: str) -> object:
        try:
            return self._names[name]
        except KeyError:
            raise AttributeError(f"{package.NAME} has no copy of {self._names['__name__']}.{name}") from None


def function(names: dict[str, Any], parts: list[Any]) -> types.FunctionType:
    code, defaults, keyword_defaults, closure = parts
    made = types.FunctionType(marshal.loads(code), names, None, defaults, tuple(map(types.CellType, closure)))
    made.__kwdefaults__ = keyword_defaults
    return made
