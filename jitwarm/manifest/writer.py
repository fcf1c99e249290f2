"""Merge what was recorded into the text of a manifest."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence

from jitwarm.core.errors import Fault, ManifestError
from jitwarm.manifest import loader, packages, pruning
from jitwarm.manifest.entries import KEYS as ENTRY_KEYS
from jitwarm.manifest.model import VERSION, Entry, Manifest, Signature, Workload
from jitwarm.manifest.yaml import document, render
from jitwarm.manifest.yaml.document import List, Map, Node, Unreadable
from jitwarm.manifest.yaml.editor import Editor, NewItem
from jitwarm.signature.meaning import meanings

_START = f"version: {VERSION}\n"


def snippet(entry: Entry) -> str:
    """The lines to add under `functions`, indented by two spaces, with no final line break."""
    folder = loader.folder_of(entry.file)
    return "\n".join(f"  {line}" for line in render.item_lines(render.entry_fields(entry, folder)))


def merge(
    path: str | os.PathLike[str],
    entries: Sequence[Entry],
    imports: Sequence[str],
    libraries: dict[str, str],
    paths: Sequence[str],
    *,
    replace: bool = False,
    at_import: Mapping[str, Iterable[str]] | None = None,
    scripts: Mapping[str, str] | None = None,
    workload: Workload | None = None,
    vary: Iterable[str] = (),
    drop: pruning.Unresolved | None = None,
) -> str:
    """The text of the manifest at `path`, with what `drop` names removed and what is new added.

    With `replace`, the existing manifest is ignored and the text holds only what is given here.
    Write the text as UTF-8 with `newline=""`. Raises `ManifestError` if the existing manifest has faults.
    """
    path = os.fspath(path)
    original = _START if replace or not os.path.exists(path) else _read(path)
    newline = "\r\n" if "\r\n" in original else "\n"
    text = original.replace("\r\n", "\n")
    text += "\n" if text and not text.endswith("\n") else ""
    if all(not line.strip() or line.lstrip().startswith(("#", "---")) for line in text.splitlines()):
        original = (text := text + _START).replace("\n", newline)
    merger = _Merger(path, pruning.without(text, path, drop) if drop else text)
    missing = _missing(entries, merger.manifest.entries)
    compiles = merger.unlisted_compiles(at_import or {})
    merger.add_paths(paths)
    merger.add_imports(imports)
    merger.add_scripts(scripts or {})
    merger.editor.extend_texts(merger.root, "vary", sorted(set(vary) - set(merger.manifest.vary)), loader.KEYS)
    if workload is not None:
        merger.add_workload(workload)
    # A manifest is not out of date just because a library was upgraded, or an import has no `at_import` yet.
    if not missing and merger.editor.result() == text and compiles.keys().isdisjoint(merger.manifest.at_import):
        return original
    merger.editor.extend_lists(merger.root, "at_import", compiles, loader.KEYS)
    merger.set_libraries(libraries)
    merger.add_entries(missing)
    merged = merger.editor.result()
    _verify(merged, path, merger.manifest, entries)
    return merged.replace("\n", newline)


def _read(path: str) -> str:
    try:
        return document.read_text(path)
    except Unreadable as error:
        raise ManifestError([Fault(path, error.line, error.message)]) from None


def _verify(text: str, path: str, before: Manifest, added: Sequence[Entry]) -> None:
    """Load the edited text, and raise if an entry was lost. The editor does not know every form of YAML."""
    try:
        after = loader.load_text(text, path)
        cause = "something would be lost" if _missing([*before.entries, *added], after.entries) else None
    except ManifestError as error:
        cause = error.faults[0].message
    if cause:
        raise ManifestError([Fault(path, 0, f"cannot add to this manifest ({cause}); record to a new file instead")])


def _identity(entry: Entry) -> tuple[str, ...]:
    script, capture = (path and os.path.realpath(path) for path in (entry.script, entry.capture))
    return dataclasses.replace(entry, script=script, capture=capture).identity


def _order(entry: Entry) -> tuple[str, ...]:
    return entry.function, *_identity(entry)[1:]


def _missing(wanted: Iterable[Entry], present: Iterable[Entry]) -> list[Entry]:
    """The signatures and `after` names that only `wanted` has, as one entry for each callable, sorted."""
    covered: dict[tuple[str, ...], set[str]] = {}
    ordered: dict[tuple[str, ...], set[str]] = {}
    for entry in present:
        key = _identity(entry)
        covered.setdefault(key, set()).update(m for each in entry.signatures for m in _meanings(entry, each.text))
        ordered.setdefault(key, set()).update(name.replace(":", ".") for name in entry.after)
    groups: dict[tuple[str, ...], list[Entry]] = {}
    for entry in wanted:
        groups.setdefault(_identity(entry), []).append(entry)
    missing = []
    for key, group in groups.items():
        texts = sorted({signature.text for entry in group for signature in entry.signatures})
        by_meaning = {_meanings(group[0], text)[0]: text for text in reversed(texts)}
        new = {meaning: text for meaning, text in by_meaning.items() if meaning not in covered.get(key, ())}
        after = {name for entry in group for name in entry.after if name.replace(":", ".") not in ordered.get(key, ())}
        if new or after or key not in covered:
            signatures = tuple(map(Signature, sorted(new.values())))
            missing.append(dataclasses.replace(group[0], signatures=signatures, after=tuple(sorted(after))))
    return sorted(missing, key=_order)


def _meanings(entry: Entry, text: str) -> tuple[str, ...]:
    return (text,) if entry.made_at_run_time else meanings(text)


class _Merger:
    def __init__(self, path: str, text: str) -> None:
        self.manifest = loader.load_text(text, path)
        self.folder = loader.folder_of(path)
        self.editor = Editor(text)
        root = document.from_text(text, lambda line, message: None)
        assert isinstance(root, Map)
        self.root = root
        self.entries = pruning.entries_by_node(root, self.manifest)

    def add_entries(self, entries: Sequence[Entry]) -> None:
        growable = {_identity(entry): node for node, entry in self.entries.items() if self._can_grow(node)}
        new = []
        for entry in entries:
            listed = growable.get(_identity(entry))
            if isinstance(listed, Map):
                self.editor.extend_texts(listed, "after", entry.after, ENTRY_KEYS)
                self.editor.extend_texts(
                    listed, "signatures", [signature.text for signature in entry.signatures], ENTRY_KEYS
                )
            else:
                fields = render.entry_fields(entry, self.folder)
                new.append(NewItem(_order(entry), render.item_lines(fields), fields))
        self.editor.extend(self.root, "functions", new, lambda node: _order(self.entries[node]), loader.KEYS)

    def _can_grow(self, node: Node) -> bool:
        """False if an added signature would reach other entries through an anchor, or be rewritten by `for`."""
        functions = self.root.get("functions")
        if not isinstance(node, Map) or node.anchored or not isinstance(functions, List) or functions.anchored:
            return False
        lists = [node.pairs[key][1] for key in ("after", "signatures") if key in node.pairs]
        if any(part.anchored or not node.start <= part.start <= node.end for part in lists):
            return False
        return node.get("for") is None

    def add_imports(self, imports: Sequence[str]) -> None:
        new = set(imports) - {named.name for named in self.manifest.imports}
        self.editor.extend_texts(self.root, "imports", sorted(new), loader.KEYS)

    def add_scripts(self, scripts: Mapping[str, str]) -> None:
        files = {name: render.relative(scripts[name], self.folder) for name in sorted(scripts)}
        listed = {name: render.relative(file, self.folder) for name, file in self.manifest.scripts.items()}
        new = {name: file for name, file in files.items() if listed.get(name) != file}
        self.editor.set_texts(self.root, "scripts", new, loader.KEYS)

    def add_workload(self, workload: Workload) -> None:
        fields = render.workload_fields(workload, self.folder)
        if all(fields != render.workload_fields(each, self.folder) for each in self.manifest.workloads if each.command):
            new = NewItem(0, render.item_lines(fields), fields)
            self.editor.extend(self.root, "workloads", [new], lambda node: 0, loader.KEYS)

    def unlisted_compiles(self, at_import: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        listed = self.manifest.at_import
        new = {module: sorted(set(at_import[module]) - set(listed.get(module, ()))) for module in sorted(at_import)}
        return {module: texts for module, texts in new.items() if texts}

    def add_paths(self, paths: Sequence[str]) -> None:
        present = {render.relative(path, self.folder) for path in self.manifest.paths}
        new = sorted({render.relative(path, self.folder) for path in paths} - present)
        if new and self.root.get("paths") is None:  # `paths` replaces the default folder, so list that folder too
            new = list(dict.fromkeys([render.relative(packages.import_root(self.folder), self.folder), *new]))
            new += ["."] if "." in present and "." not in new else []
        self.editor.extend_texts(self.root, "paths", new, loader.KEYS)

    def set_libraries(self, libraries: dict[str, str]) -> None:
        new = {
            name: libraries[name] for name in sorted(libraries) if self.manifest.libraries.get(name) != libraries[name]
        }
        self.editor.set_texts(self.root, "libraries", new, loader.KEYS)
