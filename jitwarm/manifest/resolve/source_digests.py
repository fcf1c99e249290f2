"""Digests of a module's file, which show whether a capture is stale."""

from __future__ import annotations

import dis
import functools
import hashlib
import inspect
import itertools
from types import CodeType

from jitwarm.core import program
from jitwarm.core.digests import digest
from jitwarm.core.faults import tolerate


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def of_bytes(file: str | None) -> str | None:
    """A digest of the file's bytes, quicker than `of_code`. None if the file cannot be read."""
    with tolerate(OSError):
        return checksum(program.read(file or "").replace(b"\r\n", b"\n"))
    return None


def of_code(file: str | None) -> str | None:
    """A digest of the compiled code: equal for a source file, its `.pyc`, and a copy with other comments or layout."""
    with tolerate(Exception):  # the file is missing, or is not a module for this Python
        return _of_content(program.read(file or ""), file or "")
    return None


@functools.lru_cache(maxsize=64)
def _of_content(content: bytes, file: str) -> str:
    return _constant(program.code_in(content, file))[:16]


def _constant(value: object) -> str:
    if isinstance(value, tuple | frozenset):
        return str((sorted if isinstance(value, frozenset) else list)(map(_constant, value)))
    if not isinstance(value, CodeType):
        return hex(value) if type(value) is int else repr(value)
    steps = [each for each in dis.get_instructions(value) if each.opname not in ("EXTENDED_ARG", "NOP")]
    places = {each.offset: number for number, each in enumerate(steps)}
    kept = [
        (each.opname, _constant(places.get(each.argval) if each.opcode in dis.hasjrel else each.argval))
        for each, following in itertools.pairwise([*steps, steps[0]])
        if following.argval != "__firstlineno__"  # since Python 3.13, a class keeps the number of its line
    ]
    is_function = value.co_flags & inspect.CO_OPTIMIZED
    docstring = [each for each in value.co_consts[:1] if is_function and isinstance(each, str)]
    return digest(value.co_name, value.co_varnames, value.co_argcount, value.co_kwonlyargcount, docstring, kept)
