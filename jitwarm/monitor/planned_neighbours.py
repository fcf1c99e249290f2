"""Whether a call is a neighbour of a listed signature. Nothing is worked out for neighbours until one is called."""

from __future__ import annotations

from jitwarm.core.faults import tolerate
from jitwarm.core.request import Request
from jitwarm.manifest import varying
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import listing
from jitwarm.manifest.resolve.find import Finder


def is_among(request: Request, entry: Entry, text: str, finder: Finder, thing: object, *, is_stored: bool) -> bool:
    """`thing` is as for `listing.requests`.

    Only the build knows which arguments Numba let it change together. So stored code may change any number of them.
    """

    def forms(signature: str) -> list[Request]:
        with tolerate(Exception):  # such as a neighbour that the function's explicit signatures rule out
            return [each for each in listing.requests(finder, entry, signature, thing) if each.label == request.label]
        return []

    for variation in varying.variations(entry, text):
        both = [each.args for signature in (text, variation.text(variation.changed)) for each in forms(signature)]
        both = [args for args in both if len(args) == len(request.args)]
        if both and all(any(args[n] == given for args in both) for n, given in enumerate(request.args)):
            exact = (each.args for positions in variation.groups() for each in forms(variation.text(positions)))
            if is_stored or request.args in exact:
                return True
    return False
