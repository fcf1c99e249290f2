"""The values that a compile turned out to read, beyond what the walk could see beforehand.

`answers` and `replay.calls` have the other kinds of dependency, for which a load runs extension code again.
"""

from __future__ import annotations

import gc
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numba.core import config, types
from numba.core.typing.typeof import Purpose, typeof

from jitwarm.core import faults, origins
from jitwarm.core.compiling import shared, thread
from jitwarm.core.digests import digest
from jitwarm.core.graph import SETTINGS, Node
from jitwarm.core.notes import ByIdentity, Dependency, Namespace
from jitwarm.fingerprint import instances
from jitwarm.fingerprint.bytecode import Chain, reads
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import ADDRESS, Reader
from jitwarm.fingerprint.walk import ABSENT, global_value
from jitwarm.numba_api import compiler_state
from jitwarm.signature.names import importable_name

if TYPE_CHECKING:
    from jitwarm.fingerprint.values import CachedFunction


def note(dependency: Dependency) -> None:
    """Add `dependency`, with its current value, to the notes of the compile in progress."""
    if thread.notes is not None and dependency not in thread.notes.dependencies:
        thread.notes.dependencies[dependency] = Reader().reading(dependency)


@dataclass(frozen=True)
class Globals(Dependency):
    """The globals of a function that Python runs during the compile, or that Numba compiles and the walk missed."""

    label: str
    namespace: Namespace
    chains: tuple[Chain, ...]
    names: frozenset[str]
    runs_at_compile_time: bool
    routine: str  # the routine's name, if the function was given to `compile_internal`
    is_optional = True  # the globals of generated code come from the code that generated it

    @classmethod
    def of(cls, function: FunctionType, *, runs_at_compile_time: bool = False, routine: str = "") -> Globals:
        found, namespace = reads(function.__code__), Namespace(function.__globals__, function.__code__)
        return cls(origins.label(function), namespace, found.globals, found.names, runs_at_compile_time, routine)

    def read(self, reader: Reader, node: Node) -> None:
        node.label, node.runs_at_compile_time = self.label, self.runs_at_compile_time
        reader.globals(node, self.namespace.value, self.chains, self.names)

    def loaded(self, node: Node) -> None:
        shared.first_readings.setdefault(self, node)
        if self.routine and self.routine not in shared.routine_globals:
            names = {chain[0] for chain in self.chains}
            values = {name: _frozen(global_value(self.namespace.value, name), self.names) for name in names}
            shared.routine_globals[self.routine] = values


def _frozen(value: object, names: frozenset[str]) -> object:
    """The value as Numba would have copied it into the code now."""
    if type(value) is ModuleType and not origins.is_toolchain(value):
        copy = ModuleType(value.__name__)
        vars(copy).update(vars(value))
        vars(copy).update({name: _frozen(vars(value)[name], names - {name}) for name in names & vars(value).keys()})
        return copy
    if type(value) is tuple:
        return tuple(_frozen(each, names) for each in value)
    return value.copy("K") if type(value) is np.ndarray and value.flags.forc and value.nbytes <= 10**6 else value


@dataclass(frozen=True)
class ModuleAttribute(Dependency):
    """An attribute of a module. Reading it runs the module's `__getattr__`, as the compile did."""

    module: ModuleType
    chain: Chain
    runs_at_compile_time: bool = False

    def read(self, reader: Reader, node: Node) -> None:
        node.label, value = origins.module_name(origins.home(self.module)), self.module
        node.runs_at_compile_time = self.runs_at_compile_time
        for number, name in enumerate(self.chain):
            if issubclass(type(value), ModuleType):
                try:
                    value, used = getattr(value, name), self.chain[: number + 1]
                except Exception as error:
                    faults.expected(error)
                    value, used = ABSENT, self.chain
        reader.fact(node, f"attribute {'.'.join(used)}", value, self.runs_at_compile_time)


