"""The project's Python files, and the names under which they can be imported."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from jitwarm.core import origins
from jitwarm.core.faults import tolerate
from jitwarm.manifest import packages
from jitwarm.manifest.model import Manifest

_NOT_THE_PROGRAM = re.compile(r"\..*|tests?|testing|docs?|build|dist|node_modules|site-packages|__pycache__")
_TEST_FILE = re.compile(r"test_.*|.*_test\.py|conftest\.py")
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_PLAIN_LEVELS = 3  # how deep to search folders that are not packages, to stay out of trees of data


def of_project(manifest: Manifest) -> dict[str, list[str]]:
    """For each file, the possible names of its module, most likely first."""
    scripts = [*filter(None, (entry.script for entry in manifest.entries)), *manifest.scripts.values()]
    folders = [*manifest.paths, *(each.folder for each in manifest.workloads if each.folder)]
    roots = [os.path.realpath(each) for each in folders if not origins.is_installed({"__file__": each + os.sep})]
    found: dict[str, list[str]] = {}
    for root in sorted(set(roots), key=len, reverse=True):
        for file in _beneath(root, _PLAIN_LEVELS):
            found.setdefault(file, []).append(_module(os.path.relpath(file, root).split(os.sep)))
    for file in (*found, *(os.path.realpath(each) for each in scripts if each.endswith(".py"))):
        folder, name = os.path.split(file)
        package, names = packages.package_name(folder), found.setdefault(file, [])
        names.insert(0 if package else len(names), _module([*filter(None, [package]), name]))
    return found


def _module(parts: list[str]) -> str:
    return ".".join(parts).removesuffix(".py").removesuffix(".__init__")


def _beneath(folder: str, levels: int) -> Iterator[str]:
    names: list[str] = []
    with tolerate(OSError):  # the folder cannot be read, or is an archive
        names = sorted(os.listdir(folder))
    is_package = "__init__.py" in names
    for name in names if levels or is_package else ():
        path = os.path.join(folder, name)
        if name.endswith(".py") and not _TEST_FILE.fullmatch(name):
            yield path
        elif os.path.isdir(path) and not os.path.islink(path) and _may_hold_code(path, is_package):
            yield from _beneath(path, _PLAIN_LEVELS if is_package else levels - 1)


def _may_hold_code(folder: str, is_in_a_package: bool) -> bool:
    """Whether to search this folder. `build` and `dist` are searched only inside a package."""
    if _NOT_THE_PROGRAM.fullmatch(name := os.path.basename(folder)):
        return is_in_a_package and name in ("build", "dist")
    return not any(os.path.exists(os.path.join(folder, mark)) for mark in _ENVIRONMENT_MARKS)
