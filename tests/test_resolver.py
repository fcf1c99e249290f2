"""`will_compile` and `explain`, against real calls."""

import pytest
from conftest import SUPPORT


@pytest.mark.parametrize("kind", ["jit", "ufunc"])
@pytest.mark.parametrize("store", [None, "1"], ids=["store off", "store on"])
def test_predictions_agree_with_real_calls(project, kind, store):
    done = project.python(SUPPORT / "predictions.py", kind, env={"JITWARM_ENABLE": store})
    assert project.store.exists() == bool(store), done.stderr


def test_a_plain_function_is_called_not_jitted_before_numba_is_imported(project):
    project.write({"plain.py": "def f(x): return x"}, prelude="")
    done = project.python("-c", "import jitwarm, plain; jitwarm.will_compile(plain.f, 1)", status=1)
    assert "TypeError: plain:f is not jitted" in done.stderr
    manifest = {"functions": [{"function": "plain:f", "signatures": ["(int64,)"]}]}
    done = project.python("-c", f"import jitwarm; jitwarm.warm({manifest}, compile=False)")
    assert "plain:f is not jitted" in done.stderr


def test_what_the_dispatcher_does_against_expectation(project):
    project.script("""
        import collections, contextlib, jitwarm
        def row(make, ready, call, expected, keywords={}):
            f = make()
            for args in ready: f(*args)
            assert jitwarm.explain(f, *call, **keywords).outcome == expected, call
            before = probe.passes.count
            with contextlib.suppress(TypeError, OverflowError): f(*call, **keywords)
            assert (probe.passes.count > before) == (expected == "compile")
        one, default = lambda: njit(lambda x: 0), lambda: njit(lambda x, y=1: 0)
        matrix, frozen = np.zeros((4, 4)), np.zeros(2)
        frozen.flags.writeable = False
        row(one, [(matrix[::2],)], (matrix,), "compile")
        row(lambda: njit("(float64[:, :],)")(lambda x: 0), [], (matrix,), "ready")
        row(lambda: njit("(float64,)")(lambda x: 0), [], ("text",), "error")
        row(lambda: njit("(float64[:],)")(lambda x: 0), [], (frozen,), "error")
        row(default, [(1,)], (), "ready", {"x": 1})
        row(default, [(1,)], (1, 1), "compile")
        row(lambda: njit(lambda *x: 0), [(1, 2)], (1, 2), "ready")
        row(one, [(1,)], (2**63,), "ready")
        row(one, [(np.zeros(2),)], (frozen,), "compile")
        row(one, [(1.0,)], (np.zeros(()),), "compile")
        row(one, [(matrix,)], (np.ma.zeros((2, 2)),), "ready")
        P, Q = (collections.namedtuple("P", "x y") for _ in range(2))
        row(one, [(P(1, 2),)], (Q(1, 2),), "ready")
        row(lambda: njit(lambda x: numba.literally(x)), [(1,)], (1,), "compile")
        row(lambda: numba.vectorize(lambda x: x), [(np.ones(2),)], (np.ones(2, "i8"),), "ready")
        row(lambda: numba.vectorize(lambda x: x), [(np.ones(2, "f4"),)], (np.ones(2),), "compile")
    """)


def test_explain_names_the_parameter_the_difference_and_the_cure(project):
    done = project.script("""
        import functools, jitwarm, pytest
        @njit
        def pairwise(points, k): return k
        pairwise(np.zeros(2, "i1"), 2.0), pairwise(np.zeros((2, 2)), 1)
        prediction = jitwarm.explain(functools.partial(pairwise, k=1), np.zeros((4, 4))[::2])
        assert [(reason.name, reason.parameter) for reason in prediction.reasons] == [("layout", "points")]
        assert prediction.types[1] == numba.int64 and "&lt;lambda&gt;" in jitwarm.explain(njit(lambda: 0))._repr_html_()
        print(prediction)
        for thing in (len, pairwise.py_func, 3):
            with pytest.raises(TypeError, match="is not jitted"): jitwarm.will_compile(thing)
    """)
    assert done.stdout.splitlines() == [
        "__main__:pairwise would compile for (array(float64, 2d, A), int64)",
        "  nearest ready signature: (float64[:, ::1], int64)",
        "  points: a strided view; the nearest ready signature takes a C-contiguous array",
        "  Pass np.ascontiguousarray(points).",
    ]


