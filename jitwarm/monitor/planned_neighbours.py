"""Whether a call is a neighbour of a listed signature. Neighbours are computed only when a call needs them."""

from __future__ import annotations

from numba.core import types

from jitwarm.core.faults import tolerate
from jitwarm.core.request import Request
from jitwarm.manifest import varying
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import listing
from jitwarm.manifest.resolve.find import Finder
from jitwarm.signature.spell import describe_type


def is_among(request: Request, entry: Entry, text: str, finder: Finder, thing: object, *, is_stored: bool) -> bool:
    """Whether `request` is a neighbour of the listed signature `text`. `thing` is as for `listing.requests`.

    Only the build knows which arguments Numba let it vary together, so for stored code any combination counts.
    """

    def forms(signature: str) -> list[tuple[str, ...]]:
        with tolerate(Exception):  # such as a neighbour that the function's explicit signatures rule out
            found = listing.requests(finder, entry, signature, thing)
            texts = (_texts(each) for each in found if each.label == request.label)
            return [each for each in texts if len(each) == len(given)]
        return []

    given = _texts(request)
    for variation in varying.variations(entry, text):
        both = [*forms(text), *forms(variation.text(variation.changed))]
        if both and all(any(form[n] == each for form in both) for n, each in enumerate(given)):
            exact = (form for positions in variation.groups() for form in forms(variation.text(positions)))
            if is_stored or given in exact:
                return True
    return False


def _texts(request: Request) -> tuple[str, ...]:
    """The argument types as text, since a capture's copy of a function or class never equals the original."""
    args = request.shown_args
    if args and isinstance(args[-1], types.BaseAnonymousTuple):  # it may be *args, whose items are varied one by one
        args = *args[:-1], *args[-1]
    return tuple("a function" if isinstance(each, types.Dispatcher) else describe_type(each) for each in args)
