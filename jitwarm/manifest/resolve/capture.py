"""Captures: functions that no name can reach, kept as code and values in a folder beside the manifest.

A capture is one line of JSON, which says what it was made from, followed by a pickle.
"""

from __future__ import annotations

import hashlib
import importlib.util
import io
import json
import os
import pickle
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from jitwarm.core import faults
from jitwarm.core.errors import ResolveError
from jitwarm.fingerprint.bytecode import nested_code, reads
from jitwarm.signature.names import import_object

VERSION = 2
PYTHON = "{}.{}".format(*sys.version_info)
_CURE = "record the manifest again, with --replace"

# A capture calls jitwarm's own code by the name on the left, which never changes. The right side follows the source.
BUILDERS = {
    "callable": "jitwarm.manifest.resolve.copies:remake",
    "function": "jitwarm.manifest.resolve.copies:make_function",
    "function state": "jitwarm.manifest.resolve.copies:fill_function",
    "module": "jitwarm.manifest.resolve.copies:make_module",
    "jit": "jitwarm.targets.cpu.jit:rejit",
    "cfunc": "jitwarm.targets.cpu.cfunc:uncompiled",
    "stencil": "jitwarm.targets.cpu.stencil:restencil",
    "ufunc": "jitwarm.targets.cpu.ufunc:empty_ufunc",
    "numba-cuda": "jitwarm.targets.gpu.cuda.backend:rejit",
    "numba-cuda-mlir": "jitwarm.targets.gpu.mlir.backend:rejit",
    "numba-cuda-mlir type": "jitwarm.targets.gpu.mlir.translation:Foreign",
}
# Format 1 called them by their places in the release that wrote it, all under this package.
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


def encode(data: bytes, modules: set[str], script_code: set[str]) -> bytes:
    """`modules` are those that the code came from, and `script_code` has the digests of what came from the script."""
    files = {name: digest for name in sorted(modules) if (digest := _file_digest(name))}
    head = {"version": VERSION, "python": PYTHON, "modules": files, "script": sorted(script_code)}
    return json.dumps(head).encode() + b"\n" + data


def head_of(content: bytes) -> bytes:
    """What a capture was made from. It leaves out the format, as an older one is no reason to write the file again."""
    return content.partition(b"\n")[0].partition(b",")[2]


def load(path: str, script: str | None, resolve: Callable[[str], Any]) -> tuple[Any, list[Any]]:
    """The callable, and the objects that its signatures refer to as `captured:N`."""
    try:
        with open(path, "rb") as file:
            head, data = json.loads(file.readline()), file.read()
        version = head["version"]
    except OSError as error:
        faults.expected(error)
        raise ResolveError(f"cannot read the capture {path}: {error.strerror}; {_CURE}") from None
    except (ValueError, TypeError, KeyError):
        raise ResolveError(f"{path} is not a capture; {_CURE}") from None
    if version not in range(1, VERSION + 1):
        raise ResolveError(f"{path} has format {version!r}, and this jitwarm reads up to {VERSION}; upgrade jitwarm")
    if cause := _staleness(head, script):
        raise ResolveError(f"stale: {cause}; {_CURE}")
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.resolve = resolve
    thing, objects = unpickler.load()
    return thing, objects


class _Unpickler(pickle.Unpickler):
    resolve: Callable[[str], Any]

    def persistent_load(self, reference: tuple[str, str]) -> Any:
        from jitwarm.signature.build import parse

        kind, text = reference
        if kind == "builder":
            return import_object(BUILDERS[text])
        return parse(text, self.resolve).args[0] if kind == "type" else self.resolve(text)

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(_FORMAT_1_PACKAGE):
            return import_object(BUILDERS[_FORMAT_1_NAMES[f"{module.removeprefix(_FORMAT_1_PACKAGE)}:{name}"]])
        return super().find_class(module, name)


def _staleness(head: dict[str, Any], script: str | None) -> str:
    if head["python"] != PYTHON:
        return f"it was captured under Python {head['python']}, and this is {PYTHON}"
    for name, digest in head["modules"].items():
        if (now := _file_digest(name)) != digest:
            return f"{name} has changed since it was captured" if now else f"there is no module {name}"
    if head["script"] and script:
        with open(script, "rb") as file:
            code = compile(file.read(), script, "exec", dont_inherit=True)
        if not {reads(each).digest for each in nested_code(code)}.issuperset(head["script"]):
            return f"its code in {os.path.basename(script)} has changed since it was captured"
    return ""


def _file_digest(module: str) -> str | None:
    try:
        path = getattr(sys.modules.get(module), "__file__", None) or importlib.util.find_spec(module).origin  # type: ignore[union-attr]
        with open(path or "", "rb") as file:
            return hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()[:16]
    except (ImportError, AttributeError, ValueError, OSError) as error:
        faults.expected(error)
        return None
