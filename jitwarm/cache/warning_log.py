"""The compiler's warnings. An entry keeps them and a load gives them again, so `-W error` acts alike."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.errors import NumbaWarning

from jitwarm.core.compiling import thread
from jitwarm.core.graph import Graph
from jitwarm.core.notes import CompilerWarning, Notes, Provenance
from jitwarm.core.patches import swapped
from jitwarm.fingerprint import watching
from jitwarm.linking import places


@contextmanager
def listening() -> Iterator[None]:
    """Hear each warning before the filters do: the process that loads may have other filters than this one."""
    if len(thread.open) > 1 and hasattr(warnings.warn, "jitwarm_stands_in_for"):
        yield
        return
    plain, plain_explicit = warnings.warn, warnings.warn_explicit

    def warn(message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any) -> None:
        caller = sys._getframe(1)
        _note(message, category, caller.f_code.co_filename, caller.f_lineno, caller.f_globals.get("__name__", ""))
        plain(message, category, max(stacklevel, 1) + 1, *args, **kwargs)

    def warn_explicit(message: Any, category: Any, filename: str, lineno: int, *args: Any, **kwargs: Any) -> None:
        _note(message, category, filename, lineno, "")
        plain_explicit(message, category, filename, lineno, *args, **kwargs)

    vars(warn)["jitwarm_stands_in_for"], vars(warn_explicit)["jitwarm_stands_in_for"] = plain, plain_explicit
    with swapped(warnings, "warn", warn), swapped(warnings, "warn_explicit", warn_explicit):
        yield


def _note(message: Any, category: Any, file: str, line: int, module: str) -> None:
    """Others are not kept: an import's, or those of an overload's typing function, which a load calls again."""
    kind = type(message) if isinstance(message, Warning) else category or UserWarning
    if thread.notes is not None and (issubclass(kind, NumbaWarning) or watching.is_on()):
        for each in thread.open:
            # Inside `catch_warnings`, Numba collects its own warnings, and then drops them or gives them again.
            if each.warning_filters is warnings.filters or not issubclass(kind, NumbaWarning):
                each.notes.warnings.append(CompilerWarning(kind, str(message), file, line, module))


def portable(notes: Notes, callees: Iterable[Provenance], graph: Graph) -> list[tuple[Any, ...]]:
    """This compile's own warnings, to be pickled. Numba gives a callee's again in its caller, and a load does too."""
    theirs = {said.text for each in callees for said in each.notes.warnings}
    own = (said for said in notes.warnings if said.text not in theirs)
    return [
        (
            said.category,
            places.portable_text(said.text, graph.nodes),
            places.portable_place(said.module, said.file, said.line, graph.nodes),
        )
        for said in own
    ]


def restored(stored: list[tuple[Any, ...]]) -> list[CompilerWarning]:
    return [CompilerWarning(category, text, file, line, module) for category, text, (module, file, line) in stored]


def reissue(heard: list[CompilerWarning]) -> None:
    for said in heard:
        module = sys.modules.get(said.module)
        registry = vars(module).setdefault("__warningregistry__", {}) if module else None
        file = getattr(module, "__file__", None) or said.file
        message = said.category.__new__(said.category)  # the constructors of Numba's warnings would add to the text
        message.args = (said.text,)
        vars(message).update(msg=said.text, loc=None)
        origin: dict[str, Any] = {"module": said.module, "registry": registry} if module else {}
        warnings.warn_explicit(message, said.category, file, said.line, **origin)
