"""Remove from the text of a manifest what no longer resolves. Included files are left as they are."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from jitwarm.core.errors import Fault, ManifestError
from jitwarm.manifest import loader
from jitwarm.manifest.fields import items
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.yaml import document
from jitwarm.manifest.yaml.document import List, Map, Node, Scalar
from jitwarm.manifest.yaml.editor import Editor


class Unresolved(NamedTuple):
    signatures: Mapping[Entry, Collection[str]]  # an entry that lists no signatures maps to [""]
    imports: Collection[str]
    at_import: Mapping[str, Collection[str]]
    scripts: Collection[str] = ()


def entries_by_node(root: Map, manifest: Manifest) -> dict[Node, Entry]:
    """The entries written in `root` itself, by YAML node. In `manifest`, they follow the entries of included files."""
    nodes = items(root.get("functions"))
    return dict(zip(nodes, manifest.entries[len(manifest.entries) - len(nodes) :], strict=True))


def without(text: str, path: str, unresolved: Unresolved) -> str:
    """`text` without what is unresolved. An entry goes with its last signature, and anchored lists stay whole."""
    root, editor = document.from_text(text, lambda line, message: None), Editor(text)
    assert isinstance(root, Map)
    gone = set()
    for node, entry in entries_by_node(root, loader.load_text(text, path)).items():
        texts = unresolved.signatures.get(entry, ())
        if texts and all(signature.text in texts for signature in entry.signatures):
            gone.add(node)
        elif texts and isinstance(node, Map) and not node.anchored:
            _remove(editor, node, "signatures", _is_one_of(texts))
    _remove(editor, root, "functions", gone.__contains__)
    _remove(editor, root, "imports", _is_one_of(unresolved.imports))
    if isinstance(at_import := root.get("at_import"), Map) and not at_import.anchored:
        _remove_compiles(editor, root, at_import, unresolved)
    if isinstance(scripts := root.get("scripts"), Map) and not scripts.anchored:
        names = [name for name in scripts.pairs if name in unresolved.scripts]
        for owner, key in [(root, "scripts")] if len(names) == len(scripts.pairs) else [(scripts, n) for n in names]:
            editor.remove_key(owner, key)
    pruned = editor.result() if editor.result().strip() else "version: 1\n"
    try:
        loader.load_text(pruned, path)
    except ManifestError as error:  # such as an alias whose anchor was in a dropped entry
        message = f"cannot prune this manifest ({error.faults[0].message}); remove the entries by hand"
        raise ManifestError([Fault(path, 0, message)]) from None
    return pruned


def _remove_compiles(editor: Editor, root: Map, at_import: Map, unresolved: Unresolved) -> None:
    tests = {module: _is_one_of(unresolved.at_import.get(module, ())) for module in at_import.pairs}
    if all(all(map(test, items(at_import.get(module)))) for module, test in tests.items()):
        editor.remove_key(root, "at_import")
        return
    for module, test in tests.items():
        _remove(editor, at_import, module, test)


def _is_one_of(texts: Collection[str]) -> Callable[[Node], bool]:
    return lambda node: isinstance(node, Scalar) and node.text.strip() in texts


def _remove(editor: Editor, owner: Map, key: str, is_gone: Callable[[Node], bool]) -> None:
    """Remove items from the list under `key`. If no item is left, remove the key too."""
    node = owner.get(key)
    if node is None or node.anchored or not owner.start <= node.start <= owner.end:
        return
    gone = list(filter(is_gone, items(node)))
    if gone and len(gone) == len(items(node)):
        editor.remove_key(owner, key)
    elif isinstance(node, List):
        for item in gone:
            editor.remove_item(node, item)


def dropped(before: Manifest, after: Manifest) -> Iterator[str]:
    """What `before` has and `after` lacks, in words for the user."""
    kept = {(entry.identity, signature.text) for entry in after.entries for signature in entry.signatures}
    functions = {entry.identity for entry in after.entries}
    for entry in before.entries:
        if entry.identity not in functions:
            yield entry.function
        else:
            texts = [each.text for each in entry.signatures if (entry.identity, each.text) not in kept]
            yield from (f"{entry.function} {text}" for text in texts)
    yield from (f"the script {name}" for name in before.scripts if name not in after.scripts)
    for module in (each.name for each in before.imports):
        if all(module != each.name for each in after.imports):
            yield f"the import of {module}"
        else:
            texts = [text for text in before.at_import.get(module, ()) if text not in after.at_import.get(module, ())]
            yield from (f"{text}, from the import of {module}" for text in texts)
