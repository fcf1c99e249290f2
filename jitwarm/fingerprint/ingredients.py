"""The readable side of a key: what went into it, and what differs between two keys."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from jitwarm.core import origins
from jitwarm.core.digests import digest
from jitwarm.core.graph import SETTINGS, Node
from jitwarm.core.reasons import Reason

Ingredients = dict[str, dict[str, str]]  # by function or class, then by fact

# These two are in no key. They tell a function from another program's function of the same name.
_SCRIPT, _FOLDER = "its script", "its folder"
_LONGEST_SHOWN = 60
_HIDDEN = "#"
_TEXT = re.compile(r"""['"]|\b(?:str_|bytes_|void|record)\(""")  # text in a value, which may be a secret


def ingredients(nodes: Iterable[Node]) -> Ingredients:
    found: Ingredients = {}
    for node in nodes:
        facts = found.setdefault(node.label, {})
        for name, text in node.facts.items():
            if name in facts and facts[name] != text:  # closures share one name
                text = _HIDDEN + digest(facts[name], text)
            is_setting = name.startswith("option") or (node.label == SETTINGS and not node.needs_proof)
            is_data = not is_setting and _TEXT.search(text)
            is_hidden = is_data or len(text) > _LONGEST_SHOWN or name in ("code", "replay")
            facts[name] = _HIDDEN + digest(text) if is_hidden else text
        facts |= _place(node)
    return found


def _place(node: Node) -> dict[str, str]:
    """Facts about where a function's file is. Empty for an installed library, which is known by its name alone."""
    names = getattr(node.function, "__globals__", {})
    file = origins.file_of(names)
    if origins.is_installed(names) or not (file or names is origins.namespace_of("__main__")):
        return {}
    folder, name = os.path.split(file)
    script = {_SCRIPT: digest(name.removesuffix("c"))} if node.label.startswith("__main__:") else {}
    return script | {_FOLDER: digest(folder)}


def is_of_another_script(then: Ingredients, now: Ingredients) -> bool:
    """Every script is `__main__`, so the functions of two scripts can have the same name."""
    return any(_differs(_SCRIPT, then[owner], now[owner]) for owner in then.keys() & now.keys())


def _differs(name: str, before: dict[str, str], facts: dict[str, str]) -> bool:
    return name in before and name in facts and before[name] != facts[name]


def changes(function: str, then: Ingredients, now: Ingredients) -> list[Reason]:
    """What differs between a stored entry of `function` and the function as it is."""
    reasons = []
    for owner, facts in now.items():
        before = then.get(owner)
        if before is None:  # a new node: whatever leads to it has changed too, and gets the reason
            continue
        if "replay" in facts and before.get("replay") != facts["replay"]:
            reasons.append(Reason(f"extension code {owner} gives other code than it did", "extension-changed"))
            continue
        if "code" in facts and before.get("code") != facts["code"]:
            if owner == function and _differs(_FOLDER, before, facts):  # a copy of this project, or another project
                text = "the store has other code for a function of this name, from another folder"
                reasons.append(Reason(text, "code-changed"))
            elif owner == function:
                reasons.append(Reason("its code changed", "code-changed"))
            elif "options" in facts:
                reasons.append(Reason(f"callee {owner} changed", "callee-changed"))
            else:
                reasons.append(Reason(f"extension code {owner} changed", "extension-changed"))
            continue
        for name in {**before, **facts} if "code" in facts or owner == SETTINGS else facts:
            old, new = before.get(name, "not set"), facts.get(name, "not set")
            was_not_read = name.startswith(("global ", "attribute ")) and name not in facts
            if old == new or was_not_read or name in (_SCRIPT, _FOLDER):
                continue
            if owner == SETTINGS:
                reasons.append(Reason(f"{name} {old}, now {new}", "settings-changed"))
                continue
            change = "changed" if _HIDDEN in (old[:1], new[:1]) else f"was {old}, is {new}"
            place = "" if owner == function else f" (in {owner})"
            reasons.append(Reason(f"{name} {change}{place}", "value-changed"))
    return reasons
