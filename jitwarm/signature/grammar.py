"""Text to a tree of nodes. The many spellings of one type all give the same node."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jitwarm.core.errors import SignatureError
from jitwarm.core.reasons import printable
from jitwarm.signature import words
from jitwarm.signature.scanner import WORD, Scanner

MAX_DIMENSIONS = 64
MAX_TUPLE = 1_000
MAX_CHARACTERS = 1_000_000
_MAX_BYTES = 2**31 - 1  # the largest element that NumPy has

# The layout of `float64[:]`: any, like "A", but it also stands for the C-contiguous form.
SHORTHAND = ":"

_AXES = re.compile(r"\[([\s:,1]*)\]")
_LAYOUT = re.compile(r"""(['"]?)(CS|FS|C|F|A)\1(?!\w)""")
_KEYWORD = re.compile(r"([^\W\d]\w*)\s*=")
_UNIT = re.compile(r"""\[\s*(\w*)\s*\]|\(\s*['"]?(\w*)['"]?\s*\)""")
_REFERENCE = re.compile(r"""(['"]?)([\w.\u0300-\u036f]+(?::[\w.<>#\u0300-\u036f]+)?)\1""")
_FIELD = re.compile(r"[^\[\];]+(?=\[type=)")
_TITLE = re.compile(r"[^\],;]*")
_MEMBER = re.compile(r"""(?:[^\W\d]\w*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*=""")
_LITERAL_KINDS = {"int": int, "bool": bool, "str": str, "slice": slice}
_LITERAL_CLASSES = {"IntegerLiteral": int, "BooleanLiteral": bool, "StringLiteral": str, "SliceLiteral": slice}


class TypeNode(NamedTuple):
    kind: str
    parts: tuple[Any, ...] = ()


class Tree(NamedTuple):
    args: tuple[TypeNode, ...]
    return_type: TypeNode | None
    refs: tuple[str, ...]


def _tuple_of(members: tuple[TypeNode, ...], prefix: str = "") -> TypeNode:
    if members and all(member == members[0] for member in members):
        return TypeNode(f"{prefix}UniTuple", (members[0], len(members)))
    return TypeNode(f"{prefix}Tuple", (members,))


class Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.refs: list[str] = []

    def signature(self) -> Tree:
        if self.at_end():
            raise SignatureError("the signature is empty; a function without parameters has the signature ()")
        args, return_type = self.call()
        if not self.at_end():
            self.fail("the end of the signature")
        if "omitted" in self.text.lower():  # spares most signatures the search
            _refuse_omitted((return_type, *(arg for arg in args if arg.kind != "omitted")))
        return Tree(args, return_type, tuple(dict.fromkeys(self.refs)))

    def call(self) -> tuple[tuple[TypeNode, ...], TypeNode | None]:
        start = self.position
        if self.take("("):
            args = self.items(self.type, ")")
            if not self.at(","):
                return args, self.type() if self.take("->") else None
            # What looked like the argument list was a tuple, and the first of several arguments.
            self.position = start
        first = self.type()
        if self.take("("):
            return self.items(self.type, ")"), first
        found = [first]
        while self.take(",") and not self.at_end():
            found.append(self.type())
        return tuple(found), None

    def type(self) -> TypeNode:
        depth = self.depth
        self.descend()
        node = self._primary()
        while True:
            if self.at("["):
                node = self._shorthand(node)
            elif self.take("*"):
                is_void = node == TypeNode("name", ("void",))
                node = TypeNode("name", ("voidptr",)) if is_void else TypeNode("CPointer", (node,))
            elif self.take("?"):
                node = TypeNode("Optional", (node,))
            else:
                self.depth = depth
                return node
            self.descend()

    def _primary(self) -> TypeNode:
        found = self.match(WORD)
        if not found:
            return self._unnamed()
        word = found[0]
        if "." in word:
            word = words.PREFIX.sub("", word, count=1)
        if word in CONSTRUCTORS:
            return CONSTRUCTORS[word](self, word)
        if word not in words.SCALARS:
            raise SignatureError(words.unknown_type(found[0][:100], CONSTRUCTORS))
        return TypeNode("name", (words.SCALARS[word],))

    def _unnamed(self) -> TypeNode:
        if self.take("("):
            return _tuple_of(self.items(self.type, ")"))
        if self.take("..."):
            return TypeNode("name", ("ellipsis",))
        for opening, kind in (("[char x", "CharSeq"), ("[unichr x", "UnicodeCharSeq")):
            if self.take(opening):
                node = TypeNode(kind, (self._string_length(),))
                self.expect("]")
                return node
        self.fail("a type")

    def _shorthand(self, element: TypeNode) -> TypeNode:
        start = self.position
        found = self.match(_AXES)
        axes = "".join(found[1].split()).removesuffix(",").split(",") if found else [""]
        if not set(axes) <= {":", "::", "::1"}:
            self.position = start
            self.fail("axes such as [:], [:, ::1] or [::1, :] (a signature holds no sizes)")
        if len(axes) > MAX_DIMENSIONS:
            raise SignatureError(f"an array has at most {MAX_DIMENSIONS} dimensions")
        layout = "F" if len(axes) > 1 and axes[0] == "::1" else "C" if axes[-1] == "::1" else SHORTHAND
        return _array("Array", element, len(axes), layout)

    def _open(self) -> str:
        """Numba prints some types with square brackets and builds them with round ones."""
        return ")" if self.take("(") else "]" if self.take("[") else self.fail("'('")

    def _close(self, bracket: str = ")") -> None:
        self.take(",")
        self.expect(bracket)

    def _arguments(self, word: str, readers: dict[str, Callable[[], Any]], required: int) -> dict[str, Any]:
        """Read a bracketed list of arguments, given by position or by keyword."""
        close, names, given = self._open(), list(readers), dict[str, Any]()

        def argument() -> None:
            keyword = self.match(_KEYWORD)
            name = keyword[1] if keyword else names[len(given)] if len(given) < len(names) else ""
            if name not in readers or name in given:
                raise SignatureError(f"{word} takes {', '.join(names)}, each at most once")
            given[name] = readers[name]()

        self.items(argument, close)
        if missing := [name for name in names[:required] if name not in given]:
            raise SignatureError(f"{word} lacks its {' and '.join(missing)}")
        return given

    def _dimensions(self) -> int:
        number = self.count("the number of dimensions", MAX_DIMENSIONS)
        self.take("d")
        return number

    def _string_length(self) -> int:
        return self.count("the length of a string", MAX_CHARACTERS)

    def _layout(self) -> str:
        return self.need(_LAYOUT, "a layout (C, F or A)")[2]

    def _initial_value(self) -> Any:
        if not self.take("<iv="):
            return None
        value = self.value()
        self.expect(">")
        return value

    def buffer(self, word: str) -> TypeNode:
        readers: dict[str, Callable[[], Any]] = {
            "dtype": self.type,
            "ndim": self._dimensions,
            "layout": self._layout,
            "readonly": self.flag,
            "aligned": self.flag,
        }
        given = self._arguments(word, readers, required=3)
        return _array(_BUFFERS[word.lower()], *(given.pop(name) for name in list(readers)[:3]), **given)

    def qualified(self, word: str) -> TypeNode:
        node = self.type()
        if node.kind != "buffer":
            raise SignatureError(f"{word} applies to an array, as in {word} array(float64, 1d, C)")
        *same, readonly, aligned = node.parts
        return TypeNode("buffer", (*same, readonly or word == "readonly", aligned and word != "unaligned"))

    def nested_array(self, word: str) -> TypeNode:
        given = self._arguments(word, {"dtype": self.type, "shape": self.value}, required=2)
        shape = given["shape"]
        if not isinstance(shape, tuple) or not all(type(size) is int and size >= 0 for size in shape):
            raise SignatureError(f"{word} takes a shape such as (2, 3)")
        if max(math.prod(shape), *shape, 0) > _MAX_BYTES:
            raise SignatureError(f"{word} has more than the limit of {_MAX_BYTES:,} elements")
        return TypeNode("NestedArray", (given["dtype"], shape))

    def uniform_tuple(self, word: str) -> TypeNode:
        self.expect("(")
        self.take("dtype=")
        member = self.type()
        if not self.take("x"):
            self.expect(",")
            self.take("count=")
        node = TypeNode(word, (member, self.count("the length of a tuple", MAX_TUPLE)))
        self._close()
        return node

    def mixed_tuple(self, word: str) -> TypeNode:
        close = self._open()
        inner = ")" if self.at("(") else "]" if self.at("[") and not self.at("[char") and not self.at("[unichr") else ""
        if inner:
            self._open()
            members = self.items(self.type, inner)
            self._close(close)
        else:
            members = self.items(self.type, close)
        return _tuple_of(members, word.removesuffix("Tuple"))

    def wrapper(self, word: str) -> TypeNode:
        member = self._arguments(word, {"dtype": self.type}, required=1)["dtype"]
        self._initial_value()
        return TypeNode(_WRAPPERS[word], (member,))

    def reflected(self, word: str) -> TypeNode:
        word = self.need(re.compile(r"list|set"), "list or set")[0]
        kind, (member, _, *rest) = self.collection(word)
        return TypeNode(kind, (member, True, *rest))

    def collection(self, word: str) -> TypeNode:
        given = self._arguments(word, {"dtype": self.type, "reflected": self.flag}, required=1)
        parts = given["dtype"], given.get("reflected", False)
        return TypeNode("Set", parts) if word.lower() == "set" else TypeNode("List", (*parts, self._initial_value()))

    def dictionary(self, word: str) -> TypeNode:
        given = self._arguments(word, {"keyty": self.type, "valty": self.type}, required=2)
        return TypeNode(word, (given["keyty"], given["valty"], self._initial_value()))

    def characters(self, word: str) -> TypeNode:
        given = self._arguments(word, {"count": self._string_length}, required=1)
        return TypeNode(word, (given["count"],))

    def time(self, word: str) -> TypeNode:
        found = self.need(_UNIT, f"a unit, as in {word}[ns]")
        unit = found[1] or found[2] or ""
        if unit not in words.TIME_UNITS:
            raise SignatureError(f"{unit[:20]}: no such unit of time; use one of {' '.join(words.TIME_UNITS[1:])}")
        return TypeNode("NPDatetime" if "date" in word.lower() else "NPTimedelta", (unit,))

    def slice_type(self, word: str) -> TypeNode:
        if self.take("<a:b:c>"):
            return TypeNode("name", ("slice3_type",))
        return TypeNode("name", ("slice2_type",)) if self.take("<a:b>") else self.fail("<a:b> or <a:b:c> after slice")

    def generator(self, word: str) -> TypeNode:
        start = self.position
        if not (self.take("(") and self.string() is not None and self.take(")")):
            self.position = start
        return TypeNode("name", (words.PRINTED[word],))

    def literal(self, word: str) -> TypeNode:
        wanted = _LITERAL_CLASSES.get(word)
        if word == "Literal" and self.take("["):
            wanted = _LITERAL_KINDS[self.need(re.compile("int|bool|str|slice"), "int, bool, str or slice")[0]]
            self.expect("]")
        start = self.position + 1
        self.expect("(")
        if word == "Literal" and wanted is str and not self.at("'") and not self.at('"'):
            self.position = start
            return TypeNode("literal", (str, self.raw_until_close()))
        value = self.value()
        self._close()
        if type(value) not in ([wanted] if wanted else _LITERAL_KINDS.values()):
            what = wanted.__name__ if wanted else "int, bool, str or slice"
            raise SignatureError(f"{printable(repr(value)[:40])} is no literal of type {what}")
        # Without the class, the nodes for 1 and True would be equal.
        return TypeNode("literal", (type(value), value))

    def omitted(self, word: str) -> TypeNode:
        if not self.take("("):
            return TypeNode("omitted")
        self.take("default=")
        start, depth = self.position, self.depth
        try:
            value = self.value()
            self.expect(")")
        except SignatureError:
            # Numba prints the repr of any default. It can be skipped, as the function has the value itself.
            self.position, self.depth = start, depth
            self.raw_until_close()
            return TypeNode("omitted")
        return TypeNode("omitted", (value,))

    def function(self, word: str) -> TypeNode:
        close = self._open()
        args, return_type = self.call()
        if return_type is None:
            raise SignatureError(f"{word} needs a return type, as in {word}(float64(float64))")
        self._close(close)
        return TypeNode(word, (return_type, args))

    def polynomial(self, word: str) -> TypeNode:
        readers: dict[str, Callable[[], Any]] = dict.fromkeys(("coef", "domain", "window"), self.type)
        readers["n_args"] = lambda: self.count("the number of arguments", 3)
        given = self._arguments(word, readers, required=4)
        return TypeNode(word, tuple(given[name] for name in readers))

    def reference(self, word: str) -> TypeNode:
        self.expect("(")
        name = words.identifier(self.need(_REFERENCE, "a name such as module:function")[2])
        if ":" not in name:
            module, _, last = name.rpartition(".")
            if not module or not last:
                raise SignatureError(f"ref({name}) lacks its module; write ref(module:{last or 'name'})")
            name = f"{module}:{last}"
        self.refs.append(name)
        if not self.take(",") and not self.at(")"):
            self.fail("',' or ')'")
        return TypeNode("ref", (name, self.items(self._member, ")")))

    def _member(self) -> tuple[str | None, TypeNode]:
        name = None
        if _MEMBER.match(self.text, self.position):
            name = self.string()
            name = self.need(WORD, "a field")[0] if name is None else name
            self.expect("=")
        return name, self.type()

    def record(self, word: str) -> TypeNode:
        self.expect("(")
        if self.take("["):
            fields, separator = self.items(self._listed_field, "]"), ","
            self.expect(",")
        else:
            fields, separator = self.items(self._printed_field, ";"), ";"
        self.take("size=")
        size = self.count("the size of the record", _MAX_BYTES)
        self.expect(separator)
        self.take("aligned=")
        aligned = self.flag()
        self._close()
        return TypeNode("Record", (fields, size, aligned))

    def _printed_field(self) -> tuple[Any, ...]:
        name = self.string()
        name = self.need(_FIELD, "a field such as x[type=float64;offset=0]")[0] if name is None else name
        self.expect("[")
        facts = [self._fact(self.need(_KEYWORD, "type=")[1])]
        while self.take(";"):
            facts.append(self._fact(self.need(_KEYWORD, "offset=, alignment= or title=")[1]))
        self.expect("]")
        return _field(name, dict(facts))

    def _listed_field(self) -> tuple[Any, ...]:
        def fact() -> tuple[str, Any]:
            key = self.string() or self.fail("'type' or 'offset'")
            self.expect(":")
            return self._fact(key)

        self.expect("(")
        name = self.string() or self.fail("the quoted name of a field")
        self.expect(",")
        self.expect("{")
        facts = dict(self.items(fact, "}"))
        self._close()
        return _field(name, facts)

    def _fact(self, key: str) -> tuple[str, Any]:
        if key == "type":
            return key, self.type()
        if key not in ("offset", "alignment", "title"):
            raise SignatureError(f"{printable(key[:40])}: a field has a type, an offset, an alignment and a title")
        if key != "offset" and self.take("None"):
            return key, None
        if key == "title":
            title = self.string()
            return key, self.need(_TITLE, "a title")[0] if title is None else title
        return key, self.count(f"the {key}", _MAX_BYTES)


def _field(name: str, facts: dict[str, Any]) -> tuple[Any, ...]:
    if "type" not in facts or "offset" not in facts:
        raise SignatureError(f"the field {printable(name[:40])} needs a type and an offset")
    return name, facts["type"], facts["offset"], facts.get("alignment"), facts.get("title")


def _array(
    cls: str, element: TypeNode, ndim: int, layout: str, readonly: bool = False, aligned: bool = True
) -> TypeNode:
    if element.kind == "buffer":
        raise SignatureError("an array cannot hold arrays; write the axes in one pair of brackets, as in float64[:, :]")
    return TypeNode("buffer", (cls, element, ndim, layout, readonly or cls == "Bytes", aligned))


def _refuse_omitted(part: object) -> None:
    if isinstance(part, TypeNode) and part.kind == "omitted":
        raise SignatureError("omitted stands for a whole parameter, and cannot be part of another type")
    if isinstance(part, tuple):
        for member in part:
            _refuse_omitted(member)


_BUFFERS = {name.lower(): name for name in ("Array", "Buffer", "Bytes", "ByteArray", "MemoryView", "PyArray")}
_WRAPPERS = {
    **{name: name for name in ("Optional", "ListType", "SetType", "CPointer", "MemInfoPointer", "DType", "TypeRef")},
    "optional": "Optional",
    "OptionalType": "Optional",
    "dtype": "DType",
    "typeref": "TypeRef",
    "class": "class",
    "NumberClass": "class",
}

CONSTRUCTORS: dict[str, Callable[[Parser, str], TypeNode]] = {
    **dict.fromkeys([*_BUFFERS, *_BUFFERS.values()], Parser.buffer),
    **dict.fromkeys(_WRAPPERS, Parser.wrapper),
    **dict.fromkeys(["readonly", "unaligned"], Parser.qualified),
    **dict.fromkeys(["nestedarray", "NestedArray"], Parser.nested_array),
    **dict.fromkeys(["UniTuple", "StarArgUniTuple"], Parser.uniform_tuple),
    **dict.fromkeys(["Tuple", "StarArgTuple"], Parser.mixed_tuple),
    **dict.fromkeys(["List", "list", "Set", "set"], Parser.collection),
    **dict.fromkeys(["CharSeq", "UnicodeCharSeq"], Parser.characters),
    **dict.fromkeys(["datetime64", "timedelta64", "NPDatetime", "NPTimedelta"], Parser.time),
    **dict.fromkeys(["NumPyRandomGeneratorType", "NumPyRandomBitGeneratorType"], Parser.generator),
    **dict.fromkeys(["Literal", "literal", *_LITERAL_CLASSES], Parser.literal),
    **dict.fromkeys(["omitted", "Omitted"], Parser.omitted),
    **dict.fromkeys(["FunctionType", "ExternalFunctionPointer"], Parser.function),
    "reflected": Parser.reflected,
    "DictType": Parser.dictionary,
    "slice": Parser.slice_type,
    "PolynomialType": Parser.polynomial,
    "Record": Parser.record,
    "ref": Parser.reference,
}
