"""Find the callable that a manifest entry names."""

from __future__ import annotations

import copy
import importlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MethodType, ModuleType
from typing import Any

from jitwarm.core import faults, program
from jitwarm.core.errors import JitwarmError, ResolveError, Skipped
from jitwarm.core.origins import module_name
from jitwarm.manifest import values
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import rebuild
from jitwarm.manifest.resolve.nested import LOCALS, find_code
from jitwarm.signature import syntax
from jitwarm.signature.names import MAIN_MODULES, Resolve, dotted_attribute
from jitwarm.signature.words import closest

_CAPTURED = "captured"
_NO_MODULE = _CAPTURED, "None", ""


class BrokenModule(ResolveError):
    """A module exists, but importing it raises."""


class UnusableCapture(ResolveError):
    """A capture is stale, damaged or missing. A build needs the capture; a program that finds stored code does not."""


class Finder:
    """Finds each entry once and keeps the result: a factory must not run twice, and Numba holds functions weakly."""

    def __init__(self, paths: Iterable[str] = (), scripts: Mapping[str, str] | None = None) -> None:
        self.paths, self.scripts = tuple(paths), dict(scripts or {})
        self.used_scripts: set[str] = set()
        self._is_for_a_worker = False
        self._found: dict[tuple[str, ...], Any] = {}
        self._captures: dict[str, tuple[object, list[object]]] = {}
        self._failed_imports: dict[str, ResolveError] = {}

    def add_paths(self) -> None:
        present = {os.path.realpath(path) for path in sys.path if isinstance(path, str) and path}
        sys.path[:0] = [path for path in self.paths if os.path.realpath(path) not in present]
        importlib.invalidate_caches()
        self._failed_imports.clear()

    def rebuild_scripts(self) -> None:
        """For a worker: from now on, importing a script gives a stand-in module that defines names only on demand."""
        if self.scripts:
            from jitwarm.manifest.resolve.script_imports import ScriptImports

            sys.meta_path.insert(0, ScriptImports(self))
        self._is_for_a_worker = True

    def file_of(self, module: str) -> str | None:
        """The file of `module`. Imports the module's parent packages, but not the module."""
        import importlib.util

        self.used_scripts |= self.scripts.keys() & {module}
        if file := getattr(sys.modules.get(module), "__file__", None):
            return str(file)
        if os.path.isfile(self.scripts.get(module, "")):
            return self.scripts[module]
        self.check_scripts_have_run(module.rpartition(".")[0])
        with faults.tolerate(ImportError, AttributeError, ValueError):
            return getattr(importlib.util.find_spec(module), "origin", None)
        return None

    def find(self, entry: Entry) -> Any:
        """The callable, or `(jitclass, "method")` for a member of a jitclass. Raises `ResolveError`."""
        if entry.made_at_run_time:
            raise Skipped("it is made at run time, so its first call loads it")
        key = entry.recipe
        if key not in self._found:
            with _failure(f"cannot rebuild {entry.function}"):
                self._found.setdefault(key, self._find(entry))
        return self._found[key]

    def add_found(self, entry: Entry, thing: object) -> None:
        self._found.setdefault(entry.recipe, thing)

    def resolver(self, entry: Entry) -> Resolve:
        """Maps each name in a `ref` of this entry to its object."""

        def resolve(name: str) -> object:
            module, _, index = name.partition(":")
            if module == _CAPTURED and index.isdecimal():
                objects = self._capture(entry)[1] if entry.capture else []
                if int(index) >= len(objects):
                    raise ResolveError(f"{name} is not among what this entry captured; record the manifest again")
                return objects[int(index)]
            if LOCALS in name:
                return self.find(Entry(name, script=entry.script if module in MAIN_MODULES else None))
            with _failure(f"cannot find {name}"):
                return _attribute(*self._locate(name, entry.script))

        return resolve

    def _find(self, entry: Entry) -> object:
        if entry.capture:
            return self._capture(entry)[0]
        resolve = self.resolver(entry)
        module, qualname = self._locate(entry.function, entry.script)
        if LOCALS in qualname and not entry.factory:
            return rebuild.from_code(*find_code(module, qualname), qualname.partition("#")[0], entry, resolve)
        outer, _, member = qualname.rpartition(".")
        owner = _attribute(module, outer) if outer and not entry.factory else None
        if isinstance(owner, type) and hasattr(getattr(owner, "class_type", None), "jit_methods"):
            return owner, member
        found = _attribute(module, qualname)
        if entry.factory:
            args = [values.decode(data, resolve) for data in entry.args]
            with _failure(f"the factory {entry.function} failed"):
                found = found(*args)
        elif isinstance(found, MethodType):
            found = found.__func__
        if not callable(found):
            verb = "returned" if entry.factory else "is"
            raise ResolveError(f"{entry.function} {verb} a value of type {type(found).__name__}, not a function")
        if entry.closure is None and entry.options is None and entry.defaults is None:
            return found
        return rebuild.from_function(found, entry, resolve)

    def add_copy(self, entry: Entry, copy: bytes) -> None:
        """For a worker: use the pickle `copy` as the entry's capture, so that no capture file is needed."""
        from jitwarm.manifest.resolve import builders, capture

        builders.compile_without_imports()
        self._captures[str(entry.capture)] = capture.unpickle(copy, self.resolver(entry))

    def _capture(self, entry: Entry) -> tuple[object, list[object]]:
        path = entry.capture or ""
        if path not in self._captures:
            from jitwarm.manifest.resolve import capture

            def file_of(module: str) -> str | None:
                if module != "__main__":
                    return self.file_of(module)
                return entry.script and getattr(running_script(entry.script), "__file__", entry.script)

            if self._is_for_a_worker:
                from jitwarm.manifest.resolve import builders

                builders.compile_without_imports()
            for module in capture.head_of(path).get("imports", ()) if self.scripts else ():
                self.check_scripts_have_run(module)
            with _failure(f"cannot load {os.path.basename(path)}", UnusableCapture):
                self._captures.setdefault(path, capture.load(path, file_of, self.resolver(entry)))
        return self._captures[path]

    def _locate(self, name: str, script: str | None) -> tuple[ModuleType, str]:
        """The module of `name`, and the rest of the name."""
        first, colon, rest = name.partition(":")
        if not colon:
            first, _, rest = name.partition(".")
        if first in MAIN_MODULES:
            return _main(script, rest.partition(".")[0]), rest
        module = self.import_module(first)
        while not colon and "." in rest and _has_submodule(module, rest.partition(".")[0]):
            part, _, rest = rest.partition(".")
            module = self.import_module(f"{module.__name__}.{part}")
        return module, rest

    def check_scripts_have_run(self, module: str) -> None:
        """Raise `Skipped` if importing `module` would run a script. Outside workers, only the program may do that."""
        for name in () if self._is_for_a_worker else self.scripts.keys() - sys.modules.keys():
            if f"{module}.".startswith(f"{name}."):
                raise Skipped(f"{name} is a script that has not run yet, so its functions load at their first call")

    def import_module(self, name: str) -> ModuleType:
        self.check_scripts_have_run(name)
        if name in self.scripts and name in sys.modules:
            return sys.modules[name]  # an import would wait for any other thread that is running the script
        # Failures are remembered, or the import would repeat its side effects for each of the module's entries.
        if name not in self._failed_imports or name in sys.modules:
            try:
                return importlib.import_module(name)
            except (Exception, SystemExit) as error:
                faults.expected(error)
                self._failed_imports[name] = self._import_error(name, error)
                raise copy.copy(self._failed_imports[name]) from error
        raise copy.copy(self._failed_imports[name])

    def _import_error(self, name: str, error: BaseException) -> ResolveError:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing is None or not f"{name}.".startswith(f"{missing}."):
            return BrokenModule(f"cannot import {name}: {_cause(error)}")
        return ResolveError(f"cannot import {name}: {self._no_module(missing)}")

    def _no_module(self, missing: str) -> str:
        import pkgutil

        package, dot, last = missing.rpartition(".")
        folders = getattr(sys.modules.get(package), "__path__", []) if package else list(self.paths)
        guess = closest(last, [found.name for found in pkgutil.iter_modules(folders)])
        if guess:
            return f"no module {missing}: did you mean {package}{dot}{guess}?"
        return f"no module {missing}" + ("" if package else "; install it, or list its folder under paths")


