"""The compiler's warnings. An entry keeps them and a load issues them again, so `-W error` acts the same on both."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from numba.core.errors import NumbaWarning
from numba.core.typing import templates

from jitwarm.cache.helpers import known
from jitwarm.core import origins
from jitwarm.core.compiling import thread
from jitwarm.core.digests import digest
from jitwarm.core.graph import Graph
from jitwarm.core.notes import CompilerWarning, Notes, Provenance
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import extensions
from jitwarm.linking import places

if TYPE_CHECKING:
    from jitwarm.core.request import Types

_Stored = list[tuple[Any, ...]]


class _Heard(Part):
    def __init__(self) -> None:
        self.helpers: set[str] = set()  # the helpers whose warnings this process has already issued
        self.by_intrinsics: dict[str, list[CompilerWarning]] = {}
        self.names: dict[tuple[type, Types], str] = {}  # of the intrinsics that have warned, by template and types
        self.collected: list[CompilerWarning] | None = None  # while a caller's callees are being loaded


_heard = process.add(_Heard())


def hook(patches: Patches) -> None:
    patches.wrap(templates._IntrinsicTemplate, "generic", _typing_of_intrinsic)


def _typing_of_intrinsic(
    original: Original, template: templates._IntrinsicTemplate, args: Types, kws: Mapping[str, object]
) -> templates.Signature | None:
    """Keep the warnings of Numba's own intrinsics. Each is typed, and so warns, only once in a process."""
    if thread.notes is None or not thread.open or extensions.foreign_code_of(type(template)):
        return original(template, args, kws)
    call, signature = (type(template), tuple(args)), None
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return (signature := original(template, args, kws))
    finally:
        name = digest(origins.label(template.key), str(args))[:10] if caught and signature else ""
        said = [
            CompilerWarning(each.category, str(each.message), each.filename, each.lineno, "", name) for each in caught
        ]
        reissue(said)
        if name:
            _heard.names[call], _heard.by_intrinsics[name] = name, said
        thread.open[-1].notes.warnings += _heard.by_intrinsics.get(_heard.names.get(call, ""), ())


@contextmanager
def listening() -> Iterator[None]:
    """Note each warning before the filters see it: the process that loads the entry may have other filters."""
    if len(thread.open) > 1 and hasattr(warnings.warn, "jitwarm_stands_in_for"):
        yield
        return
    plain, plain_explicit = warnings.warn, warnings.warn_explicit

    def warn(
        message: Warning | str, category: type[Warning] | None = None, stacklevel: int = 1, *args: Any, **kwargs: Any
    ) -> None:
        caller = sys._getframe(1)
        _note(message, category, caller.f_code.co_filename, caller.f_lineno, caller.f_globals.get("__name__", ""))
        plain(message, category, max(stacklevel, 1) + 1, *args, **kwargs)

    def warn_explicit(
        message: Warning | str, category: type[Warning], filename: str, lineno: int, *args: Any, **kwargs: Any
    ) -> None:
        _note(message, category, filename, lineno, "")
        plain_explicit(message, category, filename, lineno, *args, **kwargs)

    vars(warn)["jitwarm_stands_in_for"], vars(warn_explicit)["jitwarm_stands_in_for"] = plain, plain_explicit
    with swapped(warnings, "warn", warn), swapped(warnings, "warn_explicit", warn_explicit):
        yield


def _note(message: Warning | str, category: type[Warning] | None, file: str, line: int, module: str) -> None:
    """Note a warning, unless it comes from an import or from an overload's typing function, which a load runs again."""
    kind = type(message) if isinstance(message, Warning) else category or UserWarning
    by_extension = module and not origins.is_toolchain_module(module) and sys._getframe(2).f_code.co_name != "<module>"
    if thread.notes is not None and (issubclass(kind, NumbaWarning) or by_extension or thread.notes.extension_run):
        for each in thread.open:
            # Inside `catch_warnings`, Numba collects its own warnings, and then drops them or issues them again.
            if each.warning_filters is warnings.filters or not issubclass(kind, NumbaWarning):
                each.notes.warnings.append(CompilerWarning(kind, str(message), file, line, module))


def portable(
    notes: Notes, callees: Iterable[Provenance], helpers: Iterable[Provenance], graph: Graph
) -> tuple[_Stored, _Stored]:
    """To be pickled: the compile's own warnings, and its callees' warnings with the files and lines that it gave them.

    All of a helper's warnings are kept, even if an earlier compile was the one that issued them.
    """
    theirs = {said.text for each in callees for said in each.notes.warnings}
    inner = (said._replace(helper=said.helper or each.helper) for each in helpers for said in each.notes.warnings)
    once: dict[str, CompilerWarning] = {}
    for said in (*inner, *(said for said in notes.warnings if said.helper)):
        if said.text not in once or said.helper in _heard.by_intrinsics:
            once[said.text] = said
    kept = *once.values(), *(said for said in notes.warnings if said.text not in once)

    def stored(said: CompilerWarning) -> tuple[object, ...]:
        place = places.portable_place(said.module, said.file, said.line, graph.nodes)
        return said.category, places.portable_text(said.text, graph.nodes), place, said.helper

    own, of_callees = (
        (each for each in kept if each.text not in theirs),
        (e for e in notes.warnings if e.text in theirs),
    )
    return list(map(stored, own)), list(map(stored, of_callees))


@contextmanager
def as_given_by_caller(stored: _Stored) -> Iterator[None]:
    """Do as Numba does: collect the callees' warnings, and then issue each with the file and line of the call."""
    by_text, collected = {said.text: said for said in restored(stored)}, list[CompilerWarning]()
    with swapped(_heard, "collected", collected):
        yield
    _give([by_text.get(said.text, said) for said in collected])


def restored(stored: _Stored) -> list[CompilerWarning]:
    return [CompilerWarning(kind, text, file, line, module, by) for kind, text, (module, file, line), by in stored]


def reissue(heard: list[CompilerWarning]) -> None:
    """Issue the warnings again. Skip those of a helper that has been compiled or loaded before."""
    new = [said for said in heard if said.helper not in _heard.helpers and said.helper not in known.settings]
    _heard.helpers.update(said.helper for said in new if said.helper)
    _give(new)


def _give(heard: list[CompilerWarning]) -> None:
    if _heard.collected is not None:
        _heard.collected += heard
        return
    for said in heard:
        module = sys.modules.get(said.module)
        registry = vars(module).setdefault("__warningregistry__", {}) if module else None
        file = getattr(module, "__file__", None) or said.file
        message = said.category.__new__(said.category)  # the constructors of Numba's warnings would add to the text
        message.args = (said.text,)
        vars(message).update(msg=said.text, loc=None)
        origin: dict[str, Any] = {"module": said.module, "registry": registry} if module else {}
        warnings.warn_explicit(message, said.category, file, said.line, **origin)
