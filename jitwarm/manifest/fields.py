"""Read typed values from the YAML nodes of one manifest. Faults are collected, so that all can be reported."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from jitwarm.core import faults, urls
from jitwarm.core.errors import Fault, ManifestError
from jitwarm.core.reasons import printable
from jitwarm.manifest import limits, values
from jitwarm.manifest.yaml import document
from jitwarm.manifest.yaml.document import List, Map, Node, Scalar
from jitwarm.signature.words import closest, identifier

_MODULE = r"\w[\w-]*(?:\.\w[\w-]*)*"
_PART = r"(?:\w+|<\w+>)"
MODULE = re.compile(_MODULE)
FUNCTION = re.compile(rf"{_MODULE}[:.]{_PART}(?:\.{_PART})*(?:#[1-9][0-9]*)?")


def is_function_name(text: str) -> bool:
    return len(text) <= 1000 and FUNCTION.fullmatch(text) is not None


def shown(text: str) -> str:
    """Users' text for a message: cut short, and without the password or query of a URL."""
    text = urls.shown(text) if urls.is_url(text) else text
    return text if len(text) <= 80 else f"{text[:77]}..."


class FaultList:
    def __init__(self) -> None:
        self._found: dict[Fault, None] = {}

    def add(self, file: str, line: int, message: str) -> None:
        self._found[Fault(file, line, printable(message).replace("\n", "\\n"))] = None
        if len(self._found) >= limits.FAULTS:
            raise ManifestError([*self._sorted(), Fault(file, 0, f"stopped after {limits.FAULTS} faults")])

    def _sorted(self) -> list[Fault]:
        order = {file: index for index, file in enumerate(dict.fromkeys(fault.file for fault in self._found))}
        return sorted(self._found, key=lambda fault: (order[fault.file], fault.line))

    def raise_any(self) -> None:
        if self._found:
            raise ManifestError(self._sorted())


class Fields:
    """`file` is the name for messages, and `folder` is what relative paths start from."""

    def __init__(self, file: str, folder: str, faults: FaultList) -> None:
        self.file = file
        self.folder = folder
        self.faults = faults

    def report(self, line: int, message: str) -> None:
        self.faults.add(self.file, line, message)

    def fault(self, node: Node, message: str) -> None:
        self.report(node.line, message)

    def mapping(self, node: Node | None, what: str, example: str) -> Map | None:
        if node is None or isinstance(node, Map):
            return node
        self.fault(node, f"{what} must be a mapping, such as {example}")
        return None

    def known_keys(self, node: Map, known: Iterable[str], misplaced: dict[str, str] | None = None) -> None:
        for name, (key, _) in node.pairs.items():
            if name in known or name.startswith("x-"):
                continue
            if misplaced and name in misplaced:
                advice = misplaced[name]
            elif guess := closest(name, known):
                advice = f"did you mean {guess}?"
            else:
                advice = f"the keys here are {', '.join(known)}"
            self.fault(key, f"unknown key {shown(name)}: {advice}")

    def text(self, node: Node | None, what: str) -> str | None:
        if node is None:
            return None
        if isinstance(node, Scalar) and not node.is_null and node.text.strip():
            if "\0" not in node.text:
                return node.text.strip()
            self.fault(node, f"{what} holds a zero byte")
        elif isinstance(node, Map) and len(node.pairs) == 1 and not node.flow:
            self.fault(node, f"YAML reads ': ' in {what} as a mapping: remove the space after the colon, or quote it")
        else:
            found = "empty" if isinstance(node, Scalar) else "a list" if isinstance(node, List) else "a mapping"
            self.fault(node, f"{what} must be text, but it is {found}")
        return None

    def flag(self, node: Node | None, what: str) -> bool:
        value = False if node is None else document.data(node)
        if node is not None and not isinstance(value, bool):
            self.fault(node, f"{what} must be true or false")
        return value is True

    def texts(self, node: Node | None, what: str) -> list[tuple[str, int]]:
        """The items of a list of texts, each with its line number."""
        return [(text, item.line) for item in items(node) if (text := self.text(item, what))]

    def matching(self, node: Node | None, pattern: re.Pattern[str], what: str, example: str) -> list[tuple[str, int]]:
        found = []
        for text, line in self.texts(node, what):
            if len(text) <= 1000 and pattern.fullmatch(name := identifier(text)):
                found.append((name, line))
            else:
                self.report(line, f"{shown(text)} is not {what}; write it like {example}")
        return found

    def path(self, text: str) -> str:
        # A manifest that was written on Windows must work elsewhere.
        return os.path.normpath(os.path.join(self.folder, os.path.expanduser(text.replace("\\", "/"))))

    def value(self, node: Node) -> object:
        data = document.data(node)
        try:
            list(values.names(data))
        except ValueError as error:
            faults.expected(error)
            self.fault(node, str(error))
        return data


def items(node: Node | None) -> list[Node]:
    """The items of a list. A single value counts as a list of one."""
    return [] if node is None else node.items if isinstance(node, List) else [node]