def main_script(function: object = None) -> str | None:
    """The `__main__` file that defined `function`, or else the program's main script. A notebook has none."""
    own = getattr(function, "__globals__", {})
    files = [own.get("__file__")] if own.get("__name__") == "__main__" else []
    files += [getattr(sys.modules.get(name), "__file__", None) for name in MAIN_MODULES]
    return next((os.path.abspath(file) for file in files if file and file != "-" and program.exists([file])), None)


def running_script(path: str) -> ModuleType | None:
    """The main module, if it is the script at `path` or a copy of it, such as one installed elsewhere."""
    for name in MAIN_MODULES:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and _is_copy(file, path):
            return sys.modules[name]
    return None


def _is_copy(file: str, original: str) -> bool:
    if os.path.realpath(file).removesuffix("c") == os.path.realpath(original).removesuffix("c"):  # app.py or app.pyc
        return True
    import filecmp

    try:
        return os.path.basename(file) == os.path.basename(original) and filecmp.cmp(file, original, shallow=False)
    except OSError as error:
        faults.expected(error)
        return False


def _main(script: str | None, name: str) -> ModuleType:
    if script is None:
        return sys.modules["__main__"]
    if running := running_script(script):
        return running
    from jitwarm.manifest.resolve.script import script_module

    return script_module(script, [name])


