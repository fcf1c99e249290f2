"""Write the package's files, once its functions have been exported."""

from __future__ import annotations

import compileall
import importlib.metadata
import marshal
import os
import shutil
import subprocess
from typing import TYPE_CHECKING, Any, cast

from jitwarm.core import interpreter, settings
from jitwarm.native import stubs, toolchain
from jitwarm.native.errors import NativeError
from jitwarm.native.exports import GENERATED, with_parents

if TYPE_CHECKING:
    from pathlib import Path

    from jitwarm.native.exports import Export, Place, Survey
    from jitwarm.native.shipped.index import Code, Index, Member, Sources

Members = dict[str, dict[str, "Member"]]
"""By module and name."""

_MODULE = """\
{doc!r}

{mark} Each function appears at its first use.
from {dots}_jitwarm.modules import fill as _fill

_fill(globals())
del _fill
"""
_DOC = "Compiled code that runs without Numba."


def gather(exports: list[Export], survey: Survey) -> Members:
    """Every module of the package, with the packages above each."""
    others = survey.others.members
    members = others | {place: each for export in exports for place, each in export.mentioned.members.items()}
    members |= {place: each for place, each in others.items() if each["kind"] == "value"}
    exported = set()
    products: dict[object, list[tuple[bytes, Member]]] = {}
    for export in exports:
        if export.place and (member := export.member):
            member["modules"] = sorted(export.modules)
            if export.factory:
                products.setdefault(export.place, []).append((export.factory[1], member))
                member = export.factory[0] | {"kind": "factory", "products": products[export.place]}
            elif export.job.is_implied and export.place in exported:
                member = _joined(members[export.place], member)
            members[export.place] = member
            exported.add(export.place)
    _note_loops(members, exports, survey)
    modules: Members = {name: {} for name in ("", *survey.docs)}
    for (module, name), member in members.items():
        modules.setdefault(module, {})[name] = member
    for parent in [each for module in modules for each in with_parents(module)]:
        modules.setdefault(parent, {})
    return modules


def _note_loops(members: dict[Place, Member], exports: list[Export], survey: Survey) -> None:
    """Say when Numba would compile each loop of the lazy ufuncs: at an import, or for a jitted caller."""
    lazy = {":".join(place): each for place, each in members.items() if each["kind"] == "ufunc" and each["is_lazy"]}
    for job in survey.implied:
        if ufunc := lazy.get(survey.first_names.get(job.entry.function, job.entry.function)):
            texts = [each["text"] for each in ufunc["signatures"]]
            ufunc["loops_at_import"] = [texts.index(text) for text in job.texts if text in texts]
    for signature in (each for export in exports for each in (export.member or {}).get("signatures", ())):
        loops = ((survey.first_names.get(name, name), text) for name, text in signature["loops"])
        signature["loops"] = [each for each in loops if each[0] in lazy]


def _joined(member: Member, implied: Member) -> Member:
    if member["kind"] != implied["kind"] or not member.get("is_lazy"):
        return member
    modules = sorted({*member["modules"], *implied["modules"]})
    return member | {"signatures": member["signatures"] + implied["signatures"], "modules": modules}


def write_level(
    folder: Path,
    compiler: toolchain.Compiler,
    exports: list[Export],
    modules: Members,
    survey: Survey,
    sources: Sources,
    scripts: dict[str, str],
) -> None:
    """The code for one level of CPU, and its index."""
    folder.mkdir()
    compiler.link_code([path for export in exports for path in export.objects], folder / "code.so")
    codes: list[Code] = [
        code for export in exports for each in (export.member or {}).get("signatures", ()) if (code := each["code"])
    ]
    slots, offset = toolchain.read_slots(folder / "code.so", anchor := codes[0]["symbol"])
    bound = {symbol for code in codes for symbol in code["bindings"]}
    helpers = {symbol: place for symbol, place in survey.helpers.items() if symbol in slots}
    mentioned = [survey.others, *(each.mentioned for each in exports)]
    index: Index = {
        "modules": {
            name: {
                "script": os.path.basename(scripts[name]) if name in scripts else None,
                "members": {each: marshal.dumps(cast(Any, member)) for each, member in members.items()},
            }
            for name, members in modules.items()
        },
        "sources": sources,
        "classes": {place: recipe for each in mentioned for place, recipe in each.classes.items()},
        "globals": {place: value for each in mentioned for place, value in each.globals.items()},
        "anchor": (anchor, offset),
        "slots": {symbol: places for symbol, places in slots.items() if symbol in bound or symbol in helpers},
        "helpers": helpers,
        "tables": sorted(
            {each[1] for code in codes for each in code["bindings"].values() if each[0].endswith("table")}
        ),
        "conversions": survey.conversions,
        "thread_count": survey.thread_count,
    }
    (folder / "index").write_bytes(marshal.dumps(cast(Any, index)))


def write_modules(package: Path, modules: Members, exports: list[Export], survey: Survey) -> None:
    for name, members in modules.items():
        inner = sorted(other.rpartition(".")[2] for other in modules if other and other.rpartition(".")[0] == name)
        parts = [*filter(None, name.split(".")), *["__init__"] * (bool(inner) or not name)]
        (path := package.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
        annotations: dict[str, list[stubs.Annotations]] = {}
        for each in exports:
            if each.place and each.place[0] == name:
                annotations.setdefault(each.place[1], []).extend(each.annotations)
        doc = survey.docs.get(name) if name else _DOC
        path.with_suffix(".py").write_text(
            _MODULE.format(doc=doc, mark=GENERATED, dots="." * len(parts)).removeprefix("None\n\n"), "utf-8"
        )
        path.with_suffix(".pyi").write_text(
            stubs.module(members, annotations, inner, "." * len(parts)) + "__cpu__: str\n" * (not name), "utf-8"
        )
    (package / "py.typed").touch()


def write_runtime(folder: Path, survey: Survey) -> None:
    for path in (*map(str, toolchain.SHIPPED.glob("*.py")), *survey.extensions):
        shutil.copyfile(path, folder / os.path.basename(path))
    for project in ("numba", "jitwarm"):
        files = importlib.metadata.files(project) or ()
        licences = [each for each in files if each.name.startswith("LICENSE") and each.parts[0].endswith("-info")]
        if not licences:
            raise NativeError(f"the package has to carry the licence of {project}, and this installation has none")
        (folder / "licenses" / project).mkdir(parents=True)
        for each in licences:
            (folder / "licenses" / project / each.name).write_bytes(each.read_binary())


def finish(package: Path) -> None:
    """Compile the bytecode, and check in a new process that the libraries load."""
    compileall.compile_dir(package, ddir=package.name, quiet=2)
    python = (interpreter.command() or ["python3"])[0]
    program = "import sys; sys.path.insert(0, sys.argv[1]); __import__(sys.argv[2])"
    command = [python, "-B", "-c", program, str(package.parent), package.name]
    done = subprocess.run(command, env=settings.worker_environment(), capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise NativeError(f"the new package does not import: {cause}")
