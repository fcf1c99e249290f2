"""Whether two texts are the same signature, decided without importing what their refs name."""

from __future__ import annotations

import functools
from typing import Any

from jitwarm.signature.grammar import SHORTHAND, TypeNode
from jitwarm.signature.syntax import tree

_ALWAYS_EXACT = ("FunctionType", "ExternalFunctionPointer", "TypeRef", "class")


@functools.lru_cache(maxsize=8192)
def meanings(text: str) -> tuple[str, str]:
    """A key for the signature, and one for its C-contiguous form. Other spellings of them give the same keys."""
    args = list(tree(text).args)
    while args and args[-1].kind == "omitted":
        args.pop()
    return repr(_normal(tuple(args), "A")), repr(_normal(tuple(args), "C"))


def _normal(part: object, shorthand: str) -> Any:
    from numba import types

    match part:
        case TypeNode("name", (name,)):
            return str(getattr(types, name, name))
        case TypeNode("omitted", _):
            return "omitted"
        case TypeNode("buffer", (cls, element, ndim, layout, readonly, aligned)):
            aligned = aligned and (element.kind != "Record" or element.parts[2])
            layout = shorthand if layout == SHORTHAND else layout
            return cls, _normal(element, shorthand), ndim, layout, readonly, aligned
        case TypeNode("Tuple" | "StarArgTuple" as kind, (members,)):
            normal = _normal(members, shorthand)
            uniform = normal and all(member == normal[0] for member in normal)
            return (kind.replace("Tuple", "UniTuple"), (normal[0], len(normal))) if uniform else (kind, normal)
        case TypeNode(kind, parts):
            return kind, _normal(parts, "A" if kind in _ALWAYS_EXACT else shorthand)
        case tuple():
            return tuple(_normal(member, shorthand) for member in part)
    return part
