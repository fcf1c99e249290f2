"""Say why a lookup missed, by comparing the function with what its earlier entries were made from."""

from __future__ import annotations

import json
import zlib

from jitwarm.core.entry import StoreEntry, history_topic
from jitwarm.core.graph import Node
from jitwarm.core.notes import Notes
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.fingerprint.extension_match import with_extensions
from jitwarm.fingerprint.ingredients import Ingredients, changes, ingredients, is_of_another_script
from jitwarm.fingerprint.keys import Reader
from jitwarm.store.chain import stores


def changes_since_last_stored(request: Request, reader: Reader) -> tuple[Reason, ...]:
    """The differences from the stored entry for this signature that differs least."""
    graph = reader.graph_of(request)
    topic = history_topic(request.label, request.signature)
    entries = [store.peek(*pair) for store in stores.readable() for pair in store.recall(topic)]
    found, present = [], ingredients(graph.nodes) if entries else {}
    for entry in filter(None, entries):
        if not (then := _ingredients_of(entry)) or is_of_another_script(then, present):
            continue
        is_code = "dependencies" in entry.blobs
        now = with_extensions(reader, graph, Notes.of_entry(entry), []) if is_code else graph
        if reasons := changes(request.label, then, ingredients(now.nodes)):
            found.append(tuple(reasons))
    if not found and None in entries:
        return (Reason("its entry in the store was damaged or evicted", "entry-lost"),)
    return min(found, key=len, default=())


def changes_since(entry: StoreEntry, request: Request, nodes: list[Node]) -> list[Reason]:
    return changes(request.label, then, ingredients(nodes)) if (then := _ingredients_of(entry)) else []


def _ingredients_of(entry: StoreEntry) -> Ingredients:
    found: Ingredients = json.loads(zlib.decompress(entry.blobs["ingredients"])) if "ingredients" in entry.blobs else {}
    return found
