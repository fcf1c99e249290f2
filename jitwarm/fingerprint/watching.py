"""Watch extension code while Numba runs it, to learn what it really reads.

The watch is a profile function, which Python tells of every call. It is on only while such code runs. For each function
of the program's it notes the globals. A variable, a file or a logger's level becomes a finding that each load checks.
The clock, an `id()` or a random number becomes a doubt, and the code is not stored.
"""

from __future__ import annotations

import builtins
import importlib.util
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Literal

from jitwarm.core import faults, origins
from jitwarm.core.compiling import nodes_in_sight, thread
from jitwarm.core.notes import Finding
from jitwarm.core.patches import swapped
from jitwarm.fingerprint import outside, traces
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.traces import Trace, code_label
from jitwarm.fingerprint.walk import installed_version

Whose = Literal["compiler", "library", "program"]

_COMPILER = frozenset({"numba", "llvmlite", "numba_cuda_mlir", "jitwarm"})
# What runs beneath these modules has no say in the code: it imports, prints, listens or cleans up.
_IRRELEVANT_MODULES = frozenset(
    {"importlib._bootstrap", "logging", "warnings", "_py_warnings", "numba.core.event", "weakref"}
)
_DIFFERS = "whose result differs from one process to the next"
_ENVIRONMENT = type(os.environ)
_whose_by_globals: dict[int, Whose] = {}  # of the toolchain's modules, which are never freed


class _Watch:
    def __init__(self, base: FrameType) -> None:
        self._base = base
        self._seen = thread.open[-1].watched
        self._ran: list[tuple[Trace, FrameType]] = []
        self.ids: list[FrameType] = []  # one for each `id()` that has not become a name in the code

    def __call__(self, frame: FrameType, event: str, function: Any) -> None:
        whose = _whose_by_globals.get(id(frame.f_globals)) or _whose(frame)
        if whose == "compiler" or event not in ("call", "c_call"):
            return
        try:
            if event == "c_call":
                self._on_builtin(frame, function, whose)
            elif whose == "program":
                self._on_function(frame)
            else:
                self._on_library_function(frame)
        except Exception as error:
            _give_up(faults.contain(error, "the watch on extension code"))

    def _first_time(self, *key: object) -> bool:
        new = key not in self._seen
        self._seen.add(key)
        return new

    def _on_function(self, frame: FrameType) -> None:
        if (trace := self.trace_of(frame)) and self._first_time(id(trace), id(frame.f_code), id(frame.f_globals)):
            trace.note_code(Reader(), frame.f_code, frame.f_globals, nested=False)
            self._ran.append((trace, frame))

    def _on_library_function(self, frame: FrameType) -> None:
        module, name = frame.f_globals["__name__"], frame.f_code.co_name
        if frame.f_globals is vars(os) and isinstance(frame.f_locals.get("self"), _ENVIRONMENT):
            if name == "__getitem__":
                self.note(frame, Finding("variable", (os.fsdecode(frame.f_locals["key"]),)))
            elif name in ("__iter__", "__len__"):
                self._doubt(frame, "reads the whole environment")
        elif frame.f_code is importlib.import_module.__code__:
            imported = importlib.util.resolve_name(frame.f_locals["name"], frame.f_locals["package"])
            if not origins.is_toolchain_module(imported):
                self.note(frame, Finding("import", (imported, ())))
        elif frame.f_globals is vars(logging) and name in ("isEnabledFor", "getEffectiveLevel"):
            self.note(frame, Finding("logger", (frame.f_locals["self"].name,)))
        elif frame.f_code is logging.getLogger.__code__ and frame.f_back and "level" in frame.f_back.f_code.co_names:
            self.note(frame, Finding("logger", (frame.f_locals["name"] or "root",)))
        elif outside.remembers_the_outside(module, name) and frame.f_back and _whose(frame.f_back) == "program":
            self._doubt(frame, f"calls {module}.{name}(), whose result can differ from one process to the next")

    def _on_builtin(self, frame: FrameType, function: Any, whose: Whose) -> None:
        owner = function.__self__
        if type(owner) in (list, dict, str, tuple, set):  # most calls, by far
            return
        name = function.__name__
        if function.__module__ is None:  # a method, perhaps one that a class of the program's inherits
            classes = (owner if isinstance(owner, type) else type(owner)).__mro__
            function = next((cls for cls in classes if name in vars(cls)), classes[0])
        home = origins.home(function) or ""
        if not origins.is_toolchain_module(home):
            if installed_version(home):
                self.note(frame, Finding("source", (home.partition(".")[0],)), inclusive=True)
            else:
                self._doubt(frame, f"calls {home}.{name}, from a library that has no installed version")
        elif name == "__import__" and whose == "program":
            self._doubt(frame, "calls __import__(), which cannot be followed as importlib.import_module() can")
        elif name in outside.IDENTIFYING:
            if whose != "program" or frame.f_code.co_name in ("__hash__", "__eq__"):
                return
            if name == "id" and "add_dynamic_addr" in frame.f_code.co_names:
                self.ids.append(frame)
            else:
                self._doubt(frame, f"calls {name}(), {_DIFFERS}")
        elif (name != "fspath" and outside.reaches_outside(function)) or (
            whose == "program" and outside.reads_pythons_settings(function)
        ):
            self._doubt(frame, f"calls {home}.{name}(), whose result can differ from one process to the next")

    def note(self, frame: FrameType, finding: Finding, *, inclusive: bool = False) -> None:
        """Charge it to the program's function that led to `frame`, or with `inclusive` perhaps to that frame itself."""
        caller = self._caller(frame if inclusive else frame.f_back)
        if caller and (trace := self.trace_of(caller)) and self._first_time(id(trace), finding):
            trace.note(Reader(), finding, code_label(caller.f_code, caller.f_globals))

    def _doubt(self, frame: FrameType, what: str) -> None:
        if (caller := self._caller(frame)) and (trace := self.trace_of(caller)):
            label = code_label(caller.f_code, caller.f_globals)
            trace.doubt(label, f"{label} {what}")

    def _caller(self, frame: FrameType | None) -> FrameType | None:
        """The program's function that a library is working for. None if the compiler called the library."""
        while frame and _whose(frame) == "library" and frame.f_globals.get("__name__") not in _IRRELEVANT_MODULES:
            frame = frame.f_back
        return frame if frame and _whose(frame) == "program" else None

    def trace_of(self, frame: FrameType | None) -> Trace | None:
        """That of the outermost function of the program's on the way from Numba to `frame`."""
        outermost = None
        while frame and frame is not self._base:
            module = frame.f_globals.get("__name__", "")
            if (
                module in _IRRELEVANT_MODULES
                or frame.f_code.co_name == "__del__"
                or str(module).startswith("jitwarm.fingerprint.")
            ):
                return None
            if _whose(frame) == "program":
                outermost = frame
            frame = frame.f_back
        return outermost and traces.of_entry_point(outermost.f_code, outermost.f_globals)

    def finish(self) -> None:
        try:
            for frame in self.ids:
                self._doubt(frame, f"calls id(), {_DIFFERS}")
            for trace, frame in self._ran:
                trace.note_imports(Reader(), frame.f_code, frame.f_globals)
                trace.note_writes(Reader(), frame.f_code, frame.f_globals)
        except Exception as error:
            _give_up(faults.contain(error, "the watch on extension code"))


