"""Command lines, paths and hand-written entries as people give them."""

import json
import subprocess

import pytest

LIB = """
    from numba.experimental import jitclass
    @njit
    def größe(x): return x
    @numba.vectorize
    def v(x): return x
    @numba.guvectorize("(n)->(n)")
    def g(x, out): pass
    @jitclass([("x", numba.float64)])
    class P:
        def __init__(self, x): self.x = x
        def m(self, k): return k
        @property
        def d(self): return self.x
    def plain(x): return x
    class Plain: pass
"""
GOOD = "functions: [{function: 'lib:größe', signatures: (f8)}]"
ENTRIES = {
    "function: 'lib:P.d', signatures: '(ref(lib:P),)'": None,
    "function: 'lib:P.x', signatures: '(ref(lib:P), f8)'": None,
    "function: 'lib:P.d', signatures: (f8)": "list () to read it",
    "function: 'lib:P.x', signatures: '(f8, f8)'": "or the type of one value to set it",
    "function: 'lib:P.m', signatures: ()": "missing a required argument: 'k'",
    "function: 'lib:v', signatures: '(f8, f8)'": "one type for each of (x), but the signature has 2",
    "function: 'lib:g', signatures: '(f8[:],)'": "one type for each of (x, out), but the signature has 1",
    "function: 'lib:plain', signatures: (f8), options: {fastmth: true}": "no option fastmth: did you mean fastmath?",
    "function: 'lib:plain', signatures: (f8)": "list it as `factory`",
    "function: 'lib:Plain', signatures: (f8)": "is a class, but neither a jitclass nor",
}


def test_check_finds_wrong_entries_without_compiling(project):
    manifest = "workloads: ['lib:nothing']\nfunctions:\n" + "".join(f"  - {{{entry}}}\n" for entry in ENTRIES)
    done = project.write({"lib.py": LIB, "m.yaml": manifest}).jitwarm("check", "--json", "m.yaml", status=1)
    found = {each["where"]: each["reason"] for each in json.loads(done.stdout)["failed"]}
    expected = {f"m.yaml:{line}": cause for line, cause in enumerate(ENTRIES.values(), 3) if cause}
    expected["m.yaml:1"] = "lib has no nothing"
    assert found.keys() == expected.keys()
    assert all(cause in found[where] for where, cause in expected.items()), found


def test_output_that_the_locale_cannot_encode(project):
    project.write({"lib.py": LIB, "m.yaml": GOOD})
    done = project.jitwarm("check", "-v", "m.yaml", env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.startswith("found    lib:gr\\xf6\\xdfe (f8)")


def test_the_stores_name_cannot_drive_the_terminal(project):
    done = project.write({"m.yaml": "version: 1"}).jitwarm("warm", "m.yaml", "--store", "a\x1b]0;b\x07")
    assert done.stdout.endswith("a\\x1b]0;b\\x07\n")


def test_json_also_for_a_bad_manifest(project):
    done = project.write({"m.yaml": "version: 1\nimport: []"}).jitwarm("warm", "--json", "m.yaml", status=2)
    answer = json.loads(done.stdout)
    assert not answer["ok"] and [(each["file"], each["line"]) for each in answer["faults"]] == [("m.yaml", 2)]


def test_nothing_is_stored_when_the_store_is_off(project):
    done = project.write({"m.yaml": GOOD}).jitwarm("check", "--stored", "--store", "off", "m.yaml", status=1)
    assert "the store is off" in done.stderr


def test_a_program_on_standard_input(project):
    process = project.start("-m", "jitwarm", "run", "-qv", "-", "x", stdin=subprocess.PIPE)
    assert process.communicate("import sys; print(sys.argv, sys.path[:1], __file__)") == (
        "['-', 'x'] [''] <stdin>\n",
        "",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--manifest", ""], "--manifest needs a value"),
        (["--store="], "--store needs a value"),
        (["--strict=1"], "--strict takes no value"),
        (["-u"], "python -u -m jitwarm"),
    ],
)
def test_bad_options(project, options, message):
    assert message in project.jitwarm("run", *options, "-c", "pass", status=2).stderr


def test_a_manifest_whose_path_holds_the_separator(project):
    project.write({"12:00/m.yaml": "version: 1", "other.yaml": "version: 1"})
    child = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(1)'])"
    done = project.jitwarm("run", "--manifest", "12:00/m.yaml", "--manifest", "other.yaml", "-c", child)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_activation_in_a_folder_that_has_been_deleted(project):
    project.write({"m.yaml": "version: 1"})
    done = project.script("""
        import os, subprocess, sys
        env = os.environ | {"JITWARM_MANIFEST": os.path.abspath("m.yaml")}
        os.mkdir("gone"); os.chdir("gone"); os.rmdir("../gone")
        subprocess.run([sys.executable, "-c", "from jitwarm.runtime import session; print(session.is_on())"], env=env)
    """)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_failed_program_replaces_nothing(project):
    project.write({"m.yaml": GOOD + "\n", "app.py": "raise SystemExit(3)"}, prelude="")
    done = project.jitwarm("record", "--replace", "-om.yaml", "app.py", status=3)
    assert "nothing was dropped from m.yaml" in done.stderr
    project.python("-c", "import jitwarm\nwith jitwarm.record('m.yaml', replace=True): 1 / 0", status=1)
    assert project.read("m.yaml") == GOOD + "\n"
    assert "name of a program" in project.jitwarm("record", "--replace", "-o", "app.py", "app.py", status=2).stderr
    assert project.read("app.py") == "raise SystemExit(3)"


def test_a_pattern_that_matches_nothing_is_reported(project):
    project.write({"lib.py": "@njit\ndef f(x): return x"})
    done = project.jitwarm("record", "-o", "m.yaml", "--only", "lbi", "-c", "import lib; lib.f(1)")
    assert "--only matches nothing that compiled, such as lib:f" in done.stderr
