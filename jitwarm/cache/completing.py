"""Complete a key's graph with what the compile turned out to use: the extensions that could answer, and its findings.

A finding names objects by their places in the graph, and reading it brings in more. So they are added in rounds, which
an entry keeps and a load goes through again.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from jitwarm.core import origins
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Doubt, Graph, Node
from jitwarm.core.notes import Finding, Notes, Provenance, Use
from jitwarm.core.request import Request
from jitwarm.fingerprint import extensions, findings, instances, traces
from jitwarm.fingerprint.bytecode import Chain, nested_code, reads
from jitwarm.fingerprint.extension_match import with_extensions
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.findings import ByIdentity
from jitwarm.fingerprint.keys import Reader, derived_types
from jitwarm.fingerprint.traces import Trace
from jitwarm.fingerprint.values import CachedFunction
from jitwarm.fingerprint.walk import makes_up_attributes
from jitwarm.linking.pickling import EntryPacker

_NAMES_OF_LINES = frozenset({"firstlineno", "co_firstlineno"})
_BRING_IN_OBJECTS = frozenset({"globals", "attribute", "import", "answer", "cached call", "cached property"})
_NAMES_OF_PICKLING = frozenset({"dumps", "serialize_object", "serialize_uncached"})  # which reads every attribute


def for_load(reader: Reader, request: Request, graph: Graph, entry: StoreEntry) -> tuple[Graph, dict[Finding, Node]]:
    """The entry's graph as it would be in this process, and its findings as they are here."""
    known = Notes.of_entry(entry)
    found: dict[Finding, Node] = {}
    for expected, *pickles in marshal.loads(entry.blobs["findings"]):
        graph = with_extensions(reader, graph, known, entry.meta["declined"])
        if graph.digest != expected:  # this round's places would mean other objects
            return graph, found
        packer = EntryPacker(graph, request)
        nodes = {finding: findings.read_once(reader, finding) for finding in map(packer.loads, pickles)}
        graph, found = graph.extended(nodes.values()), found | nodes
    return with_extensions(reader, graph, known, entry.meta["declined"]), found


