"""A start whose manifest and store are ready reads no manifest and makes no key, and still finds a lack at once."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from jitwarm.manifest import model
from jitwarm.runtime import outlines

FILES = {
    "tuning.py": """
        import os
        OFFSET = int(os.environ.get("OFFSET", 0))
        ROW = numba.from_dtype(np.dtype([("x", os.environ.get("WIDTH") and "f4" or "f8")]))
    """,
    "lib.py": """
        import os, tuning
        GAIN = int(os.environ.get("GAIN", 2))
        @njit(fastmath="FAST" in os.environ)
        def scale(x): return GAIN * x + tuning.OFFSET
        @njit
        def twice(x): return scale(scale(x))
        @njit
        def up(x): return x + 1
        @njit
        def down(x): return x - 1
        step = down if "DOWN" in os.environ else up
        from tuning import ROW
        @njit
        def first(row): return row.x
        class Tools:
            @staticmethod
            @njit(fastmath="QUICK" in os.environ)
            def half(x): return x / 2
    """,
    "m.yaml": """
        functions:
        - {function: "lib:twice", signatures: [int64, float64]}
        - {function: "lib:step", signatures: [int64]}
    """,
    "app.py": """
        import os, sys
        keyed = []
        sys.setprofile(lambda frame, event, _: event == "call" and frame.f_code.co_name == "graph_of"
            and keyed.append(frame.f_locals["request"].label))
        import lib
        sys.setprofile(None)
        print("started", *sorted(set(keyed)), flush=True)
        exec(os.environ.get("THEN", ""))
    """,
}
START = "run", "--manifest", "m.yaml", "--strict", "--no-compile", "app.py"


@pytest.fixture(scope="module")
def warmed(module_project):
    module_project.write(FILES).jitwarm("warm", "m.yaml", "-j", 1)
    module_project.store.chmod(0o555)  # so that all which a start finds is from `warm`
    return module_project


def test_it_imports_just_these_modules(warmed):
    then = "print(lib.twice(1), *sorted(name for name in sys.modules if name.startswith('jitwarm')))"
    done = warmed.jitwarm(*START, env={"THEN": then, "JITWARM_DEBUG": None})
    pinned = Path(__file__).with_name("prepared-start-modules.txt").read_text().split()
    assert done.stdout.split() == ["started", "4", *pinned] and done.passes == 0


@pytest.mark.parametrize(
    ("variable", "lacking"),
    [("GAIN", "twice"), ("OFFSET", "twice"), ("FAST", "twice"), ("DOWN", "step"), ("NUMBA_BOUNDSCHECK", "twice")],
)
def test_whatever_changes_a_key_still_fails_the_start(warmed, variable, lacking):
    done = warmed.jitwarm(*START, env={variable: 1}, status=1)
    assert done.stdout == "" and f"lib:{lacking} int64" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "entry"),
    [
        ("WIDTH", "{function: 'lib:first', signatures: ['ref(lib:ROW)']}"),
        ("QUICK", "{function: 'lib:Tools.half', signatures: [int64]}"),
    ],
)
def test_so_does_a_change_to_a_type_or_a_member_that_the_manifest_names(project, variable, entry):
    project.write(FILES | {"m.yaml": f"functions: [{entry}]"}).jitwarm("warm", "m.yaml", "-j", 1)
    assert project.jitwarm(*START, env={variable: 1}, status=1).stdout == ""


def test_a_function_that_is_wrapped_after_the_import_is_still_planned(warmed):
    then = "real, lib.twice, lib.GAIN = lib.twice, print, 3; print(real(1))"
    done = warmed.jitwarm("run", "--manifest", "m.yaml", "--strict", "app.py", env={"THEN": then})
    assert done.stdout == "started\n9\n"


@pytest.mark.slow
def test_code_that_got_its_flags_from_another_modules_import_is_not_taken_as_ready(project):
    other = "from lib import up\nnjit(fastmath=True)(lambda x: up(x))(1.0)"
    library = "up = njit(lambda x: x + 1)\n@njit\ndef f(x): return up(x)"
    manifest = "imports: [other]\nfunctions: [{function: 'lib:f', signatures: [float64]}]"
    project.write(FILES | {"lib.py": library, "other.py": other, "m.yaml": manifest}).jitwarm("warm", "m.yaml", "-j", 1)
    assert project.jitwarm(*START, status=1).stdout == ""


def test_another_function_with_a_listed_ones_name_is_refused(warmed):
    then = "numba.njit(lib.twice.py_func, fastmath=True)(1)"
    assert "UnplannedCompileError" in warmed.jitwarm(*START[:4], "app.py", env={"THEN": then}, status=1).stderr


def test_a_function_that_is_closed_keeps_only_what_was_called(warmed):
    then = "lib.twice(1.0); lib.twice.disable_compile(); print(lib.twice.signatures)"
    assert warmed.jitwarm(*START, env={"THEN": then}).stdout == "started\n[(float64,)]\n"


@pytest.mark.slow
def test_a_file_that_is_saved_during_a_start_is_not_taken_for_the_imported_one(project):
    library = """
        import pathlib
        @njit
        def step(x): return x + 1
        (file := pathlib.Path(__file__)).write_text(file.read_text().replace("x + " + "1", "x + 5"))
    """
    project.write(FILES | {"lib.py": library, "m.yaml": "functions: [{function: 'lib:step', signatures: [int64]}]"})
    project.jitwarm("run", "--manifest", "m.yaml", "app.py")
    assert "lib:step" in project.jitwarm("run", "--manifest", "m.yaml", "app.py").stdout


def test_the_program_sees_what_it_would_after_a_full_start(warmed):
    then = """
