"""The readable side of a key: what went into it, and what differs between two."""

from __future__ import annotations

import re
from collections.abc import Iterable

from jitwarm.core.digests import digest
from jitwarm.core.graph import Node
from jitwarm.core.reasons import Reason

Ingredients = dict[str, dict[str, str]]  # by function or class, then by fact

SETTINGS = "settings"
_LONGEST_SHOWN = 60
_HIDDEN = "#"
_TEXT = re.compile(r"""['"]|\b(?:str_|bytes_|void|record)\(""")  # in a value, where it may be a secret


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
    return found


def changes(function: str, then: Ingredients, now: Ingredients) -> list[Reason]:
    """What differs between a stored entry of `function` and the function as it is."""
    reasons = []
    for owner, facts in now.items():
        before = then.get(owner)
        if before is None:  # whatever leads to it has changed too, and is named
            continue
        if "replay" in facts and before.get("replay") != facts["replay"]:
            reasons.append(Reason(f"extension code {owner} gives other code than it did", "extension-changed"))
            continue
        if "code" in facts and before.get("code") != facts["code"]:
            if owner == function:
                reasons.append(Reason("its code changed", "code-changed"))
            elif "options" in facts:
                reasons.append(Reason(f"callee {owner} changed", "callee-changed"))
            else:
                reasons.append(Reason(f"extension code {owner} changed", "extension-changed"))
            continue
        for name in {**before, **facts} if "code" in facts or owner == SETTINGS else facts:
            old, new = before.get(name, "not set"), facts.get(name, "not set")
            if old == new or (name.startswith(("global ", "attribute ")) and name not in facts):  # it was not read
                continue
            if owner == SETTINGS:
                reasons.append(Reason(f"{name} {old}, now {new}", "settings-changed"))
                continue
            change = "changed" if _HIDDEN in (old[:1], new[:1]) else f"was {old}, is {new}"
            place = "" if owner == function else f" (in {owner})"
            reasons.append(Reason(f"{name} {change}{place}", "value-changed"))
    return reasons
