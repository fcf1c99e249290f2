"""A GPU compiler types an overload or an intrinsic once in a process, and keeps the answer for later kernels.

So a load calls the typing functions that the stored compile called, and later compiles reuse those answers. The entry
has a proof that the typing functions have no side effects.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from jitwarm.cache import observing
from jitwarm.core import faults
from jitwarm.core.compiling import taking_notes, thread
from jitwarm.core.digests import digest
from jitwarm.core.graph import Node
from jitwarm.core.notes import Dependency, Notes
from jitwarm.core.patches import Original, Patches
from jitwarm.core.request import Types
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.dependencies import Globals, note
from jitwarm.fingerprint.keys import Reader

if TYPE_CHECKING:
    from numba.core import types


class _Answers(Part):
    def __init__(self) -> None:
        self.targets: dict[str, Any] = {}  # by package
        self.given_by_loads: dict[TypedOnce, Any] = {}
        self.typed_without_compiling: set[TypedOnce] = set()  # a load repeats only these, as it must compile nothing


_answers = process.add(_Answers())


@dataclass(frozen=True)
class TypedOnce(Dependency):
    package: str
    registration: extensions.Registration
    args: Types
    keywords: tuple[tuple[str, types.Type], ...]
    flags: str  # of an overload's caller
    is_optional = True

    @property
    def routine(self) -> str:
        return digest(self.registration.label, self.args, self.keywords, self.flags)

    def read(self, reader: Reader, node: Node) -> None:
        node.label = self.registration.label

    def loaded(self, node: Node) -> None:
        if self in _answers.typed_without_compiling:
            return
        _answers.typed_without_compiling.add(self)
        template, keywords = self.registration.template, dict(self.keywords)
        with faults.tolerate(Exception), taking_notes(None):
            if not extensions.is_overload(template):
                context = _answers.targets[self.package].typing_context
                _answers.given_by_loads[self] = template._definition_func(context, *self.args, **keywords)
            elif type(answer := template._overload_func(*self.args, **keywords)) is FunctionType:
                _answers.given_by_loads[self], values = answer, Globals.of(answer, routine=self.routine)
                values.loaded(Reader().reading(values))


def hook(patches: Patches, package: str, target: Any, *template_modules: ModuleType) -> None:
    _answers.targets[package] = target
    for module in template_modules:
        patches.wrap(module._OverloadFunctionTemplate, "_get_impl", functools.partial(_typing, package, module))
        patches.wrap(module._IntrinsicTemplate, "generic", functools.partial(_typing, package, None))


def _typing(
    package: str,
    overloads: ModuleType | None,
    original: Original,
    template: Any,
    args: Types,
    keywords: dict[str, types.Type],
) -> object:
    notes = thread.notes
    is_ours = notes is not None and thread.open and thread.open[-1].request.package == package
    if notes is None or not is_ours or (registration := extensions.index.of_template(type(template))) is None:
        return original(template, args, keywords)
    flags = repr(overloads.targetconfig.ConfigStack.top_or_none()) if overloads else ""
    call = TypedOnce(package, registration, tuple(args), tuple(keywords.items()), flags)
    name = "_overload_func" if overloads else "_definition_func"
    function = getattr(template, name)

    @functools.wraps(function)
    def answering(*args: object, **keywords: object) -> object:
        if (answer := _answers.given_by_loads.get(call)) is not None:
            return observing.with_first_globals(answer, call.routine, notes) if overloads else answer
        try:
            with taking_notes(inner := Notes()):
                answer = function(*args, **keywords)
        finally:
            notes.absorb(inner)
        if not inner.asked and not inner.uses:
            _answers.typed_without_compiling.add(call)
        return answer

    try:
        setattr(template, name, answering)
        return original(template, args, keywords)
    finally:
        delattr(template, name)
        if call in _answers.typed_without_compiling:
            note(call)