def _give_up(cause: str) -> None:
    if thread.notes is not None:
        thread.notes.unstorable = cause


def _whose(frame: FrameType) -> Whose:
    namespace = frame.f_globals
    if known := _whose_by_globals.get(id(namespace)):
        return known
    name = namespace.get("__name__")
    if not origins.is_toolchain_module(name) or getattr(sys.modules.get(name), "__dict__", None) is not namespace:  # type: ignore[arg-type]
        return "program"
    whose: Whose = "compiler" if str(name).partition(".")[0] in _COMPILER else "library"
    return _whose_by_globals.setdefault(id(namespace), whose)


def watch(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call extension code under the watch, if a compile is being observed."""
    profiler = sys.getprofile()
    if thread.notes is None or not thread.open:
        return function(*args, **kwargs)
    if profiler is not None and not isinstance(profiler, _Watch):
        traces.traces.missed_a_run = True
        return function(*args, **kwargs)
    watcher, plain_open = _Watch(sys._getframe()), io.open

    def noting_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        """A profile function is not told the arguments of a built-in."""
        if sys.getprofile() is watcher and not isinstance(file, int) and mode.strip("bt") in ("r", "r+"):
            watcher.note(sys._getframe(), Finding("file", (os.fsdecode(file),)))
        return plain_open(file, mode, *args, **kwargs)

    vars(noting_open)["jitwarm_stands_in_for"] = plain_open
    with swapped(builtins, "open", noting_open), swapped(io, "open", noting_open):
        try:
            sys.setprofile(watcher)
            return function(*args, **kwargs)
        finally:
            sys.setprofile(None)
            watcher.finish()
            sys.setprofile(profiler)


def object_by_id(address: int) -> object:
    """The object whose `id()` extension code has just taken, to have Numba hold it by address. None if not known."""
    if not isinstance(watcher := sys.getprofile(), _Watch) or not watcher.ids:
        return None
    frame = watcher.ids[-1]
    named = (*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names))
    read = trace.findings.values() if (trace := watcher.trace_of(frame)) else ()
    reached = (*(node.subject for node in nodes_in_sight()), *(child for node in read for child, _ in node.children))
    for each in (*named, *reached):
        if id(each) == address:
            watcher.ids.pop()
            return each
    return None


def is_on() -> bool:
    return isinstance(sys.getprofile(), _Watch)


@contextmanager
def paused() -> Iterator[None]:
    """For a compile that extension code asks for. The watch would make that twice as slow."""
    if not isinstance(watcher := sys.getprofile(), _Watch):
        yield
        return
    try:
        sys.setprofile(None)
        yield
    finally:
        sys.setprofile(watcher)
