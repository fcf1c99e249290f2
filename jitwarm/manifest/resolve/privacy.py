"""Decide which of a program's strings may go into the files that users commit: manifests, timings and captures.

Text that appears in the source code may. Any other text is data, which is written only if the compile needs its value
and it did not come from an environment variable.
"""

from __future__ import annotations

import collections
import enum
import functools
import gc
import logging
import os
import re
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.types import Omitted

from jitwarm.core import held_data, origins, redaction, source_text
from jitwarm.core.request import Request
from jitwarm.fingerprint import instances
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.values import is_global
from jitwarm.manifest.resolve import fingerprints
from jitwarm.manifest.resolve.subscripts import subscripts
from jitwarm.manifest.resolve.variables import Environment
from jitwarm.signature.spell import exact_text

Text = str | bytes

_FIELD_GETTER = type(vars(collections.namedtuple("Pair", "a b"))["a"])  # holds only a docstring from Python
_CODE = type, ModuleType, FunctionType, classmethod, staticmethod, property, _FIELD_GETTER
_BY_NAME = *_CODE, enum.Enum, np.dtype, np.ufunc, logging.Logger
_PRINTABLE = re.compile(rb"[ -~]{6,4096}")  # an array of such bytes is text
_FROM_THE_ENVIRONMENT = "holds text from the environment"
_NOT_NEEDED = "holds text that is not in the source, and that its code does not use"


class Privacy:
    """Judges the values of one compile. Create it in the compiling thread, as the callers' source counts too."""

    def __init__(self, request: Request, *, for_a_message: bool = False) -> None:
        """With `for_a_message` no data at all is allowed, even data that the compile needs."""
        self._request, self._for_a_message = request, for_a_message

    def objection(self, value: object, *, is_needed: bool = True, library: str = "") -> str:
        """Why `value` must not be written down, as the end of a sentence. Empty if there is no objection.

        Objects of the package `library` count as wholly used, since any of that library's code may read them.
        """
        own = [each for each, _ in self._parts(value, True) if library and _package(type(each)) == library]
        for text, is_used in (
            *self._texts(value, is_needed, own),
            *((each, True) for each, _ in self._texts(own, True)),
        ):
            is_secret = self._environment.has(text)
            if (is_secret or not is_used or self._for_a_message) and not self._is_in_source(text):
                return _FROM_THE_ENVIRONMENT if is_secret else _NOT_NEEDED
        return ""

    def objection_to_defaults(self, function: FunctionType, *, library: str = "") -> str:
        """Like `objection`. The compile does not use the defaults of its own function if no argument was omitted."""
        omits = function is not self._request.function or any(isinstance(each, Omitted) for each in self._request.args)
        return self.objection(defaults_of(function), is_needed=omits, library=library)

    def is_data(self, value: object) -> bool:
        """Whether `value` holds an array, a long tuple, or text that is not in the source."""
        has_bulk = any(held_data.is_bulk(part) for part, _ in self._parts(value, True))
        return has_bulk or not all(self._is_in_source(text) for text, _ in self._texts(value, True))

    def variable_in(self, content: bytes) -> str | None:
        """The name of an environment variable whose value occurs in these bytes."""
        found = ((name, value) for name, value in self._environment.distinctive() if os.fsencode(value) in content)
        return next((name for name, value in found if not self._is_in_source(value)), None)

    def hides_request(self) -> bool:
        """Whether a recipe would write down a secret in the function's name or in its signature."""
        text = exact_text(self._request.shown_args)  # a literal's value is part of it, and so are the names of fields
        has_secret = self.objection(redaction.texts_in(text)) or self.variable_in(os.fsencode(text))
        return bool(has_secret) or self.label() != self._request.label

    def label(self) -> str:
        """The request's name, or its digest if the name holds a secret, as a generated function's name might."""
        words = re.findall(r"\w+", (label := self._request.label).partition(":")[2])
        is_secret = any(self._environment.has(word) and not self._is_in_source(word) for word in words)
        return redaction.name_digest(label) if is_secret else label

    @functools.cached_property
    def _environment(self) -> Environment:
        return Environment()

    def _is_in_source(self, text: Text) -> bool:
        return source_text.has(text, (origins.file_of(each.__globals__) for each in self._functions))

    @functools.cached_property
    def _functions(self) -> list[FunctionType]:
        graph = fingerprints.graph_of(self._request)
        functions = [node.function for node in graph.nodes] if graph else [self._request.function]
        return [each for each in functions if isinstance(each, FunctionType)]

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        """The attributes and keys that the compile's code could be asking for."""
        return frozenset().union(*(reads(each.__code__).names for each in self._functions))

    @functools.cached_property
    def _indices(self) -> dict[int, set[int | None]]:
        """By the id of each global and closure value, the constants that index it. None stands for any other use."""
        found: dict[int, set[int | None]] = {}
        for function in self._functions:
            for value, index in subscripts(function):
                found.setdefault(id(value), set()).add(index)
        return found

    def _texts(self, value: object, is_needed: bool, skipped: Iterable[object] = ()) -> Iterator[tuple[Text, bool]]:
        for part, is_used in self._parts(value, is_needed, skipped):
            if isinstance(part, str | bytes | bytearray):
                yield (str.__str__(part) if isinstance(part, str) else bytes(part)), is_used

    def _parts(self, value: object, is_needed: bool, skipped: Iterable[object] = ()) -> Iterator[tuple[Any, bool]]:
        """`value` and the data in it, each with whether the compile may use it. Functions are checked separately."""
        pending, seen = [(value, is_needed)], {(id(each), used): each for each in skipped for used in (False, True)}
        while pending:
            part, is_used = pending.pop()
            is_code = issubclass(type(part), _BY_NAME) or _is_global_function(part)
            if not is_code and (id(part), is_used) not in seen and not origins.is_numbas_object(part):
                seen[id(part), is_used] = part
                yield part, is_used
                pending += [(each, is_used and self._is_named(part, name)) for name, each in _members(part)]

    def _is_named(self, owner: object, name: object) -> bool:
        if type(owner) is tuple and (indices := self._indices.get(id(owner))) and None not in indices:
            return any(index % len(owner) == name for index in indices if index is not None)
        return not isinstance(name, str) or name in self._names


def defaults_of(function: FunctionType) -> list[object]:
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _is_global_function(value: object) -> bool:
    """Whether `value` is a callable that is pickled by name, such as a function written in C."""
    return callable(value) and not instances.intercepts_attributes(type(value)) and is_global(value)


def _package(cls: type) -> str:
    return origins.claimed_module(cls).partition(".")[0]


def _members(value: Any) -> Iterable[tuple[object, object]]:
    """What a value holds, each with its name or key if it has one."""
    kind = type(value)
    if issubclass(kind, np.ndarray | np.void):
        if value.dtype.names:
            return [(name, np.asarray(value[name])) for name in value.dtype.names]
        if value.dtype.str[1:] in ("u1", "i1") and _PRINTABLE.fullmatch(content := value.tobytes()):
            return [(None, content)]
        return [(None, each) for each in np.ravel(value).tolist()] if value.dtype.kind in "SUOT" else ()
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return zip(value._fields, value, strict=False)
    if kind is tuple:
        return enumerate(value)
    if issubclass(kind, dict):
        return [*dict.items(value), *((None, key) for key in dict.keys(value))]
    if attributes := instances.attributes(value):
        contents = [(None, each) for each in value] if issubclass(kind, list | tuple | set | frozenset) else []
        return [*attributes.items(), *contents]
    return [(None, each) for each in gc.get_referents(value)]
