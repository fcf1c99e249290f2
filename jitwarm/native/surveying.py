"""In a worker: look through the manifest's modules, and note what the package has to know of this Numba."""

from __future__ import annotations

import importlib
import sys
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numba
import numpy as np

from jitwarm.core import origins, registry
from jitwarm.core.errors import JitwarmError, Skipped, Unstorable
from jitwarm.core.faults import tolerate
from jitwarm.core.graph import Node
from jitwarm.fingerprint import keys
from jitwarm.manifest.model import Entry, Manifest
from jitwarm.manifest.resolve import find
from jitwarm.native import boundary, helpers, noting, stand_ins
from jitwarm.native.exports import Job, Mentioned, Place, Survey, with_parents
from jitwarm.native.packing import InThePackage, Packer
from jitwarm.native.unrun_imports import names_taken_from
from jitwarm.signature.names import importable_name

if TYPE_CHECKING:
    from collections.abc import Iterator

    from jitwarm.native.shipped.index import Member


def survey(manifest: Manifest, finder: find.Finder) -> Survey:
    names = _Names(manifest, finder)
    # A package may export what its modules define.
    modules = {each for module in _modules_of(manifest) for each in with_parents(module)} & sys.modules.keys()
    _define_exports_of_scripts(manifest, modules)
    names.add_closures(modules)
    names.add_explicit_functions()
    return Survey(
        explicit=names.explicit,
        others=_others(modules, names.by_id),
        first_names=names.first_names,
        closure_names=names.of_closures,
        implied=implied(manifest, None, {}),
        docs={module: sys.modules[module].__doc__ for module in modules},
        helpers=helpers.symbols(),
        extensions=[str(importlib.import_module(name).__file__) for name in helpers.EXTENSIONS],
        conversions=boundary.conversions(),
        thread_count=numba.config.NUMBA_NUM_THREADS,
    )


class _Names:
    """Gives one `module:name` to each function that the package will hold, beginning with those that entries name."""

    def __init__(self, manifest: Manifest, finder: find.Finder) -> None:
        self._manifest, self._finder = manifest, finder
        self.by_id: dict[int, str] = {}
        self.first_names: dict[str, str] = {}
        self.of_closures: dict[tuple[str, ...], list[str]] = {}
        self.explicit: list[Entry] = []
        for entry in manifest.entries:
            with tolerate(JitwarmError, Skipped):  # its export says why
                is_plain = not (entry.script or entry.is_derived) and find.names(entry)
                if is_plain and registry.backend_for(thing := finder.find(entry)):
                    first = self.by_id.setdefault(id(thing), find.names(entry)[0])
                    self.first_names |= {name: first for name in (entry.function, importable_name(thing)) if name}

    def add_closures(self, modules: set[str]) -> None:
        """An entry for a closure stands for each identical one that the modules hold, as after `double = make(2)`."""
        entries = [each for each in self._manifest.entries if "<" in each.function and not each.script]
        held: dict[object, list[tuple[str, object]]] = {}
        for module in sorted(modules) if entries else ():
            for name, thing, function in _jitted(origins.namespace_of(module)):
                if "<" in function.__qualname__:
                    with tolerate(JitwarmError, Unstorable):
                        held.setdefault(_identity(thing), []).append((f"{module}:{name}", thing))
        for entry in entries:
            with tolerate(JitwarmError, Skipped, Unstorable):
                for name, thing in held.get(_identity(self._finder.find(entry)), ()):
                    lazy_ones = self.of_closures.setdefault(entry.recipe, [])
                    if _is_explicit(thing):
                        self._add_explicit(thing, Entry(name, file=entry.file, line=entry.line))
                    elif (first := self.by_id.setdefault(id(thing), name)) not in lazy_ones:
                        lazy_ones.append(first)

    def add_explicit_functions(self) -> None:
        """Those that the modules under `imports` define."""
        for module in self._manifest.imports:
            for name, thing, _ in _jitted(origins.namespace_of(module.name)):
                is_its_own = (importable_name(thing) or f"{module.name}:").startswith(f"{module.name}:")
                if is_its_own and _is_explicit(thing):
                    self._add_explicit(thing, Entry(f"{module.name}:{name}", file=module.file, line=module.line))

    def _add_explicit(self, thing: object, entry: Entry) -> None:
        if id(thing) not in self.by_id:
            self.by_id[id(thing)] = entry.function
            self.explicit.append(entry)


