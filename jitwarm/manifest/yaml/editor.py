"""Edits to the text of a YAML document that leave every other character, comments included, where it is."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jitwarm.manifest.yaml import document, render
from jitwarm.manifest.yaml.document import List, Map, Node, Position

_COMMA = re.compile(r"\s*, *")


class NewItem(NamedTuple):
    """A new item of a list: its place in the order, its lines in a block list, and its data for a flow list."""

    order: Any
    lines: list[str]
    data: Any


class Editor:
    """A method's `keys` are all that `owner` may have, in the order in which they are written."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0, *(found.end() for found in document.LINE_BREAK.finditer(text))]
        # Each has its start, its rank among the edits that start there, its end, and the new text.
        self._edits: list[tuple[int, int, int, str]] = []

    def result(self) -> str:
        pieces, done = [], 0
        for start, _, end, new in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self.text[done:start], new]
            done = end
        return "".join([*pieces, self.text[done:]])

    def _offset(self, position: Position) -> int:
        line, column = position
        return self._starts[line] + column if line < len(self._starts) else len(self.text)

    def _line(self, index: int) -> str:
        return self.text[self._offset((index, 0)) : self._offset((index + 1, 0))]

    def replace(self, start: Position, end: Position, new: str) -> None:
        self._edits.append((self._offset(start), 0, self._offset(end), new))

    def _insert(self, line: int, indent: int, lines: Sequence[str]) -> None:
        # Where several blocks end on one line, the innermost must be continued first.
        offset = self._offset((line, 0))
        depth = 2 * indent + lines[0].startswith("-")  # a list may have the same indentation as its key
        self._edits.append((offset, -depth, offset, "".join(f"{' ' * indent}{text}\n" for text in lines)))

    def _above(self, line: int) -> int:
        """Where to insert before `line`: above any comment on it, so that the two stay together."""
        while line > 0 and self._line(line - 1).lstrip().startswith("#"):
            line -= 1
        return line

    @staticmethod
    def _below(node: Node) -> int:
        line, column = node.end
        return line + 1 if column else line

    def _dash(self, item: Node) -> Position:
        """The dash that opens an item of a block list. It may be on an earlier line than the item."""
        lines = range(item.start[0], -1, -1)
        line = next(index for index in lines if self._line(index).lstrip().startswith("-"))
        return line, self._line(line).index("-")

    def add_key(self, owner: Map, key: str, lines: list[str], data: object, keys: Sequence[str]) -> None:
        """Add `key` before the first key that `keys` puts after it. `lines` is its form in a block mapping."""
        own = [name for name, _ in owner.pairs.values() if owner.start <= name.start < owner.end]
        if owner.flow:
            self._open_flow(owner, f"{render.flow(key)}: {render.flow(data)}", empty=not owner.pairs)
            return
        indent = own[0].start[1] if own else owner.start[1]
        # Nothing goes above the first key if that shares its line with a dash, or follows the file's opening comment.
        movable = own if indent and not self._line(owner.start[0]).lstrip().startswith("-") else own[1:]
        later = [name for name in movable if name.text in keys[keys.index(key) :]]
        self._insert(self._above(later[0].start[0]) if later else self._below(owner), indent, lines)

    def set_texts(self, owner: Map, key: str, texts: dict[str, str], keys: Sequence[str]) -> None:
        """Set sorted `texts` in the mapping under `key`."""
        if not texts:
            return
        lines = {name: f"{render.scalar(name)}: {render.scalar(text)}" for name, text in texts.items()}
        node = owner.pairs[key][1] if key in owner.pairs else None
        if node is None:
            self.add_key(owner, key, [f"{key}:", *(f"  {line}" for line in lines.values())], texts, keys)
        elif not isinstance(node, Map) or node.anchored:
            old = {name: getattr(value, "text", "") for name, (_, value) in getattr(node, "pairs", {}).items()}
            space = " " if node.start == node.end else ""
            self.replace(node.start, node.end, space + render.flow(old | texts))
        else:
            for name, text in texts.items():
                if name in node.pairs:
                    self.replace(node.pairs[name][1].start, node.pairs[name][1].end, render.flow(text))
                else:
                    self.add_key(node, name, [lines[name]], text, sorted({*node.pairs, name}))

    def extend_lists(self, owner: Map, key: str, lists: dict[str, list[str]], keys: Sequence[str]) -> None:
        """Add sorted texts to the lists in the mapping under `key`."""
        if not lists:
            return
        node = owner.pairs[key][1] if key in owner.pairs else None
        if node is None:
            lines = [line for name, texts in lists.items() for line in render.block_list(render.scalar(name), texts)]
            self.add_key(owner, key, [f"{key}:", *(f"  {line}" for line in lines)], lists, keys)
        elif not isinstance(node, Map) or node.anchored:
            old = {name: _as_list(value) for name, (_, value) in getattr(node, "pairs", {}).items()}
            new = old | {name: old.get(name, []) + texts for name, texts in lists.items()}
            self.replace(node.start, node.end, " " * (node.start == node.end) + render.flow(new))
        else:
            for name, texts in lists.items():
                self.extend_texts(node, name, texts, sorted({*node.pairs, *lists}))

    def extend_texts(self, owner: Map, key: str, texts: Iterable[str], keys: Sequence[str]) -> None:
        """Add sorted `texts` to the list under `key`."""
        new = [NewItem(text, [f"- {render.scalar(text)}"], text) for text in texts]
        self.extend(owner, key, new, lambda node: getattr(node, "text", ""), keys)

    def remove_key(self, owner: Map, key: str) -> None:
        name, value = owner.pairs[key]
        if owner.flow:
            self._remove_from_flow(name.start, value.end)
        else:
            self.replace((name.start[0], 0), (self._below(value), 0), "")

    def remove_item(self, items: List, item: Node) -> None:
        if items.flow:
            self._remove_from_flow(item.start, item.end)
        else:
            self.replace((self._dash(item)[0], 0), (self._below(item), 0), "")

    def _remove_from_flow(self, start: Position, end: Position) -> None:
        """The last item leaves the comma before it, which YAML allows."""
        comma = _COMMA.match(self.text, self._offset(end))
        self._edits.append((self._offset(start), 0, comma.end() if comma else self._offset(end), ""))

    def _open_flow(self, node: List | Map, text: str, *, empty: bool) -> None:
        offset = self.text.index("[" if isinstance(node, List) else "{", self._offset(node.start)) + 1
        follows = not empty or any(edit[0] == offset for edit in self._edits)
        # Each goes in front of those before it, so that only the very first needs no comma.
        self._edits.append((offset, -len(self._edits), offset, f"{text}, " if follows else text))

    def extend(
        self, owner: Map, key: str, items: Sequence[NewItem], order_of: Callable[[Node], Any], keys: Sequence[str]
    ) -> None:
        """Add sorted `items` to the list under `key`, whatever form it has now."""
        if not items:
            return
        data = [item.data for item in items]
        lines = [f"  {line}" for item in items for line in item.lines]
        name, node = owner.pairs.get(key, (None, None))
        if name is None or node is None or not owner.start <= name.start < owner.end:
            inherited = _as_list(node)
            block = [f"{key}: {render.flow(inherited + data)}"] if inherited else [f"{key}:", *lines]
            self.add_key(owner, key, block, inherited + data, keys)
        elif not _as_list(node) and not owner.flow and not node.anchored:
            start = self._offset(node.start)
            self._edits.append((len(self.text[:start].rstrip(" ")), 0, self._offset(node.end), ""))
            self._insert(self._below(node), name.start[1] + 2, [line[2:] for line in lines])
        elif not isinstance(node, List) or self.text.startswith("*", self._offset(node.start)):
            self._rewrite(node, lines, data)
        elif node.flow and node.items:
            end = node.items[-1].end
            self.replace(end, end, "".join(f", {render.flow(item)}" for item in data))
        elif node.flow:
            self._open_flow(node, ", ".join(map(render.flow, data)), empty=True)
        else:
            self._extend_block(node, items, order_of)

    def _rewrite(self, node: Node, lines: list[str], data: list[Any]) -> None:
        """Turn a single item, or an alias, into a list."""
        if isinstance(node, Map) and not node.flow and not node.anchored:
            self.replace(node.start, node.start, "- ")
            for line in range(node.start[0] + 1, self._below(node)):
                self._edits.append((self._offset((line, 0)), 1, self._offset((line, 0)), "  "))
            self._insert(self._below(node), node.start[1], [line[2:] for line in lines])
        else:
            ending = "\n" if node.end[1] == 0 else ""
            self.replace(node.start, node.end, render.flow(_as_list(node) + data) + ending)

    def _extend_block(self, node: List, items: Sequence[NewItem], order_of: Callable[[Node], Any]) -> None:
        indent = self._dash(node.items[0])[1]
        # Comparing with the running maximum gives each new item a definite place even in an unsorted list.
        ceilings = list(itertools.accumulate(map(order_of, node.items), max))
        index = 0
        for item in items:
            while index < len(ceilings) and ceilings[index] <= item.order:
                index += 1
            at_end = index == len(ceilings)
            line = self._below(node) if at_end else self._above(self._dash(node.items[index])[0])
            self._insert(line, indent, item.lines)


def _as_list(node: Node | None) -> list[Any]:
    data = None if node is None else document.data(node)
    return [] if data is None else data if isinstance(data, list) else [data]
