"""Read the items of `workloads`."""

from __future__ import annotations

import os
import re
import shlex

from jitwarm.core import faults
from jitwarm.manifest.fields import Fields, is_function_name, items, shown
from jitwarm.manifest.model import Workload
from jitwarm.manifest.yaml.document import Map, Node, Scalar

KEYS = ("command", "folder", "variables")
_VARIABLE = re.compile(r"\w+")


def read_workload(fields: Fields, node: Node) -> Workload | None:
    if isinstance(node, Map) and (len(node.pairs) != 1 or node.flow or node.pairs.keys() <= set(KEYS)):
        return _command(fields, node)
    if (text := fields.text(node, "a workload")) is None:
        return None
    if text.endswith(".py") or re.search(r"[/\\]", text) or os.path.isfile(fields.path(text)):
        return Workload(fields.path(text), fields.file, node.line)
    if not is_function_name(text):
        advice = "write module:callable, the path of a script, or 'command: app.py ARGUMENTS'"
        fields.fault(node, f"{shown(text)} is not a workload; {advice}")
    return Workload(text if ":" in text else ":".join(text.rsplit(".", 1)), fields.file, node.line)


def _command(fields: Fields, node: Map) -> Workload | None:
    fields.known_keys(node, KEYS)
    try:
        words = _words(node.get("command"))
    except ValueError as error:
        faults.expected(error)
        fields.fault(node, f"the command of this workload {error}")
        return None
    variables = fields.matching(node.get("variables"), _VARIABLE, "the name of a variable", "TOKEN")
    folder = fields.path(fields.text(node.get("folder"), "folder") or ".")
    relative = os.path.relpath(folder, fields.folder).replace(os.sep, "/")
    return Workload(
        shlex.join(words), fields.file, node.line, words, folder, relative, tuple(name for name, _ in variables)
    )


def _words(node: Node | None) -> tuple[str, ...]:
    """A command's words, given either as one line that is split as a shell would, or as a list."""
    words = [each.text for each in items(node) if isinstance(each, Scalar) and "\0" not in each.text]
    if len(words) < len(items(node)):
        raise ValueError("must be text, or a list of words")
    try:
        words = shlex.split(words[0]) if isinstance(node, Scalar) else words
    except ValueError as error:
        raise ValueError(f"cannot be split into words: {str(error).lower()}") from None
    if words in ([], ["-m"], ["-c"]) or re.fullmatch(r"python[\d.]*|-(?![mc]$).*", words[0]):
        raise ValueError("must be what follows `python`: a script or -m and a module, and then the arguments")
    return tuple(words)