@dataclass(frozen=True)
class Import(Dependency):
    """An import statement in extension code, and the names that it may import. `names` is None if it has not run."""

    module: str
    names: tuple[str, ...] | None

    def read(self, reader: Reader, node: Node) -> None:
        node.label, node.runs_at_compile_time = self.module, True
        if self.names is None:
            package = self.module.partition(".")[0]
            node.facts["installed"] = repr(bool(package in sys.modules or importlib.util.find_spec(package)))
            return
        with faults.tolerate(ImportError):
            module = importlib.import_module(self.module)
            reader.fact(node, "import", (module, __import__(self.module)), True)
            for name in self.names:
                reader.fact(node, f"attribute {name}", getattr(__import__(self.module, fromlist=[name]), name, 0), True)


@dataclass(frozen=True)
class Source(Dependency):
    """A module's file and its library's version, which stand for code that is assumed to be stable."""

    module: str

    def read(self, reader: Reader, node: Node) -> None:
        node.label, package = self.module, self.module.partition(".")[0]
        with faults.tolerate(ImportError, OSError):
            file = origins.namespace(importlib.import_module(self.module)).get("__file__")
            node.facts["source"] = "#" + hashlib.sha256(Path(file).read_bytes() if file else b"").hexdigest()[:32]
            # An installer leaves a folder beside the package, whose name holds the version.
            folders = map(os.path.dirname, origins.namespace(sys.modules[package]).get("__path__", ()))
            names = (name.lower() for folder in folders for name in os.listdir(folder) if name.endswith(".dist-info"))
            node.facts["version"] = " ".join(sorted(name for name in names if name.startswith(package.lower())))