class Completion:
    """The same for a compile that has just ended."""

    def __init__(self, reader: Reader, request: Request, graph: Graph, notes: Notes) -> None:
        self.graph = graph
        self.findings: dict[Finding, Node] = {}
        self.declined: list[str] = []
        self.doubts: dict[Doubt, None] = {}
        self._reader, self._request, self._notes = reader, request, notes
        self._rounds: list[list[str | bytes]] = []  # the digest that each starts from, and its findings
        self._pending: dict[Finding, Node] = {}
        self._uses: list[Use] = []
        self._traces: list[Trace] = []
        self._examined = 0  # nodes
        self._done: set[object] = set()
        self._take(notes)
        self._settle()

    @property
    def blob(self) -> bytes:
        return marshal.dumps(self._rounds)

    def add(self, finding: Finding) -> None:
        self._propose(finding, findings.read(self._reader, finding))
        self._settle()

    def _settle(self) -> None:
        while True:
            self.graph = with_extensions(self._reader, self.graph, self._notes, self.declined, declining=True)
            self._examine_new_nodes()
            self._follow_uses(look_through=False)
            if not (
                self._add_round(by_name=False) or self._follow_uses(look_through=True) or self._add_without_a_place()
            ):
                return

    def _take(self, notes: Notes) -> None:
        for finding, node in notes.findings.items():
            self._propose(finding, node)
        self._uses += [use for use in notes.uses.values() if isinstance(use, Use)]

    def _propose(self, finding: Finding, node: Node) -> None:
        earlier = self.findings.get(finding) or self._pending.setdefault(finding, node)
        if earlier.digest != node.digest:
            self._doubt(node, f"what {node.label} reads has changed since an earlier compile in this process")

    def _doubt(self, culprit: Node, text: str) -> None:
        self.doubts[Doubt(culprit.label, text)] = None

    def _propose_as_now(self, finding: Finding) -> None:
        if finding not in self.findings and finding not in self._pending:
            self._pending[finding] = findings.read(self._reader, finding)

    def _propose_as_first_read(self, finding: Finding, reached_by: Node) -> None:
        """Numba may have kept what extension code made of an earlier value."""
        trace = Trace()
        trace.note(self._reader, finding, reached_by.label)
        self._take_trace(trace)

    def _first_time(self, key: object) -> bool:
        new = key not in self._done
        self._done.add(key)
        return new

    def _add_round(self, *, by_name: bool) -> bool:
        """Add the findings whose objects another process can find. `by_name` lets it import modules for that."""
        if not self._pending:
            return False
        packer, pickles = EntryPacker(self.graph, self._request, namespaces_by_name=by_name), {}
        for finding in self._pending:
            try:
                pickles[finding] = packer.dumps(finding)
            except Unstorable:
                continue  # a later round may bring in what it names
        if not pickles:
            return False
        nodes = {finding: self._pending.pop(finding) for finding in pickles}
        self.findings |= nodes
        self._rounds.append([self.graph.digest, *pickles.values()])
        self.graph = self.graph.extended(nodes.values())
        return True

    # Callees

    def _follow_uses(self, *, look_through: bool) -> bool:
        """A callee in the graph has an entry of its own. The findings of any other count as this compile's."""
        waiting, self._uses, progress = self._uses, [], False
        for use in waiting:
            owner, provenance = use.owner(), use.provenance
            own = origins.is_toolchain_module(use.label.partition(":")[0])
            if provenance is None or id(provenance) in self._done:
                continue
            if owner is not None and id(owner) in self.graph.position:
                for finding in provenance.notes.findings:  # only so that this entry can name what they brought in
                    if finding.kind in _BRING_IN_OBJECTS:
                        self._propose_as_now(finding)
            elif own or look_through:
                self._note_globals_of_helper(provenance, owner, own)
                self._take(provenance.notes)
            else:
                self._uses.append(use)
                continue
            self._done.add(id(provenance))
            progress = True
        return progress

    def _note_globals_of_helper(self, provenance: Provenance, owner: object, own: bool) -> None:
        """Extension code has jitted a function, or found one, out of the walk's sight."""
        if own or provenance.has_own_globals or (request := provenance.request()) is None:
            return
        if not provenance.identity or self._reader.graph_of(request).digest != provenance.identity[0]:
            raise Unstorable(f"what {provenance.label} reads has changed since it was compiled; set that first")
        finding = findings.of_compiled_function(request.function)
        provenance.notes.findings[finding], provenance.has_own_globals = findings.read(self._reader, finding), True

    # Extension code

    def _examine_new_nodes(self) -> None:
        nodes, self._examined = self.graph.nodes[self._examined :], len(self.graph.nodes)
        for node in nodes:
            self._examine(node)
        if any(node.runs_at_compile_time and node.names & _NAMES_OF_LINES for node in nodes):
            self._propose_as_now(Finding("lines", (self._request.function,)))
        for node in self.graph.nodes:
            self._note_what_is_named(node)

    def _note_what_is_named(self, node: Node) -> None:
        """Caches and lazy modules fill as they are used. The key leaves them out, so code that names them adds them."""
        for owner, name in node.cached_properties:
            if self._is_newly_named(owner, name):
                is_filled = name in instances.attributes(owner)
                self._propose_as_first_read(Finding("cached property", (ByIdentity(owner), name, is_filled)), node)
        for owner, name, before in node.tables:
            if self._is_newly_named(owner, name):
                self._propose_as_first_read(Finding("derived types", (ByIdentity(owner), name)), node)
                if before != derived_types(owner, vars(owner)[name]):
                    self._doubt(node, f"{name} of {origins.label(type(owner))} changes, and a load would not change it")
        module = node.subject
        if node.runs_at_compile_time and issubclass(type(module), ModuleType) and makes_up_attributes(module):
            for name in sorted(origins.namespace(module).keys() & self.graph.names):
                self._propose_as_now(Finding("attribute", (module, (name,), True)))

    def _is_newly_named(self, owner: object, name: str) -> bool:
        names = self.graph.names
        is_named = name in names or self.graph.computes_names or not _NAMES_OF_PICKLING.isdisjoint(names)
        return is_named and self._first_time(("attribute", id(owner), name))

    def _examine(self, node: Node) -> None:
        unseen = self._request.target != "cpu" or traces.traces.missed_a_run
        subject, function = node.subject, node.function
        ran = not node.runs_at_compile_time or function is None
        if function is not None and node.runs_at_compile_time:
            for trace in traces.watched(function):
                self._take_trace(trace)
                ran = True
            if unseen:
                self._assume_it_ran(function)
        elif unseen and type(subject) is FunctionType and not origins.is_toolchain(subject):
            self._take_trace(traces.of_compiled_once(self._reader, subject))
        if type(subject) is Registration:
            self._examine_template(subject)
        if type(subject) is CachedFunction and node.runs_at_compile_time:
            self._take_trace(traces.of_cached_function(self._reader, subject, unwatched=unseen))
        if node.unwatched:
            self._assume_children_ran(node)
        for module, chain in node.lazy_reads:
            if used := chain if unseen or node.runs_at_compile_time else _present_part(module, chain):
                self._propose_as_now(Finding("attribute", (module, used, node.runs_at_compile_time)))
        if ran:
            self.doubts |= dict.fromkeys(node.doubts)

    def _examine_template(self, registration: Registration) -> None:
        template = registration.template
        if self._request.target != "cpu" and extensions.is_overload(template):  # only the CPU's answers are noted
            self._propose_as_now(Finding("typing function", (registration,)))
        definition = getattr(template, "_definition_func", None)
        if definition and template._impl_cache and not traces.watched(definition):  # typed before the store was on
            self._assume_it_ran(definition)

    def _take_trace(self, trace: Trace) -> None:
        if self._first_time(trace):
            self._traces.append(trace)
            self.doubts |= trace.doubts
            for finding, node in trace.findings.items():
                self._propose(finding, node)

    def _assume_it_ran(self, function: FunctionType) -> None:
        """Take `function` to have run in full, and so all the functions and methods that it names."""
        if not self._first_time(function):
            return
        node = self._reader.node(function, True)
        self.doubts |= dict.fromkeys(node.doubts)
        self._assume_children_ran(node)
        if not origins.is_toolchain(function):
            self._take_trace(trace := traces.predicted(self._reader, function))
            for found in trace.findings.values():
                self._assume_children_ran(found, reads(function.__code__).names)

    def _assume_children_ran(self, node: Node, names: frozenset[str] = frozenset()) -> None:
        owners = [node.subject[0]] if type(node.subject) is tuple else []  # a method can call the others of its class
        for child, at_compile_time in node.children:
            if at_compile_time and type(child) is FunctionType:
                self._assume_it_ran(child)
                for cls in owners:
                    self._assume_methods_ran(cls, reads(child.__code__).names)
            elif at_compile_time and issubclass(type(child), type | ModuleType):
                self._assume_methods_ran(child, names)

    def _assume_methods_ran(self, owner: Any, names: frozenset[str]) -> None:
        """Those of a class, or the functions of a module, that some predicted code names."""
        for each in owner.__mro__ if isinstance(owner, type) else (owner,):
            members = {} if origins.is_toolchain(each) else vars(each)
            for name in sorted(members.keys() & names):
                if self._first_time((id(each), name)):
                    member = self._reader.member(self._reader.node(each, True), name, members[name], True)
                    self._assume_children_ran(member)

    # What has no place in the graph

    def _add_without_a_place(self) -> bool:
        if self._replace_answers() or self._note_sources() or self._add_round(by_name=True):
            return True
        for finding, node in self._pending.items():
            if finding.kind == "cached call":
                self._doubt(node, f"{node.label} keeps a result that another process could not find")
            elif finding.kind != "globals":  # those of generated code come from the code that generated it
                raise Unstorable(f"it reads {node.label}, which another process could not find; keep that in a global")
        self._pending.clear()
        return False

    def _replace_answers(self) -> bool:
        """A load could not put these calls to their overloads, as it could not make the types."""
        stranded = [finding for finding in self._pending if finding.kind == "answer"]
        for finding in stranded:
            del self._pending[finding]
            call, implemented, _ = finding.subject
            if implemented or not call.registration.asked:
                self._assume_it_ran(call.registration.template._overload_func)
                if id(call.registration) in self.graph.position:
                    self._propose_as_now(Finding("typing function", (call.registration,)))
        return bool(stranded)

    def _note_sources(self) -> bool:
        """A function can run that the walk never met, as one of a module from `importlib.import_module`."""
        if not self._traces:
            return False
        walked = {
            id(code) for node in self.graph.nodes if node.function for code in nested_code(node.function.__code__)
        }
        modules = set(_modules_of_other_code(self._traces, walked))
        new = sorted(name for name in modules if self._first_time(("source", name)))
        for name in new:
            self._propose_as_now(Finding("source", (name,)))
        return bool(new)


def _modules_of_other_code(ran: list[Trace], walked: set[int]) -> Iterator[str]:
    for trace in ran:
        for code, namespace in trace.functions.values():
            if id(code) not in walked and code.co_filename == namespace.get("__file__"):
                yield origins.module_name(namespace["__name__"])


def _present_part(module: ModuleType, chain: Chain) -> Chain:
    """Of the attributes that code names, those that a lazy module holds by now. Type inference has noted the others."""
    value: Any = module
    for number, name in enumerate(chain):
        if not issubclass(type(value), ModuleType) or name not in origins.namespace(value):
            return chain[:number]
        value = origins.namespace(value)[name]
    return chain