def _has_submodule(package: ModuleType, name: str) -> bool:
    import importlib.util

    full = f"{package.__name__}.{name}"
    return hasattr(package, "__path__") and (full in sys.modules or importlib.util.find_spec(full) is not None)


def _attribute(module: ModuleType, qualname: str) -> Any:
    return dotted_attribute(module, qualname, module.__name__)


def _cause(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called exit({error.code!r})"
    first_line = str(error).strip().partition("\n")[0][:200]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


@contextmanager
def _failure(what: str, kind: type[ResolveError] = ResolveError) -> Iterator[None]:
    try:
        yield
    except (kind, Skipped):
        raise
    except JitwarmError as error:
        raise kind(str(error) if isinstance(error, ResolveError) else f"{what}: {error}") from error
    except (Exception, SystemExit) as error:
        faults.expected(error)
        raise kind(f"{what}: {_cause(error)}") from error


def names(entry: Entry) -> list[str]:
    """The `module:name` of the entry's function, and then those of its refs. Imports nothing."""
    if entry.made_at_run_time:
        return []
    module = entry.function.partition(":")[0] if ":" in entry.function else _guess_module(entry.function)
    data = [*entry.args, *(entry.defaults or ()), *(entry.closure or {}).values(), *(entry.options or {}).values()]
    refs = (ref for signature in entry.signatures for ref in syntax.refs(signature.text))
    found = [f"{module}:{entry.function[len(module) + 1 :]}", *values.names(data), *refs]
    # The name of a captured function is only a label, whose module part may be `<generated>` or `None`.
    homes = (name.partition(":")[0] for name in found)
    return [name for name, home in zip(found, homes, strict=True) if home not in _NO_MODULE and "<" not in home]


def modules(entry: Entry) -> list[str]:
    """The modules that finding `entry` and its refs would import, the entry's own first."""
    return list(dict.fromkeys(module_name(name.partition(":")[0]) for name in names(entry)))


def _guess_module(dotted: str) -> str:
    """The module part of a name with no colon: drop the function, and any capitalised class names before it."""
    parts = dotted.partition(LOCALS)[0].split(".")[:-1]
    while len(parts) > 1 and parts[-1].lstrip("_")[:1].isupper() and ".".join(parts) not in sys.modules:
        parts.pop()
    return ".".join(parts)
