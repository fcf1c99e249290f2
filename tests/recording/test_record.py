"""`jitwarm record` and `jitwarm.record`."""

import json
import shutil
import signal
from pathlib import Path

import pytest
import yaml

LIBRARY = """
    import collections
    from numba.experimental import jitclass
    import settings
    SCALE = 1
    Point = collections.namedtuple("Point", "x y")
    @njit
    def inner(x): return x + 1
    @njit
    def outer(x, k=2): return inner(x) * k
    @njit(fastmath=True)
    def hot(x): return missing(x)
    @njit
    def missing(x): return x != x
    @njit
    def careful(x): return missing(x)
    @njit
    def apply(f, x): return f(x)
    @njit
    def configured(x): return helper(x) * SCALE
    @njit
    def helper(x): return x + settings.OFFSET
    def plain(x): return x * 3
    def make_scale(factor):
        @njit(nogil=True)
        def scale(x): return factor * x
        return scale
    def make_lookup(table): return njit(lambda i: table[i])
    def make_eager(k): return njit("float32(float64)")(lambda x: x * k)
    def make_ufunc(k): return numba.vectorize(["float64(float64)"], target="parallel")(lambda x: x * k)
    def make_jitable(k):
        add = numba.extending.register_jitable(lambda x: x + k)
        return njit(lambda x: add(x))
    def generate(text):
        space = {"inner": inner}
        exec(f"def made(x): return inner(x) {text}", space)
        return njit(space["made"])
    @jitclass([("n", numba.int64)])
    class Tally:
        def __init__(self, n): self.n = n
        def add(self, k): return self.n + k
    double = numba.vectorize(lambda x: 2 * x)
    @numba.guvectorize("(n)->(n)")
    def copy(x, out): out[0] = x[0]
    smooth = numba.stencil(lambda a: a[-1])
    exact = njit(lambda n: numba.literally(n))
"""
APP = """
    import pathlib, sys, lib, settings, eager
    pathlib.Path("ran").touch()
    @njit
    def cube(x): return x ** 3
    @njit("int64(int64)")
    def declared(x): return x
    @numba.cfunc("float64(float64)")
    def callback(x): return x
    def main():
        print(lib.outer(1), lib.outer(1.0, 3), lib.apply(cube, 2), lib.apply(lib.make_scale(4), 1), cube(2.0))
        print(lib.hot(1.0), lib.careful(np.nan), lib.make_scale(2.5)(2.0), njit(nogil=True)(lib.plain)(1))
        print(lib.make_lookup(np.arange(3))(1), lib.make_eager(2)(1), lib.make_ufunc(2)(np.ones(1)))
        print(lib.make_jitable(1)(1))
        print(lib.generate("* 2")(1), lib.generate("* 3")(1), njit(lambda p: p.x)(lib.Point(1, 2)), lib.exact(3))
        lib.SCALE, settings.OFFSET = 5, 7
        tally = lib.Tally(1)
        tally.n = 2
        print(lib.configured(1), tally.add(1), lib.double(np.ones(1)), lib.copy(np.ones(1), np.zeros(1)))
        print(lib.smooth(np.ones(2)))
        print(len(numba.typed.List([1.0])), declared(1), callback.ctypes(1), eager.f(1))
    if __name__ == "__main__":
        main()
"""
FILES = {"src/lib.py": LIBRARY, "src/settings.py": "OFFSET = 0", "src/eager.py": "f = njit('i8(i8)')(lambda x: x)"}
SMALL = {"lib.py": "f = njit(lambda x: x)\ng = njit(lambda x: -x)"}


def listed(project, name="m.yaml"):
    return {entry["function"]: entry.get("signatures") for entry in yaml.safe_load(project.read(name))["functions"]}


def test_record_warm_and_run_strictly(project):
    project.write(FILES | {"src/app.py": APP})
    expected = project.python("src/app.py").stdout
    recorded = project.jitwarm("record", "-o", "m.yaml", "src/app.py")
    assert recorded.stdout == expected and "not fully" not in recorded.stderr, recorded.stderr
    text = project.read("m.yaml")
    manifest = yaml.safe_load(text)
    names = [entry["function"] for entry in manifest["functions"]]
    assert names == sorted(names) and "lib:inner" not in names
    assert {"function": "lib:Tally", "signatures": ["(int64,)"]} in manifest["functions"]
    assert (manifest["paths"], manifest["imports"]) == ([".", "src"], ["eager"])
    assert "closure: {factor: 2.5}" in text and "options: {nogil: true}" in text and "script: src/app.py" in text
    for path in [project.folder / "m.yaml", *(project.folder / "m.captured").iterdir()]:
        assert str(project.root).encode() not in path.read_bytes()

    # With a full store it finds the same, and the files stay as they are.
    project.jitwarm("record", "--check", "-o", "m.yaml", "src/app.py")

    shutil.rmtree(project.store)
    (project.folder / "ran").unlink()
    project.folder = project.folder.rename(project.root / "moved")
    assert project.jitwarm("warm", "m.yaml").stderr == ""
    assert not (project.folder / "ran").exists()
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "src/app.py")
    assert (done.stdout, done.stderr, done.passes) == (expected, "", 0)

    project.write({"src/lib.py": LIBRARY.replace("table[i]", "table[-i]")})
    report = json.loads(project.jitwarm("check", "--json", "m.yaml", status=1).stdout)
    assert all("stale: lib has changed" in each["reason"] for each in report["failed"])
    assert "lib:outer" in [each["function"] for each in report["loaded"]]


