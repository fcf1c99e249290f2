"""The pytest plugin, in real pytest processes."""

import re

import pytest

LIBRARY = {
    "src/geo.py": """
        @njit
        def twice(x): return 2 * x
    """,
    "manifest.yaml": """
        version: 1
        paths: [src]
        functions:
          - {function: "geo:twice", signatures: ["(int64,)"]}
    """,
}
INI = """
    [pytest]
    pythonpath = src
    jitwarm_manifest = manifest.yaml
    jitwarm_strict = true
    jitwarm_ignore = test_*:scratch_*
"""
STRICT_TESTS = """
    import contextlib, threading, unittest, jitwarm, pytest, geo

    def swallow():
        with contextlib.suppress(Exception):
            geo.twice(1.5)

    @pytest.fixture
    def careless():
        swallow()

    @njit
    def scratch_one(): return 1

    def test_listed(): assert geo.twice(2) == 4
    def test_raised(): geo.twice(1.5)
    def test_swallowed(): swallow()
    def test_innocent(): assert geo.twice(3) == 6
    def test_fixture(careless): pass
    def test_ignored(): assert scratch_one() == 1

    def test_thread():
        thread = threading.Thread(target=swallow)
        thread.start()
        thread.join()

    def test_skipped():
        swallow()
        pytest.skip("no compiler")

    @pytest.mark.xfail
    def test_expected_to_fail(): geo.twice(1.5)

    def test_own_failure():
        swallow()
        assert 1 + 1 == 3

    def test_allowed():
        with jitwarm.allow():
            assert njit(lambda: 7)() == 7

    class TestCase(unittest.TestCase):
        def test_unittest(self): swallow()
"""
STRICT_OUTCOMES = {
    **dict.fromkeys(["listed", "innocent", "ignored", "allowed"], "PASSED"),
    **dict.fromkeys(["raised", "swallowed", "thread", "skipped", "expected_to_fail", "own_failure"], "FAILED"),
    "unittest": "FAILED",
    "fixture": "ERROR",
}
RECORDED_TESTS = {
    "src/eager.py": """
        @njit("int64(int64)")
        def at_import(x): return x
    """,
    "tests/conftest.py": "import eager",
    "tests/unit/test_flat.py": """
        import geo
        @njit
        def helper(x): return x + 1
        def test_library(): assert geo.twice(2.0) == 4 and helper(1) == 2
        def test_closure():
            step = 3
            @njit
            def add(x): return x + step
            assert add(1) == 4
    """,
    "tests/package/__init__.py": "",
    "tests/package/test_packaged.py": """
        @njit
        def helper(x): return x - 1
        def test_packaged(): assert helper(1.0) == 0
    """,
}


def run(project, *arguments, **options):
    return project.python("-m", "pytest", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *arguments, **options)


def outcomes(done):
    return {name: word for word, name in re.findall(r"^([A-Z]+) \S+::test_(\w+)", done.stdout, re.MULTILINE)}


def test_idle_unless_asked(project):
    test = """
        import sys
        def test_it():
            ours = {name for name in sys.modules if name.startswith(("jitwarm", "numba"))}
            assert ours == {"jitwarm", "jitwarm.integrations", "jitwarm.integrations.pytest_plugin"}
    """
    done = run(project.write({"test_idle.py": test}, prelude=""), "-q")
    assert "jitwarm" not in done.stdout and not project.store.exists()


def test_the_marker_needs_no_option(project):
    tests = """
        import contextlib, pytest, geo

        @pytest.fixture
        def warmed():
            geo.twice(1)

        @pytest.mark.no_compile
        def test_ready(warmed):
            assert geo.twice(21) == 42

        @pytest.mark.no_compile
        def test_swallowed():
            with contextlib.suppress(Exception):
                geo.twice(1.5)

        @pytest.mark.no_compile(ignore="geo.*")
        def test_ignored(): geo.twice(1j)

        @pytest.mark.no_compile("geo")
        def test_misused(): pass

        def test_unmarked(): geo.twice(1.5)
    """
    done = run(project.write(LIBRARY | {"src/test_it.py": tests}), "-rA", "--strict-markers", status=1)
    failed = {name for name, word in outcomes(done).items() if word != "PASSED"}
    assert failed == {"swallowed", "misused"} and len(outcomes(done)) == 5
    assert "no_compile takes only ignore=" in done.stdout and not project.store.exists()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.slow
