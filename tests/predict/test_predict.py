"""`jitwarm predict` on recorded programs. Following each cure has to end its finding, and the compile."""

import json
import shutil

import pytest

LIBRARY = """
    @njit
    def helper(x): return 2 * x
    @njit
    def usual(a): return helper(a[0])
    @numba.guvectorize("(n)->(n)")
    def copied(a, out): out[:] = a
    def weighted(weights): return njit(lambda x: x * weights[0])
"""
APP = """
    import sys, k
    a = np.frombuffer(bytes(16)) if sys.argv[1:] else np.zeros(2)
    k.copied(a, np.zeros(2))
    print(k.usual(a), k.helper(1.0), k.weighted(np.ones(3))(1.0))
"""


def predicted(project, *options):
    return json.loads(project.jitwarm("predict", "--json", *options, "m.yaml").stdout)


@pytest.mark.slow
def test_the_cures_work(project):
    project.write({"k.py": LIBRARY, "app.py": APP})
    said = project.jitwarm("record", "-o", "m.yaml", "app.py").stderr
    assert said.splitlines()[-1].startswith("jitwarm: could still compile: 1 function with data in its key, 1 function")
    found = predicted(project)
    assert found["data"][0]["variables"] == ["the closure variable weights of k:weighted.<locals>.<lambda>"]
    (helper,), readonly = found["functions"], found["neighbours"][0]
    assert (helper["function"], helper["uses"]) == ("k:helper", ["app.py:5"])
    assert [(each["function"], each["signatures"]) for each in readonly["functions"]] == [
        ("k:usual", ["(readonly array(float64, 1d, C),)"])
    ]
    assert readonly["seconds"] > 0 and readonly["cure"].startswith("Add readonly to `vary` in m.yaml")

    lines = helper["cure"].partition("\n")[2]
    project.write({"m.yaml": f"{project.read('m.yaml')}{lines}\nvary: [readonly]\n"})
    shutil.rmtree(project.store)
    project.jitwarm("warm", "m.yaml")
    found = predicted(project, "--check")
    assert not found["functions"] and "readonly" not in [each["kind"] for each in found["neighbours"]]
    assert project.jitwarm("run", "--manifest", "m.yaml", "--strict", "--no-compile", "app.py", "x").passes == 0


@pytest.mark.slow
def test_a_workload_is_known_from_the_store(project):
    project.write({"k.py": LIBRARY, "app.py": APP.replace("k.helper(1.0), ", "")})
    project.jitwarm("record", "--workload", "-o", "m.yaml", "app.py")
    found = predicted(project, "--check")
    assert "weights" in found["data"][0]["variables"][0] and "jitwarm.cover" in found["neighbours"][0]["cure"]
    shutil.rmtree(project.store)
    assert "run `jitwarm warm` first" in project.jitwarm("predict", "--check", "m.yaml", status=1).stderr


def test_500_signatures_fit_on_a_screen_and_nothing_is_imported(project):
    entries = [{"function": f"k:f{n}", "signatures": ["(float64[:, ::1], int64)"]} for n in range(500)]
    source = "".join(f"@njit\ndef f{n}(a, n): pass\n@njit\ndef g{n}(): pass\ng{n}()\n" for n in range(500))
    project.write({"k.py": f"raise SystemExit(9)\n{source}", "m.yaml": json.dumps({"functions": entries})})
    done = project.python("-X", "importtime", "-m", "jitwarm", "predict", "m.yaml")
    lines = done.stdout.splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 160 and " numba\n" not in done.stderr
    assert lines[-1] == "could still compile: 500 functions that no entry covers, 3,500 neighbouring signatures"
