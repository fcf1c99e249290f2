"""`strict`, `allow`, `watch`, `stats`, the logger and the log."""

import pytest

GEO = {
    "geo.py": """
        @njit
        def norm(v): return v[0]
        @njit
        def pairwise(points, k): return norm(points[0]) + k
        def make_scale(factor):
            @njit
            def scale(x): return factor * x
            return scale
    """,
    "manifest.yaml": """
        functions:
          - function: geo:pairwise
            signatures:
              - (float64[:, ::1], int64)
          - function: geo:make_scale.<locals>.scale
            closure: {factor: 2.5}
            signatures:
              - (float64,)
    """,
}


def test_the_message_of_a_refusal(project):
    project.write(GEO | {"app.py": "import geo\ngeo.pairwise(np.ones((4, 4))[::2], 1)"})
    done = project.jitwarm("run", "--manifest", "manifest.yaml", "--strict", "app.py", status=1)
    assert done.passes == 0
    assert done.stderr.endswith(
        "UnplannedCompileError: geo:pairwise would compile for (array(float64, 2d, A), int64)\n"
        "  called at app.py:3\n"
        "  points: a strided view; the nearest ready signature takes a C-contiguous array\n"
        "Pass np.ascontiguousarray(points), or add to manifest.yaml:\n"
        "  - function: geo:pairwise\n"
        "    signatures:\n"
        "      - (array(float64, 2d, A), int64)\n"
    )


def test_strict_mode(project):
    project.script("""
        import asyncio, pickle, threading, jitwarm, pytest
        from concurrent.futures import ThreadPoolExecutor
        from jitwarm import UnplannedCompileError as Refused
        new = lambda: njit(lambda x: x)
        original = numba.core.dispatcher.Dispatcher.compile

        # Before the compiler starts; afterwards the function works, and in another thread, so no lock is held.
        f = new()
        with pytest.raises(Refused) as caught, jitwarm.strict(): f(1)
        assert probe.passes.count == 0 and ThreadPoolExecutor().submit(f, 1).result(60) == 1
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (str(copy), copy.signature, copy.reasons[0].name) == (str(caught.value), "(int64,)", "first-call")
        with jitwarm.strict(): f(2)

        with pytest.raises(Refused, match="something caught it"), jitwarm.strict():
            assert isinstance(ThreadPoolExecutor().submit(new(), 1).exception(), Refused)

        with jitwarm.strict(), jitwarm.allow(): new()(1)
        with pytest.raises(Refused), jitwarm.allow(), jitwarm.strict(): new()(1)
        with pytest.raises(Refused), jitwarm.strict(), jitwarm.allow(): ThreadPoolExecutor().submit(new(), 1).result()
        with pytest.raises(Refused), jitwarm.strict():
            with jitwarm.strict(): pass
            new()(1)
        with jitwarm.strict(ignore=["*<lambda>"]): new()(1)

        @jitwarm.strict()
        def plain(): new()(1)
        @jitwarm.strict
        def bare(): new()(1)
        @jitwarm.strict()
        async def coroutine(): new()(1)
        @jitwarm.strict()
        def generator(): yield new()(1)
        for call in (plain, plain, bare, lambda: asyncio.run(coroutine()), lambda: list(generator())):
            with pytest.raises(Refused): call()

        async def allowed(entered):
            with jitwarm.allow():
                entered.set()
                await asyncio.sleep(0.05)
        async def other(entered):
            await entered.wait()
            new()(1)
        async def both():
            entered = asyncio.Event()
            await asyncio.gather(allowed(entered), other(entered))
        with pytest.raises(Refused), jitwarm.strict(): asyncio.run(both())
        assert numba.core.dispatcher.Dispatcher.compile is original
    """)


def test_strict_mode_sees_every_kind_of_compile(project):
    project.script("""
        import jitwarm, pytest
        from numba.experimental import jitclass, structref
        def kernel(x, out): out[0] = 0
        @jitclass([("n", numba.int64)])
        class Tally:
            def __init__(self): self.n = 0
            def more(self): return self.n
        @jitclass([])
        class Unused:
            def __init__(self): pass
        @structref.register
        class CellType(numba.types.StructRef): pass
        class Cell(structref.StructRefProxy): pass
        structref.define_proxy(Cell, CellType, ["n"])
        @numba.jit(forceobj=True, looplift=True)
        def lifted(x):
            object()
            for i in range(x): x += i
            return x
        lifted.compile("(int64,)")
        tally, x = Tally(), np.ones(2)
        calls = [
            lambda: numba.vectorize(lambda x: x)(x),
            lambda: numba.vectorize(["f8(f8)"])(lambda x: x),
            lambda: numba.vectorize(["f8(f8)"], target="parallel")(lambda x: x),
            lambda: numba.guvectorize("(n)->(n)")(kernel)(x, x),
            lambda: numba.guvectorize(["(f8[:], f8[:])"], "(n)->(n)")(kernel),
            lambda: numba.cfunc("f8(f8)")(lambda x: x),
            lambda: numba.stencil(lambda a: a[0])(x),
            lambda: numba.typed.List([1]),
            lambda: numba.typed.Dict.empty(numba.int64, numba.int64),
            lambda: setattr(tally, "n", 1),
            lambda: Cell(1),
            lambda: lifted(1),
            tally.more,
            Unused,
        ]
        for call in calls:
            before = probe.passes.count
            with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict(): call()
            assert probe.passes.count == before
    """)


