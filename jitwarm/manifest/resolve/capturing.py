"""Make captures of a callable that this process is compiling, and the entries that list them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType

from jitwarm.core import origins
from jitwarm.core.digests import digest
from jitwarm.core.request import Request
from jitwarm.fingerprint.bytecode import reads
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve import capture, copying, find, naming
from jitwarm.manifest.resolve.copying import Depth
from jitwarm.signature.names import MAIN_MODULES, importable_name
from jitwarm.signature.spell import jitclass_of
from jitwarm.targets.cpu.class_members import constructed_class, member_of_class

Keep = Callable[[str, bytes], str]
"""Saves a file, given a name for it and its content, and returns its path."""


def captures_of(request: Request, keep: Keep) -> Iterator[Entry]:
    """Entries with ever deeper copies. Raises `CaptureError` or `SignatureError` at one that cannot be made."""
    thing, worthwhile = _listed_callable(request), {Depth.NAMELESS}
    for depth in Depth:
        if depth not in worthwhile:
            continue
        text, objects = signature_of(request, depth)
        if depth is Depth.NAMELESS and len(signature_of(request, Depth.EXTENSIONS)[1]) > len(objects):
            worthwhile |= {Depth.JITTED, Depth.EXTENSIONS}  # they copy functions or classes in the signature
        if depth is Depth.NAMELESS and not objects and thing is request.owner and importable_name(thing):
            worthwhile.add(Depth.JITTED)  # this copy would hold nothing but the name
            continue
        copy = copying.copy(thing, objects, deep=depth)
        worthwhile |= copy.deeper
        if copy.functions or objects:
            yield from _entry(request, text, copy, keep)


def _listed_callable(request: Request) -> object:
    """What `Finder.find` has to give. For a function that Numba generated, that is a class or `(jitclass, member)`."""
    if request.kind != "jit" or member_of_class(request.function, request.args) is None:
        return request.owner
    member = request.label.rpartition(".")[2]
    return constructed_class(request.function) or (jitclass_of(request.args[0].class_type), member)


def signature_of(request: Request, depth: Depth) -> tuple[str, list[object]]:
    """The text of the signature, and the objects that it refers to as `captured:0`, `captured:1` and so on."""
    objects: list[object] = []

    def name(thing: object) -> str:
        importable = None if copying.is_copied(thing, depth) else importable_name(thing)
        return importable or copying.captured_name(thing, objects)

    return naming.signature_text(request, name, with_return_type=True), objects


def _entry(request: Request, text: str, copy: copying.Copy, keep: Keep) -> Iterator[Entry]:
    """There is none if the copy refers to a script that has no file, as in a notebook."""
    script_code = {reads(each.__code__).digest for each in copy.functions if _source_of(each) in MAIN_MODULES}
    named = {name.partition(":")[0] for name in copy.names}
    needs_script = script_code or "__main__:" in text or "__main__" in named
    script = find.main_script() if needs_script else None
    if script or not needs_script:
        sources = set(_sources(copy.functions)) - set(MAIN_MODULES)
        if request.kind == "block":  # a lifted loop is Numba's IR, whose classes may change with its version
            sources.add("numba.core.ir")
        content = capture.encode(copy.data, sources, script_code, named - {"__main__"})
        path = keep(f"{digest(content)}.capture", content)
        yield Entry(request.label, (Signature(text),), capture=path, script=script)


def _source_of(function: FunctionType) -> str | None:
    """The module in whose file the function is written. Generated code has none."""
    name = function.__globals__.get("__name__", "")
    file = getattr(sys.modules.get(name), "__file__", None)
    return name if file and os.path.basename(file) == os.path.basename(function.__code__.co_filename) else None


def _sources(functions: Iterable[FunctionType]) -> Iterator[str]:
    """The modules whose editing makes a capture of these functions stale."""
    for function in functions:
        if source := _source_of(function):
            yield source
        else:  # the module that generated it is most likely the one that is calling it
            yield from (function.__module__ or "", _calling_module())


def _calling_module() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and origins.is_toolchain_module(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""
