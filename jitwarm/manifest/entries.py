"""Read the items of `functions`."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from jitwarm.core.errors import SignatureError
from jitwarm.core.kinds import KINDS
from jitwarm.manifest.fields import Fields, is_function_name, items, shown
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.yaml.document import List, Map, Node, Scalar
from jitwarm.signature import syntax
from jitwarm.signature.words import identifier, suggestion

KEYS = (
    "function",
    "factory",
    "args",
    "script",
    "capture",
    "closure",
    "defaults",
    "options",
    "made_at_run_time",
    "fails",
    "after",
    "vary",
    "signatures",
    "for",
)
_ALL = ", ".join(KINDS)
_VARIABLE = re.compile(r"[^\W\d]\w*")


@dataclass(frozen=True)
class SignatureTemplate:
    """A signature as written, with the variables of `for` that it uses."""

    text: str
    line: int
    variables: dict[str, list[str]]
    count: int  # how many signatures it expands to
    characters: int  # an upper bound on their total length

    def texts(self) -> Iterator[str]:
        for choice in itertools.product(*self.variables.values()):
            yield syntax.substitute(self.text, dict(zip(self.variables, choice, strict=True))) if choice else self.text


@dataclass(frozen=True)
class UnexpandedEntry:
    """An entry before `for` is expanded, so that too many signatures can be refused before they are generated."""

    fields: Fields
    entry: Entry
    templates: list[SignatureTemplate]

    def finish(self) -> Entry:
        signatures: dict[str, Signature] = {}
        for template in self.templates:
            for text in template.texts():
                try:
                    if not self.entry.made_at_run_time:
                        syntax.check(text)
                except SignatureError as error:
                    self.fields.report(template.line, str(error))
                signatures.setdefault(text, Signature(text, template.line))
        return replace(self.entry, signatures=tuple(signatures.values()))


def read_entry(fields: Fields, node: Node, vary: tuple[str, ...]) -> UnexpandedEntry | None:
    """`vary` is the file's setting, which the entry inherits unless it has its own."""
    if not isinstance(node, Map):
        name = node.text if isinstance(node, Scalar) and is_function_name(node.text) else "module:name"
        fields.fault(node, f"an item of functions must be a mapping; write '- function: {shown(name)}'")
        return None
    fields.known_keys(node, KEYS)
    factory = node.get("factory") is not None
    script = fields.text(node.get("script"), "script")
    capture = _capture(fields, node.get("capture"))
    made_at_run_time = fields.flag(node.get("made_at_run_time"), "made_at_run_time")
    entry = Entry(
        _name(fields, node, factory, is_label=made_at_run_time or node.get("capture") is not None),
        factory=factory,
        args=_values(fields, node.get("args")) or (),
        closure=_named_values(fields, node.get("closure"), "closure", "{factor: 2.5}"),
        options=_named_values(fields, node.get("options"), "options", "{nogil: true}"),
        defaults=_values(fields, node.get("defaults")),
        script=script and fields.path(script),
        capture=capture,
        made_at_run_time=made_at_run_time,
        fails=fields.flag(node.get("fails"), "fails"),
        after=tuple(identifier(text) for text, _ in fields.texts(node.get("after"), "a name in after")),
        vary=read_vary(fields, node, vary),
        file=fields.file,
        line=node.line,
    )
    _check_combination(fields, node, entry)
    return UnexpandedEntry(fields, entry, _templates(fields, node))


def read_vary(fields: Fields, owner: Map, inherited: tuple[str, ...]) -> tuple[str, ...]:
    given = fields.texts(owner.get("vary"), "a kind in vary")
    for kind, line in given:
        if kind not in KINDS:
            fields.report(line, f"vary has no kind {shown(kind)}{suggestion(kind, KINDS) or f': choose from {_ALL}'}")
    return inherited if owner.get("vary") is None else tuple(dict.fromkeys(kind for kind, _ in given))