def test_a_manifest_decides_whatever_the_store_holds(project):
    project.write(GEO)
    text = """
        import geo, jitwarm, pytest
        jitwarm.enable()
        with jitwarm.strict("manifest.yaml"):
            geo.pairwise(np.ones((2, 2)), 1), geo.norm(np.ones(2)), geo.make_scale(2.5)(1.0)
        for unlisted in (lambda: geo.pairwise(np.ones((2, 2)), 1.0), lambda: geo.make_scale(3.0)(1.0)):
            with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict("manifest.yaml"): unlisted()
            unlisted()
    """
    assert project.script(text).passes
    assert project.script(text).passes == 0
    # A callee of a listed function is planned also when the program calls it first.
    project.write({"app.py": "import geo; geo.norm(np.ones(2))"})
    assert project.jitwarm("run", "--manifest", "manifest.yaml", "--strict", "app.py").passes == 0


def test_watch_stats_and_the_logger(project):
    project.write(GEO).script("""
        import logging, threading, geo, jitwarm, pytest
        records = []
        logger = logging.getLogger("jitwarm")
        logger.setLevel(logging.DEBUG)
        logger.addFilter(lambda record: records.append(record.levelname))
        jitwarm.enable()
        with jitwarm.watch() as outer:
            geo.pairwise(np.ones((2, 2)), 1)
            with jitwarm.watch() as inner:
                thread = threading.Thread(target=lambda: (geo.make_scale(2)(1), geo.make_scale(2)(1)))
                thread.start(), thread.join()
            with pytest.raises(numba.TypingError): geo.pairwise(1, 1)
        assert [event.outcome for event in outer.events] == ["compile", "compile", "load", "failed"]
        assert inner.events == outer.events[1:3] and len(inner.compiles) == 1
        assert records == ["INFO", "INFO", "DEBUG", "INFO"]
        top = outer.events[0]
        child, = [event for event in top.children if not event.helper]
        assert (top.function, top.signature, top.call_site) == ("geo:pairwise", "(float64[:, ::1], int64)", "main.py:9")
        assert (child.function, child.reasons) == ("geo:norm", ["needed by geo:pairwise"])
        assert 0 < child.seconds < top.seconds

        found = jitwarm.stats(geo.pairwise)
        signature = found.signatures[top.signature]
        assert (found.options["nopython"], found.hits, found.misses, signature.source) == (True, 0, 2, "compiled")
        assert signature.passes["native_lowering"] > 0 and signature.time == top.time
        assert signature.reasons == tuple(top.reasons)
        assert "geo:norm" in jitwarm.stats() and "geo:norm" in jitwarm.stats()._repr_html_()
        assert "compiled" in str(found)
    """)


def test_misses_are_logged_and_reported(project):
    project.write(GEO | {"app.py": "import geo; geo.pairwise(np.ones((2, 2)), 1); geo.pairwise(np.ones((2, 2)), 1.0)"})
    done = project.jitwarm("run", "--manifest", "manifest.yaml", "--log", "log.jsonl", "app.py")
    assert done.stderr.startswith("manifest miss: geo:pairwise compiled for (float64[:, ::1], float64)")
    hit, miss = project.log()
    assert (hit["outcome"], hit["miss"], miss["outcome"], miss["miss"]) == ("load", False, "compile", True)
    assert [child["function"] for child in hit["children"]] == ["geo:norm"]
    assert (miss["parameters"], miss["reasons"][0]["parameter"]) == (["points", "k"], "k")
    assert miss["entry"] in done.stderr
    assert "(float64[:, ::1], float64)" in project.jitwarm("report", "log.jsonl").stdout


@pytest.mark.parametrize(
    ("damage", "strict_works"),
    [
        ("del numba.core.config._EnvReloader", True),
        ("del numba.np.ufunc.ufuncbuilder._identities", False),
    ],
)
def test_a_numba_that_lacks_something(project, damage, strict_works):
    owner, _, name = damage.removeprefix("del ").rpartition(".")
    done = project.script(f"""
        import jitwarm, pytest
        kept = {owner}.{name}
        {damage}
        jitwarm.enable(); jitwarm.disable(); jitwarm.enable()
        {owner}.{name} = kept
        assert njit(lambda: 1)() == 1
        expected = jitwarm.{"UnplannedCompileError" if strict_works else "UnsupportedNumbaError"}
        with pytest.raises(expected), jitwarm.strict():
            njit(lambda: 1)()
    """)
    assert done.stderr.count("[unsupported-numba]") == 1 and name in done.stderr
    assert not project.store.exists()
