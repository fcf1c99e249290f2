"""YAML text, or a Python mapping, to a tree of nodes with line numbers.

The tree is built from parser events, without recursion: PyYAML's composer overflows the C stack on deep nesting, lets
duplicate keys pass and puts no bound on aliases.
"""

from __future__ import annotations

import codecs
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jitwarm.core import faults
from jitwarm.manifest import limits

if TYPE_CHECKING:
    from yaml import MarkedYAMLError

Position = tuple[int, int]
"""A line and a column, both from 0."""

Report = Callable[[int, str], None]

ParserEvent = tuple[Any, ...]
"""The arguments of `_Composer.take`."""

NOWHERE = (-1, 0)
LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")

_BOOLEANS = {
    spelling: value
    for words, value in ((("true", "yes", "on"), True), (("false", "no", "off"), False))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NULLS = ("", "~", "null", "Null", "NULL")
_INTEGER = re.compile(r"[-+]?[0-9](?:_?[0-9]){0,999}")
_BASED = re.compile(r"[-+]?0(?:x[0-9a-fA-F]{1,999}|o[0-7]{1,999}|b[01]{1,999})")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF|nan|NaN|NAN)")
_TAG = "tag:yaml.org,2002:"
_TAGS = {"!", *(_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_UNQUOTED_SIGNATURE = re.compile(r"""[\[{][^'"#]*(?:\w\[|\()""")
# Text pasted from a web page may be indented with no-break spaces, which YAML takes for letters.
_ODD_SPACE = re.compile("^[ \xa0]+(?:-[ \xa0]+)?|(?<=:)\xa0", re.MULTILINE)

# YAML and JSON tell UTF-8, -16 and -32 apart by the same rule. This handler reads the bytes that fit none of them.
_WINDOWS_1252 = "jitwarm-windows-1252"


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_1252, _as_windows_1252)


class Unreadable(Exception):
    """A fault after which nothing more can be read from the document."""

    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


@dataclass(slots=True, eq=False)
class Node:
    start: Position = NOWHERE
    end: Position = NOWHERE
    anchored: bool = False
    weight: int = 1  # the number of values in it, itself included, with aliases expanded
    height: int = 0  # the levels of nesting in it

    @property
    def line(self) -> int:
        return self.start[0] + 1


@dataclass(slots=True, eq=False)
class Scalar(Node):
    text: str = ""
    plain: bool = False

    @property
    def value(self) -> bool | float | str | None:
        return plain_value(self.text) if self.plain else self.text

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in _NULLS


@dataclass(slots=True, eq=False)
class List(Node):
    items: list[Node] = field(default_factory=list)
    flow: bool = False
    is_tuple: bool = False


@dataclass(slots=True, eq=False)
class Map(Node):
    pairs: dict[str, tuple[Scalar, Node]] = field(default_factory=dict)
    flow: bool = False

    def get(self, key: str) -> Node | None:
        """The value of `key`, unless it is missing or empty."""
        _, value = self.pairs.get(key, (None, None))
        return None if isinstance(value, Scalar) and value.is_null else value


def plain_value(text: str) -> bool | float | str | None:
    """What an unquoted scalar means. Unlike in YAML 1.1, `1e-6` is a number, and `1:30` and dates are text."""
    if text in _NULLS:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    if _BASED.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return _BOOLEANS.get(text, text)


def plain_text(value: bool | float | None) -> str:
    """The inverse of `plain_value`, in a form that YAML 1.1 reads the same way."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int):
        return int.__repr__(value)
    text = float.__repr__(value).replace("inf", ".inf").replace("nan", ".nan")
    return text if "." in text else text.replace("e", ".0e")


def read_text(path: str) -> str:
    try:
        with io.open(path, "rb") as file:
            raw = file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        faults.expected(error)
        raise Unreadable(0, f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(raw) > limits.FILE_BYTES:
        raise Unreadable(0, f"the file is larger than the limit of {limits.FILE_BYTES // 2**20} MiB")
    return raw.decode(json.detect_encoding(raw), _WINDOWS_1252).lstrip("\ufeff").rstrip("\x1a")


def from_text(text: str, report: Report) -> Node | None:
    """The document in `text`, or None if there is none."""
    composer = _Composer(report)
    for event in _parser_events(text):
        composer.take(*event)
    return composer.root


def _parser_events(text: str) -> Iterator[ParserEvent]:
    import yaml

    if "\xa0" in text:
        text = _ODD_SPACE.sub(lambda spaces: spaces[0].replace("\xa0", " "), text)
    try:
        parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        while (event := parser.get_event()) is not None:
            start, end = event.start_mark, event.end_mark
            tag, anchor, value = (getattr(event, name, None) for name in ("tag", "anchor", "value"))
            styled = bool(getattr(event, "style", None) or getattr(event, "flow_style", None))
            yield type(event).__name__, (start.line, start.column), (end.line, end.column), tag, anchor, value, styled
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, text) from None
    except (yaml.YAMLError, ValueError) as error:
        control = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        if control is None:
            raise Unreadable(0, f"this is not YAML: {str(error).splitlines()[0]}") from None
        line = len(LINE_BREAK.findall(text, 0, control.start())) + 1
        raise Unreadable(line, f"the control character {control[0]!r} is not allowed in YAML; remove it") from None


def _syntax_fault(error: MarkedYAMLError, text: str) -> Unreadable:
    lines = LINE_BREAK.split(text)
    index = min(error.problem_mark.line, len(lines) - 1) if error.problem_mark else 0
    opened = min(error.context_mark.line, index) if error.context_mark else index
    source, context = lines[index][:500], error.context or ""  # the searches below take quadratic time
    if "nesting" in (error.problem or ""):  # some builds of libyaml have a limit of their own, and read ahead
        _check_nesting(limits.NESTING + 1, index + 1)
    if source.startswith("```"):
        return Unreadable(index + 1, "a Markdown code fence; remove the lines that start with ```")
    if "\t" in source[: len(source) - len(source.lstrip(" \t-"))]:
        return Unreadable(index + 1, "a tab in the indentation; YAML is indented with spaces")
    in_brackets = "flow" in context or "node content" in (error.problem or "")
    if in_brackets and (_UNQUOTED_SIGNATURE.search(source) or re.match(r"[\s-]*(?:\(.*|\w+)\[", source)):
        return Unreadable(index + 1, "YAML takes the brackets of this signature for its own: quote it")
    if "flow" in context or "quoted" in context or "simple key" in context:
        return Unreadable(opened + 1, f"not valid YAML: {error.problem} {context} that starts on this line")
    advice = "check the indentation, and quote text that holds ': '"
    return Unreadable(index + 1, f"not valid YAML: {error.problem}; {advice}")


class _Composer:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.root: Node | None = None
        self.open: list[tuple[List | Map, list[Node], str | None]] = []
        self.anchors: dict[str, Node] = {}
        self.aliased = 0
        self.values = 0

    def take(
        self, kind: str, start: Position, end: Position, tag: str | None, anchor: str, text: str, styled: bool
    ) -> None:
        """A scalar is `styled` if it is quoted or a block, and a collection if it is in brackets."""
        start, end = (start[0], start[1]), (end[0], end[1])  # JSON makes lists of them
        if tag and tag not in _TAGS:
            self.report(start[0] + 1, f"the tag {tag.replace(_TAG, '!!')} is not allowed: a manifest is plain data")
        if kind == "ScalarEvent":
            plain = not styled if tag is None else tag not in ("!", _TAG + "str")
            self._add(Scalar(start, end, weight=1 + len(text) // 100, text=text, plain=plain), anchor)
        elif kind in ("SequenceStartEvent", "MappingStartEvent"):
            _check_nesting(len(self.open) + 1, start[0] + 1)
            cls = List if kind == "SequenceStartEvent" else Map
            self.open.append((cls(start, flow=styled), [], anchor))
        elif kind in ("SequenceEndEvent", "MappingEndEvent"):
            self._close(end)
        elif kind == "AliasEvent":
            self._alias(anchor, start, end)

    def _add(self, node: Node, anchor: str | None = None) -> None:
        self.values += 1
        if self.values > limits.VALUES:
            raise Unreadable(node.line, f"the file goes past the limit of {limits.VALUES:,} values")
        if anchor:
            node.anchored = True
            self.anchors[anchor] = node
        if self.open:
            self.open[-1][1].append(node)
        elif isinstance(node, Scalar) and node.is_null:
            return
        elif self.root is None:
            self.root = node
        else:
            raise Unreadable(node.line, "a second YAML document; remove the '---' above it, or use include")

    def _close(self, end: Position) -> None:
        node, children, anchor = self.open.pop()
        node.end = end if node.flow else children[-1].end
        node.weight += sum(child.weight for child in children)
        node.height = 1 + max((child.height for child in children), default=0)
        if isinstance(node, List):
            node.items = children
        else:
            self._pair_up(node, children)
        self._add(node, anchor)

    def _pair_up(self, node: Map, children: list[Node]) -> None:
        inherited: list[Node] = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                self.report(key.line, "a key must be a word; if this is a signature, quote it")
            elif key.plain and key.text == "<<":
                inherited += value.items if isinstance(value, List) else [value]
            elif key.text in node.pairs:
                self.report(key.line, f"duplicate key {key.text}; it is also on line {node.pairs[key.text][0].line}")
            else:
                node.pairs[key.text] = key, value
        for base in inherited:
            if not isinstance(base, Map):
                self.report(base.line, "<< merges a mapping, or a list of mappings")
                continue
            for name, pair in base.pairs.items():
                node.pairs.setdefault(name, pair)

    def _alias(self, anchor: str, start: Position, end: Position) -> None:
        target = self.anchors.get(anchor)
        if target is None:
            raise Unreadable(start[0] + 1, f"*{anchor} refers to no anchor that is complete above it")
        self.aliased += target.weight
        if self.aliased > limits.ALIASED_VALUES:
            raise Unreadable(start[0] + 1, f"aliases expand past the limit of {limits.ALIASED_VALUES:,} values")
        _check_nesting(len(self.open) + target.height, start[0] + 1)
        alias = type(target)(start, end, True, target.weight, target.height)
        for name in ("text", "plain", "items", "pairs", "flow"):
            if hasattr(target, name):
                setattr(alias, name, getattr(target, name))
        self._add(alias)


def _check_nesting(depth: int, line: int) -> None:
    if depth > limits.NESTING:
        raise Unreadable(line, f"nested deeper than the limit of {limits.NESTING} levels")


def from_object(data: object, report: Report) -> Node:
    """Like `from_text`, for a manifest that was given as Python objects."""
    seen: dict[int, Node] = {}
    repeated = 0

    def convert(value: Any, depth: int) -> Node:
        nonlocal repeated
        if isinstance(value, str | os.PathLike):
            return Scalar(text=os.fsdecode(value))
        if value is None or type(value) in (bool, int, float):
            return Scalar(text=plain_text(value), plain=True)
        if not isinstance(value, Mapping | list | tuple):
            report(0, f"a {type(value).__name__} is not plain data; write it as in a manifest file")
            return Scalar(plain=True)
        node = seen.get(id(value))
        _check_nesting(depth + (node.height if node else 1), 0)
        if node is not None:
            repeated += node.weight
            if repeated > limits.ALIASED_VALUES:
                raise Unreadable(0, f"repeated parts expand past the limit of {limits.ALIASED_VALUES:,} values")
            return node
        if isinstance(value, Mapping):
            pairs = [(convert(key, depth + 1), convert(item, depth + 1)) for key, item in value.items()]
            if not all(isinstance(key, Scalar) for key, _ in pairs):
                report(0, "a key must be a word")
            node = Map(pairs={key.text: (key, item) for key, item in pairs if isinstance(key, Scalar)})
            children = [item for _, item in pairs]
        else:
            children = [convert(item, depth + 1) for item in value]
            node = List(items=children, is_tuple=isinstance(value, tuple))
        node.weight += sum(child.weight for child in children)
        node.height = 1 + max((child.height for child in children), default=0)
        seen[id(value)] = node
        return node

    return convert(data, 0)


def data(node: Node) -> object:
    """The plain Python value of a node."""
    if isinstance(node, Map):
        return {key.value: data(value) for key, value in node.pairs.values()}
    if isinstance(node, List):
        items = [data(item) for item in node.items]
        return {"tuple": items} if node.is_tuple else items
    assert isinstance(node, Scalar)
    return node.value
