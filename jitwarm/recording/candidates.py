"""Make the entries that might list a compile, in the recorded process and just before that compile."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterable
from dataclasses import replace

from jitwarm.core.errors import JitwarmError, SignatureError
from jitwarm.core.events import Event
from jitwarm.core.faults import tolerate
from jitwarm.core.importing import modules_being_imported
from jitwarm.core.request import Request
from jitwarm.manifest import libraries
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve import capture, capturing, find, fingerprints, naming
from jitwarm.manifest.resolve.copying import Depth
from jitwarm.recording.seen import Seen
from jitwarm.recording.spool import Spool


class Candidates:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        # For each callable: its digest when it was last captured, and those captures. Its signatures share them.
        self._captured: weakref.WeakKeyDictionary[object, tuple[str, list[Entry]]] = weakref.WeakKeyDictionary()

    def describe(self, event: Event, request: Request) -> Seen:
        """Only a fresh process can tell whether a name will do, so there is a capture even where there is a name."""
        named: list[Entry] = []
        captured: list[Entry] = []
        problem = ""
        with tolerate(SignatureError):  # a capture can hold a type that has no spelling
            named += naming.by_name(request)
        try:
            self._capture(request, captured)
        except JitwarmError as error:
            problem = str(error)
        importing = _importing(request)
        modules = [importing, *(module for entry in (*named, *captured) for module in find.modules(entry))]
        return Seen(
            event.function,
            event.signature,
            importing=importing,
            program=fingerprints.program_digest(request),
            ingredients=fingerprints.program_ingredients(request),
            settings=request.settings() if request.target == "cpu" else None,
            named=tuple(named),
            captured=tuple(captured),
            problem=problem,
            paths=_folders(modules),
            capture_paths=_folders(name for entry in captured for name in capture.imports_of(entry.capture or "")),
        )

    def _capture(self, request: Request, captured: list[Entry]) -> None:
        """Add to `captured`, which keeps the shallower captures if a deeper one raises."""
        text, objects = capturing.signature_of(request, max(Depth))
        digest = "" if objects or "__main__:" in text else fingerprints.callable_digest(request.owner)
        then, entries = self._captured.get(request.owner, ("", []))
        if digest and digest == then:
            captured += (replace(entry, function=request.label, signatures=(Signature(text),)) for entry in entries)
            return
        captured += capturing.captures_of(request, self._spool.keep)
        self._captured[request.owner] = digest, captured


def _importing(request: Request) -> str:
    """The module that is being imported, if it is a library or belongs with the function.

    Another of the program's modules may do the program's work as it is imported, which warming must not repeat.
    """
    modules = modules_being_imported()
    package = request.label.partition(":")[0].partition(".")[0]
    if modules and (libraries.is_installed(modules[0]) or package in (name.partition(".")[0] for name in modules)):
        return modules[0]
    return ""


def _folders(modules: Iterable[str]) -> tuple[str, ...]:
    """The folders on `sys.path` from which the program's own modules came."""
    found = []
    for name in modules:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name != "__main__" and not libraries.is_installed(name):
            levels = name.count(".") + 1 + (os.path.basename(file) == "__init__.py")
            found.append(os.path.normpath(os.path.join(os.path.abspath(file), *[".."] * levels)))
    return tuple(dict.fromkeys(found))
