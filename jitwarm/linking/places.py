"""Files and lines in errors and warnings. They change without changing a key, so each is looked up when it is shown."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from types import FunctionType
from typing import Any, NamedTuple

from numba.core.ir import Loc

from jitwarm.core import origins
from jitwarm.core.graph import Node
from jitwarm.fingerprint.bytecode import nested_code, reads
from jitwarm.fingerprint.walk import code_by_name

# Numba writes a place as `File "path", line 3`, or as `path (3)` with perhaps a column.
_IN_TEXT = re.compile(
    r'(?<=File ")(?P<file>[^"\n]+)", line (?P<line>\d+)'
    r"|(?<= (?:on|at) )(?P<path>(?:(?! (?:on|at) ).)+?) \((?P<number>\d+)"
)


class SourceLine(NamedTuple):
    """An instruction of a function, and the file and line that the instruction had in the compile."""

    function: str
    digest: str
    nested: int  # which of the function's code objects
    offset: int  # -1 for the first line of that code object
    file: str
    line: int

    def now(self) -> tuple[str, int]:
        if (outer := code_by_name.get((self.function, self.digest))) is None:
            return self.file, self.line
        code = list(nested_code(outer))[self.nested]
        lines = (line for start, end, line in code.co_lines() if start <= self.offset < end)
        return code.co_filename, next(lines, code.co_firstlineno) or self.line


def find(file: str, line: int, nodes: Iterable[Node]) -> SourceLine | None:
    """None if no function in `nodes` has this line."""
    for function in (node.function for node in nodes if node.function is not None):
        if _is_in(function, file) and not origins.is_toolchain(function):
            name = origins.label(function), reads(function.__code__).digest
            for number, code in enumerate(nested_code(function.__code__)):
                starts = [start for start, _, its_line in code.co_lines() if its_line == line]
                if starts or line == code.co_firstlineno:
                    return SourceLine(*name, number, next(iter(starts), -1), os.path.basename(file), line)
    return None


def _is_in(function: FunctionType, file: str) -> bool:
    own = function.__code__.co_filename
    return own == file or os.path.abspath(own) == os.path.abspath(file)


class Late:
    """Unpickles as the result of calling `function(*args)` at that moment."""

    def __init__(self, function: object, *args: object) -> None:
        self._reduction = function, args

    def __reduce__(self) -> tuple[object, ...]:
        return self._reduction


def portable_place(name: str, file: str, line: int, nodes: Iterable[Node]) -> object:
    """The function's name, file and line that Numba puts into a traceback."""
    place = find(file, line, nodes)
    return (name, file, line) if place is None else Late(place_in_traceback, name, tuple(place))


def place_in_traceback(name: str, place: tuple[Any, ...]) -> tuple[str, str, int]:
    return name, *SourceLine(*place).now()


def portable_text(text: str, nodes: Iterable[Node]) -> object:
    """A message of Numba's, in a form that unpickles with the current files and lines."""
    nodes, done = list(nodes), 0
    pieces: list[str | tuple[Any, ...]] = []
    for found in _IN_TEXT.finditer(text):
        if place := find(found["file"] or found["path"], int(found["line"] or found["number"]), nodes):
            pieces += text[done : found.start()], (bool(found["file"]), *place)
            done = found.end()
    return Late(text_with_places, (*pieces, text[done:])) if pieces else text


def text_with_places(pieces: tuple[str | tuple[Any, ...], ...]) -> str:
    return "".join(piece if isinstance(piece, str) else _spelled(piece[0], SourceLine(*piece[1:])) for piece in pieces)


def _spelled(quoted: bool, place: SourceLine) -> str:
    file, line = place.now()
    return f'{Loc(file, line)._get_path()}", line {line}' if quoted else f"{file} ({line}"
