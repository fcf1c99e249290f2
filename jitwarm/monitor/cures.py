"""What to do about a miss. A cure is offered only if following it would end the miss."""

from __future__ import annotations

import ast
import glob
import os
import shlex
import site
import sys
from collections.abc import Iterator
from pathlib import Path

from jitwarm.core import faults, registry
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.manifest import loader, values, writer
from jitwarm.manifest.model import Entry
from jitwarm.manifest.resolve import naming, script
from jitwarm.manifest.resolve.privacy import Privacy
from jitwarm.monitor.planned import PlannedCompiles
from jitwarm.signature import syntax
from jitwarm.store import last_build

_STALE_STORE = {"code-changed", "callee-changed", "callee-missing", "entry-lost"}
_OTHER_BUILDER = {"settings-changed", "other-machine"}
_OTHER_STATE = {"value-changed", "extension-changed", "compile-order"}


def for_unlisted(event: Event, request: Request, planned: PlannedCompiles | None) -> None:
    """Give the event its advice, with the lines of a manifest entry if a name leads to the function."""
    file = planned.file if planned else ""
    event.manifest_lines = _manifest_lines(request, planned)
    if event.manifest_lines:
        place = file or ("the manifest" if planned else "a manifest for `jitwarm.warm` or `--manifest`")
        event.advice = f"add to {place}:\n{event.manifest_lines}"
    else:
        recording = f"{_record_advice(file)}{'' if planned else ' and use that manifest'}"
        event.advice = f"{recording}, or ignore the pattern {shlex.quote(glob.escape(event.function))}"


def for_unwarmed(event: Event, request: Request, planned: PlannedCompiles) -> None:
    """Give its advice to an event that a manifest plans, and that the store does not serve."""
    file, listed = planned.file, planned.listing_of(request)
    names, warm = {reason.name for reason in event.reasons}, f"`jitwarm warm {_quoted(file)}`"
    if event.unstored:
        event.advice = ""  # the cause ends with its own way out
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


def _manifest_lines(request: Request, planned: PlannedCompiles | None) -> str:
    """Lines that load, that plan this request, and that a new process can resolve. Empty if there are none."""
    file = planned.file if planned else ""
    try:
        for entry in naming.by_name(request, file, Privacy(request, for_a_message=True)):
            lines = writer.snippet(entry)
            trial = PlannedCompiles(loader.load_text(f"functions:\n{lines}\n", file or "manifest.yaml"))
            paths = (planned or trial).manifest.paths
            if trial.plans(request) and all(_resolves_in_a_new_process(name, entry, paths) for name in _names(entry)):
                return lines
    except (JitwarmError, ValueError, SyntaxError, OSError) as error:
        faults.expected(error)
    return ""


def _names(entry: Entry) -> Iterator[str]:
    yield entry.function
    yield from values.names([*(entry.defaults or ()), *(entry.closure or {}).values()])
    yield from syntax.refs(entry.signatures[0].text)


def _resolves_in_a_new_process(name: str, entry: Entry, paths: tuple[str, ...]) -> bool:
    """Whether a process that only imports the module would have `name` too, judging by the source."""
    module, _, qualname = name.partition(":")
    first = qualname.partition(".")[0]
    if module == "__main__":
        script.check_rebuildable(entry.script or "", first)
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or not (module == "__main__" or _is_importable(module, file, paths)):
        return module in sys.builtin_module_names
    if not file.endswith(".py"):
        return True
    body = ast.parse(Path(file).read_bytes()).body
    definition = next((each for each in reversed(body) if first in _bound_by(each)), None)
    # Neither a definition under a condition counts, nor a placeholder that the program fills in later.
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
        if isinstance(statement, ast.Try):  # its handlers are for a process that has no Numba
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


def _is_importable(module: str, file: str, paths: tuple[str, ...]) -> bool:
    """A folder that only the program has on `sys.path`, such as its script's, is unknown to `jitwarm warm`."""
    root = Path(file).absolute().parents[module.count(".") + (Path(file).stem == "__init__")].resolve()
    if root not in (Path(folder).resolve() for folder in sys.path):
        # An installed package may have a finder of its own, as setuptools gives it for `pip install -e`.
        return module.partition(".")[0] in _installed_packages()
    sites = [*site.getsitepackages(), site.getusersitepackages()]
    added = [os.path.join(each, name) for each in sites for pth in Path(each).glob("*.pth") for name in _folders(pth)]
    known = [*paths, *sites, *added, os.path.dirname(os.__file__), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return root in (Path(folder).resolve() for folder in known if folder)


def _folders(pth: Path) -> list[str]:
    return [line for line in pth.read_text(errors="replace").splitlines() if line and not line.startswith("import ")]


def _installed_packages() -> set[str]:
    from importlib.metadata import packages_distributions

    return set(packages_distributions())
