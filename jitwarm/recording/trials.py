"""The steps that the recorder runs in a fresh process, which knows only what a warm-up will know."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from jitwarm.build.causes import short_cause
from jitwarm.cache import prefetch
from jitwarm.cache.plan import look_up
from jitwarm.core import events, faults
from jitwarm.core.compiling import predecessors
from jitwarm.core.errors import JitwarmError, Skipped
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.importing import modules_being_imported
from jitwarm.core.notes import provenance_of
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process
from jitwarm.fingerprint.ingredients import changes
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import listing, script
from jitwarm.manifest.resolve.at_import import SeenAtImport
from jitwarm.manifest.resolve.find import BrokenModule, Finder
from jitwarm.manifest.resolve.find import modules as modules_of
from jitwarm.manifest.resolve.fingerprints import Program, program_of
from jitwarm.monitor.planned import with_packages
from jitwarm.recording import side_effects
from jitwarm.recording.seen import Remark, Script, Seen

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import ModuleType


class Choice(NamedTuple):
    """How the manifest will cover one compile: with `entry`, by importing a module, or not at all."""

    entry: Entry | None = None
    by_import: bool = False
    problem: str = ""  # why no entry reproduces the compile, although `entry` may come close
    advice: str = ""  # what else warming needs


class Failure(NamedTuple):
    cause: str
    is_gone: bool  # the name does not resolve; if False, the trouble may lie with this machine or environment


class _Trials(Part, Subscriber):
    def __init__(self) -> None:
        self.at_import = SeenAtImport()
        self.by_import: dict[tuple[str, str], tuple[Request, Program]] = {}  # by module and program digest
        # A function with explicit signatures compiles as it is defined, and its key may differ afterwards.
        self.as_compiled: dict[tuple[object, ...], Program] = {}
        self.tried: dict[Entry, list[tuple[Request, Program]]] = {}
        self.captures: dict[str, dict[str | None, Entry]] = {}  # those known to load, by function and then by path
        self.stopped: Script | None = None  # a module that was about to do the program's work here

    def admit(self, event: Event, request: Request) -> None:
        program = self.as_compiled[request.owner, request.args] = program_of(request)
        for module in modules_being_imported()[:1]:
            self.by_import[module, program.digest] = request, program


_trials = process.add(_Trials())


class _Stopped(BaseException):
    """Stops a module's import. Not an `Exception`, which the module could catch."""


def run(step: Callable[..., object], args: tuple[object, ...], finder: Finder) -> object:
    """Run one step. Once an import proves to be a script, every step returns that `Script`, to ask for a restart."""
    with faults.tolerate(_Stopped):
        result = None if _trials.stopped else step(finder, *args)
    return _trials.stopped or result


