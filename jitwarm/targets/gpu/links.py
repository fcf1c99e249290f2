"""The files that are linked into a kernel: paths, and `LinkableCode` objects such as `cuda.CUSource`."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from jitwarm.core import faults
from jitwarm.core.digests import digest
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Graph, Node
from jitwarm.targets.gpu import toolkit

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)


def name_of(link: Any) -> str:
    return os.path.basename(link) if isinstance(link, str | os.PathLike) else str(link.name)


def data_of(link: Any) -> bytes:
    """The contents of a path or a `LinkableCode`."""
    if not isinstance(link, str | os.PathLike):
        return link.data.encode() if isinstance(link.data, str) else bytes(link.data)
    try:
        with open(link, "rb") as file:
            return file.read()
    except OSError as error:
        faults.expected(error)
        raise Unstorable(f"its linked file {link} cannot be read: {error.strerror}") from None


def is_source(link: Any) -> bool:
    return os.fspath(link).endswith(".cu") if isinstance(link, str | os.PathLike) else link.kind == "cu"


def add_to_key(node: Node, links: Iterable[Any], config: ModuleType) -> None:
    """Put linked files into a node, in an order that equal keys make equal."""
    named = [(f"linked file {name_of(link)}", _link_digest(link, config), link) for link in links]
    for name, text, link in sorted(named, key=lambda each: each[:2]):
        node.facts[name] = node.facts.get(name, "#") + text
        node.links.append(link)


def in_key(graph: Graph) -> list[Any]:
    return [link for node in graph.nodes for link in node.links]


def numbers(links: Iterable[Any], graph: Graph) -> list[int]:
    """Where in `in_key` each file is that a compile linked. Raises `Unstorable` if the key misses anything."""
    if any(node.opaque for node in graph.nodes):
        raise Unstorable("it reads a global array that is strided or larger than 1 MB, or a foreign function")
    known, links = in_key(graph), list(links)
    if unknown := [link for link in links if link not in known]:
        raise Unstorable(f"extension code links {name_of(unknown[0])}, which its key does not cover")
    return [known.index(link) for link in links]


def _link_digest(link: Any, config: ModuleType) -> str:
    """Covers a linked file and, for C++, its compiler and the headers that are not the toolkit's own."""
    data = data_of(link)
    kind = os.path.splitext(link)[1] if isinstance(link, str | os.PathLike) else type(link).__name__
    parts = [kind, getattr(link, "nrt", False), hashlib.sha256(data).digest()]
    if is_source(link):
        folders = list(filter(None, config.CUDA_NVRTC_EXTRA_SEARCH_PATHS.split(":")))
        parts += [toolkit.version("nvrtc"), *_headers(data, os.path.dirname(name_of(link)), folders, set())]
    return digest(*parts)


def _headers(source: bytes, beside: str, folders: list[str], seen: set[str]) -> Iterable[tuple[str, bytes]]:
    for name in map(os.fsdecode, _INCLUDE.findall(source)):
        if not name:
            raise Unstorable("a linked file includes a header that a macro names")
        for path in (os.path.normpath(os.path.join(folder, name)) for folder in (beside, *folders)):
            if path not in seen and os.path.isfile(path):
                seen.add(path)
                data = data_of(path)
                yield name, hashlib.sha256(data).digest()
                yield from _headers(data, os.path.dirname(path), folders, seen)
