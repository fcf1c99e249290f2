"""Advice on what to do about a miss. A cure is offered only if following it would prevent the miss."""

from __future__ import annotations

import ast
import glob
import os
import shlex
import site
import sys
from collections.abc import Iterator
from pathlib import Path

from jitwarm.core import faults, origins, registry
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event
from jitwarm.core.importing import modules_being_imported
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.manifest import loader, values, writer
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import find, naming, script
from jitwarm.manifest.resolve.privacy import Privacy
from jitwarm.manifest.yaml import render
from jitwarm.monitor.planned import PlannedCompiles
from jitwarm.signature import syntax
from jitwarm.store import last_build

_STALE_STORE = {"code-changed", "callee-changed", "callee-missing", "entry-lost"}
_OTHER_BUILDER = {"settings-changed", "other-machine"}
_OTHER_STATE = {"value-changed", "extension-changed", "compile-order"}
_HAS_DATA = "its entry would show text that is not in the source"
_NEEDS_CAPTURE = "a new process cannot find it by name, or it closes over data that a log does not show"
_OTHER_VALUES = "it reads other values than its capture holds"
_DOES_WORK = "importing its module would do the program's work"


def for_unlisted(event: Event, request: Request, planned: PlannedCompiles | None) -> None:
    """Set the advice for an unlisted miss, with the lines of a manifest entry if adding them would be enough."""
    file = planned.file if planned else ""
    ignoring = f"ignore the pattern {shlex.quote(glob.escape(event.function))}"
    if planned and planned.has_capture_of(request) and any(each.name == "value-changed" for each in event.reasons):
        event.no_entry = _OTHER_VALUES
        event.advice = (
            f"its capture holds other values, so {_record_advice(file)} if these are here to stay. "
            f"A value that differs in each run has to be an argument; or {ignoring}"
        )
    elif note_entry(event, request, planned):
        place = file or ("the manifest" if planned else "a manifest for `jitwarm.warm` or `--manifest`")
        event.advice = f"add to {place}:\n{event.manifest_lines}"
    else:
        recording = f"{_record_advice(file)}{'' if planned else ' and use that manifest'}"
        event.advice = f"{recording}, or {ignoring}"


def note_entry(event: Event, request: Request, planned: PlannedCompiles | None) -> bool:
    """Give the event a manifest entry that would plan the request in a new process, or the reason why none can.

    Returns True if there is an entry and the manifest needs no further folder under `paths` for it.
    """
    file = _absolute_file(planned)
    event.manifest_lines, event.manifest_paths, event.no_entry = "", [], _NEEDS_CAPTURE
    try:
        if (privacy := Privacy(request, for_a_message=True)).hides_request():
            event.no_entry = _HAS_DATA
            return False
        if _is_in_a_job(request, planned):
            event.no_entry = _DOES_WORK
            return False
        for entry in naming.by_name(request, file, privacy):
            lines = writer.snippet(entry)
            trial = PlannedCompiles(loader.load_text(f"functions:\n{lines}\n", file))
            if not trial.plans(request) or not all(_is_defined_by_import(name, entry) for name in _names(entry)):
                continue
            folders = {_import_folder(name.partition(":")[0]) for name in _names(entry)}
            own, home = {each for each in folders if each}, loader.folder_of(file)
            unknown = own - _known_folders((planned or trial).manifest.paths)
            if None not in folders and all(_is_shipped(each, home) for each in unknown):
                event.manifest_lines, event.no_entry = lines, ""
                event.manifest_paths = sorted(render.relative(each, home) for each in own)
                return not unknown
    except (JitwarmError, ValueError, SyntaxError, OSError) as error:
        faults.expected(error)
    return False


def _absolute_file(planned: PlannedCompiles | None) -> str:
    """The manifest that the advice names, as an absolute path if possible: the program may have changed folder."""
    name, files = (planned.file, planned.manifest.files) if planned else ("", ())
    same_name = [each for each in files if os.path.basename(each) == os.path.basename(name)]
    return same_name[0] if len(same_name) == 1 else name or "manifest.yaml"


def _is_in_a_job(request: Request, planned: PlannedCompiles | None) -> bool:
    """Whether the function's module is being imported and runs a job. Only `record` can list such a function."""
    names = origins.namespace_of(module := request.label.partition(":")[0])
    if module not in modules_being_imported() or (planned and module in planned.scripts):
        return False
    return origins.is_of_the_project(names) and script.does_work(origins.file_of(names), calls_jitted_code=True)


def for_unwarmed(event: Event, request: Request, planned: PlannedCompiles) -> None:
    """Set the advice for an event that a manifest plans, but that the store does not serve."""
    event.manifest_lines, event.manifest_paths, event.no_entry = "", [], ""
    file, listed = planned.file, planned.listing_of(request)
    names, warm = {reason.name for reason in event.reasons}, f"`jitwarm warm {_quoted(file)}`"
    if event.unstored:
        event.advice = ""  # the text of `unstored` already ends with a cure
    elif cause := last_build.recall(
        *((listed[0].function, listed[1]) if listed else (event.function, event.signature))
    ):
        event.reasons.append(Reason(f"the last {warm} said: {cause}", "not-built"))
        event.advice = f"mend that and run {warm}, or ignore the pattern {shlex.quote(glob.escape(event.function))}"
    elif "enabled-late" in names:
        event.advice = "turn jitwarm on before that callee compiles"
    elif names & _OTHER_BUILDER:
        event.advice = f"run {warm} on this kind of machine, with this program's packages and NUMBA_* variables"
    elif names & _OTHER_STATE:
        event.advice = f"{_record_advice(file)}, then run {warm}"
    elif names & _STALE_STORE:
        event.advice = f"run {warm}"
    else:
        event.advice = f"run {warm}; if that has been done, {_record_advice(file)} first"