def start(finder: Finder, environment: dict[str, str], sys_path: list[str]) -> None:
    """Undo what the recorded program did to the environment and `sys.path`, and start to watch imports."""

    def stop(found: Script | Remark | None) -> None:
        """Stop a script that the recording missed: it was imported too early, or only a second import shows it."""
        if isinstance(found, Script) and found.module not in finder.scripts:
            _trials.stopped = found
            raise _Stopped

    def noting_import(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """A module that imports a script counts as a script too, since importing it would run the script."""
        importer = globals or {}
        full = resolve_name("." * level + name, importer.get("__package__"))
        asked = with_packages([full, *(f"{full}.{each}" for each in fromlist or ())])
        if asked.intersection(finder.scripts) - with_packages([str(importer.get("__name__"))]):
            stop(side_effects.innermost_import()[0])
        return plain_import(name, globals, locals, fromlist, level)

    plain_import = builtins.__import__
    builtins.__import__ = noting_import if finder.scripts else plain_import
    side_effects.watch(stop)
    script.keep_modules_unchanged()
    for name in os.environ.keys() | environment.keys():
        if name.startswith("JITWARM_"):
            continue
        if name in environment:
            os.environ[name] = environment[name]
        else:
            del os.environ[name]
    sys.path[:] = sys_path
    finder.add_paths()
    events.subscribe(_trials)
    events.subscribe(_trials.at_import)


def import_module(finder: Finder, name: str) -> Failure | None:
    try:
        finder.import_module(name)
    except JitwarmError as error:
        return _failure(error)
    return None


def unusable_guesses(finder: Finder, entries: list[Entry]) -> list[Entry]:
    """The callees' entries in the timings that do not resolve. Any that needs a further import is not checked."""

    def is_usable(entry: Entry) -> bool:
        modules = set(modules_of(entry)) - {"__main__"}
        with faults.tolerate(Exception, SystemExit):
            return not modules <= sys.modules.keys() or bool(listing.requests(finder, entry, entry.signatures[0].text))
        return False

    return [entry for entry in entries if not is_usable(entry)]


def used_scripts(finder: Finder) -> dict[str, str]:
    return {name: finder.scripts[name] for name in finder.used_scripts}


def missing_at_import(finder: Finder, recorded: tuple[str, ...]) -> list[str]:
    return _trials.at_import.missing(recorded)


def examine(finder: Finder, entry: Entry) -> dict[str, Failure]:
    """The failures of a listed entry's signatures. If the entry's capture loads, `choose` may reuse it."""
    failures = {}
    for text in () if entry.made_at_run_time else listing.texts(entry):
        try:
            for request in listing.requests(finder, entry, text):
                prefetch.check_open(request)
        except Skipped:
            continue
        except (Exception, SystemExit) as error:
            faults.expected(error)
            failures[text] = _failure(error)
    if entry.capture and len(failures) < len(listing.texts(entry)):
        _trials.captures.setdefault(entry.function, {})[entry.capture] = entry
    return failures


def _failure(error: BaseException) -> Failure:
    return Failure(short_cause(error), isinstance(error, JitwarmError) and not isinstance(error, BrokenModule))


def choose(finder: Finder, seen: Seen, names_first: bool) -> Choice:
    """The first candidate entry that gives the same code in this process, or else the nearest candidate."""
    by_import = _trials.by_import.get((seen.importing, seen.program))
    if by_import is not None and seen.importing not in finder.scripts and not _difference(seen, *by_import):
        return Choice(by_import=True)
    same_key, same_name, causes = None, None, {}
    known = list(_known_captures(seen))
    for entry in [*seen.named, *known, *seen.captured] if names_first else [*known, *seen.named, *seen.captured]:
        try:
            request, program = _try(finder, entry, seen.program)
            if request is None or not (cause := _difference(seen, request, program)):
                return _chosen(entry, request, seen)
            same_key = same_key or (entry if program.digest == seen.program and entry not in known else None)
            same_name = same_name or (None if entry.capture or entry.closure else entry)
        except Skipped:  # needs a GPU, so it cannot be compared here; the capture's file name is the only clue
            if entry not in known or seen.program[:10] in (entry.capture or ""):
                return Choice(entry)
        except (Exception, SystemExit) as error:
            faults.expected(error)
            cause = short_cause(error)
            if entry in seen.captured and cause.startswith("stale: "):  # although this very run made the capture
                cause = "in a new process, its module's name imports a different file"
        if entry not in known:
            causes["as a capture" if entry.capture else "by name"] = cause
    problem = "; ".join(filter(None, [*(f"{way}: {cause}" for way, cause in causes.items()), seen.problem]))
    return Choice(same_key or same_name, problem=problem or "it has no name, and no code that a capture could hold")


def _known_captures(seen: Seen) -> Iterator[Entry]:
    """The captures that are listed or chosen already. Their contents tell whether one fits, not their file names."""
    for signatures in dict.fromkeys(entry.signatures for entry in (*seen.captured, *seen.named)):
        for entry in _trials.captures.get(seen.function, {}).values():
            yield replace(entry, signatures=signatures, after=(), fails=False)


def _try(finder: Finder, entry: Entry, wanted: str) -> tuple[Request | None, Program]:
    """The entry's request with the `wanted` digest, or else its first. A finished NumPy ufunc has no request."""

    def program(request: Request) -> Program:
        return _trials.as_compiled.get((request.owner, request.args)) or program_of(request)

    key = replace(entry, function=repr(entry.identity))  # entries that hold 1 and 1.0 compare equal
    if key not in _trials.tried:
        found = listing.requests(finder, entry, entry.signatures[0].text)
        _trials.tried[key] = [
            (each, program(each)) for each in found if each.label == found[0].label and not each.optional
        ]
    tried = _trials.tried[key]
    return next((each for each in tried if each[1].digest == wanted), tried[0] if tried else (None, Program("", {})))


def _chosen(entry: Entry, request: Request | None, seen: Seen) -> Choice:
    if entry.capture:
        _trials.captures.setdefault(entry.function, {}).setdefault(entry.capture, entry)
    now = request.settings() if request and seen.settings else {}
    changed = [f"{name} {value}" for name, value in (seen.settings or {}).items() if now.get(name, value) != value]
    return Choice(entry, advice=f"it ran with {', '.join(changed)}, so warm it with the same" if changed else "")


def _difference(seen: Seen, request: Request, here: Program) -> str:
    """Why `request` would not give the code that the program ran, or "" if it would."""
    if here.digest != seen.program:
        reasons = changes(seen.function, seen.ingredients or {}, here.ingredients)
    elif _is_same_code(seen, request):
        return ""
    else:
        reasons = [reason for reason in look_up(request).reasons if reason.name != "compile-order"]
    return f"in a new process, {reasons[0]}" if reasons else "in a new process it compiles to other code"


def _is_same_code(seen: Seen, request: Request) -> bool:
    """A compile may read more than its key covers. The store entry that the program used lists the rest, so check it.

    If the answer depends on settings or on earlier compiles, it cannot be known here and is assumed to be yes.
    """
    if seen.stored is None or seen.after:
        return True
    if (result := request.existing()) is not None:
        provenance = provenance_of(request, result)
        identity = provenance.identity if provenance and not predecessors(provenance) else None
        return identity is None or identity[0] != seen.stored[0] or identity == seen.stored
    found = look_up(request)
    if found.key != seen.stored[0]:
        return True
    if found.step is not None:
        return found.step.identity == seen.stored
    return all(reason.name in ("compile-order", "twin-in-use") for reason in found.reasons)
