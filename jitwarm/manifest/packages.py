"""Which folder belongs on `sys.path` for a manifest or a script that lies inside a Python package."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable


def import_root(folder: str) -> str:
    """`folder` itself, or if it is a package, the folder that holds its outermost package."""
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def package_name(folder: str) -> str:
    """The dotted name of the package in `folder`, or "" if there is none."""
    root = import_root(folder)
    return "" if root == folder else os.path.relpath(folder, root).replace(os.sep, ".")


def search_folders(folder: str, modules: Iterable[str]) -> list[str]:
    """The folders to put on `sys.path` so that `modules` can be imported from `folder`.

    With a package's own folder there, its `statistics.py` would hide the standard module. So that folder is included
    only if one of `modules` is a file in it that is imported by its bare name, as a script beside it would do.
    """
    if not (package := package_name(folder)):
        return [folder]
    elsewhere = {"", "__main__", package.partition(".")[0], *sys.stdlib_module_names}
    names = {module.partition(".")[0] for module in modules} - elsewhere
    files = (os.path.join(folder, *parts) for name in names for parts in ([f"{name}.py"], [name, "__init__.py"]))
    return [folder, import_root(folder)] if any(map(os.path.isfile, files)) else [import_root(folder)]
