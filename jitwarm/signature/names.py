"""From an object to the `module:name` that imports it, and back."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from jitwarm.core import faults
from jitwarm.core.errors import ResolveError
from jitwarm.core.origins import module_name
from jitwarm.signature.words import suggestion

MAIN_MODULES = ("__main__", "__mp_main__")

Resolve = Callable[[str], Any]
"""Gives the object that a `module:name` stands for."""
NameOf = Callable[[Any], str | None]
"""Gives the `module:name` of an object, or None if it has none."""


def importable_name(obj: object) -> str | None:
    """A `module:name` under which `obj` itself is found now. Imports nothing."""
    for module, qualname in _stated_places(obj):
        namespace = _namespace(sys.modules.get(module))
        if qualname and _follow(namespace, qualname) is obj:
            return f"{module_name(module)}:{qualname}"
        if alias := _alias(namespace, obj):
            return f"{module_name(module)}:{alias}"
    return None


def exported_name(obj: object) -> str | None:
    """Like `importable_name`, for an object that does not know its module: every imported library is searched."""
    for module in sorted(sys.modules.copy()):
        if module not in MAIN_MODULES and (alias := _alias(_namespace(sys.modules.get(module)), obj)):
            return f"{module}:{alias}"
    return None


def _stated_places(obj: object) -> Iterator[tuple[str, str | None]]:
    """Where `obj`, or what it wraps, says that it was defined."""
    sources = [obj, getattr(obj, "__wrapped__", None)]
    if isinstance(obj, type):
        # A jitclass derives from the class that it was made from.
        sources.append(obj.__base__)
    for source in sources:
        # The ufuncs of NumPy 1 have no `__module__`.
        module = getattr(source, "__module__", "numpy" if type(source).__name__ == "ufunc" else None)
        qualname = getattr(source, "__qualname__", None) or getattr(source, "__name__", None)
        if source is not None and isinstance(module, str):
            yield module, qualname if isinstance(qualname, str) else None


def _namespace(owner: object) -> dict[str, Any]:
    """The attributes of `owner`, read without its `__getattr__`, through which a lazy module would import things."""
    try:
        return dict(vars(owner) if issubclass(type(owner), type) else object.__getattribute__(owner, "__dict__"))
    except AttributeError:
        return {}


def _follow(namespace: dict[str, Any], qualname: str) -> Any:
    found = None
    for part in qualname.split("."):
        found = namespace.get(part)
        if type(found) in (staticmethod, classmethod):
            found = found.__func__  # type: ignore[union-attr]
        namespace = _namespace(found) if issubclass(type(found), type) else {}
    return found


def _alias(namespace: dict[str, Any], obj: object) -> str | None:
    aliases = [key for key, value in namespace.items() if value is obj and isinstance(key, str) and key.isidentifier()]
    return min(aliases, key=lambda key: (key.startswith("_"), key), default=None)


def dotted_attribute(owner: object, path: str, owner_name: str) -> Any:
    """`getattr` for a `path` such as "Class.method", with a suggestion where a part is missing."""
    for part in path.split("."):
        try:
            owner, owner_name = getattr(owner, part), f"{owner_name}.{part}"
        except AttributeError:
            raise ResolveError(f"{owner_name} has no {part}{suggestion(part, dir(owner))}") from None
    return owner


def import_object(name: str) -> Any:
    """The object that `module:name` names."""
    module, _, qualname = name.partition(":")
    try:
        found = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        faults.expected(error)
        raise ResolveError(f"cannot import {module}: {type(error).__name__}: {error}") from error
    return dotted_attribute(found, qualname, module)
