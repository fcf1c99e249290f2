"""Captures: functions that no name can reach, kept as code and values in a folder beside the manifest.

A capture is one line of JSON, which says what it was made from, followed by a pickle.
"""

from __future__ import annotations

import importlib
import io
import json
import os
import pickle
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypedDict

from jitwarm.core import faults, program
from jitwarm.core.errors import ResolveError
from jitwarm.fingerprint.bytecode import nested_code, reads
from jitwarm.manifest.resolve import c_functions, source_digests
from jitwarm.signature.names import Resolve, import_object

VERSION = 3
PYTHON = "{}.{}".format(*sys.version_info)
_CURE = "record the manifest again, with --prune"

# A capture refers to jitwarm's functions by the names on the left, which must never change, so that the code can move.
BUILDERS = {
    "callable": "jitwarm.manifest.resolve.builders:remake",
    "function": "jitwarm.manifest.resolve.builders:make_function",
    "function of Numba's": "jitwarm.manifest.resolve.builders:find_function",
    "function state": "jitwarm.manifest.resolve.builders:fill_function",
    "jitclass": "jitwarm.manifest.resolve.builders:make_jitclass",
    "type": "jitwarm.manifest.resolve.builders:make_type",
    "type state": "jitwarm.manifest.resolve.builders:fill_type",
    "module": "jitwarm.manifest.resolve.builders:make_module",
    "array": "jitwarm.manifest.resolve.arrays:make_array",
    "ctypes function": "jitwarm.manifest.resolve.c_functions:make_ctypes_function",
    "cffi function": "jitwarm.manifest.resolve.c_functions:make_cffi_function",
    "capsule": "jitwarm.manifest.resolve.c_functions:make_capsule",
    "lifted loop": "jitwarm.linking.loops:_rebuild",
    "jit": "jitwarm.targets.cpu.jit:rejit",
    "cfunc": "jitwarm.targets.cpu.cfunc:uncompiled",
    "stencil": "jitwarm.targets.cpu.stencil:restencil",
    "ufunc": "jitwarm.targets.cpu.ufunc:empty_ufunc",
    "numba-cuda": "jitwarm.targets.gpu.cuda.backend:rejit",
    "numba-cuda-mlir": "jitwarm.targets.gpu.mlir.backend:rejit",
    "numba-cuda-mlir type": "jitwarm.targets.gpu.mlir.translation:Foreign",
}
# A compiler is imported before its builder. The import hooks the compiler, which fails if jitwarm's back end for it
# is only half imported.
_COMPILERS = {
    "numba-cuda": "numba.cuda",
    "numba-cuda-mlir": "numba_cuda_mlir.cuda",
    "numba-cuda-mlir type": "numba_cuda_mlir.cuda",
}
# Format 1 referred to the builders by their module paths at the time, which all began with this prefix.
_FORMAT_1_PACKAGE = "jitwarm.backends."
_FORMAT_1_NAMES = {
    "copying:remake": "callable",
    "copying:make_function": "function",
    "copying:fill_function": "function state",
    "copying:make_module": "module",
    "jit:rejit": "jit",
    "cfunc:uncompiled": "cfunc",
    "stencil:restencil": "stencil",
    "ufunc:empty_ufunc": "ufunc",
    "cuda.backend:rejit": "numba-cuda",
    "mlir.backend:rejit": "numba-cuda-mlir",
    "mlir.translation:Foreign": "numba-cuda-mlir type",
}


def builder_name(thing: FunctionType | type) -> str | None:
    """The name by which a capture refers to `thing`, if that is one of jitwarm's builders."""
    place = f"{thing.__module__}:{thing.__qualname__}"
    return next((name for name, its_place in BUILDERS.items() if its_place == place), None)


def folder_for(manifest: str) -> str:
    return os.path.splitext(os.path.abspath(manifest))[0] + ".captured"