@dataclass(frozen=True)
class CachedCall(Dependency):
    """A result that `functools.lru_cache` keeps. It may have been computed from older globals, or mutated since."""

    function: CachedFunction[object]
    args: tuple[Hashable, ...]
    keywords: tuple[tuple[str, Hashable], ...]

    @classmethod
    def all_of(cls, function: CachedFunction[object]) -> Iterator[CachedCall]:
        """The cache is a dict by arguments, which only the garbage collector can list.

        A key has the arguments; then a bare `object` and each keyword with its value; then, if `typed`, their types.
        """
        tables = [each for each in gc.get_referents(function) if type(each) is dict and each is not vars(function)]
        typed = int(function.cache_parameters()["typed"])
        for key in list(tables[-1]) if tables else ():
            parts = key if type(key) is tuple else (key,)
            count = next((n for n, each in enumerate(parts) if type(each) is object), len(parts) // (1 + typed))
            keywords = max(len(parts) - count * (1 + typed) - 1, 0) // (2 + typed)
            pairs = parts[count + 1 :][: 2 * keywords]
            yield cls(function, parts[:count], tuple(zip(pairs[::2], pairs[1::2], strict=True)))

    def read(self, reader: Reader, node: Node) -> None:
        node.label, node.runs_at_compile_time = origins.label(self.function), True
        reader.fact(node, "result", self.function(*self.args, **dict(self.keywords)), True)

    @property
    def arguments_digest(self) -> str:
        return digest(self.args, self.keywords)

    def without_data(self) -> Dependency:
        """This call, or only its digest if a text argument is not in the source. An entry must not keep a secret."""
        from jitwarm.core import source_text

        texts = _texts((self.args, tuple(value for _, value in self.keywords)))
        return self if all(map(source_text.has, texts)) else EarlierCachedCall(self.function, self.arguments_digest)


def _texts(value: object) -> list[str | bytes]:
    if isinstance(value, tuple | frozenset):
        return [text for each in value for text in _texts(each)]
    return [value] if isinstance(value, str | bytes) else []


@dataclass(frozen=True)
class EarlierCachedCall(Dependency):
    """A `CachedCall` that is known only by a digest, so the program must have made the call before a load."""

    function: CachedFunction[object]
    arguments_digest: str

    def read(self, reader: Reader, node: Node) -> None:
        node.label = origins.label(self.function)
        for call in CachedCall.all_of(self.function):
            if call.arguments_digest == self.arguments_digest:
                return call.read(reader, node)
        node.facts["result"] = "not cached"


@dataclass(frozen=True)
class TypeOf(Dependency):
    """The Numba type of a global, where the program's own code decides the type."""

    held: ByIdentity

    def read(self, reader: Reader, node: Node) -> None:
        kind, found = type(self.held.value), None
        node.label = "the type of a global"
        with faults.tolerate(Exception):
            found = typeof(self.held.value, Purpose.constant)
        is_proxy = instances.intercepts_attributes(kind) and not reader.can_be_typed(kind)
        if is_proxy and found is not None and not isinstance(found, types.Callable):
            node.cannot_track(f"a {origins.label(kind)} stands in for a {found}, which cannot be read through it")
        reader.fact(node, "Numba type", found, False)


@dataclass(frozen=True)
class TypeClass(Dependency):
    """The class of a Numba type that extension code was called with. The registrations for the class count too."""

    cls: type
    is_optional = True

    def read(self, reader: Reader, node: Node) -> None:
        reader.fact(node, "class", self.cls, False)


@dataclass(frozen=True)
class Importable(Dependency):
    """Whether a class can be imported by name. Numba then pickles it by name, but not after its module is reloaded."""

    cls: type
    is_optional = True

    def read(self, reader: Reader, node: Node) -> None:
        node.label = origins.label(self.cls)
        node.facts["its name finds it"] = str(importable_name(self.cls) is not None)


@dataclass(frozen=True)
class TypingFunction(Dependency):
    """An overload whose typing function a load cannot call again, so it needs a `Proof`."""

    registration: Registration

    def read(self, reader: Reader, node: Node) -> None:
        node.label, node.needs_proof = self.registration.label, True
        reader.fact(node, "typing function", self.registration.template._overload_func, True)


@dataclass(frozen=True)
class WholeFunction(Dependency):
    """All that a rewrite or a pass could read of a function that is being compiled, beyond what Numba reads."""

    function: FunctionType

    def read(self, reader: Reader, node: Node) -> None:
        node.label, node.has_own_pipeline = origins.label(self.function), True
        reader.function(node, self.function)
        node.facts["annotations"] = ADDRESS.sub("", repr((self.function.__annotations__, self.function.__doc__)))


@dataclass(frozen=True)
class Lines(Dependency):
    function: FunctionType

    def read(self, reader: Reader, node: Node) -> None:
        node.label = origins.label(self.function)
        reader.lines(node, self.function)


@dataclass(frozen=True)
class FirstSignature(Dependency):
    """A variable that may hold either of two lazy functions gets the type of the first signature that they have."""

    function_type: types.Dispatcher

    def read(self, reader: Reader, node: Node) -> None:
        node.label = origins.label(dispatcher := self.function_type.dispatcher)
        first = next((each.signature for each in reader.called_results(dispatcher)), None)
        reader.fact(node, "first signature", first and (first.return_type, first.args), False)


@dataclass(frozen=True)
class FunctionTypeSignatures(Dependency):
    """To decide whether a callee's signature with a `FunctionType` fits, Numba compiles the function that is passed."""

    function_type: types.Dispatcher
    is_optional = True  # nothing else can have called a callee that has no name

    def read(self, reader: Reader, node: Node) -> None:
        node.label = origins.label(dispatcher := self.function_type.dispatcher)
        found = (each.signature.args for each in reader.called_results(dispatcher))
        reader.fact(node, "signatures", [args for args in found if types.FunctionType in map(type, args)], False)


@dataclass(frozen=True)
class WithoutSciPy(Dependency):
    """SciPy is installed but did not import, so Numba has used loops of its own in the place of BLAS."""

    def read(self, reader: Reader, node: Node) -> None:
        node.label = SETTINGS
        node.facts["SciPy's BLAS"] = "imports" if compiler_state.scipy_imports() else "does not import"


@dataclass(frozen=True)
class NumbaState(Dependency):
    """A variable of Numba's that only some code depends on."""

    module: str
    name: str

    def read(self, reader: Reader, node: Node) -> None:
        config.reload_config()
        value = getattr(importlib.import_module(self.module), self.name)
        node.label, node.facts[f"setting {self.name}"] = SETTINGS, ADDRESS.sub("", repr(value))
