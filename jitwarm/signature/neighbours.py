"""The neighbours of a signature: the same call with one ordinary change to its arguments. This needs no Numba."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from jitwarm.core.kinds import KINDS, other_dtype
from jitwarm.signature.grammar import SHORTHAND, Parser, TypeNode
from jitwarm.signature.syntax import tree

_LAYOUTS = {"C": "C-contiguous", "F": "Fortran-ordered", "A": "strided"}
_CONTAINERS = {"UniTuple", "StarArgUniTuple", "ListType", "List", "Optional"}  # the first part is the element type
_FULL_NAMES = {
    **dict.fromkeys(["f8", "double"], "float64"),
    **dict.fromkeys(["i8", "intp", "int_", "longlong", "ssize_t"], "int64"),
    **dict.fromkeys(["u8", "uintp", "ulonglong", "size_t"], "uint64"),
    **dict.fromkeys(["i4", "intc"], "int32"),
    **dict.fromkeys(["u4", "uintc"], "uint32"),
    "f4": "float32",
    "c8": "complex64",
    "c16": "complex128",
}
_DTYPES = "float64", "float32", "complex128", "complex64", "int64", "int32", "uint64", "uint32"


class Change(NamedTuple):
    kind: str  # one of `KINDS`
    new: str  # "read-only" or "writable", a layout, or a dtype
    old: str = ""  # the dtype that it replaces

    def __str__(self) -> str:
        return f"{self.new} for {self.old}" if self.old else _LAYOUTS.get(self.new, self.new)


_CHANGES = (
    *(Change("readonly", each) for each in ("read-only", "writable")),
    *(Change("layout", each) for each in _LAYOUTS),
    *(Change(kind, new, old) for kind in KINDS for old in _DTYPES if (new := other_dtype(kind, old))),
)


class Variation(NamedTuple):
    """One change, and the arguments of one signature that it applies to."""

    signature: str
    change: Change
    changed: dict[int, TypeNode]  # by position

    def groups(self) -> list[tuple[int, ...]]:
        """The positions that each neighbour changes: each argument alone, all that hold arrays, and all."""
        arrays = tuple(position for position, node in self.changed.items() if _holds_an_array(node))
        return list(filter(None, dict.fromkeys([*((each,) for each in self.changed), arrays, tuple(self.changed)])))

    def text(self, positions: Collection[int]) -> str:
        """The signature with the change at these positions. The return type may change, so only `none` is kept."""
        args = [self.changed[n] if n in positions else each for n, each in enumerate(tree(self.signature).args)]
        return "none" * returns_none(self.signature) + _parenthesised(_speller(self.signature), args)


def variations(signature: str, kinds: Collection[str]) -> Iterator[Variation]:
    args = tree(signature).args
    for change in (each for each in _CHANGES if each.kind in kinds):
        if changed := {n: new for n, old in enumerate(args) if (new := _changed(old, change)) != old}:
            yield Variation(signature, change, changed)


def returns_none(signature: str) -> bool:
    return tree(signature).return_type in (TypeNode("name", ("none",)), TypeNode("name", ("void",)))


def identity(signature: str) -> str:
    """A key that is equal for two signatures with the same arguments, whatever their return types."""
    return repr(tree(signature).args)


def _changed(node: TypeNode, change: Change) -> TypeNode:
    """A tuple or a list changes as a whole."""
    match node:
        case TypeNode("name", (name,)) if _FULL_NAMES.get(name, name) == change.old:
            return TypeNode("name", (change.new,))
        case TypeNode("buffer", ("Array", element, ndim, layout, readonly, aligned)):
            readonly = change.new == "read-only" if change.kind == "readonly" else readonly
            layout = change.new if change.kind == "layout" and _is_other(change.new, layout, ndim) else layout
            return TypeNode("buffer", ("Array", _changed(element, change), ndim, layout, readonly, aligned))
        case TypeNode("Tuple" | "StarArgTuple" as kind, (members,)):
            new = tuple(_changed(each, change) for each in members)
            if len(set(map(repr, new))) == 1:
                return TypeNode(kind.replace("Tuple", "UniTuple"), (new[0], len(new)))
            return TypeNode(kind, (new,))
        case TypeNode("ref", (name, members)) if all(field is None for field, _ in members):  # a named tuple
            return TypeNode("ref", (name, tuple((None, _changed(each, change)) for _, each in members)))
        case TypeNode(kind, (element, *rest)) if kind in _CONTAINERS and not any(rest[1:]):
            return TypeNode(kind, (_changed(element, change), *rest))
    return node


def _is_other(new: str, layout: str, ndim: int) -> bool:
    """Numba calls a contiguous 1-d array "C", never "F". The layout of `[:]` stands for "C" and "A" already."""
    return ndim > (new == "F") and not (layout == SHORTHAND and new in "CA")


def _holds_an_array(part: object) -> bool:
    return isinstance(part, tuple) and (part[:1] == ("buffer",) or any(map(_holds_an_array, part)))


class _Speller(Parser):
    """Spells a node as the signature did. It has to know only the kinds of node that a change makes."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._written: dict[str, str] = {}
        self.signature()

    def type(self) -> TypeNode:
        return self._noted(self.position, super().type())

    def _primary(self) -> TypeNode:
        return self._noted(self.position, super()._primary())

    def _noted(self, start: int, node: TypeNode) -> TypeNode:
        self._written.setdefault(repr(node), self.text[start : self.position].strip())
        return node

    def spell(self, node: TypeNode) -> str:
        if written := self._written.get(repr(node)):
            return written
        match node:
            case TypeNode("buffer", (_, element, ndim, layout, readonly, aligned)):
                qualifiers = "unaligned " * (not aligned) + "readonly " * readonly
                if layout == "A" or not ndim or (qualifiers and layout != SHORTHAND):
                    return f"{qualifiers}array({self.spell(element)}, {ndim}d, {layout})"
                axes = ["::1" if (layout, axis) in (("F", 0), ("C", ndim - 1)) else ":" for axis in range(ndim)]
                return f"{qualifiers}{self.spell(element)}[{', '.join(axes)}]"
            case TypeNode("Tuple" | "StarArgTuple" as kind, (members,)):
                return f"{kind}({_parenthesised(self, members)})"
            case TypeNode("UniTuple" | "StarArgUniTuple" as kind, (element, count)):
                return f"{kind}({self.spell(element)}, {count})"
            case TypeNode("ref", (name, members)):
                return f"ref({', '.join([name, *(self.spell(each) for _, each in members)])})"
            case TypeNode("List", (element, reflected, _)):
                return f"{'reflected ' * reflected}list({self.spell(element)})"
            case TypeNode("name", (name,)):
                return str(name)
        return f"{node.kind}({self.spell(node.parts[0])})"


_speller = functools.lru_cache(maxsize=64)(_Speller)


def _parenthesised(speller: _Speller, nodes: Iterable[TypeNode]) -> str:
    texts = list(map(speller.spell, nodes))
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"
