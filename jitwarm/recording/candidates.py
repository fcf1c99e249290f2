"""Make the entries that might list a compile, in the recorded process and just before that compile."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace

from jitwarm.core import origins
from jitwarm.core.errors import JitwarmError, ResolveError, SignatureError
from jitwarm.core.events import Event
from jitwarm.core.faults import tolerate
from jitwarm.core.importing import modules_being_imported
from jitwarm.core.origins import Namespace, namespace_of
from jitwarm.core.request import Request
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve import capture, capturing, find, fingerprints, module_kinds, naming, script
from jitwarm.manifest.resolve.copying import Depth
from jitwarm.manifest.resolve.privacy import Privacy
from jitwarm.recording import side_effects
from jitwarm.recording.seen import Script, Seen


class Candidates:
    def __init__(self, keep: capturing.Keep, note_script: Callable[[Script], None]) -> None:
        self._keep, self._note_script = keep, note_script
        # For each callable: its digest when it was last captured, and those captures, which all its signatures share.
        self._captured: weakref.WeakKeyDictionary[object, tuple[str, list[Entry]]] = weakref.WeakKeyDictionary()
        self._judged: set[tuple[Script, bool]] = set()

    def describe(self, event: Event, request: Request) -> Seen:
        """Makes captures even for a function that has a name, as only a fresh process can tell if the name works."""
        named: list[Entry] = []
        captured: list[Entry] = []
        problem, privacy = "", Privacy(request)
        with tolerate(SignatureError):  # a capture can hold a type that has no spelling
            named += naming.by_name(request, privacy=privacy)
        try:
            self._capture(request, privacy, captured)
        except JitwarmError as error:
            problem = str(error)
        self._judge_import()
        importing, program = _importing(request), fingerprints.program_of(request)
        modules = [importing, *(module for entry in (*named, *captured) for module in find.modules(entry))]
        heads = [capture.head_of(entry.capture or "") for entry in captured]
        return Seen(
            privacy.label(),
            event.signature,
            importing=importing,
            program=program.digest,
            ingredients=program.ingredients,
            settings=request.settings() if request.target == "cpu" else None,
            named=tuple(each for each in named if not _needs_generated_module(each, request)),
            captured=tuple(captured),
            problem=problem,
            paths=self._locate(modules, request),
            capture_paths=self._locate(
                (name for head in heads for name in (*head["imports"], *head["modules"])), request
            ),
        )

    def _capture(self, request: Request, privacy: Privacy, captured: list[Entry]) -> None:
        """Append to `captured` in place, so that the shallower captures survive if making a deeper one raises."""
        if privacy.hides_request():
            raise SignatureError("its name or its signature holds text from the environment")
        text, objects = capturing.signature_of(request, max(Depth))
        digest = "" if objects or "__main__:" in text else fingerprints.callable_digest(request.owner)
        then, entries = self._captured.get(request.owner, ("", []))
        if digest and digest == then:
            captured += (replace(entry, function=request.label, signatures=(Signature(text),)) for entry in entries)
            return
        captured += capturing.captures_of(request, privacy, self._keep)
        self._captured[request.owner] = digest, captured

    def _judge_import(self) -> None:
        """Note the module being imported as a script if its source looks like a job. Audit events can miss that."""
        module, callees = side_effects.innermost_import()
        names = (str(frame.f_globals.get("__name__")) for frame in callees)
        is_call = not any(name.startswith("numba") and name.endswith(".decorators") for name in names)
        if module is not None and (module, is_call) not in self._judged:
            self._judged.add((module, is_call))
            with tolerate(ResolveError):  # the module has no source
                if script.does_work(module.file, calls_jitted_code=is_call):
                    self._note_script(module)

    def _locate(self, modules: Iterable[str], request: Request) -> tuple[str, ...]:
        """The folders that these modules were imported from. A module loaded by its path is noted as a script."""
        namespaces = {name: _namespace(name, request) for name in modules if name}
        for name, namespace in namespaces.items():
            if module_kinds.kind_of(namespace) == "loaded by path":
                self._note_script(Script(name, os.path.abspath(namespace["__file__"])))
        return tuple(filter(None, dict.fromkeys(map(module_kinds.search_folder, namespaces.values()))))


def _namespace(module: str, request: Request) -> Namespace:
    """A module that was loaded by its path need not be in `sys.modules`."""
    own: Namespace = getattr(request.function, "__globals__", {})
    is_loaded = own.get("__name__") == module and own.get("__spec__") is not None
    return own if is_loaded else namespace_of(module)


def _needs_generated_module(entry: Entry, request: Request) -> bool:
    return any(module_kinds.is_generated(_namespace(module, request)) for module in find.modules(entry))


def _importing(request: Request) -> str:
    """The module that is being imported, if it is a library's or the function's package is being imported too."""
    modules = modules_being_imported()
    if not modules or module_kinds.kind_of(namespace := namespace_of(modules[0])) != "importable":
        return ""
    package = request.label.partition(":")[0].partition(".")[0]
    is_related = package in (name.partition(".")[0] for name in modules)
    return modules[0] if is_related or not origins.is_of_the_project(namespace) else ""
