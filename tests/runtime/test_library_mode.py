"""`enable(only=...)`, and the manifests of installed packages."""

import shutil

import howto
import pytest


def library(name, arguments=""):
    return f"""
        import jitwarm, shared
        jitwarm.enable(only=[{name!r}], {arguments})
        @njit
        def f(x): return shared.helper(x) + len({name!r})
    """


FILES = {
    "shared.py": "helper = njit(lambda x: x + 1)",
    "one.py": library("one"),
    "other.py": library("other", "store='others-store'"),
    "app.py": """
        import sys, jitwarm
        exec(sys.argv[1])
        import one, other
        exec(sys.argv[2])
        @njit
        def own(x): return one.f(x)
        @njit(cache=True)
        def cached(x): return x
        print([int(probe.compiles(f, 1)) for f in (one.f, other.f, own, cached)], jitwarm.explain(own, 1.0).outcome)
    """,
}


def test_libraries_add_up_and_leave_the_application_alone(project):
    def compiles(before="", after="", **env):
        done = project.python("app.py", before, after, env={"JITWARM_STORE": None} | env)
        assert done.stderr == ""
        return done.stdout

    project.write(FILES)
    assert compiles() == "[1, 1, 1, 1] compile\n"
    assert compiles() == "[0, 0, 1, 0] compile\n"  # the last is from Numba's own cache
    default = project.root / "cache" / "jitwarm"
    assert not any(b"__main__" in entry.read_bytes() for entry in default.rglob("*.entry"))
    assert compiles(JITWARM_STORE="off") == "[1, 1, 1, 0] compile\n"

    # The application's store wins, whenever it is chosen. One that a library names is still read.
    shutil.move(default, project.folder / "others-store")
    assert compiles(after="jitwarm.enable('mine')").startswith("[0, 0, 1,")
    shutil.rmtree(project.folder / "others-store")
    assert compiles(before="jitwarm.enable('mine')") == "[0, 0, 0, 0] compile\n"
    assert not default.exists() and not (project.folder / "others-store").exists()


@pytest.mark.slow
def test_numbas_cache_stays_right_for_the_applications_callers_of_a_library(project):
    """Numba would keep the library's code inside its caller's, without the names that a load binds."""
    project.write({
        "lib.py": """
            import ctypes, ctypes.util, jitwarm
            jitwarm.enable(only="lib")
            floor = ctypes.CDLL(ctypes.util.find_library("m")).floor
            floor.argtypes, floor.restype = [ctypes.c_double], ctypes.c_double
            TABLE = np.arange(300_000.0)
            foreign = njit(lambda x: floor(x))
            large = njit(lambda x: TABLE[int(x)])
            @njit
            def recursive(x): return 1.0 if x < 1 else recursive(x - 1) + 1
        """,
        "app.py": """
            import lib
            @njit(cache=True)
            def a(x): return lib.recursive(x)
            @njit(cache=True)
            def b(x): return lib.foreign(x)
            @njit(cache=True)
            def c(x): return lib.large(x)
            print(a(2.5), b(2.5), c(2.5), len(a.stats.cache_hits))
        """,
    })  # fmt: skip
    for cache in ("filled from compiles", "filled from loads"):
        printed = [project.python("app.py", env={"NUMBA_CACHE_DIR": project.root / cache}).stdout for _ in range(2)]
        assert printed == ["3.0 2.0 2.0 0\n", "3.0 2.0 2.0 1\n"]


def test_a_library_neither_lifts_strict_mode_nor_fails_on_a_bad_store(project):
    project.write(FILES).script("""
        import jitwarm, pytest
        jitwarm.warm({}, strict=True)
        import one
        with pytest.raises(jitwarm.UnplannedCompileError): one.f(1)
        with pytest.raises(TypeError, match="only takes patterns"): jitwarm.enable(only=[one])
    """)
    done = project.script("import one; print(one.f(1))", env={"JITWARM_STORE": "one.py"})
    assert done.stdout == "5\n" and "is not a folder; the library runs without the store" in done.stderr


def test_a_bad_package_does_not_hold_up_the_others(project):
    points = "[jitwarm.manifests]\na = good.inner\nb = absent\nc = bad\n"
    project.write({
        "site/good/__init__.py": "",
        "site/good/inner/__init__.py": "f = njit(lambda: 1)",
        "site/good/inner/jitwarm.yaml": "store: here\nfunctions: [{function: 'good.inner:f', signatures: '()'}]",
        "site/bad/__init__.py": "",
        "site/bad/jitwarm.yaml": "funtions: []",
        "site/all-1.dist-info/METADATA": "Name: all\nVersion: 1\n",
        "site/all-1.dist-info/entry_points.txt": points,
    })  # fmt: skip
    env = {"PYTHONPATH": f"site:{project.environment()['PYTHONPATH']}", "JITWARM_STORE": None}
    done = project.jitwarm("check", "--installed", env=env, status=1)
    assert "1 found" in done.stdout and "all: its jitwarm.manifests entry point names absent" in done.stderr
    assert "jitwarm.yaml:1: " in done.stderr
    assert "no installed package" in project.jitwarm("warm", "--installed").stderr


@pytest.mark.slow
def test_the_example_is_recorded_shipped_and_used_with_no_compile(project):
    pytest.importorskip("hatchling")
    example, site, elsewhere = howto.ROOT / "examples" / "library", project.root / "site", project.root / "elsewhere"
    shutil.copytree(example, project.folder, dirs_exist_ok=True)
    (project.folder / "windowstats" / "jitwarm.yaml").unlink()
    # Build with what is installed. For pip, that is the meaning of PIP_NO_BUILD_ISOLATION=0.
    project.env |= {"PIP_NO_INDEX": 1, "PIP_NO_BUILD_ISOLATION": 0, "PIP_TARGET": site, "PIP_USER": 0}
    howto.follow(project, "libraries.md", "## Ship a manifest")
    assert (site / "windowstats" / "jitwarm.yaml").read_text() == (example / "windowstats" / "jitwarm.yaml").read_text()

    elsewhere.mkdir()
    project.folder = elsewhere
    project.env |= {"PYTHONPATH": f"{site}:{project.environment()['PYTHONPATH']}", "JITWARM_STORE": None}
    assert howto.follow(project, "libraries.md", "## What your users do") == ""
    done = project.script("import windowstats; print(windowstats.moving_max(np.arange(6, dtype='f4')[::2], 2))")
    assert (done.stdout, done.passes) == ("[2. 4.]\n", 0)
