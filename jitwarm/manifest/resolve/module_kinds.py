"""Classify this process's modules: the project's or a library's, and how another process could import them."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from typing import Literal

from jitwarm.core import origins
from jitwarm.core.faults import tolerate
from jitwarm.core.origins import Namespace, file_of, is_installed, namespace_of
from jitwarm.core.source_text import is_new
from jitwarm.manifest.fields import MODULE
from jitwarm.signature.names import MAIN_MODULES

Kind = Literal["importable", "loaded by path", "generated"]


def is_from_a_library(function_or_class: object) -> bool:
    return is_installed(namespace_of(function_or_class.__module__))


def kind_of(namespace: Namespace) -> Kind:
    """How another process could get this module. A "generated" module will not exist in any later process."""
    name, file = str(namespace.get("__name__")), file_of(namespace)
    is_registered = namespace_of(name) is namespace
    if name in MAIN_MODULES or (is_registered and (is_installed(namespace) or origins.is_toolchain_module(name))):
        return "importable"
    if not file:
        return "importable" if is_registered and namespace.get("__spec__") else "generated"
    if is_new(file):
        return "generated"
    spec = _top_level_spec(name)
    if is_registered and (_path_matches_name(name, file) or (spec and "." in name) or (spec and spec.origin == file)):
        return "importable"
    is_name_free = MODULE.fullmatch(name) and (is_registered or name not in sys.modules) and ("." in name or not spec)
    # A file from anywhere else, such as a cache of generated code, is not shipped with the manifest.
    folders = os.getcwd(), os.path.dirname(file_of(namespace_of("__main__")))
    is_near = any(os.path.abspath(file).startswith(folder + os.sep) for folder in folders if folder)
    return "loaded by path" if is_name_free and is_near and os.path.isfile(file) else "generated"


def is_generated(namespace: Namespace) -> bool:
    return kind_of(namespace) == "generated"


def search_folder(namespace: Namespace) -> str | None:
    """The folder or archive that has to be on `sys.path` for a module of the project."""
    name, file = str(namespace.get("__name__")), os.path.abspath(file_of(namespace))
    if is_installed(namespace) or name in MAIN_MODULES or kind_of(namespace) != "importable" or not file_of(namespace):
        return None
    levels = name.count(".") + 1 + os.path.basename(file).startswith("__init__.")
    return os.path.normpath(os.path.join(file, *[".."] * levels))


def _path_matches_name(name: str, file: str) -> bool:
    folder, base = os.path.split(os.path.abspath(file))
    path = os.path.join(folder, base.partition(".")[0]).removesuffix(f"{os.sep}__init__")
    return path.endswith(os.sep + name.replace(".", os.sep))


def _top_level_spec(name: str) -> ModuleSpec | None:
    """Where an import would find the module's outermost package. Imports nothing."""
    with tolerate(Exception):
        specs = (finder.find_spec(name.partition(".")[0], None) for finder in sys.meta_path)
        return next(filter(None, specs), None)
    return None