@pytest.mark.slow
def test_children_are_followed(project):
    project.write(SMALL | {"app.py": """
        import multiprocessing, subprocess, sys, lib
        def work(x): lib.f(x)
        if __name__ == "__main__":
            for method, x in (("fork", 1), ("spawn", 1.0)):
                child = multiprocessing.get_context(method).Process(target=work, args=(x,))
                child.start(), child.join()
            subprocess.run([sys.executable, "-c", "import lib; lib.g(True)"], check=True)
    """})  # fmt: skip
    project.jitwarm("record", "-o", "m.yaml", "app.py")
    assert listed(project) == {"lib:f": ["(float64,)", "(int64,)"], "lib:g": ["(boolean,)"]}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, None])
def test_what_was_seen_is_kept_however_the_program_ends(project, ending):
    last = "time.sleep(600)" if ending else "raise KeyError('oops')"
    project.write(SMALL | {"app.py": f"import time, lib; lib.f(1); print(flush=True); {last}"})
    process = project.start("-m", "jitwarm", "record", "-o", "m.yaml", "app.py", start_new_session=True)
    process.stdout.readline()
    if ending:
        process.send_signal(ending)
    process.communicate(timeout=120)
    assert process.returncode == (-ending if ending else 1)
    assert listed(project) == {"lib:f": ["(int64,)"]}


@pytest.mark.slow
def test_merging_only_replace_and_check(project):
    mine = "# ours\nversion: 1\nfunctions:\n  - function: lib:f  # hot\n    signatures:\n      - (f4,)\n"
    project.write(SMALL | {"m.yaml": mine, "app.py": "import lib; lib.f(1); lib.g(1)"})
    assert "+      - (int64,)" in project.jitwarm("record", "--check", "-o", "m.yaml", "app.py", status=1).stderr
    assert project.read("m.yaml") == mine
    project.jitwarm("record", "-o", "m.yaml", "--only", "lib:f", "-m", "app")
    assert project.read("m.yaml") == mine + "      - (int64,)\n"
    project.jitwarm("record", "-o", "m.yaml", "--replace", "--only", "*:g", "app.py")
    assert listed(project) == {"lib:g": ["(int64,)"]}
    project.write({"m.yaml": "functions: 3"})
    done = project.jitwarm("record", "-o", "m.yaml", "app.py", status=2)
    assert done.passes is None and "m.yaml:1" in done.stderr and project.read("m.yaml") == "functions: 3"


@pytest.mark.slow
def test_the_context_manager_notes_loads_from_numbas_cache(project):
    project.write({"lib.py": "@njit(cache=True)\ndef f(x): return x"}).script("import lib; lib.f(1)")
    done = project.script("""
        import jitwarm, lib, pytest
        with pytest.raises(KeyError), jitwarm.record("out/m.yaml") as recording:
            lib.f(1)
            raise KeyError
        assert [entry.function for entry in recording.entries] == ["lib:f"]
    """)
    assert done.passes == 0 and listed(project, "out/m.yaml") == {"lib:f": ["(int64,)"]}
    project.jitwarm("check", "out/m.yaml")


def test_another_version_of_a_library_is_named(project):
    project.write(SMALL | {"m.yaml": """
        libraries: {PyYAML: "0.1"}
        functions:
          - {function: "yaml:gone", signatures: "(int64,)"}
          - {function: "lib:f", signatures: "(int64,)"}
    """})  # fmt: skip
    done = project.jitwarm("warm", "m.yaml", status=1)
    assert "stale: recorded with PyYAML 0.1, and " in done.stderr and "1 compiled" in done.stdout


def test_a_capture_of_format_1_still_opens(project):
    """It holds Python 3.11 bytecode, so under another Python it is reported as stale."""
    done = project.jitwarm("warm", Path(__file__).parents[1] / "data" / "version-1.yaml", status=None)
    assert "1 compiled" in done.stdout or "captured under Python 3.11, and this is 3." in done.stderr
