"""Make manifest entries that name a callable of this process, without capturing it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace

from jitwarm.core import faults, registry
from jitwarm.core.errors import JitwarmError
from jitwarm.core.origins import label
from jitwarm.core.request import Request
from jitwarm.fingerprint import live_reads
from jitwarm.manifest import values
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve import find
from jitwarm.manifest.resolve.nested import nested_name
from jitwarm.manifest.resolve.privacy import Privacy
from jitwarm.signature.names import NameOf, importable_name
from jitwarm.signature.spell import spell, spell_type
from jitwarm.targets.cpu.jit_request import JitRequest


def name_of(thing: object) -> str | None:
    """The name by which `ref(...)` could refer to `thing`, if it has one."""
    if name := importable_name(thing):
        return name
    function = getattr(thing, "py_func", None)
    return nested_name(function) if function is not None and not function.__closure__ else None


def signature_text(request: Request, name: NameOf, *, with_return_type: bool = False) -> str:
    """Raises `SignatureError` for a type that has no spelling."""
    text = spell(request.shown_args, name)
    if with_return_type and request.return_type is not None:
        return spell_type(request.return_type, name) + text
    return text


def by_name(request: Request, manifest: str = "", privacy: Privacy | None = None) -> Iterator[Entry]:
    """Entries that may resolve to this request, simplest first. Only a fresh process can tell which of them do."""
    signatures, privacy = (Signature(signature_text(request, name_of)),), privacy or Privacy(request)
    for entry in () if privacy.hides_request() else _entries(request, privacy):
        entry = replace(entry, signatures=signatures, file=manifest)
        if "__main__" not in find.modules(entry):
            yield entry
        elif script := find.main_script(request.function):
            yield replace(entry, script=script)


def _entries(request: Request, privacy: Privacy) -> Iterator[Entry]:
    if request.kind == "block":  # a lifted loop has only the name of the function that it was lifted out of
        return
    if name := importable_name(request.owner):
        yield Entry(name)
        return
    is_jit = type(request) is JitRequest and request.label == label(request.function)
    plain = importable_name(request.function) if is_jit else None
    # A name may work even though it does not resolve to the owner now: the name of a jitclass member, of a gufunc, or
    # of a function that is compiling inside its decorator.
    if "<" not in request.label and plain != request.label and not (is_jit and _names_a_jitted_function(request.label)):
        yield Entry(request.label)
    if is_jit:
        try:
            yield from _rebuilt(request, plain, privacy)
        except (JitwarmError, ValueError) as error:
            faults.expected(error)


def _names_a_jitted_function(name: str) -> bool:
    """Whether `name` is bound to a jitted callable already."""
    module, _, qualname = name.partition(":")
    return registry.backend_for(getattr(sys.modules.get(module), "__dict__", {}).get(qualname)) is not None


def _rebuilt(request: Request, plain: str | None, privacy: Privacy) -> Iterator[Entry]:
    function = request.function
    options = {name: values.encode(value, name_of) for name, value in request.options().items()}
    if options.get("nopython"):
        del options["nopython"]
    if plain or (_names_a_jitted_function(request.label) and not function.__closure__):
        yield Entry(plain or request.label, options=options)
    elif nested := nested_name(function):
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        given = {name: cell.cell_contents for name, cell in cells.items() if cell.cell_contents is not request.owner}
        live = {chain[0] for chain in live_reads.of(function, everything=bool(options.get("forceobj")))}
        objections = (privacy.objection(value, is_needed=name not in live) for name, value in given.items())
        if any(objections) or privacy.objection_to_defaults(function):
            return
        closure = {name: values.encode(value, name_of) for name, value in given.items()}
        defaults = tuple(values.encode(value, name_of) for value in function.__defaults__ or ())
        yield Entry(nested, closure=closure or None, options=options or None, defaults=defaults or None)
