"""Turn one signature of a manifest entry into the compile requests that it stands for."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from jitwarm.core import registry
from jitwarm.core.errors import ResolveError, SignatureError, Skipped
from jitwarm.core.redaction import name_digest
from jitwarm.core.request import Request
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve.find import Finder
from jitwarm.signature import syntax

if TYPE_CHECKING:
    from numba.core import types


def texts(entry: Entry) -> list[str]:
    """An entry's signatures. If it lists none, "" stands for the explicit signatures of its function."""
    return [signature.text for signature in entry.signatures] or [""]


def requests(finder: Finder, entry: Entry, text: str, thing: object = None) -> list[Request]:
    """The requests for one signature. Imports the entry unless `thing` is given. Raises `JitwarmError`, `Skipped`."""
    for name in syntax.refs(text) if finder.scripts and text and not entry.made_at_run_time else ():
        finder.check_scripts_have_run(name.partition(":")[0])
    thing = finder.find(entry) if thing is None else thing
    if (backend := registry.backend_for(thing)) is None:
        import numba

        if numba.config.DISABLE_JIT:
            raise Skipped("NUMBA_DISABLE_JIT is set, so it is interpreted")
        raise ResolveError(_not_jitted(entry, thing))
    if not text:
        if not (found := backend.own_requests(thing)) and not _is_finished_ufunc(thing):
            raise Skipped("the entry lists no signatures, and the function declares none")
        return found
    found = backend.requests(thing, text, finder.resolver(entry))
    for request in found if entry.fails else ():
        request.may_fail = True
    if entry.capture and found and (declared := _return_type(finder, entry, text)) is not None:
        found[0].return_type = declared  # the recorded function's explicit signature declared this return type
    return found


def _not_jitted(entry: Entry, thing: object) -> str:
    if entry.factory:
        return f"what {entry.function} returned is not jitted; to jit it here, give the entry `options: {{}}`"
    if isinstance(thing, type):
        return f"{entry.function} is a class, but neither a jitclass nor a StructRef proxy; name a jitted function"
    return (
        f"{entry.function} is not jitted; to jit it here, give the entry `options: {{}}`, "
        "and if it returns a jitted function, list it as `factory`"
    )


def _is_finished_ufunc(thing: object) -> bool:
    return type(thing) is sys.modules["numpy"].ufunc


def _return_type(finder: Finder, entry: Entry, text: str) -> types.Type | None:
    from jitwarm.signature.build import parse

    return parse(text, finder.resolver(entry)).return_type if text and syntax.tree(text).return_type else None


def check_return_type(finder: Finder, entry: Entry, text: str, actual: str) -> None:
    """Raise unless `actual`, the text of the type that the compiler inferred, is what the signature declares."""
    if not actual or (declared := _return_type(finder, entry, text)) is None:
        return
    from jitwarm.signature.spell import describe_type

    layouts = "ACF" if getattr(declared, "layout", None) == "A" else ""
    allowed = [declared, *(declared.copy(layout=layout) for layout in layouts)]
    if name_digest(actual) not in (name_digest(describe_type(each)) for each in allowed):
        raise SignatureError(f"it returns {actual}, not {describe_type(declared)}; a return type is never forced")
