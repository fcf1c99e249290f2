"""Complete a key's graph with what the compile turned out to use: the extensions that could answer, and dependencies.

A dependency names objects by their positions in the graph, and reading a dependency adds more objects. So dependencies
are added in rounds. An entry keeps the rounds, and a load goes through them again.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterable
from types import FunctionType, ModuleType

from numba.core import types

from jitwarm.cache import vouching
from jitwarm.core import origins, settings
from jitwarm.core.compiling import thread
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node, UntrackedInput
from jitwarm.core.notes import ByIdentity, Dependency, Notes, Provenance, Use
from jitwarm.core.request import Request
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.answers import OverloadCall
from jitwarm.fingerprint.bytecode import Chain
from jitwarm.fingerprint.dependencies import (
    Globals,
    Lines,
    ModuleAttribute,
    TypeOf,
    TypingFunction,
    WholeFunction,
)
from jitwarm.fingerprint.extension_match import with_extensions
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.proof import Proof
from jitwarm.linking.pickling import EntryPacker
from jitwarm.linking.references import is_inner
from jitwarm.replay.calls import Replayed

_NAMES_OF_LINES = frozenset({"firstlineno", "co_firstlineno", "line", "lineno"})


class Completion:
    """Completes the graph of a compile that has just ended. `Plan._check_dependencies` does the same for a load."""

    def __init__(self, reader: Reader, request: Request, graph: Graph, notes: Notes) -> None:
        self.graph = graph
        self.dependencies: dict[Dependency, Node] = {}
        self.declined: list[str] = []
        self._reader, self._request, self._notes = reader, request, notes
        self._proof = Proof(reader)
        self.untracked = self._proof.untracked
        # For each round: the digest of the graph before it, and each dependency with its pickle and digest.
        self._rounds: list[tuple[str, list[tuple[bytes, Dependency, str]]]] = []
        self._pending: dict[Dependency, Node] = {}
        self._proposed: dict[Dependency, Node] = {}
        self._borrowed: set[Dependency] = set()  # those of callees, on which this code does not depend itself
        self._uses: list[Use] = []
        self._followed: set[Provenance] = set()
        self._examined = 0  # nodes
        self._take(notes)
        self._settle()

    @property
    def blob(self) -> bytes:
        rounds = [
            (before, [(pickled, digest, dependency in self._borrowed) for pickled, dependency, digest in stored])
            for before, stored in self._rounds
        ]
        return marshal.dumps(rounds)

    def add(self, dependency: Dependency) -> None:
        self._propose_as_now(dependency)
        self._settle()

    def _settle(self) -> None:
        while True:
            self.graph = with_extensions(self._reader, self.graph, self._notes, self.declined, declining=True)
            self._examine_new_nodes()
            self._follow_uses(look_through=False)
            steps = (
                self._add_round,
                self._look_through_helpers,
                self._replace_unrepeatable_calls,
                self._add_round_by_name,
            )
            if not any(step() for step in steps):
                break
        for dependency, node in self._pending.items():
            if not dependency.is_optional:
                self._refuse(node, f"it reads {node.label}, which another process could not find")
        self._pending.clear()

    def _take(self, notes: Notes) -> None:
        for dependency, node in notes.dependencies.items():
            self._borrowed.discard(dependency)
            if dependency not in self._proposed:
                self._proposed[dependency] = self._pending[dependency] = node
            elif self._proposed[dependency].digest != node.digest:
                self._refuse(node, f"what {node.label} reads has changed since an earlier compile in this process")
        self._uses += [use for use in notes.uses.values() if isinstance(use, Use)]

    def _propose_as_now(self, dependency: Dependency, node: Node | None = None) -> None:
        self._borrowed.discard(dependency)
        if dependency not in self._proposed:
            self._proposed[dependency] = self._pending[dependency] = node or self._reader.reading(dependency)

    def _refuse(self, culprit: Node, text: str) -> None:
        self.untracked[UntrackedInput(culprit.label, text)] = None

    def _add_round(self, *, by_name: bool = False) -> bool:
        """Add the dependencies whose objects another process can find, with `by_name` even by importing modules."""
        for dependency, node in self._proof.dependencies.items():
            self._propose_as_now(dependency, node)
        packer, stored, nodes = EntryPacker(self.graph, self._request, namespaces_by_name=by_name), [], {}
        waiting = len(self._pending)
        for dependency, node in list(self._pending.items()):
            try:
                pickled = packer.dumps(dependency)
            except Unstorable:
                continue  # a later round may add the objects that the dependency names
            del self._pending[dependency]
            if not isinstance(dependency, Replayed) or self._can_replay(dependency, node):
                stored.append((pickled, dependency, node.digest))
                nodes[dependency] = node
        if nodes:
            self.dependencies |= nodes
            self._rounds.append((self.graph.digest, stored))
            self.graph = self.graph.extended(nodes.values())
        return len(self._pending) < waiting

    def _add_round_by_name(self) -> bool:
        return self._add_round(by_name=True)

    # Callees

    def _follow_uses(self, *, look_through: bool) -> bool:
        """A callee in the graph has its own entry. The dependencies of any other callee count as this compile's."""
        waiting, self._uses, known = self._uses, [], len(self._followed)
        for use in waiting:
            owner, provenance = use.owner(), use.provenance
            own = origins.is_toolchain_module(use.label.partition(":")[0])
            if provenance is None or provenance in self._followed:
                continue
            is_in_graph = owner is not None and id(owner) in self.graph.position
            if is_in_graph and takes_inner_function(use.args, self.graph):  # such a signature gets no entry
                self._take(provenance.notes)
            elif is_in_graph:
                for dependency, node in provenance.notes.dependencies.items():
                    if node.children and dependency not in self._proposed:  # so that this entry can name its objects
                        self._propose_as_now(dependency, node)
                        self._borrowed.add(dependency)
            elif own or look_through:
                if not own:
                    self._note_globals_of_helper(provenance)
                self._refuse_changed_attributes(provenance.notes)
                self._take(provenance.notes)
            else:
                self._uses.append(use)
                continue
            self._followed.add(provenance)
        return len(self._followed) > known

    def _refuse_changed_attributes(self, notes: Notes) -> None:
        """Numba compiles `getattr(module, name)` once. If the attribute has changed since, no load would match."""
        for dependency, node in notes.dependencies.items():
            if type(dependency) is ModuleAttribute and self._reader.reading(dependency).digest != node.digest:
                name = ".".join((node.label, *dependency.chain))
                self._notes.unstorable = f"{name} has changed since Numba first read it; set it before the first call"

    def _look_through_helpers(self) -> bool:
        return self._follow_uses(look_through=True)

    def _note_globals_of_helper(self, provenance: Provenance) -> None:
        """Depend on the globals of a jitted function that extension code made or found, and the walk did not reach."""
        if provenance.has_own_globals or (request := provenance.request()) is None:
            return
        if not provenance.identity or self._reader.graph_of(request).digest != provenance.identity[0]:
            raise Unstorable(
                f"what {provenance.label} reads has changed since it was compiled; set it before the first call"
            )
        dependency, provenance.has_own_globals = Globals.of(request.function), True
        provenance.notes.dependencies[dependency] = self._reader.reading(dependency)

    # Extension code

    def _can_replay(self, call: Replayed, node: Node) -> bool:
        run = node.answer
        if vouching.is_assumed_stable(call.label):
            self._refuse(node, "a load does not run it again")
        elif run.state and run.state.change:
            self._refuse(node, f"{call.label} changes {run.state.change}, so a load must not run it again")
        else:
            is_warming = settings.is_worker() or thread.journal is not None  # only warming may run the code twice
            if run.state and is_warming and not run.unreliable:
                run.unreliable = "" if call.replay(self._reader).digest == node.digest else "its replay differs"
            if not run.unreliable:
                return True
            self._prove_instead(node, run.unreliable)
        return False

    def _prove_instead(self, node: Node, why: str) -> None:
        for code in node.answer.sources:
            self._proof.cover(self._reader.node(code, True))
            if type(code) is FunctionType and id(code) not in self.graph.position:
                self._refuse(node, f"{node.label} cannot be checked at a load: {why}")

    def _replace_unrepeatable_calls(self) -> bool:
        """Replace the calls of extension code that a load could not repeat, as it could not rebuild their arguments."""
        stranded = {each: node for each, node in self._pending.items() if isinstance(each, OverloadCall | Replayed)}
        for call, node in stranded.items():
            del self._pending[call]
            is_overload = isinstance(call, OverloadCall)
            origin = call.registration if isinstance(call, OverloadCall) else call.origin
            answered = node.answer.value if is_overload else node.answer.result
            if isinstance(origin, Registration) and id(origin) not in self.graph.position and answered is None:
                continue  # the extension declines such calls, and each load checks that it still does
            if not is_overload:
                self._prove_instead(node, "another process could not make its arguments")
            elif not origin.is_numbas_own:
                self._propose_as_now(TypingFunction(origin))
        return bool(stranded)

    def _examine_new_nodes(self) -> None:
        nodes, self._examined = self.graph.nodes[self._examined :], len(self.graph.nodes)
        on_cpu = self._request.target == "cpu"  # nothing is replayed for any other target
        for node in nodes:
            subject = node.subject
            if node.needs_proof or (node.runs_at_compile_time and not on_cpu):
                self._proof.cover(node)
            elif not on_cpu and type(subject) is FunctionType and not origins.is_toolchain(subject):
                self._proof.cover_globals(subject)
            if not on_cpu and type(subject) is Registration and extensions.is_overload(subject.template):
                self._propose_as_now(TypingFunction(subject))
            if not node.runs_at_compile_time or type(subject) is Registration:
                self.untracked |= dict.fromkeys(node.untracked)
            for module, chain in () if node.runs_at_compile_time else node.lazy_reads:
                if used := _present_part(module, chain) if on_cpu else chain:
                    self._propose_as_now(ModuleAttribute(module, used))
            for value in node.typed_by_program if on_cpu else ():
                self._propose_as_now(TypeOf(ByIdentity(value)))
        while self._proof.cover_members(self.graph):
            pass
        if self._proof.names & _NAMES_OF_LINES:
            self._propose_as_now(Lines(self._request.function))
        rewrites = any(type(node.subject) is Registration and node.subject.is_rewrite for node in self.graph.nodes)
        for node in (each for each in nodes if rewrites or each.has_own_pipeline):
            if node.subject and node.function and not node.runs_at_compile_time:
                self._propose_as_now(WholeFunction(node.function))


def takes_inner_function(args: Iterable[types.Type], graph: Graph) -> bool:
    """Whether a signature has a lambda or a nested function that was made for this compile."""
    for each in args:
        function = each._wr() if isinstance(each, types.Dispatcher) else None
        if is_inner(function) and id(function) not in graph.position:
            return True
        if isinstance(each, types.BaseTuple) and takes_inner_function(each, graph):
            return True
    return False


def _present_part(module: ModuleType, chain: Chain) -> Chain:
    """The start of `chain` that a lazy module has already loaded. Type inference has noted the other attributes."""
    value: object = module
    for number, name in enumerate(chain):
        if not issubclass(type(value), ModuleType) or name not in origins.namespace(value):
            return chain[:number]
        value = origins.namespace(value)[name]
    return chain