def test_strict_fails_the_test_that_caused_the_compile(project, workers):
    if workers:
        pytest.importorskip("xdist")
    project.env["WITNESS"] = project.root
    project.write(LIBRARY | {"pytest.ini": INI, "test_it.py": STRICT_TESTS})
    project.write({"src/geo.py": project.read("src/geo.py") + "import witness"}, prelude="")
    done = run(project, "-rA", *["-n", workers] * bool(workers), status=1)
    assert outcomes(done) == STRICT_OUTCOMES
    assert "geo:twice would compile for (float64,)" in done.stdout and "assert (1 + 1) == 3" in done.stdout
    assert re.search(r"\ds test_it:scratch_one \(\)  test_it.py::test_ignored", done.stdout)
    assert re.search(r"\ds geo:twice \(int64,\)  warming", done.stdout)
    assert (project.root / "compiles").read_text().count("twice") == 1  # the workers share one store


@pytest.mark.parametrize(
    "options",
    [
        pytest.param([], id="plain"),
        pytest.param(["-n", "2"], id="xdist", marks=pytest.mark.slow),
        pytest.param(["--import-mode=importlib"], id="importlib", marks=pytest.mark.slow),
    ],
)
def test_what_was_recorded_runs_strictly(project, options):
    project.write({"src/geo.py": LIBRARY["src/geo.py"], "pytest.ini": INI, **RECORDED_TESTS})
    done = run(project, "--jitwarm-record=manifest.yaml", "-W", "error", *options)
    assert "recorded signatures: 4, imports: 1; written to manifest.yaml" in done.stdout
    manifest = project.read("manifest.yaml")
    assert "geo:twice" in manifest and str(project.root) not in manifest and "capture" not in manifest

    project.env["JITWARM_STORE"] = project.root / "another"
    project.jitwarm("warm", "manifest.yaml", "-j", "1")
    assert run(project, "-W", "error", *options).passes == 0


@pytest.mark.slow
def test_the_checks_for_ci(project):
    project.write({"src/geo.py": LIBRARY["src/geo.py"], "pytest.ini": "[pytest]\npythonpath = src", **RECORDED_TESTS})
    check = "record", "--check", "-o", "manifest.yaml", "-m", "pytest"
    run(project, "--jitwarm-record=manifest.yaml")
    project.jitwarm(*check)
    project.jitwarm("warm", "manifest.yaml")
    project.jitwarm("check", "manifest.yaml", "--stored")
    assert run(project, "--jitwarm-manifest=manifest.yaml", "--jitwarm-strict").passes == 0
    project.write({"tests/test_new.py": "import geo\ndef test_new(): geo.twice(1j)"})
    assert "+      - (complex128,)" in project.jitwarm(*check, status=1).stderr


