"""What a function that Python runs during a compile has read, and what it did that no key could cover.

Numba keeps much of what such functions return, and so do they themselves. So a trace lasts as long as the process, and
counts for every entry that holds its function, whichever compile it was made in.

`watching` fills a trace from what really runs. `predicted` makes one from the bytecode, for code that Numba runs where
no watch is possible: it has to take every branch for one that runs.
"""

from __future__ import annotations

import importlib.util
import inspect
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitwarm.core import origins
from jitwarm.core.graph import Doubt, Node
from jitwarm.core.notes import Finding
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import findings, outside
from jitwarm.fingerprint.bytecode import Chain, nested_code, own_reads, reads
from jitwarm.fingerprint.findings import Namespace
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.walk import global_value

_LOGGER_QUESTIONS = frozenset({"isEnabledFor", "getEffectiveLevel"})
_RUNS_TEXT = frozenset({"eval", "exec", "__import__"})


class Trace:
    def __init__(self) -> None:
        self.findings: dict[Finding, Node] = {}  # each with the value that it had when it was first read
        self.doubts: dict[Doubt, None] = {}
        self.functions: dict[int, tuple[CodeType, dict[str, Any]]] = {}  # all that ran, with their globals

    def note(self, reader: Reader, finding: Finding, culprit: str) -> None:
        node = findings.read(reader, finding)
        first = traces.first_values.setdefault(finding, node)
        self.findings.setdefault(finding, first)
        if name := _first_difference(first, node):
            self.doubt(culprit, f"{name}, which {culprit} reads, has changed since an earlier compile in this process")

    def doubt(self, culprit: str, text: str) -> None:
        self.doubts[Doubt(culprit, text)] = None

    def note_code(self, reader: Reader, code: CodeType, namespace: dict[str, Any], *, nested: bool) -> None:
        """The globals that `code` names, and with `nested` those of the functions that are defined in it."""
        self.functions[id(code)] = code, namespace
        self.note(reader, _globals_of(code, namespace, nested=nested), code_label(code, namespace))

    def note_writes(self, reader: Reader, code: CodeType, namespace: dict[str, Any]) -> None:
        """Once the code has run. A load would not fill a table or step a counter as the code has."""
        finding, label = _globals_of(code, namespace, nested=False), code_label(code, namespace)
        if name := _first_difference(traces.first_values[finding], findings.read(reader, finding)):
            self.doubt(label, f"{label} changes {name}, and a load would not")

    def note_imports(self, reader: Reader, code: CodeType, namespace: dict[str, Any]) -> None:
        """Once the code has run. Which of its imports happened shows in `sys.modules`."""
        label, found = code_label(code, namespace), own_reads(code)
        for relative, level in found.imports:
            if level and not namespace.get("__package__"):
                continue
            name = importlib.util.resolve_name("." * level + relative, namespace.get("__package__"))
            if name not in sys.modules:
                self.note(reader, Finding("installed", (name.partition(".")[0],)), label)
            elif name.partition(".")[0] not in origins.TOOLCHAIN or name.endswith(("config", "random")):
                taken = tuple(sorted(origins.namespace(sys.modules[name]).keys() & found.names))
                self.note(reader, Finding("import", (name, taken)), label)


class _Traces(Part):
    def __init__(self) -> None:
        self.by_entry_point: dict[tuple[int, int], Trace] = {}  # by the ids of its code and its globals
        self.first_values: dict[Finding, Node] = {}
        self.missed_a_run = False  # a profiler was in the watch's place


traces = process.add(_Traces())


def _globals_of(code: CodeType, namespace: dict[str, Any], *, nested: bool) -> Finding:
    found = reads(code) if nested else own_reads(code)
    return Finding(
        "globals", (code_label(code, namespace), Namespace(namespace, code), found.globals, found.names, True)
    )


def _first_difference(before: Node, after: Node) -> str:
    changed = (name for name in after.facts if after.facts[name] != before.facts.get(name))
    return "" if before.digest == after.digest else next(changed, "a value")


