"""One signature of a running program, packed so that a worker process compiles it under the very same key."""

from __future__ import annotations

import pickle
from collections.abc import Collection, Iterator
from typing import NamedTuple

from numba.core import errors

from jitwarm.build.causes import short_cause
from jitwarm.cache import prefetch
from jitwarm.cache.plan import Lookup, look_up
from jitwarm.core import faults, notes, origins
from jitwarm.core.compiling import shared
from jitwarm.core.errors import JitwarmError
from jitwarm.core.faults import tolerate
from jitwarm.core.request import Flags, Request
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve import capturing, copying, find, listing, naming
from jitwarm.manifest.resolve.find import Finder, main_script
from jitwarm.numba_api import flags
from jitwarm.signature import syntax
from jitwarm.signature.names import MAIN_MODULES
from jitwarm.targets.cpu import jit
from jitwarm.targets.cpu.jit_request import JitRequest, installed


class _Way(NamedTuple):
    """A way for the worker to get at the function: an entry, and the pickled copy that it stands for, if any."""

    entry: Entry
    imports: Collection[str]  # the modules that it names
    copy: bytes = b""


class _Callee(NamedTuple):
    """A callee's signature that is ready in the program, with the flags that its first caller gave it."""

    position: int  # in the graph of the key
    args: bytes
    flags: Flags


class Parcel(NamedTuple):
    package: str  # of the compiler
    key: str
    imports: tuple[str, ...]  # if the first way imports modules of the program's: the compiler, and then those
    ways: tuple[_Way, ...]
    problem: str  # why there is no other way
    callees: tuple[_Callee, ...]
    routine_fastmath: dict[str, tuple[tuple[str, ...], str]]

    def build(self, finder: Finder) -> str:
        """Runs in the worker. Returns what went wrong, if anything did."""
        finder.import_module(self.package)  # its hooks must be in place before a copy imports the back end
        shared.routine_fastmath.update(self.routine_fastmath)
        cause = self.problem
        for entry, _, copy in self.ways:
            try:
                if copy:
                    finder.add_copy(entry, copy)
                request = listing.requests(finder, entry, entry.signatures[0].text)[0]
                if (found := look_up(request)).key == self.key:
                    return self._compile(request, found)
                cause = cause or "a worker's copy of it would compile to other code"
            except (Exception, SystemExit) as error:
                faults.expected(error)
                cause = cause or short_cause(error)
        return cause

    def _compile(self, request: Request, found: Lookup) -> str:
        assert found.graph is not None
        for position, args, inherited in self.callees:
            with tolerate(Exception), flags.inheriting(inherited):  # if it matters, the program's look-up will say so
                JitRequest(found.graph.nodes[position].subject, pickle.loads(args)).run()
        try:
            result = prefetch.make_ready(request)
        except Exception as error:
            faults.expected(error)
            # The store now knows which arguments it takes by value, and the next call asks for those.
            return "" if isinstance(error.__context__, errors.ForceLiteralArg) else short_cause(error)
        provenance = result and notes.provenance_of(request, result)
        return f"it cannot be stored: {provenance.unstored}" if provenance and provenance.unstored else ""


def pack(request: Request, found: Lookup) -> Parcel:
    """Copies the globals that the function reads, as they are at this moment."""
    problems: list[str] = []
    named: list[_Way] = []
    copies: list[_Way] = []
    by_name = (_Way(entry, find.modules(entry)) for entry in naming.by_name(request))
    for ways, more in ((named, by_name), (copies, _copies(request))):
        try:
            ways += more
        except JitwarmError as error:
            problems.append(str(error))
    # Importing a library is harmless, and warms it for good. Importing the program's own module would run it again.
    home = origins.namespace_of(origins.home(request.function) or "")
    is_library = request.is_numbas_own or origins.is_installed(home)
    ways = [*named, *copies] if is_library else [*reversed(copies), *named]
    problem = problems[-1] if problems else "" if ways else "it has no name, and cannot be copied"
    own = [name for way in ways[:1] for name in sorted(way.imports) if _is_the_programs_module(name)]
    imports, callees = (request.package, *own) if own else (), tuple(_callees(request, found))
    return Parcel(request.package, found.key, imports, tuple(ways), problem, callees, dict(shared.routine_fastmath))


def _is_the_programs_module(name: str) -> bool:
    is_foreign = origins.is_toolchain_module(name) or origins.is_installed(origins.namespace_of(name))
    return name not in MAIN_MODULES and not is_foreign


def _copies(request: Request) -> Iterator[_Way]:
    """Shallowest first. Unlike a recorded capture, these are good whatever becomes of the source files."""
    worthwhile = {copying.Depth.NAMELESS, copying.Depth.JITTED}
    for depth in copying.Depth:
        if depth in worthwhile:
            text, objects = capturing.signature_of(request, depth)
            copy = copying.copy(request.owner, objects, None, deep=depth)
            worthwhile |= copy.deeper
            entry = Entry(request.label, (Signature(text),), capture=depth.name, script=main_script())
            modules = {name.partition(":")[0] for name in (*copy.names, *syntax.refs(text))} - {"captured"}
            yield _Way(entry, modules, copy.data)


def _callees(request: Request, found: Lookup) -> Iterator[_Callee]:
    for position, node in enumerate(found.graph.nodes if found.graph else ()):
        if jit.BACKEND.owns(node.subject) and node.subject._can_compile:
            for args, result in installed(node.subject).items():
                provenance = notes.provenance_of(JitRequest(node.subject, args), result)
                if provenance is not None and provenance.flags != request.flags:
                    with tolerate(pickle.PicklingError, TypeError, AttributeError):
                        yield _Callee(position, pickle.dumps(args), provenance.flags)