def test_faults_outside_tests_fail_a_strict_run(project):
    swallow = "import contextlib, geo\nwith contextlib.suppress(Exception): geo.twice({})\n"
    files = {
        "manifest.yaml": "version: 1\nfunctions: [{function: 'geo:gone', signatures: ['()']}]",
        "conftest.py": swallow.format("1j"),
        "test_fine.py": "def test_fine(): pass",
        "test_careless.py": swallow.format("1.5"),
    }
    project.write(LIBRARY | {"pytest.ini": INI} | files)
    done = run(project, "test_fine.py", status=1)
    assert "1 passed" in done.stdout and "cannot warm manifest.yaml:2: geo:gone" in done.stdout
    assert "outside any test, and caught: UnplannedCompileError: geo:twice would compile for (complex" in done.stdout
    assert "ERROR test_careless.py" in run(project, status=2).stdout


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_strict_reaches_children_and_only_scopes_it(project, workers):
    tests = """
        import contextlib, multiprocessing, subprocess, sys, geo, jitwarm
        def swallow():
            with contextlib.suppress(Exception): geo.twice(1.5)
        def child(method):
            process = multiprocessing.get_context(method).Process(target=swallow)
            process.start(), process.join()
        def test_spawned(): child("spawn")
        def test_forked(): child("fork")
        def test_after_warm(): jitwarm.warm({}), swallow()
        def test_out_of_scope(): assert njit(lambda: 1)() == 1
        def test_listed_or_out_of_scope_in_a_child():
            subprocess.check_call([sys.executable, "-c", "import geo; geo.twice(1), geo.njit(lambda: 1)()"])
    """
    project.write(LIBRARY | {"pytest.ini": INI, "src/test_it.py": tests})
    done = run(project, "-rA", "--jitwarm-only=geo", *["-n", workers] * workers, status=1)
    assert [name for name, word in outcomes(done).items() if word != "PASSED"] == ["spawned", "forked", "after_warm"]
    assert len(outcomes(done)) == 5 and "in a child process: geo:twice would compile for (float64,)" in done.stdout


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_verify_fails_a_run_whose_tests_pass(project, workers):
    project.write({"test_it.py": """
        import time
        @numba.extending.intrinsic
        def stamp(context):
            return numba.int64(), lambda context, *_: context.get_constant(numba.int64, time.time_ns())
        def test_sound(): assert njit(lambda: 1)()
        def test_falsely_vouched_for(): assert njit(lambda: stamp())()
    """})  # fmt: skip
    project.env["JITWARM_ASSUME_STABLE"] = "test_it"
    options = "--jitwarm-verify", *["-n", workers] * workers
    run(project, *options)
    said = run(project, *options, status=1).stdout
    assert "2 passed" in said and said.count("differs from a compile") == 1


def test_recording_takes_assume_stable_from_its_manifest(project):
    test = """
        import os
        def test_it(): assert os.environ["JITWARM_ASSUME_STABLE"] == "geo"
    """
    project.write({"manifest.yaml": "assume_stable: [geo]", "test_it.py": test}, prelude="")
    run(project, "--jitwarm-record=manifest.yaml")


def test_misses_are_reported_without_strict(project):
    project.write(
        LIBRARY | {"src/test_it.py": "import geo\ndef test_it(): geo.twice(1), geo.twice(1.5), geo.twice(1j)"}
    )
    done = run(project, "--jitwarm-manifest=manifest.yaml", "--jitwarm-durations=1", "--jitwarm-store=kept")
    assert "src/test_it.py::test_it: manifest miss: geo:twice compiled for (float64,)" in done.stdout
    assert "3 compiled" in done.stdout and len(re.findall(r"^ +[\d.]+s geo:twice", done.stdout, re.MULTILINE)) == 1
    assert (project.folder / "kept").is_dir() and not project.store.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--jitwarm-manifest=manifets.yaml"], "did you mean manifest.yaml?"),
        (["--jitwarm-record=src"], "src: cannot write a manifest here"),
        (["--jitwarm", "--jitwarm-durations=few"], "is a count, not 'few'"),
        (["-o", "jitwarm_strict=perhaps"], "perhaps"),
    ],
)
def test_bad_settings_are_usage_errors(project, options, message):
    done = run(project.write(LIBRARY), *options, status=4)
    assert message in done.stderr and "Traceback" not in done.stderr


def test_the_command_line_overrules_the_ini_file(project):
    ini = "[pytest]\njitwarm_record = recorded.yaml\njitwarm_store = kept"
    project.write({"below/pytest.ini": ini, "below/test_it.py": "def test_it(): pass"}, prelude="")
    assert f"jitwarm: store {project.folder}/below/kept, strict\n" in run(project, "below", "--jitwarm-strict").stdout
    assert not (project.folder / "below/recorded.yaml").exists()
    assert "store off, recording to below/recorded.yaml" in run(project, "below", "--jitwarm-store=off").stdout
    assert project.read("below/recorded.yaml").startswith("version: 1")