def without_recorded_options(manifest: Manifest, finder: find.Finder) -> Manifest:
    """A pool's worker calls a copy of a jitted function, which the recorder lists with `options`.

    In the package the name stands for the function itself, with the options that its source has now.
    """

    def as_in_the_source(entry: Entry) -> Entry:
        if entry.options is not None and "target" not in entry.options and "<" not in entry.function:
            with tolerate(JitwarmError, Skipped):  # its build says why
                if not (plain := replace(entry, options=None)).is_derived and registry.backend_for(finder.find(plain)):
                    return plain
        return entry

    return replace(manifest, entries=tuple(map(as_in_the_source, manifest.entries)))


def _define_exports_of_scripts(manifest: Manifest, modules: set[str]) -> None:
    """A module under `scripts` defines each name only when asked. The entries' names may come by `import *`."""
    of_entries = {each.function.rpartition(":")[2] for each in manifest.entries}
    for module in sorted(modules & manifest.scripts.keys()):
        path = origins.file_of(origins.namespace_of(module))
        taken = names_taken_from(module.partition(".")[0], path)
        for name in sorted(taken | of_entries if "*" in taken else taken):
            with tolerate(JitwarmError, AttributeError, ImportError):
                getattr(sys.modules[module], name)


def _identity(closure: object) -> object:
    """Equal for closures that compile alike. It leaves out any explicit signatures, which a rebuilt closure lacks."""
    owner = noting.owner_of(closure)
    if not (recipe := (backend := registry.backend_for(owner)) and backend.recipe(owner)):
        return None
    (reader := keys.Reader()).function(node := Node(None, False), recipe[0])
    options = {name: value for name, value in recipe[1].options.items() if name not in ("signatures", "is_dynamic")}
    return reader.graph(reader.sealed(node)).digest, recipe[0].__qualname__, repr(sorted(options.items()))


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
        owner = noting.owner_of(thing)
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
        is_own = home.partition(".")[0] in listed or origins.is_of_the_project(origins.namespace_of(home))
        return is_own and not origins.is_toolchain_module(home)

    packer, members = Packer(None), dict[Place, "Member"]()
    packer.known_names, aliases = names, {}
    for module in (modules := sorted(listed)):  # it grows
        namespace = origins.namespace_of(module)
        for name, thing, function in _jitted(namespace):
            first = names.get(id(thing)) or importable_name(thing)
            members[module, name] = packer.described(function)
            if first and first != f"{module}:{name}" and is_held(first):
                members[module, name] |= {"kind": "value", "value": packer.dumps(thing), "first_name": first}
        for name, thing in (each for each in list(namespace.items()) if type(each[0]) is str):
            if issubclass(type(thing), type) and stand_ins.is_possible(thing) and is_held(origins.label(thing)):
                members[module, name] = {"kind": "value", "value": packer.dumps(thing)}
            elif type(thing) is ModuleType and thing.__name__ != f"{module}.{name}" and is_held(thing.__name__):
                aliases[module, name] = thing.__name__
                modules += {thing.__name__} - set(modules)
    held = listed | {module for module, _ in (*members, *packer.mentioned.members)}
    for place, other in aliases.items():
        if other in held and place[0] in held:
            members[place] = {"kind": "value", "value": packer.dumps(InThePackage(other))}
    packer.mentioned.members |= members
    return packer.mentioned
