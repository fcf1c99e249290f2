"""In a worker, importing one of the manifest's `scripts` gives a module that defines each name on first use."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Protocol

from jitwarm.core import program
from jitwarm.manifest.resolve.script import Script


class _Listed(Protocol):
    scripts: dict[str, str]
    used_scripts: set[str]


class ScriptImports:
    """A finder for `sys.meta_path`, and the loader of what it finds."""

    def __init__(self, listed: _Listed) -> None:
        self._listed = listed

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        file = self._listed.scripts.get(name)
        if file is not None and not program.exists([file]):  # the project may be installed elsewhere on this machine
            specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
            file = next((spec.origin for spec in specs if spec), None)
        if file is None:
            return None
        self._listed.used_scripts.add(name)
        folders = [os.path.dirname(file)] if os.path.basename(file).startswith("__init__.") else None
        return importlib.util.spec_from_file_location(name, file, loader=self, submodule_search_locations=folders)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        script = Script(module)

        def define(name: str) -> object:
            if script.may_define(name):
                script.define([name])
            if name not in vars(module):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return vars(module)[name]

        vars(module)["__getattr__"] = define
        script.define([])  # runs the script's registrations with Numba
