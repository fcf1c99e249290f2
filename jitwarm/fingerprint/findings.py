"""Findings: what a compile turned out to read, beyond what the walk could see beforehand.

An entry lists its findings, and each load reads them again. Every kind has one function here, which puts the present
value into a node. The compile and the load both use it, so equal values give equal digests.
"""

from __future__ import annotations

import gc
import hashlib
import importlib
import importlib.util
import logging
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from numba.core import config

from jitwarm.core import faults, origins
from jitwarm.core.digests import digest
from jitwarm.core.graph import Node
from jitwarm.core.notes import Finding
from jitwarm.fingerprint import answers, instances
from jitwarm.fingerprint.answers import Answer, OverloadCall
from jitwarm.fingerprint.bytecode import Chain, reads
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.ingredients import SETTINGS
from jitwarm.fingerprint.keys import Reader, derived_types
from jitwarm.fingerprint.walk import ABSENT, installed_version


class Namespace:
    """A function's globals. It is the very dict that counts, so this compares and hashes by identity."""

    def __init__(self, names: dict[str, Any], code: CodeType | None = None) -> None:
        self.names = names
        self.code = code  # that reads them. In a captured copy, each function has globals of its own

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Namespace) and other.names is self.names

    def __hash__(self) -> int:
        return id(self.names)


class ByIdentity:
    """An object of the program's in a finding. Its own `__eq__` and `__hash__` must not run."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def read(reader: Reader, finding: Finding) -> Node:
    node = Node(None, False)
    _KINDS[finding.kind](reader, node, *finding.subject)
    return reader.sealed(node)


def read_once(reader: Reader, finding: Finding) -> Node:
    """The entries of one plan share many findings."""
    if finding.kind not in ("globals", "import", "source"):  # others may hold values that are equal and yet differ
        return read(reader, finding)
    if finding not in reader.findings:
        reader.findings[finding] = read(reader, finding)
    return reader.findings[finding]


def of_compiled_function(function: Any) -> Finding:
    """The globals of a function that was made, and compiled, while extension code ran."""
    found = reads(function.__code__)
    namespace = Namespace(function.__globals__, function.__code__)
    return Finding("globals", (origins.label(function), namespace, found.globals, found.names, False))


def _globals(
    reader: Reader,
    node: Node,
    label: str,
    namespace: Namespace,
    chains: tuple[Chain, ...],
    names: frozenset[str],
    ran: bool,
) -> None:
    """The globals that a function named, which Python `ran` or Numba compiled."""
    node.label, node.runs_at_compile_time = label, ran
    reader.globals(node, namespace.names, chains, names)


def _attribute(reader: Reader, node: Node, module: ModuleType, chain: Chain, ran: bool) -> None:
    """An attribute of a module. This runs the module's `__getattr__`, as the compile did."""
    node.label, node.runs_at_compile_time, value = origins.module_name(origins.home(module)), ran, module
    for number, name in enumerate(chain):
        if issubclass(type(value), ModuleType):
            try:
                value, used = getattr(value, name), chain[: number + 1]
            except Exception as error:
                faults.expected(error)
                value, used = ABSENT, chain
    reader.fact(node, f"attribute {'.'.join(used)}", value, ran)


def _import(reader: Reader, node: Node, name: str, names: tuple[str, ...]) -> None:
    """A module that extension code imported, and the names that it may have taken from there."""
    node.label, node.runs_at_compile_time = name, True
    try:
        for module in (importlib.import_module(name), __import__(name)):
            reader.fact(node, f"import {module.__name__}", module, True)
        for part in names:
            reader.fact(node, f"attribute {part}", getattr(__import__(name, fromlist=[part]), part, ABSENT), True)
    except ImportError:
        node.facts["import"] = "not installed"


def _installed(reader: Reader, node: Node, package: str) -> None:
    """A package that extension code names in an import that did not happen, or that failed."""
    node.label = package
    node.facts["package"] = "installed" if package in sys.modules or importlib.util.find_spec(package) else "missing"


def _source(reader: Reader, node: Node, name: str) -> None:
    """A module's file and its library's version, which stand for what cannot be read of it."""
    node.label = name
    try:
        file = origins.namespace(importlib.import_module(name)).get("__file__")
    except ImportError:
        file = None
    node.facts["source"] = _file_digest(file) if file else "none"
    node.facts["version"] = installed_version(name) or " ".join(_distributions(name.partition(".")[0]))


def _distributions(package: str) -> list[str]:
    """The folders that an installer leaves beside a package, whose names hold its version."""
    folders = origins.namespace(sys.modules[package]).get("__path__", ()) if package in sys.modules else ()
    names = [name for folder in folders if os.path.isdir(folder) for name in os.listdir(os.path.dirname(folder))]
    return sorted(name for name in names if name.endswith(".dist-info") and name.lower().startswith(package.lower()))


def _variable(reader: Reader, node: Node, name: str) -> None:
    node.label = "the environment"
    node.facts[f"variable {name}"] = f"#{digest(os.environ.get(name))}"  # it may be a secret


def _file(reader: Reader, node: Node, path: str) -> None:
    node.label = "the file system"
    node.facts[f"file {os.path.basename(path)}"] = _file_digest(path)


