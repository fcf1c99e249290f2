"""Whether a text is in the program's source. Any other text is data, and may be a secret."""

from __future__ import annotations

import functools
import linecache
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator
from types import FrameType

from jitwarm.core import origins, program
from jitwarm.core.faults import tolerate
from jitwarm.core.state import Part, process


class _Start(Part):
    """The time and the environment at the start of the recording, if one is running."""

    def __init__(self) -> None:
        self.time = math.inf
        self.environment: dict[str, str] = {}


start = process.add(_Start())


def is_new(file: str) -> bool:
    """Whether the recorded program has written this file."""
    with tolerate(OSError):
        return start.time < os.stat(file).st_mtime <= time.time()
    return False


def has(text: str | bytes, more_files: Iterable[str] = ()) -> bool:
    """Looks in the code that is running in this thread, in the whole project, and in `more_files`."""
    plain = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    escaped = repr(text).removeprefix("b")[1:-1].encode()
    return any(plain in source or escaped in source for source in _sources(more_files))


def _sources(more_files: Iterable[str]) -> Iterator[bytes]:
    yield from map(_content, more_files)
    frame: FrameType | None = sys._getframe()
    while frame:
        if not origins.is_toolchain_module(frame.f_globals.get("__name__")):
            yield _content(origins.file_of(frame.f_globals))
        frame = frame.f_back
    for name in list(sys.modules):
        if origins.is_of_the_project(namespace := origins.namespace_of(name)) and not name.startswith("jitwarm"):
            yield _content(origins.file_of(namespace))
    if not origins.file_of(origins.namespace_of("__main__")):  # a notebook keeps its cells where tracebacks find them
        cells = (each[2] for each in list(linecache.cache.values()) if len(each) == 4 and each[1] is None)
        yield from ("".join(lines).encode(errors="backslashreplace") for lines in cells)


@functools.cache
def _content(file: str) -> bytes:
    with tolerate(OSError):
        return b"" if not file or is_new(file) else program.read(file)
    return b""
