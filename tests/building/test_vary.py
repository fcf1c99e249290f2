"""`vary`: a signature stands for its neighbours, which are built exactly."""

import json
import shutil

import pytest

KERNELS = """
    from numba.experimental import jitclass
    @njit
    def blend(a, b, c, out):
        for i in range(len(out)): out[i] = a[i] / 3 + b[i] * c[i]
        return out.sum()
    @numba.vectorize
    def third(x): return x / 3
    @numba.guvectorize("(n)->(n)")
    def doubled(a, out):
        for i in range(len(a)): out[i] = 2 * a[i]
    @jitclass([("by", numba.float64)])
    class Scaler:
        def __init__(self, by): self.by = by
        def first(self, a): return a[0] * self.by
    @njit("float64(float64[::1])")
    def closed(a): return a[0]
"""
NOTE_PASSES = """
    from numba.core import event
    class Witness(event.TimingListener):
        def on_start(self, event): open("a pass has run", "w").close()
    event.register("numba:run_pass", Witness())
"""
APP = """
    import sys, k
    table = np.arange(3.0)
    space = {"table": table}
    exec("def generated(a): return a[0] + table[1]", space)
    a = np.full(3, 0.1)
    if "varied" in sys.argv:
        a, x = np.frombuffer(a.tobytes()), np.float32(0.1)
    else:
        x = 0.1
    k.doubled(a, out := np.zeros(3))
    print(k.blend(a, a, a, np.zeros(3)), k.third(x), out, k.Scaler(2.0).first(a), njit(space["generated"])(a))
"""


@pytest.mark.slow
def test_neighbours_of_every_kind_of_function(project):
    project.write({"k.py": KERNELS, "app.py": APP})
    project.jitwarm("record", "--vary", "readonly", "-o", "m.yaml", "app.py")
    manifest = project.read("m.yaml").replace("function: k:third\n", "function: k:third\n    vary: precision\n")
    assert "capture:" in manifest
    project.write({"m.yaml": f"{manifest}  - {{function: 'k:closed', signatures: ['(float64[::1],)']}}\n"})
    shutil.rmtree(project.store)
    built = json.loads(project.jitwarm("warm", "--json", "m.yaml").stdout)
    assert (built["failed"], built["skipped"]) == ([], [])
    blends = [each["signature"] for each in built["compiled"] if each["function"] == "k:blend"]
    assert sorted(each.count("readonly") for each in blends) == [0, 1, 1, 1, 3]  # never the output

    # The rejected neighbours are not compiled again.
    project.write({"k.py": KERNELS + NOTE_PASSES})
    assert "0 compiled" in project.jitwarm("warm", "m.yaml").stdout
    project.jitwarm("check", "--stored", "m.yaml")
    assert not (project.folder / "a pass has run").exists()

    strict = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "--no-compile", "app.py", "varied")
    assert (strict.stdout, strict.stderr, strict.passes) == (project.python("app.py", "varied").stdout, "", 0)


@pytest.mark.slow
def test_a_start_leaves_neighbours_alone_and_strict_mode_knows_them(project):
    manifest = """
        vary: [precision]
        functions: [{function: "k:add", signatures: ["(float64, float64, float64)"]}]
    """
    project.write({"k.py": "@njit\ndef add(a, b, c): return a + b + c", "m.yaml": manifest})
    done = project.script("""
        import sys, jitwarm, k, pytest
        assert len(jitwarm.warm("m.yaml", strict=True).results) == 1
        k.add(1.0, 1.0, 1.0)
        assert "jitwarm.monitor.planned_neighbours" not in sys.modules
        k.add(np.float32(1), 1.0, 1.0)
        for args in [(np.float32(1), np.float32(1), 1.0), (1, 1.0, 1.0)]:
            pytest.raises(jitwarm.UnplannedCompileError, k.add, *args)
    """)
    assert "run `jitwarm warm m.yaml`" in done.stderr.lower() and "[not-warmed]" in done.stderr


def test_too_many_neighbours_are_refused_with_their_count(project):
    arguments = ", ".join(["float64[:, ::1]"] * 100)
    project.write(
        {
            "m.yaml": f"""
        vary: [readonly, layout]
        functions:
          - function: k:f
            signatures: ["({arguments}, UniTuple(int8, N))"]
            for: {{N: {list(range(1, 101))}}}
    """
        }
    )
    said = project.jitwarm("warm", "m.yaml", status=2).stderr
    assert "m.yaml:3: vary makes 30,300 neighbours, and the limit is 20,000" in said


def test_the_nearest_vary_wins(tmp_path):
    from jitwarm import ManifestError
    from jitwarm.manifest.loader import load

    (tmp_path / "inner.yaml").write_text("functions: [{function: k:a}, {function: k:b, vary: []}]".replace("k:", "k."))
    (tmp_path / "m.yaml").write_text(
        "{vary: layout, include: inner.yaml, functions: [{function: k.c, vary: [integers]}]}"
    )
    other = {"functions": [{"function": "k:d"}]}
    assert [each.vary for each in load([tmp_path / "m.yaml", other]).entries] == [("layout",), (), ("integers",), ()]
    with pytest.raises(ManifestError, match="vary has no kind read-only: did you mean readonly"):
        load({"vary": ["read-only"]})