import jitwarm
print(jitwarm.explain(lib.step, 1).outcome, len(lib.twice.signatures), jitwarm.stats().hits)
lib.twice(np.float32(1))
"""
    done = warmed.jitwarm(*START, env={"THEN": then}, status=1)
    assert done.stdout == "started\nready 2 3\n" and "float32" in done.stderr and "add to m.yaml" in done.stderr


def test_a_call_makes_its_own_key(warmed):
    done = warmed.jitwarm("run", "--manifest", "m.yaml", "app.py", env={"THEN": "lib.GAIN = 3; print(lib.twice(1))"})
    assert done.stdout == "started\n9\n" and done.passes


def test_a_start_prepares_the_next_and_notices_edits_and_losses(project):
    def keyed(*options, **env):
        return project.jitwarm("run", "--manifest", "m.yaml", *options, "app.py", env=env).stdout.split()[1:]

    project.write(FILES | {"m.yaml": "store: own\ninclude: [part.yaml]\n", "part.yaml": FILES["m.yaml"]})
    project.env["JITWARM_STORE"] = None
    everything = ["lib:scale", "lib:twice", "lib:up"]
    assert (keyed(), keyed("--strict", THEN="assert 'jitwarm.manifest' not in sys.modules")) == (everything, [])
    project.write({"tuning.py": "OFFSET = ROW = 1"})
    assert (keyed(), keyed()) == (everything[:2], [])
    shutil.rmtree(project.folder / "own" / "entries")
    assert keyed() == everything
    assert keyed("--strict", "--no-compile", THEN="import shutil; shutil.rmtree('own/entries'); lib.twice(1.0)") == []
    project.write({"part.yaml": "functons: []\n"})
    assert "part.yaml:1" in project.jitwarm(*START, status=2).stderr


def test_what_extension_code_has_answered_is_asked_again_at_the_start(project):
    library = """
        import os
        def gain(): pass
        @numba.extending.overload(gain)
        def _():
            value = int(os.environ.get("GAIN", 2))
            return lambda: value
        @njit
        def twice(x): return gain() * x
    """
    project.write(FILES | {"lib.py": library, "m.yaml": "functions: [{function: 'lib:twice', signatures: [int64]}]"})
    project.jitwarm("warm", "m.yaml", "-j", 1)
    assert project.jitwarm(*START, env={"GAIN": 3}, status=1).stdout == ""


def test_a_password_is_not_kept(project):
    project.write({"m.yaml": "sources: ['file://me:secret@/nowhere']", "n.yaml": "version: 1"})
    for manifest, parses in [("m.yaml", True), ("m.yaml", True), ("n.yaml", True), ("n.yaml", False)]:
        done = project.jitwarm("run", "--manifest", manifest, "-c", "import sys; print('yaml' in sys.modules)")
        assert done.stdout == f"{parses}\n"


def test_the_format_moves_with_the_classes_that_are_pickled():
    classes = model.Manifest, model.Entry, model.Signature, model.Named, model.Workload
    assert (outlines.FORMAT, [len(dataclasses.fields(each)) for each in classes]) == (1, [15, 15, 2, 3, 7])


def test_stats_of_a_function_that_asks_for_literals_are_as_without_a_manifest(project):
    files = {
        "lib.py": "@njit\ndef f(x): return numba.literally(x) + 1",
        "app.py": "import jitwarm, lib\nlib.f(3)\nprint((found := jitwarm.stats(lib.f)).hits, *found.signatures)",
    }
    project.write(files).jitwarm("record", "-o", "m.yaml", "app.py")
    project.jitwarm("warm", "m.yaml", "-j", 1)
    assert project.jitwarm(*START).stdout == project.jitwarm("run", "app.py").stdout == "2 (Literal[int](3),)\n"
