"""Make captures of a callable that this process is compiling, and the entries that list them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType

from jitwarm.core import origins
from jitwarm.core.origins import Namespace, file_of, namespace_of
from jitwarm.core.request import Request
from jitwarm.fingerprint.bytecode import reads
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve import capture, copying, find, fingerprints, module_kinds, naming, source_digests
from jitwarm.manifest.resolve.copying import Depth
from jitwarm.manifest.resolve.privacy import Privacy
from jitwarm.signature.names import MAIN_MODULES
from jitwarm.signature.spell import jitclass_of
from jitwarm.targets.cpu.class_members import constructed_class, member_of_class

Keep = Callable[[str, bytes], str]
"""Saves a file, given a name for it and its content, and returns its path."""


def captures_of(request: Request, privacy: Privacy, keep: Keep) -> Iterator[Entry]:
    """Entries with ever deeper copies. Raises `CaptureError` or `SignatureError` when a copy cannot be made."""
    thing, worthwhile = _listed_callable(request), {Depth.NAMELESS}
    for depth in Depth:
        if depth not in worthwhile:
            continue
        text, objects = signature_of(request, depth)
        if depth is Depth.NAMELESS and len(signature_of(request, Depth.EXTENSIONS)[1]) > len(objects):
            worthwhile |= {Depth.JITTED, Depth.EXTENSIONS}  # these depths copy the signature's functions or classes
        if depth is Depth.NAMELESS and not objects and thing is request.owner and copying.lasting_name(thing):
            worthwhile.add(Depth.JITTED)  # this copy would hold nothing but the name
            continue
        copy = copying.copy(thing, objects, privacy, deep=depth)
        worthwhile |= copy.deeper
        if copy.functions or objects:
            yield from _entry(request, text, copy, keep)


def _listed_callable(request: Request) -> object:
    """What `Finder.find` must return. For a function that Numba generated, that is a class or `(jitclass, member)`."""
    if request.kind != "jit" or member_of_class(request.function, request.args) is None:
        return request.owner
    member = request.label.rpartition(".")[2]
    return constructed_class(request.function) or (jitclass_of(request.args[0].class_type), member)


def signature_of(request: Request, depth: Depth) -> tuple[str, list[object]]:
    """The text of the signature, and the objects that it refers to as `captured:0`, `captured:1` and so on."""
    objects: list[object] = []

    def name(thing: object) -> str:
        importable = None if copying.is_copied(thing, depth) else copying.lasting_name(thing)
        return importable or copying.captured_name(thing, objects)

    return naming.signature_text(request, name, with_return_type=True), objects


def _entry(request: Request, text: str, copy: copying.Copy, keep: Keep) -> Iterator[Entry]:
    """Yields the copy's entry, or nothing if the copy refers to a script that has no file, as in a notebook."""
    in_script = [each for each in copy.functions if _is_written_out(each) and _module_of(each) in MAIN_MODULES]
    named = {name.partition(":")[0] for name in copy.names}
    needs_script = in_script or "__main__:" in text or "__main__" in named
    script = find.main_script(request.function) if needs_script else None
    if needs_script and not script:
        return
    files = dict(sorted(_source_files(request, copy.functions)))
    graph = fingerprints.graph_of(request)
    lines_count = request.kind == "block" or any(
        "line numbers" in node.facts for node in (graph.nodes if graph else ())
    )
    about = capture.Head(
        modules={name: digest for name, file in files.items() if (digest := source_digests.of_bytes(file))},
        script=sorted({reads(each.__code__).digest for each in in_script}),
        imports=sorted(named - {"__main__"}),
        code={name: code for name, file in files.items() if not lines_count and (code := source_digests.of_code(file))},
        data=list(dict.fromkeys(copy.held_data)),
    )
    if script and any(map(_reads_values, in_script)):  # any statement of the script may have set those globals
        about["code"]["__main__"] = source_digests.of_code(script) or ""
    content = capture.encode(copy.data, about)
    path = keep(f"{source_digests.checksum(content)}.capture", content)
    yield Entry(request.label, (Signature(text),), capture=path, script=script)


def _reads_values(function: FunctionType) -> bool:
    values = (function.__globals__.get(chain[0], function) for chain in reads(function.__code__).globals)
    return not all(callable(each) or isinstance(each, ModuleType) for each in values)


def _module_of(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))


def _is_written_out(function: FunctionType) -> bool:
    """Whether the function's code is in its module's file. Compares stems, as a .pyc's code names the .py file."""
    stems = (
        os.path.basename(each).partition(".")[0]
        for each in (file_of(function.__globals__), function.__code__.co_filename)
    )
    return len(set(stems)) == 1 and not module_kinds.is_generated(function.__globals__)


def _source_files(request: Request, functions: Iterable[FunctionType]) -> set[tuple[str, str]]:
    """The modules whose editing makes a capture of these functions stale, each with its file."""
    # A lifted loop is Numba's IR, whose classes may change with its version.
    namespaces = [namespace_of("numba.core.ir")] if request.kind == "block" else []
    for function in functions:
        if _is_written_out(function):
            namespaces.append(function.__globals__)
        else:  # the module that generated the function is most likely the module that is calling it
            namespaces += [namespace_of(function.__module__), _calling_module()]
    lasting = [each for each in namespaces if each and not module_kinds.is_generated(each)]
    return {(each["__name__"], file_of(each)) for each in lasting if each["__name__"] not in MAIN_MODULES}


def _calling_module() -> Namespace:
    frame: FrameType | None = sys._getframe()
    while frame and origins.is_toolchain_module(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame.f_globals if frame else {}
