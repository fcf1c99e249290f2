"""Compile one signature of one function afresh, and give its types, IR or machine code. The store is not used."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

from jitwarm.core import registry
from jitwarm.core.errors import JitwarmError, Skipped
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import listing
from jitwarm.manifest.resolve.find import Finder
from jitwarm.targets.gpu import devices

FORMS = {
    "cpu": ("types", "llvm", "asm", "object", "dwarf"),
    "cuda": ("types", "llvm", "ptx", "asm", "object", "dwarf"),
    "sycl": ("types", "llvm", "spirv", "asm"),
}


class InspectError(JitwarmError):
    """A signature that cannot be shown in the form that was asked for."""


class Listing(NamedTuple):
    function: str
    signature: str
    target: str
    content: str | bytes  # for "dwarf", the object file that holds it


def entry_for(function: str, factory_args: Sequence[Any] | None) -> Entry:
    """The manifest entry for `function`, which is `module:name` or `script.py:name`."""
    file, _, name = function.rpartition(":")
    script = os.path.abspath(file) if file.endswith(".py") else None
    if script and not os.path.isfile(script):
        raise InspectError(f"there is no file {file}")
    function = f"__main__:{name}" if script else function
    return Entry(function, script=script, factory=factory_args is not None, args=tuple(factory_args or ()))


def inspect(entry: Entry, signature: str, show: str, *, debug: bool = False, arch: str | None = None) -> Listing:
    devices.stand_in(arch)
    finder = Finder([os.path.dirname(entry.script) if entry.script else os.getcwd()])
    finder.add_paths()
    with redirect_stdout(sys.stderr):  # standard output is for the listing alone
        thing = finder.find(entry)

        import numba

        from jitwarm.cache import prefetch

        if (backend := registry.backend_for(thing)) is None:
            disabled = ", because NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else ""
            raise InspectError(f"{entry.function} is not jitted{disabled}")
        try:
            requests = listing.requests(finder, entry, signature, thing)
        except Skipped as error:
            raise InspectError(f"cannot compile {entry.function}: {error}") from None
        if not requests:
            raise InspectError(f"{entry.function} is a finished ufunc, whose Python function Numba has dropped")
        # A CUDA ufunc's signature stands for a device function and the kernel around it. Show the kernel.
        request = next((each for each in requests if each.kind == "kernel"), requests[0])
        if show not in FORMS[request.target]:
            forms = ", ".join(FORMS[request.target])
            raise InspectError(f"{entry.function} is for the {request.target} target, which has {forms}, and no {show}")
        prefetch.check_open(request)
        content = backend.inspect(request, "object" if show == "dwarf" else show, debug or show == "dwarf")
    if content is None:
        what = {"device": "a device function", "stencil": "a stencil"}.get(request.kind, "host code")
        raise InspectError(
            f"{entry.function} is {what}, which has no {show} of its own; inspect a function that calls it"
        )
    return Listing(request.label, request.signature, request.target, content)
