"""The source files behind a function. If one of them changes, the package no longer uses the function's code."""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

from jitwarm.core.paths import is_saved_since
from jitwarm.manifest.resolve.statements import executed, is_main_guard, mentioned
from jitwarm.native.errors import NativeError

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from jitwarm.native.exports import SourceFile
    from jitwarm.native.shipped.index import Source


class Sources:
    def __init__(self, files: dict[str, SourceFile], started: float) -> None:
        self._files = {
            name: file for name, file in files.items() if file.path.endswith(".py") and os.path.isfile(file.path)
        }
        self._started = started
        self._read = functools.cache(self._source_and_imports)

    def behind(self, home: str, others: Iterable[str]) -> list[Source]:
        """The function's own module, the others that it uses, and their imports from the project or their packages.

        A global may have been computed from anything that its module imports, as with `from settings import SIZE`.
        """
        found = sorted(self._files.keys() & {home, *others}, key=lambda name: (name != home, name))
        packages = {name.partition(".")[0] for name in found}
        for module in found:  # it grows
            for name in self._read(module)[1]:
                if name not in found and (not self._files[name].is_installed or name.partition(".")[0] in packages):
                    found.append(name)
        return [self._read(module)[0] for module in found]

    def _source_and_imports(self, module: str) -> tuple[Source, list[str]]:
        path = Path(self._files[module].path)
        content = path.read_bytes()
        if is_saved_since(str(path), self._started):
            raise NativeError(f"{path} was saved during the build; build again")
        is_package = path.name == "__init__.py"
        folders = module.split(".")[: None if is_package else -1]
        source = module, "/".join([*folders, path.name]), importlib.util.source_hash(content)
        return source, sorted(self._files.keys() & self._imported_by(ast.parse(content), folders))

    def _imported_by(self, tree: ast.Module, package: list[str]) -> Iterator[str]:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from (alias.name, alias.name if alias.asname else alias.name.partition(".")[0])
            elif isinstance(node, ast.ImportFrom):
                start = package[: len(package) - node.level + 1] if node.level else []
                module = ".".join(filter(None, [*start, node.module]))
                for inner in (f"{module}.{alias.name}" for alias in node.names):
                    yield inner if inner in self._files else module


def names_used_at_import(path: str) -> set[str]:
    """The names that importing this file may call or compile, directly or through the functions that it defines."""
    body = [node for node in ast.parse(Path(path).read_bytes()).body if not is_main_guard(node)]
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    run = (each for node in body for each in executed(node))
    found = [each.id for each in run if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)]
    for node in functions.values():  # a signature as a decorator's argument compiles the function at once
        found += (
            mentioned(node.body)
            if any(isinstance(each, ast.Call) and each.args for each in node.decorator_list)
            else ()
        )
    for name in found:  # it grows
        found += mentioned(functions.pop(name).body) if name in functions else ()
    return set(found)


def names_taken_from(package: str, path: str) -> set[str]:
    """The names that this file imports from the modules of its own package."""
    imports = (node for node in ast.walk(ast.parse(Path(path).read_bytes())) if isinstance(node, ast.ImportFrom))
    own = (node for node in imports if node.level or str(node.module).partition(".")[0] == package)
    return {alias.asname or alias.name for node in own for alias in node.names}