def code_label(code: CodeType, namespace: dict[str, Any]) -> str:
    return f"{origins.module_name(namespace.get('__name__'))}:{getattr(code, 'co_qualname', code.co_name)}"


def of_entry_point(code: CodeType, namespace: dict[str, Any]) -> Trace:
    """The trace of all that has run beneath a function that Numba called."""
    return traces.by_entry_point.setdefault((id(code), id(namespace)), Trace())


def changed_since_first_read(found: dict[Finding, Node]) -> str:
    """The name of a function whose results Numba may have kept from a time when it read something else."""
    changed = (node for finding, node in found.items() if traces.first_values.get(finding, node).digest != node.digest)
    return next((node.label for node in changed), "")


def watched(function: FunctionType) -> list[Trace]:
    """For a function and those that are defined in it, as an intrinsic's code generator is."""
    keys = ((id(code), id(function.__globals__)) for code in nested_code(function.__code__))
    return [traces.by_entry_point[key] for key in keys if key in traces.by_entry_point]


def predicted(reader: Reader, function: FunctionType) -> Trace:
    """It does not follow calls: the functions that this one names are among its findings."""
    trace, namespace, label = Trace(), function.__globals__, origins.label(function)
    trace.note_code(reader, function.__code__, namespace, nested=True)
    found = reads(function.__code__)
    for code in nested_code(function.__code__):
        trace.note_imports(reader, code, namespace)
    for name, _ in found.imports:
        if origins.is_toolchain_module(name) and name in sys.modules and outside.reaches_outside(sys.modules[name]):
            trace.doubt(label, f"{label} imports {name}, whose results can differ from one process to the next")
    for chain in found.globals:
        value = _end_of(namespace, chain)
        own_kind = value if callable(value) or isinstance(value, ModuleType) else type(value)
        if origins.is_toolchain(own_kind) and (
            outside.reaches_outside(own_kind)
            or outside.reads_pythons_settings(own_kind)
            or _needs_a_watch(chain, namespace)
        ):
            trace.doubt(label, f"{label} uses {'.'.join(chain)}, whose result can differ from one process to the next")
    if _LOGGER_QUESTIONS & found.names:
        trace.doubt(label, f"{label} asks a logger for its level")
    return trace


def of_compiled_once(reader: Reader, function: FunctionType) -> Trace:
    """A plain function that a GPU compiler builds once in a process, so that what it read then is what counts."""
    trace = Trace()
    trace.note(reader, findings.of_compiled_function(function), origins.label(function))
    return trace


def _end_of(namespace: dict[str, Any], chain: Chain) -> Any:
    value = global_value(namespace, chain[0])
    for name in chain[1:]:
        if not issubclass(type(value), ModuleType):
            break
        value = origins.namespace(value).get(name, value)
    return value if origins.is_toolchain(type(value)) else None


def _needs_a_watch(chain: Chain, namespace: dict[str, Any]) -> bool:
    return chain[0] not in namespace and chain[0] in outside.IDENTIFYING | _RUNS_TEXT


def of_cached_function(reader: Reader, function: Any, *, unwatched: bool) -> Trace:
    """What `functools.lru_cache` keeps, where no watch saw it made or the program could have changed it since.

    A load may call the function only if compiles do. Otherwise the call would be one that the program never made.
    """
    trace, label = Trace(), origins.label(function)
    code = id(getattr(function.__wrapped__, "__code__", None))
    called_by_compiles = unwatched or any(code in each.functions for each in traces.by_entry_point.values())
    for call in findings.cached_calls(function):
        if not called_by_compiles or _is_mutable(call.result(function)):  # a hit, which runs none of the function
            trace.note(reader, Finding("cached call", (function, call, called_by_compiles)), label)
    return trace


def _is_mutable(value: object) -> bool:
    if type(value) is tuple:
        return any(map(_is_mutable, value))
    made_from_code = inspect.isroutine(value) or inspect.isclass(value) or origins.is_numbas_object(value)
    return not made_from_code and not isinstance(value, str | bytes | int | float | complex | np.dtype | None)
