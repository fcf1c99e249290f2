"""Entries and values as lines of YAML."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from jitwarm.manifest.model import Entry, Workload
from jitwarm.manifest.yaml.document import plain_text, plain_value

_PLAIN = re.compile(r"(?!.*(?:: | #|[: ]$))(?:[A-Za-z_(/]|\.\.?/|\.\.?$)[ -~]*")
_PLAIN_IN_FLOW = re.compile(r"(?:[A-Za-z_]|\.\.?/|\.\.?$)[\w./-]*", re.ASCII)


def scalar(text: str, *, flow: bool = False) -> str:
    """`text`, quoted unless every YAML reader takes it for the same string without quotes."""
    if text.isprintable() and (_PLAIN_IN_FLOW if flow else _PLAIN).fullmatch(text) and plain_value(text) == text:
        return text
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable():
        return character
    return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"


def flow(data: Any) -> str:
    """Any manifest data on one line."""
    if isinstance(data, str):
        return scalar(data, flow=True)
    if isinstance(data, list | tuple):
        return f"[{', '.join(map(flow, data))}]"
    if isinstance(data, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(value)}" for key, value in data.items()) + "}"
    return plain_text(data)


def relative(path: str, folder: str) -> str:
    """`path` relative to `folder`. Links are resolved, except that a script which is a link keeps its own name."""
    parent, name = os.path.split(os.path.abspath(path))
    real = os.path.realpath(path) if os.path.isdir(path) else os.path.join(os.path.realpath(parent), name)
    return os.path.relpath(real, folder).replace(os.sep, "/")


def block_list(key: str, texts: Iterable[str]) -> list[str]:
    return [f"{key}:", *(f"  - {scalar(text)}" for text in texts)]


def entry_fields(entry: Entry, folder: str) -> dict[str, object]:
    """The keys of an entry in the order in which they are written."""
    fields = {
        "factory" if entry.factory else "function": entry.function,
        "args": entry.args or None,
        "script": entry.script and relative(entry.script, folder),
        "capture": entry.capture and relative(entry.capture, folder),
        "closure": dict(sorted(entry.closure.items())) if entry.closure else None,
        "defaults": entry.defaults or None,
        "options": None if entry.options is None else dict(sorted(entry.options.items())),
        "made_at_run_time": entry.made_at_run_time or None,
        "fails": entry.fails or None,
        "after": entry.after or None,
        "signatures": [signature.text for signature in entry.signatures] or None,
    }
    return {key: value for key, value in fields.items() if value is not None}


def workload_fields(workload: Workload, folder: str) -> dict[str, object]:
    """The keys of a workload that is a command."""
    fields = {"command": workload.name, "folder": relative(workload.folder, folder), "variables": workload.variables}
    return {key: value for key, value in fields.items() if value and (key, value) != ("folder", ".")}


def item_lines(fields: dict[str, Any]) -> list[str]:
    """An item of a block list, not indented."""
    lines = []
    for key, value in fields.items():
        if key in ("after", "signatures"):
            lines += block_list(key, value)
        else:
            lines.append(f"{key}: {scalar(value) if isinstance(value, str) else flow(value)}")
    return [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]
