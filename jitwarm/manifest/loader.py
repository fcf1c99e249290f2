"""Read and check manifests. Nothing that a manifest names is imported here, and neither is Numba."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from jitwarm.core import faults, urls
from jitwarm.manifest import entries, limits, packages
from jitwarm.manifest.fields import MODULE, FaultList, Fields, is_function_name, items, shown
from jitwarm.manifest.model import VERSION, Entry, Manifest, Named
from jitwarm.manifest.workload_items import read_workload
from jitwarm.manifest.yaml import document
from jitwarm.manifest.yaml.document import Map, Node, Unreadable
from jitwarm.signature.words import closest, identifier

Single: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Manifest"
Source: TypeAlias = "Single | Iterable[Single]"

KEYS = (
    "version",
    "paths",
    "include",
    "imports",
    "at_import",
    "scripts",
    "store",
    "sources",
    "assume_stable",
    "vary",
    "cpu",
    "cuda",
    "libraries",
    "functions",
    "workloads",
)
_MISPLACED = dict.fromkeys(entries.KEYS, "it belongs in an item of functions; check the indentation")
_MISPLACED["function"] = "did you mean functions?"
_Named = TypeVar("_Named", bound=Named)
_CPU = re.compile(r"[\w.+-]+")
_PATTERN = re.compile(r"[^\s,]+")
_ARCH = re.compile(r"sm_[0-9]{2,3}[af]?")


def load(source: Source) -> Manifest:
    """Read a path, a mapping, a `Manifest` or a list of these. Raises `ManifestError` with every fault found."""
    if isinstance(source, Manifest):
        return source
    loader = _Loader()
    several = isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping)
    for single in source if several else [source]:  # type: ignore[union-attr]
        loader.add(single)
    return loader.finish()


def load_text(text: str, path: str) -> Manifest:
    """Read `text` as if it were in the file `path`."""
    loader = _Loader()
    loader.add_file(path, (), text)
    return loader.finish()


def folder_of(path: str) -> str:
    """The folder that relative paths in the manifest at `path` start from."""
    return os.path.realpath(os.path.dirname(path))


class _Loader:
    def __init__(self) -> None:
        self.faults = FaultList()
        self.parts: list[Manifest] = []
        self.entries: list[Entry | entries.UnexpandedEntry] = []
        self.read: set[str] = set()
        self.signatures = 0
        self.characters = 0

    def add(self, source: object) -> None:
        if isinstance(source, Manifest):
            self.parts.append(source)
            self.entries += source.entries
        elif isinstance(source, Mapping):
            fields = Fields("<mapping>", os.getcwd(), self.faults)
            try:
                self._document(fields, document.from_object(source, fields.report), Manifest(), ())
            except Unreadable as error:
                fields.report(error.line, error.message)
        elif isinstance(source, str | bytes | os.PathLike):
            self.add_file(os.fsdecode(source), ())
        else:
            raise TypeError(
                f"a manifest is a path, a mapping or a list of them, not a value of type {type(source).__name__}"
            )

    def add_file(
        self, path: str, includers: tuple[str, ...], text: str | None = None, vary: tuple[str, ...] = ()
    ) -> None:
        if "\0" in path or "\n" in path:
            self.faults.add("<manifest>", 0, "expected the path of a manifest, not its text")
            return
        if os.path.realpath(path) in self.read:
            return
        self.read.add(os.path.realpath(path))
        fields = Fields(path, folder_of(path), self.faults)
        try:
            root = document.from_text(document.read_text(path) if text is None else text, fields.report)
        except Unreadable as error:
            fields.report(error.line, error.message + ("" if os.path.exists(path) or text else _similar_file(path)))
            return
        if root is None:
            fields.report(1, "the manifest is empty; it starts with 'version: 1'")
            return
        defaults = Manifest(
            files=(os.path.join(fields.folder, os.path.basename(path)),),
            opened=(os.path.abspath(path),),
            paths=(fields.folder,),
            vary=vary,
        )
        self._document(fields, root, defaults, (*includers, path))

    def _document(self, fields: Fields, root: Node, defaults: Manifest, includers: tuple[str, ...]) -> None:
        if not isinstance(root, Map):
            fields.fault(root, "a manifest is a mapping, with keys such as version and functions")
            return
        if not _readable_version(fields, root.get("version")):
            return
        fields.known_keys(root, KEYS, _MISPLACED)
        self.parts.append(part := _settings(fields, root, defaults))
        for name, line in fields.texts(root.get("include"), "a path in include"):
            self._include(fields, name, line, includers, part.vary)
        for node in items(root.get("functions")):
            if unexpanded := entries.read_entry(fields, node, part.vary):
                self._count(unexpanded)
                self.entries.append(unexpanded)

    def _include(self, fields: Fields, name: str, line: int, includers: tuple[str, ...], vary: tuple[str, ...]) -> None:
        target = fields.path(name)
        real = os.path.realpath(target)
        path = os.path.normpath(os.path.join(os.path.dirname(fields.file), name))
        if os.path.realpath(path) != real:
            path = target
        if real in map(os.path.realpath, includers):
            fields.report(line, f"include cycle: {' -> '.join([*includers, path])}")
        elif len(includers) > limits.INCLUDE_DEPTH:
            fields.report(line, f"includes are nested deeper than the limit of {limits.INCLUDE_DEPTH}")
        elif not os.path.isfile(path):
            fields.report(line, f"include: there is no file {path}{_similar_file(path)}")
        else:
            self.add_file(path, includers, vary=vary)

    def _count(self, unexpanded: entries.UnexpandedEntry) -> None:
        for template in unexpanded.templates:
            self.signatures += template.count
            self.characters += template.characters
            if self.signatures > limits.SIGNATURES:
                excess = f"{limits.SIGNATURES:,} signatures"
            elif self.characters > limits.SIGNATURE_CHARACTERS:
                excess = f"{limits.SIGNATURE_CHARACTERS // 2**20} MiB of signatures"
            else:
                continue
            cause = "the product of for takes the manifest" if template.count > 1 else "the manifest goes"
            unexpanded.fields.report(template.line, f"{cause} past the limit of {excess}")
            self.faults.raise_any()

    def finish(self) -> Manifest:
        found = [entry.finish() if isinstance(entry, entries.UnexpandedEntry) else entry for entry in self.entries]
        listed = {entry.function for entry in found}
        for entry in found:
            for name in entry.after:
                if name not in listed and not is_function_name(name):
                    self.faults.add(entry.file, entry.line, f"after: {shown(name)} is not the name of a function")
        self.faults.raise_any()
        parts = self.parts
        imports = _distinct(named for part in parts for named in part.imports)
        workloads = _distinct(named for part in parts for named in part.workloads)
        modules = [name.partition(":")[0] for name in (*listed, *(each.name for each in (*imports, *workloads)))]
        return Manifest(
            files=tuple(dict.fromkeys(file for part in parts for file in part.files)),
            opened=tuple(file for part in parts for file in part.opened),
            paths=tuple(dict.fromkeys(path for part in parts for path in _search_path(part, modules))),
            imports=imports,
            at_import={
                module: tuple(dict.fromkeys(text for part in parts for text in part.at_import.get(module, ())))
                for module in (each.name for each in imports)
                if any(module in part.at_import for part in parts)
            },
            store=next((part.store for part in parts if part.store), None),
            sources=tuple(dict.fromkeys(source for part in parts for source in part.sources)),
            assume_stable=tuple(dict.fromkeys(pattern for part in parts for pattern in part.assume_stable)),
            vary=parts[0].vary if parts else (),
            cpu=tuple(dict.fromkeys(cpu for part in parts for cpu in part.cpu)),
            cuda_arch=tuple(dict.fromkeys(arch for part in parts for arch in part.cuda_arch)),
            entries=tuple(found),
            workloads=workloads,
            scripts={name: file for part in reversed(parts) for name, file in part.scripts.items()},
            libraries={name: version for part in reversed(parts) for name, version in part.libraries.items()},
        )


def _search_path(part: Manifest, modules: list[str]) -> Iterator[str]:
    """The `paths` of one manifest file. A package that holds the file is replaced by the folder to import it from."""
    for path in part.paths:
        holds_manifest = any(file.startswith(path + os.sep) for file in part.files)
        yield from packages.search_folders(path, modules) if holds_manifest else [path]


def _distinct(named: Iterable[_Named]) -> tuple[_Named, ...]:
    first: dict[_Named, _Named] = {}
    for item in named:
        first.setdefault(replace(item, file="", line=0), item)
    return tuple(first.values())


def _similar_file(path: str) -> str:
    try:
        guess = closest(os.path.basename(path), os.listdir(os.path.dirname(path) or ".")[:1000])
    except OSError as error:
        faults.expected(error)
        return ""
    return f"; did you mean {guess}?" if guess and guess != os.path.basename(path) else ""


def _readable_version(fields: Fields, node: Node | None) -> bool:
    """False for a newer version, whose rules are unknown, so that the rest of the manifest is not checked."""
    text = fields.text(node, "version")
    if node is None or text in (None, f"{VERSION}", f"{VERSION}.0"):
        return True
    assert text is not None
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text) and float(text) > VERSION:
        fields.fault(
            node, f"version {shown(text)} is newer than this jitwarm reads (version {VERSION}); upgrade jitwarm"
        )
        return False
    fields.fault(node, f"version must be {VERSION}, not {shown(text)}")
    return True


def _settings(fields: Fields, root: Map, defaults: Manifest) -> Manifest:
    paths = tuple(_folder(fields, text, line) for text, line in fields.texts(root.get("paths"), "a path in paths"))
    at_import = fields.mapping(root.get("at_import"), "at_import", "{geo: ['geo:f (float64,)']}") or Map()
    imports = fields.matching(root.get("imports"), MODULE, "the name of a module", "package.module")
    sources = fields.texts(root.get("sources"), "a folder, bundle or URL in sources")
    stable = fields.matching(root.get("assume_stable"), _PATTERN, "a pattern of names", "geo or geo.settings:*")
    cuda = fields.mapping(root.get("cuda"), "cuda", "{arch: [sm_90]}") or Map()
    fields.known_keys(cuda, ("arch",))
    libraries = fields.mapping(root.get("libraries"), "libraries", "{stumpy: 1.13.0}") or Map()
    return replace(
        defaults,
        paths=defaults.paths if root.get("paths") is None else paths,
        imports=tuple(Named(name, fields.file, line) for name, line in imports),
        at_import={
            identifier(module): tuple(text for text, _ in fields.texts(at_import.get(module), "a line of at_import"))
            for module in at_import.pairs
        },
        store=_store(fields, root.get("store")),
        sources=tuple(text if urls.is_url(text) else fields.path(text) for text, _ in sources),
        assume_stable=tuple(pattern for pattern, _ in stable),
        vary=entries.read_vary(fields, root, defaults.vary),
        cpu=tuple(name for name, _ in fields.matching(root.get("cpu"), _CPU, "the name of a CPU", "x86-64-v3")),
        cuda_arch=tuple(name for name, _ in fields.matching(cuda.get("arch"), _ARCH, "a CUDA architecture", "sm_90")),
        workloads=tuple(filter(None, (read_workload(fields, each) for each in items(root.get("workloads"))))),
        scripts=dict(_scripts(fields, root.get("scripts"))),
        libraries={
            name: fields.text(version, f"the version of {shown(name)}") or ""
            for name, (_, version) in libraries.pairs.items()
        },
    )


def _scripts(fields: Fields, node: Node | None) -> Iterator[tuple[str, str]]:
    for key, value in (fields.mapping(node, "scripts", "{etl.job: etl/job.py}") or Map()).pairs.values():
        for name, _ in fields.matching(key, MODULE, "the name of a module", "package.module"):
            yield name, fields.path(fields.text(value, f"the file of {shown(name)}") or "")


def _store(fields: Fields, node: Node | None) -> str | None:
    if node is None or (text := fields.text(node, "store")) is None:
        return None
    if isinstance(document.data(node), bool) or text.lower() == "off":
        fields.fault(node, "store is the path of a folder; to turn the store off, set JITWARM_STORE=off")
    elif urls.is_url(text):
        fields.fault(node, f"store is the path of a folder, not a URL; list {shown(text)} under sources")
    return fields.path(text)


def _folder(fields: Fields, text: str, line: int) -> str:
    path = fields.path(text)
    if not os.path.exists(path):  # not `isdir`: Python also imports from zip files
        fields.report(line, f"paths: there is no folder {shown(text)}{_similar_file(path) or '; remove it from paths'}")
    return path