def _file_digest(path: str) -> str:
    with faults.tolerate(OSError), open(path, "rb") as file:
        return "#" + hashlib.sha256(file.read()).hexdigest()[:32]
    return "unreadable"


def _logger(reader: Reader, node: Node, name: str) -> None:
    logger = logging.getLogger(name)
    node.label, levels = "logging", (logger.level, logger.getEffectiveLevel(), logger.disabled, logger.manager.disable)
    node.facts[f"level of logger {name}"] = repr(levels)


class CachedCall(NamedTuple):
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]

    def result(self, function: Callable[..., object]) -> object:
        return function(*self.args, **dict(self.keywords))


def cached_calls(function: Any) -> Iterator[CachedCall]:
    """The cache is a dict by arguments, which only the garbage collector can list.

    A key has the arguments; then a bare `object` and each keyword with its value; then, if `typed`, a type for each.
    """
    tables = [each for each in gc.get_referents(function) if type(each) is dict and each is not vars(function)]
    typed = int(function.cache_parameters()["typed"])
    for key in list(tables[-1]) if tables else ():
        parts = key if type(key) is tuple else (key,)
        count = next((n for n, each in enumerate(parts) if type(each) is object), len(parts) // (1 + typed))
        keywords = max(len(parts) - count * (1 + typed) - 1, 0) // (2 + typed)
        pairs = parts[count + 1 :][: 2 * keywords]
        yield CachedCall(parts[:count], tuple(zip(pairs[::2], pairs[1::2], strict=True)))


def _cached_call(reader: Reader, node: Node, function: Any, call: CachedCall, may_run: bool) -> None:
    """An object that `functools.lru_cache` hands out, and that the program may have changed since it was made."""
    node.label, node.runs_at_compile_time = origins.label(function), True
    reader.fact(node, "result", call.result(function) if may_run or call in cached_calls(function) else ABSENT, True)


def _cached_property(reader: Reader, node: Node, held: ByIdentity, name: str, was_filled: bool) -> None:
    """If it was filled after the compile and is not here, this works it out, and then empties it again."""
    owner = held.value
    node.label, node.runs_at_compile_time = origins.label(type(owner)), True
    before = instances.attributes(owner)
    if (value := before.get(name, ABSENT)) is ABSENT and was_filled:
        with faults.tolerate(Exception):
            value = getattr(owner, name)
        for filled in set(instances.cached_properties(type(owner))) - before.keys():
            vars(owner).pop(filled, None)
    reader.fact(node, f"attribute {name}", value, True)


def _derived_types(reader: Reader, node: Node, held: ByIdentity, name: str) -> None:
    node.label, node.runs_at_compile_time = origins.label(type(held.value)), True
    reader.fact(node, f"attribute {name}", derived_types(held.value, vars(held.value)[name]), True)


def _answer(reader: Reader, node: Node, call: OverloadCall, implemented: bool, kept: bool) -> None:
    """`kept` says that Numba remembers this answer for the rest of the process."""
    if (answer := answers.remembered(call) or reader.answers.get(call)) is None:
        answer = reader.answers[call] = answers.ask(call, expect_implementation=implemented)
    describe_answer(reader, node, call, answer)


def describe_answer(reader: Reader, node: Node, call: OverloadCall, answer: Answer) -> None:
    node.label, node.answer = call.registration.label, answer
    signature = answer.signature and (answer.signature.return_type, answer.signature.args)
    reader.fact(node, "answer", answer.error or (signature, answer.dispatcher), False)


def _typing_function(reader: Reader, node: Node, registration: Registration) -> None:
    """An overload that a load cannot call again, as it could not make the types. It is read like an intrinsic."""
    node.label, node.unwatched = registration.label, True
    reader.fact(node, "typing function", registration.template._overload_func, True)


def _first_signature(reader: Reader, node: Node, function_type: Any) -> None:
    """A variable that may hold either of two lazy functions gets the type of the first signature that they have."""
    dispatcher = function_type.dispatcher
    node.label = origins.label(dispatcher)
    first = next((each.signature for each in reader.called_results(dispatcher)), None)
    reader.fact(node, "first signature", first and (first.return_type, first.args), False)


def _numba_state(reader: Reader, node: Node, module: str, name: str) -> None:
    """A variable of Numba's that only some code depends on."""
    config.reload_config()
    node.label, node.facts[f"setting {name}"] = SETTINGS, repr(getattr(importlib.import_module(module), name))


def _lines(reader: Reader, node: Node, function: Any) -> None:
    node.label = origins.label(function)
    reader.lines(node, function)


_KINDS: dict[str, Callable[..., None]] = {
    "globals": _globals,
    "attribute": _attribute,
    "import": _import,
    "installed": _installed,
    "source": _source,
    "variable": _variable,
    "file": _file,
    "logger": _logger,
    "cached call": _cached_call,
    "cached property": _cached_property,
    "derived types": _derived_types,
    "answer": _answer,
    "typing function": _typing_function,
    "first signature": _first_signature,
    "numba state": _numba_state,
    "lines": _lines,
}
