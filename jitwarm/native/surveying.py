"""In a worker: look through the manifest's modules, and note what the package has to know of this Numba."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numba
import numpy as np

from jitwarm.core import origins, registry
from jitwarm.core.errors import JitwarmError, Skipped, Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.fingerprint import keys
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import find
from jitwarm.native import boundary, helpers, noting, stand_ins
from jitwarm.native.exports import Job, Mentioned, Place, SourceFile, Survey
from jitwarm.native.packing import Packer
from jitwarm.signature.names import importable_name

if TYPE_CHECKING:
    from collections.abc import Iterator

    from jitwarm.native.shipped.index import Member


def survey(manifest: Manifest, finder: find.Finder) -> Survey:
    names: dict[int, str] = {}  # of the functions that the package will hold, by id
    first_names: dict[str, str] = {}
    for entry in manifest.entries:
        with tolerate(JitwarmError, Skipped):  # its export says why
            is_plain = not (entry.script or entry.is_derived) and find.names(entry)
            if is_plain and registry.backend_for(thing := finder.find(entry)):
                first = names.setdefault(id(thing), find.names(entry)[0])
                first_names |= {name: first for name in (entry.function, importable_name(thing)) if name}
    parts = [module.split(".") for module in _modules_of(manifest)]  # a package may export what its modules define
    modules = {".".join(each[: n + 1]) for each in parts for n in range(len(each))} & sys.modules.keys()
    closure_names = {}
    for entry in (each for each in manifest.entries if "<" in each.function and not each.script):
        with tolerate(JitwarmError, Skipped, Unstorable):
            if found := _holder_of_its_like(finder.find(entry), modules):
                closure_names[entry.recipe] = names.setdefault(id(found[1]), found[0])
    explicit = []
    for module in manifest.imports:
        for name, thing, _ in _jitted(origins.namespace_of(module.name)):
            is_its_own = (importable_name(thing) or f"{module.name}:").startswith(f"{module.name}:")
            if is_its_own and id(thing) not in names and _is_explicit(thing):
                names[id(thing)] = f"{module.name}:{name}"
                explicit.append(Entry(names[id(thing)], file=module.file, line=module.line))
    everything = {
        name: origins.namespace_of(name) for name in list(sys.modules) if not origins.is_toolchain_module(name)
    }
    return Survey(
        explicit,
        _others(modules, names),
        first_names,
        closure_names,
        implied(manifest, None, {}),
        {module: sys.modules[module].__doc__ for module in modules},
        {name: SourceFile(origins.file_of(each), origins.is_installed(each)) for name, each in everything.items()},
        helpers.symbols(),
        [str(importlib.import_module(name).__file__) for name in helpers.EXTENSIONS],
        boundary.conversions(),
        numba.config.NUMBA_NUM_THREADS,
    )


def _holder_of_its_like(closure: object, modules: set[str]) -> tuple[str, object] | None:
    """A module's name for a function with the same key, as after `double = make(2)`, and that function."""
    reader = keys.Reader()

    def key(thing: object) -> str:
        return reader.graph(reader.node(thing, False)).digest

    for module in sorted(modules):
        for name, thing, function in _jitted(origins.namespace_of(module)):
            if "<" in function.__qualname__ and key(thing) == key(closure):
                return f"{module}:{name}", thing
    return None


def _modules_of(manifest: Manifest) -> set[str]:
    own = {next(iter(find.modules(each)), "") for each in manifest.entries}
    return own - {"__main__"} | {each.name for each in manifest.imports}


def implied(manifest: Manifest, script: str | None, main: origins.Namespace) -> list[Job]:
    """The signatures that are in memory now, in the manifest's modules and in those of the project.

    `main` is the namespace of `script`.
    """
    listed, namespaces = _modules_of(manifest), {name: origins.namespace_of(name) for name in sorted(sys.modules)}
    jobs: dict[int, Job] = {}
    for module, namespace in (namespaces | {"__main__": main}).items():
        is_own = origins.is_of_the_project(namespace) and not origins.is_toolchain_module(module)
        for name, thing, _ in _jitted(namespace) if is_own or module in listed else ():
            backend, home = registry.backend_for(thing), importable_name(thing) or f"{module}:{name}"
            # A jitted caller has its constants compiled as literals, which no call from Python asks for.
            texts = (
                [each.signature for each in backend.present(thing) if "Literal[" not in str(each.args)]
                if backend
                else []
            )
            if texts and home == f"{module}:{name}":
                jobs.setdefault(id(thing), Job(Entry(home, script=script), texts, is_implied=True))
    return list(jobs.values())


def _jitted(namespace: origins.Namespace) -> Iterator[tuple[str, Any, Any]]:
    """Each name in a module for a function that Numba compiles for the CPU, with its Python function."""
    for name, thing in list(namespace.items()):
        owner = noting.builders.get(thing) if type(thing) is np.ufunc else thing
        is_for_cpu = type(owner).__module__.startswith(("numba.core.", "numba.np.ufunc."))
        backend = registry.backend_for(owner) if is_for_cpu else None
        if backend and (recipe := backend.recipe(owner)) and name.isidentifier():
            yield name, thing, recipe[0]


def _is_explicit(thing: object) -> bool:
    backend = registry.backend_for(thing)
    return type(thing) is np.ufunc or bool(backend and backend.own_requests(thing))


def _others(listed: set[str], names: dict[int, str]) -> Mentioned:
    """The modules' jitted functions, named tuples, enums and exceptions, also those imported from the project."""

    def is_held(name: str) -> bool:
        home = name.partition(":")[0]
        return home in listed or origins.is_of_the_project(origins.namespace_of(home))

    packer, members = Packer(None), dict[Place, "Member"]()
    packer.known_names = names
    for module in sorted(listed):
        namespace = origins.namespace_of(module)
        for name, thing, function in _jitted(namespace):
            first = names.get(id(thing)) or importable_name(thing)
            if first and first != f"{module}:{name}" and is_held(first):
                members[module, name] = {"kind": "value", "value": packer.dumps(thing), "first_name": first}
            else:
                members[module, name] = packer.described(function)
        for name, thing in (each for each in list(namespace.items()) if type(each[0]) is str):
            is_class = issubclass(type(thing), type) and stand_ins.is_possible(thing) and is_held(origins.label(thing))
            is_alias = type(thing) is ModuleType and thing.__name__ in listed - {module, f"{module}.{name}"}
            if is_class or is_alias:
                members[module, name] = {"kind": "value", "value": packer.dumps_python(thing)}
    packer.mentioned.members |= members
    return packer.mentioned