def _record_advice(file: str) -> str:
    return f"run the program under `jitwarm record -o {_quoted(file)}`"


def _quoted(file: str) -> str:
    return shlex.quote(file or "manifest.yaml")


def _names(entry: Entry) -> Iterator[str]:
    yield entry.function
    yield from values.names([*(entry.defaults or ()), *(entry.closure or {}).values()])
    yield from syntax.refs(entry.signatures[0].text)


def _is_defined_by_import(name: str, entry: Entry) -> bool:
    """Whether a process that only imports the module would have `name` too, judging by the source."""
    module, _, qualname = name.partition(":")
    first = qualname.partition(".")[0]
    if module == "__main__":
        script.check_rebuildable(entry.script or "", first)
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file:
        return module in sys.builtin_module_names
    if not file.endswith(".py"):
        return True
    body = ast.parse(Path(file).read_bytes()).body
    definition = next((each for each in reversed(body) if first in _bound_by(each)), None)
    # A conditional definition does not count, nor does a placeholder that the program fills in later.
    if isinstance(definition, ast.FunctionDef | ast.ClassDef):
        makers = definition.decorator_list
    elif isinstance(definition, ast.Assign | ast.AnnAssign) and isinstance(definition.value, ast.Call):
        makers = [definition.value.func]
    else:
        return isinstance(definition, ast.ImportFrom)
    # A name that is not bound yet belongs to a function that is compiling its explicit signatures.
    value = vars(sys.modules[module]).get(first)
    if (value is not None and registry.backend_for(value) is None) or (isinstance(value, type) and not makers):
        return True
    # Any decorator but Numba's own may jit only under some condition, such as a variable that the program has set.
    used = {node.id for maker in makers for node in ast.walk(maker) if isinstance(node, ast.Name)}
    return not used.isdisjoint(_imported_from_numba(body))


def _imported_from_numba(body: list[ast.stmt]) -> set[str]:
    names: set[str] = set()
    for statement in body:
        if isinstance(statement, ast.Try):  # the `except` blocks are for a process that has no Numba
            names |= _imported_from_numba(statement.body)
        elif isinstance(statement, ast.ImportFrom) and _is_numba(statement.module or ""):
            names.update(_bound_by(statement))
        elif isinstance(statement, ast.Import):
            names.update(name for each in statement.names if _is_numba(each.name) for name in _bound_by(each))
        else:
            names.difference_update(_bound_by(statement))
    return names


def _is_numba(module: str) -> bool:
    return module.partition(".")[0] in {package.partition(".")[0] for package in registry.PACKAGES}


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        yield from (name for child in ast.iter_child_nodes(node) for name in _bound_by(child))


def _import_folder(module: str) -> str | None:
    """The project folder that `module` is imported from: "" if no folder is needed, None if no folder would work."""
    names = origins.namespace_of(module)
    if module == "__main__" or not (file := origins.file_of(names)):
        return ""
    root = Path(file).absolute().parents[module.count(".") + (Path(file).stem == "__init__")].resolve()
    if root not in (Path(folder).resolve() for folder in sys.path):
        # An installed package may have a finder of its own, as setuptools gives it for `pip install -e`.
        return "" if module.partition(".")[0] in _installed_packages() else None
    is_in_environment = origins.is_installed(names) and str(root) in _known_folders(())
    return "" if is_in_environment or origins.is_toolchain_module(module) else str(root)


def _known_folders(paths: tuple[str, ...]) -> set[str]:
    """The folders that `jitwarm warm` imports from. Those only on the program's `sys.path` are not among them."""
    sites = [*site.getsitepackages(), site.getusersitepackages()]
    added = [os.path.join(each, name) for each in sites for pth in Path(each).glob("*.pth") for name in _folders(pth)]
    known = [*paths, *sites, *added, os.path.dirname(os.__file__), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return {os.path.realpath(folder) for folder in known if folder}


def _is_shipped(folder: str, manifest_folder: str) -> bool:
    """A folder far from the manifest and the script, such as a cache of generated code, is not part of the project."""
    script_folder = os.path.dirname(os.path.realpath(file)) if (file := find.main_script()) else manifest_folder
    return Path(folder).is_relative_to(manifest_folder) or Path(folder).is_relative_to(script_folder)


def _folders(pth: Path) -> list[str]:
    return [line for line in pth.read_text(errors="replace").splitlines() if line and not line.startswith("import ")]


def _installed_packages() -> set[str]:
    from importlib.metadata import packages_distributions

    return set(packages_distributions())
