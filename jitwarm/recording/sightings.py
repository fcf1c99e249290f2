"""What the recorder notes about one top-level compile or load, while the program's state is still as it was."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from jitwarm.core import faults, origins
from jitwarm.core.compiling import predecessors
from jitwarm.core.digests import digest
from jitwarm.core.errors import JitwarmError, Unstorable
from jitwarm.core.events import Event
from jitwarm.core.graph import Graph
from jitwarm.core.importing import modules_being_imported
from jitwarm.core.request import Request
from jitwarm.fingerprint import keys
from jitwarm.fingerprint.bytecode import reads
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve import capture, copying, find, naming
from jitwarm.manifest.sighting import Sighting
from jitwarm.recording.spool import Spool
from jitwarm.signature.names import MAIN_MODULES, importable_name

_STANDARD = sysconfig.get_path("stdlib") + os.sep


def sight(event: Event, request: Request, spool: Spool) -> Sighting:
    importing = modules_being_imported()
    package = request.label.partition(":")[0].partition(".")[0]
    if importing and (_is_installed(importing[0]) or package in (name.partition(".")[0] for name in importing)):
        return Sighting(event.function, event.signature, importing=importing[0], roots=_roots(importing[:1]))
    try:
        graph = keys.Reader().program_of(request)
    except Unstorable:
        graph = None
    candidates: list[Entry] = []
    problem = ""
    for more in (naming.by_name(request), _captured(request, graph, spool)):
        try:
            candidates += more if graph or not candidates else ()
        except JitwarmError as error:
            problem = str(error)
        except Exception as error:
            faults.expected(error)
            problem = f"it has no name, and cannot be captured ({type(error).__name__}: {error})"
    return Sighting(
        event.function,
        event.signature,
        program=graph.digest if graph else "",
        settings=request.settings() if request.target == "cpu" else {},
        candidates=tuple(candidates),
        problem=problem,
        after=tuple(predecessors(event.provenance)) if event.provenance else (),
        roots=_roots([module for entry in candidates for module in find.modules(entry)]),
    )


def _captured(request: Request, graph: Graph | None, spool: Spool) -> Iterator[Entry]:
    for deep in (False, True):
        objects: list[Any] = []

        def name(thing: Any, objects: list[Any] = objects, deep: bool = deep) -> str:
            if not (deep and hasattr(thing, "py_func")) and (found := importable_name(thing)):
                return found
            if not any(thing is other for other in objects):
                objects.append(thing)
            return f"captured:{[id(other) for other in objects].index(id(thing))}"

        text = naming.signature_text(request, name, with_return_type=True)
        copy = copying.copy(request.owner, objects, deep=deep)
        if not copy.functions:
            continue
        in_script = {reads(each.__code__).digest for each in copy.functions if _source_of(each) in MAIN_MODULES}
        content = capture.encode(copy.data, set(_sources(copy.functions)) - set(MAIN_MODULES), in_script)
        stem = re.sub(r"\W+", "-", request.label.replace("<locals>", "")).strip("-")[-60:]
        path = spool.keep(f"{stem}-{_identity(request, objects, deep, content)}.capture", content)
        entry = Entry(request.label, (Signature(text),), capture=path)
        needs_script = in_script or "__main__:" in text or any(each.startswith("__main__:") for each in copy.names)
        if not needs_script:
            yield entry
        elif script := naming.main_script():
            yield Entry(entry.function, entry.signatures, capture=path, script=script)


def _identity(request: Request, objects: list[Any], deep: bool, content: bytes) -> str:
    """The same from one recording to the next, which a pickle is not. An edit to a source file does not change it."""
    reader = keys.Reader()
    try:
        nodes = reader.graph(*(reader.node(each, False) for each in (request.owner, *objects))).nodes
    except Unstorable:
        return digest(content)[:10]
    facts = [
        (node.label, [fact for fact in node.facts.items() if fact[0] != "code" or not _source_of(node.function)])
        for node in nodes
        if node.function is not None and not node.runs_at_compile_time
    ]
    return digest(deep, type(request.owner).__name__, request.options().get("target"), facts, _forced(request))[:10]


def _forced(request: Request) -> str:
    """A cfunc is made for one signature."""
    return request.signature if request.kind == "cfunc" else ""


def _source_of(function: FunctionType) -> str | None:
    """The module in whose file the function is written. Generated code has none."""
    name = function.__globals__.get("__name__", "")
    file = getattr(sys.modules.get(name), "__file__", None)
    return name if file and os.path.basename(file) == os.path.basename(function.__code__.co_filename) else None


def _sources(functions: list[FunctionType]) -> Iterator[str]:
    for function in functions:
        yield _source_of(function) or function.__module__ or ""
        if not _source_of(function):  # whatever generated it is most likely among its callers
            frame: Any = sys._getframe()
            while frame and origins.is_toolchain_module(frame.f_globals.get("__name__")):
                frame = frame.f_back
            yield frame.f_globals.get("__name__", "") if frame else ""


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return bool({"site-packages", "dist-packages"} & set(file.split(os.sep))) or file.startswith(_STANDARD)


def _roots(modules: list[str]) -> tuple[str, ...]:
    """The folders on `sys.path` from which the program's own modules came."""
    found = []
    for name in modules:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name != "__main__" and not _is_installed(name):
            levels = name.count(".") + 1 + (os.path.basename(file) == "__init__.py")
            found.append(os.path.normpath(os.path.join(os.path.abspath(file), *[".."] * levels)))
    return tuple(dict.fromkeys(found))
