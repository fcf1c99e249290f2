"""What goes into a cubin besides Python code: the CUDA toolkit, its settings, and linked files."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

from jitwarm.core import faults
from jitwarm.core.digests import digest
from jitwarm.core.errors import JitwarmError, Unstorable
from jitwarm.core.graph import Graph, Node

# Any setting that is not named here counts, so that a new one is never overlooked.
_IRRELEVANT = frozenset(
    """CUDA_ARRAY_INTERFACE_SYNC CUDA_DEALLOCS_COUNT CUDA_DEALLOCS_RATIO CUDA_DEFAULT_PTX_CC CUDA_DRIVER
    CUDA_INCLUDE_PATH CUDA_LOG_API_ARGS CUDA_LOG_LEVEL CUDA_LOG_SIZE CUDA_LOW_OCCUPANCY_WARNINGS CUDA_MEMORY_MANAGER
    CUDA_NVRTC_EXTRA_SEARCH_PATHS CUDA_PER_THREAD_DEFAULT_STREAM CUDA_USE_NVIDIA_BINDING CUDA_VERBOSE_JIT_LOG
    CUDA_WARN_ON_IMPLICIT_COPY""".split()  # noqa: SIM905
)
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)


def settings(config: Any) -> dict[str, str]:
    """`config` is the settings module of the package that compiles."""
    from jitwarm.numba_api import machines

    found = {name: text for name, text in machines.settings().items() if "SVML" not in name and name != "SciPy"}
    names = sorted(name for name in vars(config) if name.startswith("CUDA_") and name not in _IRRELEVANT)
    found.update({f"setting {name}": repr(getattr(config, name)) for name in (*names, "FORCE_CUDA_CC", "OPT")})
    return found | {"NVVM": version("nvvm"), "nvJitLink": version("nvJitLink")}


@functools.cache
def version(library: str) -> str:
    """NVVM reports 2.0 in every toolkit and the others leave out their patch level, so the file itself is told."""
    from cuda import pathfinder

    try:
        path = pathfinder.load_nvidia_dynamic_lib(library).abs_path
    except pathfinder.DynamicLibNotFoundError:
        return "not installed"
    with open(path, "rb") as file:
        return f"build {digest(os.path.getsize(path), hashlib.sha256(file.read(1 << 16)).digest())[:12]}"


def link_name(link: Any) -> str:
    return os.path.basename(link) if isinstance(link, str | os.PathLike) else str(link.name)


def link_data(link: Any) -> bytes:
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


def note_links(node: Node, links: Iterable[Any], config: Any) -> None:
    """Put linked files into a node, in an order that equal keys make equal."""
    named = [(f"linked file {link_name(link)}", _link_digest(link, config), link) for link in links]
    for name, text, link in sorted(named, key=lambda each: each[:2]):
        node.facts[name] = node.facts.get(name, "#") + text
        node.links.append(link)


def links_in(graph: Graph) -> list[Any]:
    return [link for node in graph.nodes for link in node.links]


def link_numbers(links: Iterable[Any], graph: Graph) -> list[int]:
    """Where in `links_in` each file is that a compile linked. Raises `Unstorable` if the key misses anything."""
    if any(node.opaque for node in graph.nodes):
        raise Unstorable("it reads a global array that is strided or larger than 1 MB, or a foreign function")
    known, links = links_in(graph), list(links)
    if unknown := [link for link in links if link not in known]:
        raise Unstorable(f"extension code links {link_name(unknown[0])}, which its key does not cover")
    return [known.index(link) for link in links]


def _link_digest(link: Any, config: Any) -> str:
    """Covers a linked file and, for C++, its compiler and the headers that are not the toolkit's own."""
    data = link_data(link)
    kind = os.path.splitext(link)[1] if isinstance(link, str | os.PathLike) else type(link).__name__
    parts = [kind, getattr(link, "nrt", False), hashlib.sha256(data).digest()]
    if is_source(link):
        folders = list(filter(None, config.CUDA_NVRTC_EXTRA_SEARCH_PATHS.split(":")))
        parts += [version("nvrtc"), *_headers(data, os.path.dirname(link_name(link)), folders, set())]
    return digest(*parts)


def _headers(source: bytes, beside: str, folders: list[str], seen: set[str]) -> Iterable[tuple[str, bytes]]:
    for name in map(os.fsdecode, _INCLUDE.findall(source)):
        if not name:
            raise Unstorable("a linked file includes a header that a macro names")
        for path in (os.path.normpath(os.path.join(folder, name)) for folder in (beside, *folders)):
            if path not in seen and os.path.isfile(path):
                seen.add(path)
                data = link_data(path)
                yield name, hashlib.sha256(data).digest()
                yield from _headers(data, os.path.dirname(path), folders, seen)


def disassemble(cubin: bytes) -> str:
    import subprocess
    import tempfile

    from cuda import pathfinder

    if (tool := pathfinder.find_nvidia_binary_utility("nvdisasm")) is None:
        raise JitwarmError("a GPU's assembly needs nvdisasm: pip install nvidia-cuda-nvdisasm, or use --show ptx")
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "kernel.cubin"), "wb") as file:
            file.write(cubin)
        done = subprocess.run([tool, "-gi", path], capture_output=True, text=True, check=False)
    if done.returncode:
        raise JitwarmError(f"nvdisasm failed: {done.stderr.strip()}")
    return done.stdout
