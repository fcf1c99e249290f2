"""What the import of a module under `scripts` would do. The build may not run it, so this reads the source."""

from __future__ import annotations

import ast
from pathlib import Path

from jitwarm.manifest.resolve.statements import executed, is_main_guard, mentioned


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