def _name(fields: Fields, node: Map, factory: bool, *, is_label: bool) -> str:
    key = "factory" if factory else "function"
    given = node.get(key)
    if given is None:
        fields.fault(node, "this entry names no function; add 'function: module:name'")
        return ""
    name = fields.text(given, key) or ""
    if is_label:  # a label is never imported, and a function made by `exec` may have no module
        return name
    name = identifier(name)
    if name and (not is_function_name(name) or ".py:" in name):
        module, script, qualname = name.partition(".py:")
        if script:
            advice = f"write 'function: __main__:{shown(qualname)}' and 'script: {shown(module)}.py', or leave out .py"
        else:
            advice = "write it like package.module:name"
        # `app.py:f` is no mistake if it means the module `py` of a package `app`.
        if not (script and is_function_name(name) and not os.path.exists(fields.path(f"{module}.py"))):
            fields.fault(given, f"{shown(name)} is not the name of a function; {advice}")
    return name


def _check_combination(fields: Fields, node: Map, entry: Entry) -> None:
    def refuse(key: str, message: str) -> None:
        if node.get(key) is not None:
            fields.fault(node.pairs[key][0], message)

    if entry.made_at_run_time:
        for key in ("factory", "script", "capture", "closure", "defaults", "options"):
            refuse(key, f"{key} says how to make the function, so it cannot go with made_at_run_time")
        if items(node.get("vary")):
            refuse("vary", "nothing says how to build neighbours of what is made at run time; use jitwarm.cover")
        if not items(node.get("signatures")):
            refuse("made_at_run_time", "an entry that is made at run time needs signatures")
    if entry.factory:
        refuse("function", "an entry has either function or factory, not both")
        for key in ("closure", "defaults", "capture"):
            refuse(key, f"{key} goes with function, not with factory")
    else:
        refuse("args", "args are passed to a factory; write factory in place of function")


def _capture(fields: Fields, node: Node | None) -> str | None:
    text = fields.text(node, "capture")
    if node is None or text is None:
        return None
    folder = f"{os.path.splitext(os.path.basename(fields.file))[0]}.captured"
    path = fields.path(text if re.search(r"[/\\]", text) else f"{folder}/{text}")
    if not os.path.dirname(path).endswith(".captured"):
        fields.fault(node, f"capture must name a file in the folder {folder}")
    return path


def _values(fields: Fields, node: Node | None) -> tuple[object, ...] | None:
    return None if node is None else tuple(fields.value(item) for item in items(node))


def _named_values(fields: Fields, node: Node | None, what: str, example: str) -> dict[str, object] | None:
    if (mapping := fields.mapping(node, what, example)) is None:
        return None
    return {identifier(name): fields.value(value) for name, (_, value) in mapping.pairs.items()}


def _templates(fields: Fields, entry: Map) -> list[SignatureTemplate]:
    variables = {}
    mapping = fields.mapping(entry.get("for"), "for", "{T: [float32, float64]}")
    for name, (key, node) in mapping.pairs.items() if mapping else ():
        if not _VARIABLE.fullmatch(name):
            fields.fault(key, f"{shown(name)} cannot be a variable of for; use a name such as T")
        if not items(node):
            fields.fault(key, f"{shown(name)} has no values")
        variables[name] = [text for text, _ in _whole_texts(fields, node, f"a value of {shown(name)}")]
    longest = {name: max(map(len, choices), default=0) for name, choices in variables.items()}
    templates = []
    for text, line in _whole_texts(fields, entry.get("signatures"), "a signature"):
        uses = [token for token in syntax.tokens(text) if token in variables] if variables else []
        used = {name: variables[name] for name in uses}
        count = math.prod(map(len, used.values()))
        length = len(text) + sum(longest[name] for name in uses)
        templates.append(SignatureTemplate(text, line, used, count, count * length))
    return templates


def _whole_texts(fields: Fields, node: Node | None, what: str) -> list[tuple[str, int]]:
    """Like `fields.texts`, but reports an unquoted signature inside [ ], which YAML splits at its commas."""
    if not (isinstance(node, List) and node.flow):
        return fields.texts(node, what)
    found, unclosed = [], 0
    for item in node.items:
        level = item.text.count("(") - item.text.count(")") if isinstance(item, Scalar) and item.plain else 0
        if level and not unclosed:
            fields.fault(item, f"YAML cuts {what} at its commas inside [ ]: quote it, or give it a line after '- '")
        elif not unclosed:
            found += fields.texts(List(items=[item]), what)
        unclosed = max(0, unclosed + level)
    return found
