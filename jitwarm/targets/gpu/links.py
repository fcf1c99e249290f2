"""The files that are linked into a kernel: paths, and `LinkableCode` objects such as `cuda.CUSource`."""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, Literal

from jitwarm.core import faults
from jitwarm.core.digests import digest
from jitwarm.core.errors import Unloadable, Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.graph import Graph, Node
from jitwarm.core.patches import swapped
from jitwarm.targets.gpu import toolkit

Link = Any
"""A path, or a `LinkableCode` of either CUDA package."""
Callback = Callable[[Any], object]
CallbackKind = Literal["setup_callback", "teardown_callback"]
CALLBACK_KINDS: tuple[CallbackKind, ...] = ("setup_callback", "teardown_callback")

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)
# With ##, a macro can paste together a name such as __CUDA_ARCH__.
_TESTS_ARCHITECTURE = re.compile(rb"__CUDA_\w*ARCH|__nvvm_reflect|##")
# Any other kind, such as a fatbin, can hold different code for each architecture.
_ONE_ARCHITECTURE = (".ptx", ".cubin", "PTXSource", "Cubin")


class _NoFileMode:
    """Looks into the linker's cache without filling it: equal to "rb" as a key, and refused by `open` on a miss."""

    def __eq__(self, other: object) -> bool:
        return other == "rb"

    def __hash__(self) -> int:
        return hash("rb")


class Linker:
    """Reads files as one CUDA package's linker does: it reads a path once in a process, and keeps those bytes."""

    def __init__(self, driver: ModuleType, config: ModuleType) -> None:
        self.config, self._driver, self.read_and_keep = config, driver, driver.cached_file_read

    def read(self, path: str, how: str = "rb") -> bytes:
        """The bytes that a compile would get now. They are not cached, as the file may change before a compile."""
        try:
            return bytes(self.read_and_keep(path, how=_NoFileMode()))
        except TypeError as error:  # from `open`, so the cache does not have it
            faults.expected(error)
        return _read_from_disk(path)

    def keeping_nothing(self) -> AbstractContextManager[None]:
        """Have the linker call `read`, for a compile ahead of its launch. The files may change before that launch."""
        return swapped(self._driver, "cached_file_read", self.read)

    def add_to_key(self, node: Node, links: Iterable[Link]) -> None:
        """The order is in the key, since it is the order of the files' callbacks."""
        for link in links:
            file = LinkedFile(link, self)
            node.facts[f"linked file {len(node.links) + 1}, {file.name}"] = f"#{file.digest}"
            node.links.append(file)


class LinkedFile:
    """One file in a key. The digest of C++ also covers NVRTC, and the headers that are not the toolkit's own."""

    def __init__(self, link: Link, linker: Linker) -> None:
        self.link, self.linker, self.name = link, linker, name_of(link)
        self.is_path = isinstance(link, str | os.PathLike)
        kind = os.path.splitext(link)[1] if self.is_path else type(link).__name__
        is_source = kind == ".cu" or getattr(link, "kind", None) == "cu"
        data = self._data(is_source)
        self.sees_architecture = not is_source and kind not in _ONE_ARCHITECTURE
        parts = [kind, hashlib.sha256(data).digest()]
        parts += [bool(getattr(link, name, None)) for name in ("nrt", *CALLBACK_KINDS)]
        if is_source:
            parts += [toolkit.version("nvrtc"), *self._headers(data, os.path.dirname(self.name), set())]
        self.digest = digest(*parts)

    def _data(self, is_source: bool) -> bytes:
        if self.is_path:
            return self.linker.read(self.link)
        # cuda.core takes text that is not C++ for the name of a file, and reads that at every link.
        if not is_source and isinstance(self.link.data, str) and os.path.isfile(self.link.data):
            return _read_from_disk(self.link.data)
        return self.link.data.encode() if isinstance(self.link.data, str) else bytes(self.link.data)

    def _headers(self, source: bytes, beside: str, seen: set[str]) -> Iterator[tuple[str, bytes]]:
        """NVRTC reads these from disk at every compile."""
        self.sees_architecture |= bool(_TESTS_ARCHITECTURE.search(source))
        folders = [beside, *filter(None, self.linker.config.CUDA_NVRTC_EXTRA_SEARCH_PATHS.split(":"))]
        for name in map(os.fsdecode, _INCLUDE.findall(source)):
            if not name:
                raise Unstorable("a linked file includes a header that a macro names")
            paths = list(filter(os.path.isfile, (os.path.normpath(os.path.join(each, name)) for each in folders)))
            self.sees_architecture |= not paths  # a toolkit header, and many of those test the architecture
            for path in paths:
                if path not in seen:
                    seen.add(path)
                    data = _read_from_disk(path)
                    yield name, hashlib.sha256(data).digest()
                    yield from self._headers(data, os.path.dirname(path), seen)


def name_of(link: Link) -> str:
    return os.path.basename(link) if isinstance(link, str | os.PathLike) else str(link.name)


def _read_from_disk(path: str) -> bytes:
    try:
        with io.open(path, "rb") as file:
            return file.read()
    except OSError as error:
        faults.expected(error)
        raise Unstorable(f"its linked file {path} cannot be read: {error.strerror}") from None


def in_key(graph: Graph) -> list[LinkedFile]:
    """An entry names its files by their positions in this list. Equal keys give equal lists."""
    return [file for node in graph.nodes for file in node.links]


def positions(links: Iterable[Link], graph: Graph) -> list[int]:
    """Where the files that a compile linked are in `in_key`. Raises `Unstorable` if the key misses an input."""
    if any(node.opaque for node in graph.nodes):
        raise Unstorable("it reads a global array that is strided or larger than 1 MB, or a foreign function")
    for file in in_key(graph):
        if LinkedFile(file.link, file.linker).digest != file.digest:
            raise Unstorable(f"its linked file {file.name} changed while it was being compiled")
    known, links = [file.link for file in in_key(graph)], list(links)
    if unknown := [link for link in links if link not in known]:
        raise Unstorable(f"extension code links {name_of(unknown[0])}, which its key does not cover")
    return [known.index(link) for link in links]


def keep_as_read(graph: Graph) -> None:
    """After a load, have the linker keep the files' bytes, as it would have after the compile."""
    for file in in_key(graph):
        if file.is_path:
            with tolerate(OSError):
                file.linker.read_and_keep(file.link, how="rb")


def dump_callbacks(callbacks: Iterable[Callback], kind: CallbackKind, graph: Graph) -> list[list[int]]:
    """For each call that a kernel makes, in order and with repeats: the positions of the files with that callback."""
    owned = [getattr(file.link, kind, None) for file in in_key(graph)]
    found = [[number for number, each in enumerate(owned) if each == callback] for callback in callbacks]
    if not all(found):
        raise Unstorable(f"it has a {kind} that belongs to none of its linked files")
    return found


def load_callbacks(dumped: list[list[int]], kind: CallbackKind, graph: Graph) -> list[Callback]:
    owned = [getattr(file.link, kind, None) for file in in_key(graph)]
    if any(owned[number] != owned[numbers[0]] for numbers in dumped for number in numbers):
        raise Unloadable(f"two linked files had the same {kind} when it was stored, and now differ")
    return [owned[numbers[0]] for numbers in dumped]  # type: ignore[misc]
