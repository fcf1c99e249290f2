"""Match a callable that arrived by pickle to an entry, in a process that has not imported what the entry names."""

from __future__ import annotations

import sys

from jitwarm.core import redaction
from jitwarm.core.faults import tolerate
from jitwarm.core.request import Request
from jitwarm.manifest import values, varying
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import find, listing
from jitwarm.manifest.resolve.naming import name_of
from jitwarm.monitor import planned_neighbours
from jitwarm.signature import syntax
from jitwarm.signature.names import MAIN_MODULES


def is_listed(request: Request, entry: Entry, finder: find.Finder, is_stored: bool) -> bool:
    """Whether an entry for the request's function or factory also has its closure and signature. Imports nothing."""
    return _has_closure(request, entry) and any(
        _has_signature(request, entry, text, finder, is_stored) for text in listing.texts(entry)
    )


def _has_closure(request: Request, entry: Entry) -> bool:
    cells = dict(zip(request.function.__code__.co_freevars, request.function.__closure__ or (), strict=True))
    # A `ref` cannot be compared, as the copied object has no name.
    listed = {name: data for name, data in (entry.closure or {}).items() if not any(values.names([data]))}
    if not listed.keys() <= cells.keys():
        return False
    with tolerate(Exception):
        actual = {name: values.encode(cells[name].cell_contents, name_of) for name in listed}
        return repr(actual) == repr({name: _normal(data) for name, data in listed.items()})
    return False


def _normal(data: object) -> object:
    """A canonical spelling for a value that a manifest can write in several ways."""
    return values.encode(values.decode(data, lambda name: None), name_of)


def _has_signature(request: Request, entry: Entry, text: str, finder: find.Finder, is_stored: bool) -> bool:
    modules = {name.partition(":")[0] for name in syntax.refs(text)} if text else set()
    if not modules <= sys.modules.keys() - set(MAIN_MODULES):
        texts = text, *varying.texts(entry, text)
        return _compact(request.signature) in map(_compact, texts)  # parsing would import those modules
    if planned_neighbours.is_among(request, entry, text, finder, request.owner, is_stored=is_stored):
        return True
    with tolerate(Exception):
        return any(each.signature == request.signature for each in listing.requests(finder, entry, text, request.owner))
    return False


def _compact(signature: str) -> str:
    return "".join(redaction.comparable(signature).split()).replace(",)", ")")
