"""In a worker: find the source files behind the package. Once one changes, the code that it shaped is not used.

A global may have been computed from anything that its module imports, and a package's `__init__.py` may rebind it. So
each import counts, even one that the build has not run, as in a script or inside a function.
"""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from jitwarm.core import origins
from jitwarm.core.faults import tolerate
from jitwarm.core.paths import is_saved_since
from jitwarm.manifest import packages
from jitwarm.native.errors import NativeError
from jitwarm.native.exports import GENERATED, with_parents

if TYPE_CHECKING:
    from collections.abc import Iterator

    from jitwarm.native.exports import Project
    from jitwarm.native.shipped.index import Source


def read(home: str, modules: set[str], search_path: list[str], project: Project, finder: object) -> dict[str, Source]:
    """These modules, and all that they import from the project or from their own packages.

    `home` is the script that they serve, or empty. Two scripts may each have a module of the same name beside them.
    """
    folders = [os.path.dirname(project.scripts[home])] if home else []
    sys.path[:] = [*folders, *map(packages.import_root, folders), *search_path, *sys.path]
    sources: dict[str, Source] = {}
    for module in (pending := sorted(modules)):  # it grows
        if module not in sources and (path := project.scripts.get(module) or _source_file(module)):
            sources[module] = _source(module, Path(path), project)
            pending += sources[module]["imports"]
    return sources


def _source(module: str, path: Path, project: Project) -> Source:
    content = path.read_bytes()
    if is_saved_since(str(path), project.started):
        raise NativeError(f"{path} was saved during the build; build again")
    folders = module.split(".")[: None if path.name == "__init__.py" else -1]
    package = ".".join(folders) or (packages.package_name(str(path.parent)) if module in project.scripts else "")
    imported = set(with_parents(package))
    held = origins.namespace_of(module).values()  # as from `importlib.import_module`
    imported.update(origins.home(each) or "" for each in held if type(each) is ModuleType)
    with tolerate(SyntaxError):  # such a file is never imported
        imported.update(each for name in _imports(ast.parse(content), package) for each in with_parents(name))

    def is_own(name: str) -> bool:
        is_same_package = name.partition(".")[0] == package.partition(".")[0]
        return bool(file := _source_file(name)) and (is_same_package or not origins.is_installed({"__file__": file}))

    on_path = "/".join([*folders, path.name])
    return {
        "on_path": on_path,
        "beside": _from_the_package(path.resolve(), project) or on_path,
        "digest": importlib.util.source_hash(content),
        "imports": sorted(filter(is_own, imported)),
    }


def _from_the_package(path: Path, project: Project) -> str:
    """The way to a file of the same project. Empty for any other, as that would only name folders of this machine."""
    beside, common = Path(project.beside), Path(os.path.commonpath([path, project.beside]))
    is_in_the_project = beside.is_relative_to(project.working_folder) and common != common.parent
    is_near = common == beside or (is_in_the_project and not origins.is_installed({"__file__": str(path)}))
    return os.path.relpath(path, beside) if is_near else ""


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """The names that may be modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with tolerate(ImportError):  # it may reach above the package
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


@functools.cache
def _source_file(module: str) -> str:
    """Empty for a part of the toolchain or of a native package, and for a module without Python source."""
    file = _location(module)[0] if module else ""
    has_source = file.endswith(".py") and os.path.isfile(file) and not origins.is_toolchain_module(module)
    return file if has_source and GENERATED.encode() not in Path(file).read_bytes() else ""


@functools.cache
def _location(module: str) -> tuple[str, list[str]]:
    """Its file, and the folders of its submodules. Unlike `find_spec`, this imports none of its parents."""
    parent, _, name = module.rpartition(".")
    if module in sys.modules:
        namespace = origins.namespace_of(module)
        return origins.file_of(namespace), list(namespace.get("__path__", ()))
    spec = PathFinder.find_spec(name, _location(parent)[1]) if parent else importlib.util.find_spec(name)
    return (spec.origin or "", list(spec.submodule_search_locations or ())) if spec else ("", [])
