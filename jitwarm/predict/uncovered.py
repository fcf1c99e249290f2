"""The project's jitted functions that Python code uses, and that no entry covers."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from jitwarm.core.paths import shortened
from jitwarm.manifest import writer
from jitwarm.manifest.model import Entry, Manifest, Signature
from jitwarm.manifest.resolve import find
from jitwarm.monitor.planned import with_packages
from jitwarm.predict.covered import Coverage
from jitwarm.predict.scopes import Scope
from jitwarm.predict.usage import Project, Uses
from jitwarm.predict.values import Jitted

_NOT_IN_THE_SOURCE = re.compile(r"#\d+|<(?:listcomp|setcomp|dictcomp|genexpr)>\.(?:<locals>\.)?")


class Uncovered(NamedTuple):
    function: str
    where: str  # the file and line of its definition
    uses: list[str]
    cure: str


class _Used(NamedTuple):
    scope: Scope
    variable: str  # see `Jitted.variable`
    uses: Uses


class _Listed:
    """The manifest's entries, indexed by the definitions in the source that they resolve to."""

    def __init__(self, manifest: Manifest, project: Project, coverage: Coverage) -> None:
        self._project = project
        entries = [each.entry for each in coverage.signatures]
        at_import = [line.partition(" ")[0] for lines in manifest.at_import.values() for line in lines]
        entries += (Entry(name, made_at_run_time=True) for name in (*at_import, *coverage.planned_callees))
        modules = [
            *(each.name for each in manifest.imports),
            *(name for each in entries for name in find.modules(each)),
        ]
        self._imported = with_packages(modules) - manifest.scripts.keys()
        self._named: set[tuple[Scope, str]] = set()
        self._made: set[Scope] = set()  # the functions that the entries' factories return
        self._by_label: dict[tuple[str, str | None], list[Entry]] = {}  # keyed by label and script
        for entry in entries:
            jitted = named_by(entry, project)
            if jitted and entry.factory:
                self._made.add(jitted.scope)
            elif jitted and not (entry.capture or entry.made_at_run_time or entry.closure or entry.options is not None):
                self._named |= {(jitted.scope, jitted.variable), (jitted.scope, "")}
            else:
                if jitted:  # as when only an argument is captured
                    self._named.add((jitted.scope, ""))
                script = entry.script and os.path.realpath(entry.script)
                self._by_label.setdefault((_dotted(entry.function), script), []).append(entry)

    def names(self, used: _Used) -> bool:
        """Whether an entry or an import stands for this very function."""
        scope, variable, uses = used
        is_imported = not self._imported.isdisjoint(self._project.files[scope.file])
        compiles_at_import = uses.jitter.has_signatures and "<locals>" not in scope.qualname
        return (scope, variable) in self._named or scope in self._made or (compiles_at_import and is_imported)

    def labelled_like(self, scope: Scope) -> list[Entry]:
        """Entries with only this scope's label, such as captures. Each may mean any lambda or closure of that name."""
        modules = [*((name, None) for name in (*self._project.files[scope.file], "__main__")), ("__main__", scope.file)]
        labels = ((f"{name}.{scope.qualname}{end}", script) for name, script in modules for end in ("", ".__init__"))
        return [entry for label in labels for entry in self._by_label.get(label, ())]


def uncovered_functions(manifest: Manifest, project: Project, coverage: Coverage, file: str) -> list[Uncovered]:
    """The uncovered functions, most called first. `file` is the manifest's name, for the cures."""
    listed, namesakes = _Listed(manifest, project, coverage), dict[tuple[str, str], list[_Used]]()
    for (scope, variable), uses in project.functions.items():
        # The source does not show who calls a function that is passed around, but the recorded callees do.
        uses.by_jitted_code |= any(
            f"{each}:{scope.qualname}" in coverage.callees for each in (scope.module, "__main__")
        )
        if uses.by_python and not listed.names(used := _Used(scope, variable, uses)):
            namesakes.setdefault((scope.file, scope.qualname), []).append(used)
    found = [each for group in namesakes.values() for each in _left_over(group, listed)]
    return [
        Uncovered(
            variable or f"{scope.module}:{scope.qualname}",
            f"{shortened(scope.file)}:{getattr(scope.node, 'lineno', 1)}",
            uses.by_python,
            caveat + _cure(scope, uses, coverage, file),
        )
        for (scope, variable, uses), caveat in sorted(found, key=lambda each: -len(each[0].uses.calls))
    ]


def _left_over(namesakes: list[_Used], listed: _Listed) -> Iterator[tuple[_Used, str]]:
    """The namesakes, unless the entries with their label cover all of them, each with a caveat if some are covered."""
    with_variables = {each.scope for each in namesakes if each.variable}
    # If a factory's results are bound to variables, an uncalled use with no variable is just the factory's `return`.
    functions = [each for each in namesakes if each.variable or each.uses.calls or each.scope not in with_variables]
    entries = listed.labelled_like(namesakes[0].scope)
    count = len({entry.recipe for entry in entries})
    if count < len(functions) and not any(entry.made_at_run_time for entry in entries):
        caveat = f"Entries cover only {count} of these {len(functions)}, and do not say which. " * bool(count)
        yield from ((each, caveat) for each in functions)


def _dotted(function: str) -> str:
    return _NOT_IN_THE_SOURCE.sub("", function).replace(":", ".")


def named_by(entry: Entry, project: Project) -> Jitted | None:
    """The jitted function that an entry names. The entry may use any name that resolves to the function."""
    script = project.files.get(os.path.realpath(entry.script), ()) if entry.script else ()
    value = project.evaluator.named(_dotted(entry.function.replace("__main__", next(iter(script), "__main__"), 1)))
    value = project.evaluator.result_of(value) if entry.factory and isinstance(value, Scope) else value
    return value if isinstance(value, Jitted) else None


def _cure(scope: Scope, uses: Uses, coverage: Coverage, file: str) -> str:
    """The recorder cannot see a call from Python to a signature that a jitted caller has compiled already."""
    as_callee = [
        each.entry
        for each in coverage.timings.compiles.values()
        if each.entry and uses.by_jitted_code and _is_defined_by(each.entry, scope)
    ]
    if as_callee:
        signatures = tuple(map(Signature, sorted({each.signatures[0].text for each in as_callee})))
        lines = writer.snippet(replace(as_callee[0], signatures=signatures, file=file))
        return f"Jitted code calls it too. If Python passes the same types, add to {file}:\n{lines}"
    return (
        f"Record a run that reaches it, with `jitwarm record -o {shlex.quote(file)}`, or list its signatures by hand."
    )


def _is_defined_by(entry: Entry, scope: Scope) -> bool:
    module = "__main__" if entry.script and os.path.realpath(entry.script) == scope.file else scope.module
    return _dotted(entry.function) == f"{module}.{scope.qualname}"
