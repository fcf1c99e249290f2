"""Tell whether a callable that was found or rebuilt in another process would compile to the same code."""

from __future__ import annotations

from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.request import Request
from jitwarm.fingerprint import keys
from jitwarm.fingerprint.bytecode import reads
from jitwarm.fingerprint.ingredients import Ingredients, ingredients


def program_digest(request: Request) -> str:
    """A digest of the request's key, without the versions and settings in it.

    A request that cannot be stored has no key, and then only its code and signature count.
    """
    try:
        return keys.Reader().program_of(request).digest
    except Unstorable:
        code = getattr(request.function, "__code__", None)
        return digest(request.label, request.signature, code and reads(code).digest)


def program_ingredients(request: Request) -> Ingredients:
    """What went into `program_digest`, so that a difference can be named."""
    try:
        return ingredients(keys.Reader().program_of(request).nodes)
    except Unstorable:
        return {}


def callable_digest(thing: object) -> str:
    """Like `program_digest`, for a callable whatever its signature. It is "" if the callable cannot be stored."""
    try:
        reader = keys.Reader()
        return reader.graph(reader.node(thing, False)).digest
    except Unstorable:
        return ""