class Head(TypedDict, total=False):
    """The first line of a capture. Format 1 has the first four keys, and format 2 the first six."""

    version: int
    python: str
    modules: dict[str, str]  # the modules that code was copied from, each with a digest of its file
    script: list[str]  # digests of the code that was copied from the script
    imports: list[str]  # the modules that are imported when the capture is loaded
    checksum: str  # of the pickle
    code: dict[str, str]  # for `modules`, digests that ignore comments; empty if line numbers shape the code
    data: list[str]  # the variables from which the capture holds arrays, or text that is not in the source


FileOf = Callable[[str], str | None]
"""Gives the file of a module, or of `__main__`, without running it."""


def encode(data: bytes, about: Head) -> bytes:
    """The content of a capture that holds the pickle `data`."""
    head = {"version": VERSION, "python": PYTHON, **about, "checksum": source_digests.checksum(data)}
    return json.dumps(head).encode() + b"\n" + data


def head_of(path: str) -> Head:
    """The capture's first line, or an empty dict if the file is not a capture."""
    with faults.tolerate(OSError, ValueError), io.open(path, "rb") as file:
        head: Head = json.loads(file.readline())
        if isinstance(head, dict) and head.keys() >= {"version", "python"}:
            return head
    return {}


def load(path: str, file_of: FileOf, resolve: Resolve) -> tuple[object, list[object]]:
    """The callable, and the objects that its signatures refer to as `captured:N`."""
    try:
        with io.open(path, "rb") as file:
            head, data = json.loads(file.readline()), file.read()
        version = head["version"]
    except OSError as error:
        faults.expected(error)
        raise ResolveError(f"cannot read the capture {path}: {error.strerror}; {_CURE}") from None
    except (ValueError, TypeError, KeyError):
        raise ResolveError(f"{path} is not a capture; {_CURE}") from None
    if version not in range(1, VERSION + 1):
        raise ResolveError(f"{path} has format {version!r}, and this jitwarm reads up to {VERSION}; upgrade jitwarm")
    is_whole = head.get("checksum") in (None, source_digests.checksum(data))
    if not is_whole or not head.keys() >= {"python", "modules", "script"}:
        raise ResolveError(f"the capture {path} is damaged; {_CURE}")
    if cause := _staleness(head, file_of):
        raise ResolveError(f"stale: {cause}; {_CURE}")
    return unpickle(data, resolve)


def unpickle(data: bytes, resolve: Resolve) -> tuple[object, list[object]]:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.resolve = resolve
    thing, objects = unpickler.load()
    return thing, objects


class _Unpickler(pickle.Unpickler):
    resolve: Resolve

    def persistent_load(self, reference: tuple[Any, ...]) -> object:
        from jitwarm.signature.build import parse

        kind, text, *classes = reference
        if kind == "address":
            return c_functions.stand_in_address(int(text))
        if kind == "builder":
            return _builder(text)
        if kind == "type":
            copied = {f"captured:{number}": cls for number, cls in enumerate(classes)}
            return parse(text, lambda name: copied.get(name) or self.resolve(name)).args[0]
        return self.resolve(text)

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(_FORMAT_1_PACKAGE):
            return _builder(_FORMAT_1_NAMES[f"{module.removeprefix(_FORMAT_1_PACKAGE)}:{name}"])
        return super().find_class(module, name)


def _builder(name: str) -> object:
    if name in _COMPILERS:
        importlib.import_module(_COMPILERS[name])
    return import_object(BUILDERS[name])


def _staleness(head: Head, file_of: FileOf) -> str:
    if head["python"] != PYTHON:
        return f"it was captured under Python {head['python']}, and this is {PYTHON}"
    for name, digest in head["modules"].items():
        if (now := source_digests.of_bytes(file := file_of(name))) is None:
            return f"there is no module {name}"
        if now != digest and head.get("code", {}).get(name, "") != source_digests.of_code(file):
            return f"{name} has changed since it was captured"
    if head["script"] and (script := file_of("__main__")):
        code = program.code_in(program.read(script), script)
        if "__main__" in head.get("code", ()) and head["code"]["__main__"] != source_digests.of_code(script):
            return f"{os.path.basename(script)} has changed since it was captured"
        if not {reads(each).digest for each in nested_code(code)}.issuperset(head["script"]):
            return f"its code in {os.path.basename(script)} has changed since it was captured"
    return ""