def test_other_kinds_of_callable(project):
    project.script("""
        import jitwarm
        @numba.experimental.jitclass([("n", numba.int64)])
        class Tally:
            def __init__(self, n=0): self.n = n
            def add(self, k): return self.n + k
        smooth = numba.stencil(lambda a: a[0])
        def agree(f, *args):
            assert jitwarm.will_compile(f, *args) == probe.compiles(f, *args), (f, args)
        for _ in range(2):
            agree(Tally), agree(Tally, 1.0), agree(Tally(1).add, 2), agree(smooth, np.ones(3))
        assert jitwarm.explain(numba.cfunc("int64(int64)")(lambda x: x), 1).outcome == "ready"
    """)


def test_the_methods_of_a_ufunc(project):
    project.script("""
        import jitwarm, pytest, warnings
        warnings.simplefilter("ignore")
        ufuncs = [
            numba.vectorize(lambda a, b: a + b),
            numba.vectorize(["f8(f8, f8)"], identity=0)(lambda a, b: a + b),
            numba.vectorize(["f8(f8, f8)"], target="parallel")(lambda a, b: a + b),
        ]
        outcomes = set()
        def agree(method, *args, **kwargs):
            before, copy = probe.passes.count, args[0].copy()
            outcome = jitwarm.explain(method, *args, **kwargs).outcome
            assert jitwarm.will_compile(method, *args, **kwargs) == (outcome == "compile")
            assert probe.passes.count == before and (args[0] == copy).all()
            try: actual = "compile" if probe.compiles(method, *args, **kwargs) else "ready"
            except (TypeError, ValueError, RuntimeError): actual = "error"
            assert outcome == actual, (method, args, kwargs, outcome, actual)
            outcomes.add(outcome)
        for add in ufuncs:
            for x in (np.ones(3), np.ones(3), np.ones(3, "i8"), np.ones((3, 2), "f4")):
                agree(add.reduce, x), agree(add.accumulate, x), agree(add.reduceat, x, [0, 1]), agree(add.outer, x, x)
                agree(add.reduce, x, axis=0, dtype="f8"), agree(add.reduce, x.astype("c16"))
                agree(add.at, x, [0], x[:1]), agree(add.at, x, [0], 1.0)
        assert outcomes == {"ready", "error", *["compile"] * (numba.version_info.short >= (0, 60))}
        with pytest.raises(TypeError, match="is not jitted"): jitwarm.will_compile(np.add.reduce, np.ones(2))
    """)


@pytest.mark.parametrize("env", [{"JITWARM_ENABLE": "1"}, {}], ids=["store", "numba's cache"])
def test_a_load_is_not_a_compile(project, env):
    text = """
        import jitwarm
        @njit(cache=True)
        def f(x): return x
        print(jitwarm.explain(f, 1).outcome, jitwarm.will_compile(f, 1), f.signatures)
        with jitwarm.watch() as seen: f(1)
        print([(event.outcome, event.source) for event in seen.events], len(seen.compiles))
    """
    assert project.script(text, env=env).stdout == "compile True []\n[('compile', '')] 1\n"
    source = "store" if env else "numba-cache"
    assert project.python("main.py", env=env).stdout == f"load False []\n[('load', '{source}')] 0\n"


def test_with_the_jit_disabled_everything_runs(project):
    project.write(
        {"lib.py": "f = njit(lambda x: x)", "m.yaml": "functions: [{function: 'lib:f', signatures: '(i8,)'}]"}
    )
    project.env["NUMBA_DISABLE_JIT"] = 1
    project.script("""
        import jitwarm, lib
        report = jitwarm.warm("m.yaml", strict=True)
        assert report.ok and "NUMBA_DISABLE_JIT" in report.skipped[0].reason
        with jitwarm.strict(), jitwarm.watch() as seen, jitwarm.record("new.yaml"): lib.f(1)
        assert not seen.events and not jitwarm.will_compile(lib.f, 1) and not jitwarm.stats(lib.f).signatures
        assert jitwarm.explain(lib.f, 1).outcome == "interpreted"
    """)
    assert "1 skipped" in project.jitwarm("warm", "m.yaml").stdout
