"""The modules that the package was built from: their functions and classes, and whether their source has changed."""

from __future__ import annotations

import functools
import importlib.util
import operator
import os
import sys
from typing import TYPE_CHECKING, Any

from . import package

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from .index import Source

import_errors: dict[str, BaseException] = {}
"""A module is tried only once, as each try repeats what the module does before it fails."""


def _script(module: str) -> str | None:
    return package.index["modules"][module]["script"] if module in package.index["modules"] else None


def imported(module: str) -> ModuleType | None:
    main = sys.modules.get("__main__")
    is_running = _script(module) == os.path.basename(getattr(main, "__file__", None) or "")
    return main if is_running else sys.modules.get(module)


def find(module: str, name: str, *, imports: bool = True) -> Any:
    """None if there is no such thing here. A script is never imported, since that would run it."""
    found = imported(module)
    if imports and not _script(module) and module not in import_errors:
        try:
            found = importlib.import_module(module)
        except (Exception, SystemExit) as error:
            import_errors[module] = error
            found = imported(module)  # its package may have imported it before failing, and later lookups will find it
    try:
        return operator.attrgetter(name)(found)
    except AttributeError:
        return None


def changed_file(home: str, others: Iterable[str] = ()) -> str | None:
    """The first file that is not as it was in the build, of these modules and of those that they import.

    If `home` is not here, a module with the name of another is someone else's.
    """
    sources, seen = package.index["sources"][home if _script(home) else ""], set()
    spec_of = functools.cache(_spec)  # only for now, as `sys.path` may change
    for module in (pending := [home, *others]):  # it grows
        if module not in seen and (source := sources.get(module)):
            seen.add(module)
            found = {path: now for path in _places(module, source, spec_of) if (now := _digest(path))}
            changed = next((path for path in found if found[path] != source["digest"]), None)
            if changed or (module == home and not found):
                return changed
            pending += source["imports"]
    return None


def out_of_date(file: str) -> str:
    return f"is out of date, as {file} has changed; build {package.NAME} again"


def _places(module: str, source: Source, spec_of: Callable[[str], ModuleSpec | None]) -> Iterator[str]:
    """Where Python would import the module from, and where it would lie beside the package. Imports nothing."""
    top, (_, _, within) = module.partition(".")[0], source["on_path"].partition("/")
    if file := getattr(imported(module), "__file__", None):
        yield file
    elif not _script(module) and (spec := spec_of(top)):
        folders = spec.submodule_search_locations
        yield from (os.path.join(folder, within) for folder in folders) if folders and within else [spec.origin or ""]
    beside = os.path.dirname(os.path.dirname(package.FOLDER))
    yield os.path.join(beside, source["beside"])
    yield os.path.normpath(os.path.join(beside, *[os.pardir] * package.NAME.count("."), source["on_path"]))


def _spec(name: str) -> ModuleSpec | None:
    return getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)


@functools.cache
def _digest(path: str) -> bytes | None:
    if not (path.endswith(".py") and os.path.isfile(path)):
        return None
    with open(path, "rb") as file:
        return importlib.util.source_hash(file.read())
