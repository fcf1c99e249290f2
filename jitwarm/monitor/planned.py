"""Which compiles a manifest plans: the listed signatures, and the callees that they need."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from jitwarm.core import faults, origins
from jitwarm.core.compiling import thread
from jitwarm.core.errors import Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.importing import is_importing, modules_being_imported
from jitwarm.core.paths import shortened
from jitwarm.core.reasons import Reason
from jitwarm.core.redaction import name_digest
from jitwarm.core.request import Request
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import find, listing

if TYPE_CHECKING:
    from jitwarm.cache.plan import Lookup

Name = tuple[str, str]  # of a function and a signature


class Listed(NamedTuple):
    request: Request
    entry: Entry
    text: str  # of the signature, as the manifest has it


def with_packages(modules: Iterable[str]) -> set[str]:
    """These modules, and every package above them."""
    return {name.rsplit(".", depth)[0] for name in modules for depth in range(name.count(".") + 1)}


class PlannedCompiles:
    """A manifest, as strict mode consults it. Imports nothing: an entry is resolved once its modules are imported."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.finder = find.Finder(manifest.paths, manifest.scripts)
        self.needs = [find.modules(entry) for entry in manifest.entries]  # for each entry, the modules that it names
        named = [name for needs in self.needs for name in needs] + [each.name for each in manifest.imports]
        self.scripts = {"__main__", *manifest.scripts}  # their functions are defined while the program is at work
        self.modules = with_packages(named) - self.scripts
        self._by_name_alone: set[Name] = set()  # planned by name and signature only; kept as digests
        self.ask_sources: Callable[[], object] | None = None  # may call `add_names`; tried once before any miss
        self._listed: dict[Name, list[Listed]] = {}
        self._callees: dict[Name, list[Request]] = {}  # what the stored entries of the listed signatures call
        self._callees_unknown: dict[int, Request] = {}  # listed requests whose stored entry has not been read yet
        self._resolved: dict[tuple[int, str], list[Request]] = {}
        self._unresolved = set(range(len(manifest.entries)))
        self._by_name = manifest.positions_by_name()
        unmade = (entry for entry in manifest.entries if entry.made_at_run_time)
        self.add_names((entry.function, each.text) for entry in unmade for each in entry.signatures)

    def plans_key(self, key: str) -> bool:
        return False  # this class knows no keys

    def whole(self) -> PlannedCompiles:
        return self

    def add_names(self, names: Iterable[Name]) -> None:
        """Plan every request that has one of these pairs of function name and signature."""
        self._by_name_alone.update((name_digest(function), name_digest(text)) for function, text in names)

    @property
    def file(self) -> str:
        """The manifest, for messages."""
        as_written = (each.file for each in reversed(self.manifest.entries) if each.line)
        return next(as_written, "") or shortened(next(iter(self.manifest.files), ""))

    def requests(self, entry: Entry, text: str) -> list[Request]:
        """Resolve one signature, and plan it. Raises as `listing.requests` does."""
        if (id(entry), text) not in self._resolved:
            found = listing.requests(self.finder, entry, text)
            for request in found:
                self._listed.setdefault((request.label, request.signature), []).append(Listed(request, entry, text))
                self._callees_unknown[id(request)] = request
            self._resolved[id(entry), text] = found  # last, since another thread may be asking too
        return self._resolved[id(entry), text]

    def add_callees(self, request: Request, found: Lookup) -> None:
        if found.plan is not None and id(request) in self._callees_unknown:
            for step in found.plan.steps.values():
                if step is not found.step:
                    self._callees.setdefault((step.request.label, step.request.signature), []).append(step.request)
            self._callees_unknown.pop(id(request), None)

    def listing_of(self, request: Request) -> tuple[Entry, str] | None:
        """The entry and the signature that stand for `request`."""
        self._resolve(self._entries_named(request.label))
        if found := self._among_resolved(request):
            return found
        # The function may be listed under an alias, so try the other entries. Skip captures: loading imports modules.
        self._resolve([number for number in self._unresolved if not self.manifest.entries[number].capture])
        return self._among_resolved(request)

    def _among_resolved(self, request: Request) -> tuple[Entry, str] | None:
        listed = self._listed.get((request.label, request.signature), [])
        for other, entry, text in [each for each in listed if each.request.owner is request.owner] or listed:
            if _same(other, request, with_globals=entry.capture is not None):
                return entry, text
        # A function argument may be named after a variable that holds it. Its captured copy has no such name.
        for other, entry, text in self._all_listed(request.label) if "ref(" in request.signature else ():
            if entry.capture and other.signature != request.signature and _is_same_call(other, request):
                return entry, text
        return None

    def _all_listed(self, function: str) -> list[Listed]:
        return [each for (label, _), group in self._listed.copy().items() if label == function for each in group]

    def has_capture_of(self, request: Request) -> bool:
        """Whether a capture is listed for this name and signature, whatever values it holds."""
        return any(each.entry.capture for each in self._listed.get((request.label, request.signature), ()))

    def _entries_named(self, function: str) -> list[int]:
        return self._by_name.get(function.replace(":", "."), [])

    def differences(self, request: Request) -> list[Reason]:
        """How `request` differs from the nearest signature that is listed for a function of its name."""
        from jitwarm.signature import difference

        listed = [each.request.args for each in self._all_listed(request.label)]
        nearest = difference.nearest(request.args, listed)
        return [] if nearest is None else difference.differences(request.parameters, request.args, nearest)

    def plans(self, request: Request, *, is_stored: bool = False) -> bool:
        name = request.label, request.signature
        if self._by_name_alone and tuple(map(name_digest, name)) in self._by_name_alone:
            return True
        if is_importing(self.modules, self.scripts):
            return True
        if self.listing_of(request) is not None or self._is_being_defined(request):
            return True
        if self._plans_copy(request, is_stored) or self._plans_neighbour(request, is_stored):
            return True
        if is_stored and not all(map(self._has_resolved, self._entries_named(request.label))):
            return True
        if request.kind == "block":  # a lifted loop, which compiles when its function reaches it
            return any(label == request.label for label, _ in (*self._listed, *self._callees))
        self._find_callees()
        if any(_same(other, request, with_globals=False) for other in self._callees.get(name, ())):
            return True
        return bool(self.ask_sources and self.ask_sources() and self.plans(request))

    def _plans_neighbour(self, request: Request, is_stored: bool) -> bool:
        if not (varied := [each for each in self._all_listed(request.label) if each.entry.vary]):
            return False
        from jitwarm.monitor.planned_neighbours import is_among

        return any(
            is_among(request, entry, text, self.finder, None, is_stored=is_stored)
            and _same(other, request, with_globals=entry.capture is not None)
            for other, entry, text in varied
        )

    def _has_resolved(self, number: int) -> bool:
        """False for a capture that this process cannot use. Only a build needs captures; stored code does not."""
        entry = self.manifest.entries[number]
        return not entry.capture or all((id(entry), text) in self._resolved for text in listing.texts(entry))

    def _resolve(self, numbers: Iterable[int]) -> None:
        for number in self._unresolved.intersection(numbers):
            entry = self.manifest.entries[number]
            if self._is_imported(entry, self.needs[number]):
                failed = False
                for text in listing.texts(entry):
                    try:
                        self.requests(entry, text)
                    except Exception as error:
                        faults.expected(error)
                        failed = True  # warming reports it
                if not failed or self.scripts.isdisjoint(self.needs[number]):  # the script may yet define more
                    self._unresolved.discard(number)

    def _is_imported(self, entry: Entry, needs: list[str]) -> bool:
        if not all(name in sys.modules for name in needs):
            return False
        if entry.capture:
            return True
        if entry.script and not find.running_script(entry.script):
            return False
        return (set(needs) - self.scripts).isdisjoint(modules_being_imported())

    def _is_being_defined(self, request: Request) -> bool:
        """Whether a listed function of the script is compiling its explicit signatures, and so has no name yet."""
        for number in self._entries_named(request.label):
            entry = self.manifest.entries[number]
            if (
                self.scripts.isdisjoint(self.needs[number])
                or entry.capture
                or entry.closure
                or entry.options is not None
            ):
                continue
            for text in listing.texts(entry):
                if not text:
                    return number in self._unresolved
                with tolerate(Exception):
                    found = listing.requests(self.finder, entry, text, request.owner)
                    if any(other.args == request.args for other in found):
                        return True
        return False

    def _plans_copy(self, request: Request, is_stored: bool) -> bool:
        """Whether this request is for an unpickled copy of a listed function, whose module may never be imported."""
        if request.kind == "block" or origins.home(request.function) is not None:
            return False
        from jitwarm.monitor import planned_copies

        numbers = self._entries_named(request.label)
        if thread.unpickling_eager:  # the original compiled as it was defined
            return bool(numbers) or request.label.partition(":")[0] in self.modules
        enclosing = self._entries_named(request.label.partition(".<locals>")[0])
        factories = [number for number in enclosing if self.manifest.entries[number].factory]
        entries = [self.manifest.entries[number] for number in self._unresolved.intersection([*numbers, *factories])]
        return any(
            planned_copies.is_listed(request, each, self.finder, is_stored)
            for each in entries
            if not each.made_at_run_time
        )

    def _find_callees(self) -> None:
        from jitwarm.cache.plan import look_up

        for request in list(self._callees_unknown.values()):
            self.add_callees(request, look_up(request))


def _is_same_call(listed: Request, request: Request) -> bool:
    from jitwarm.manifest.resolve.fingerprints import program_of

    return program_of(listed).digest == program_of(request).digest


def _same(listed: Request, request: Request, *, with_globals: bool) -> bool:
    """Whether two requests of one name and signature are for the same function, and not for two closures."""
    if listed.owner is request.owner and listed.args == request.args:
        return True
    from jitwarm.fingerprint.keys import Reader

    def shape(each: Request) -> object:
        graph = reader.program_of(each)
        functions = [node for node in graph.nodes if node.function is not None and not node.runs_at_compile_time]
        # A changed global costs a compile, but the function is still the listed function.
        ignored = ("signatures",) if with_globals else ("signatures", "global ")
        return [[fact for fact in node.facts.items() if not fact[0].startswith(ignored)] for node in functions]

    try:
        reader = Reader()
        return shape(listed) == shape(request)
    except Unstorable:
        return True
