"""`on_miss="interpret"`. The oracles are plain Numba's output, and Numba's own pass events."""

import os
import signal
import textwrap
import time

import psutil
import pytest
from gpus import Driver

LIBRARY = """
    import collections
    from numba.extending import intrinsic, overload, overload_method, register_jitable
    Pair = collections.namedtuple("Pair", "a b")
    SCALE = 1
    @register_jitable
    def half(x): return x / 2
    @njit
    def inner(v, k=2): return half(v[1]) * k * SCALE
    @njit
    def outer(m, *rest):
        total = 0.0
        for i in prange(len(m)): total += inner(m[i]) + double(m[i, 0])
        return Pair(total, len(rest))
    double = numba.vectorize(lambda x: 2 * x)
    @numba.guvectorize("(n),()->(n),()")
    def shift(x, by, out, total):
        for i in range(len(x)): out[i] = x[i] + by
        total[0] = out[0] + out[-1]
    @intrinsic
    def same(context, x): return x(x), lambda context, builder, signature, args: args[0]
    @njit
    def through_intrinsic(x): return same(x)
    @njit
    def counts_first(calls):
        calls[0] += 1
        return through_intrinsic(calls[0])
    def stub(x): return "only a stub"
    overload(stub)(lambda x: lambda x: x + 1)
    overload_method(numba.types.Array, "first")(lambda a: lambda a: a[0])
    @numba.experimental.jitclass([("n", numba.int64)])
    class Tally:
        def __init__(self): self.n = 0
"""
SETTLE = """
    import time, jitwarm
    def settle(f, *args):
        deadline = time.time() + 200
        while jitwarm.will_compile(f, *args):
            assert time.time() < deadline
            time.sleep(0.05)
"""


def test_a_miss_runs_as_python_and_is_later_loaded(project):
    project.write({"lib.py": LIBRARY, "app.py": """
        import lib
        lib.SCALE = 3
        m, out, total = np.arange(6.0).reshape(2, 3), np.zeros((2, 3)), np.zeros(2)
        for _ in range(2): print(repr(lib.outer(m, 1, 2)))
        print(repr(lib.double(np.arange(3) * 1j)), lib.shift(m, 1.0, out, total))
    """})  # fmt: skip
    expected = project.python("app.py").stdout
    done = project.jitwarm("run", "--on-miss", "interpret", "--log", "log.jsonl", "app.py")
    assert (done.stdout, done.passes) == (expected, 0)
    events = project.log()
    assert [(each["function"], each["outcome"], each["miss"]) for each in events] == [
        (f"lib:{name}", "interpreted", True) for name in ("outer", "outer", "<lambda>", "shift")
    ]
    assert [each["function"] for each in events[0]["children"]] == ["lib:inner", "lib:<lambda>"]
    assert done.stderr.count("ran as Python") == 3 and "worker-compile" not in done.stderr
    assert "4 misses, 4 interpreted" in project.jitwarm("report", "log.jsonl").stdout
    again = project.jitwarm("run", "--on-miss", "raise", "app.py")
    assert (again.stdout, again.passes) == (expected, 0)


def test_what_cannot_run_as_python_is_known_beforehand(project):
    project.write({"lib.py": LIBRARY}).script("""
        import ctypes, jitwarm, lib, math, pytest
        from jitwarm.targets.cpu.jit_request import JitRequest
        from jitwarm.interpret.translation import Obstacle, Translation
        x, records = np.ones(2), np.zeros(1, [("size_of", "f8")])
        pointer, smooth = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 1), numba.stencil(lambda a: a[0])
        forever, inlined = njit(lambda n: n and forever(n - 1)), njit(inline="always")(lambda: 1)
        TOKEN = "sk-secret"
        def adds_in_place(a): a[1:] += a[:-1]
        for culprit, function, *args in [
            ("same", lib.counts_first, x),
            ("same", lambda f: f(1), lib.through_intrinsic),
            ("lib:stub", lambda: lib.stub(1)),
            ("first", lambda a: a.first(), x),
            ("Tally", lambda: lib.Tally()),
            ("List", lambda: numba.typed.List()),
            ("CFunctionType", lambda: pointer()),
            ("StencilFunc", lambda a: smooth(a), x),
            ("size_of", lambda a: a.size_of, records),
            ("part of Numba", numba.typed.typedlist._length, 1),
            ("cannot be inferred", lambda: undefined),
            ("recursive", forever, 1),
            ("inline", lambda: inlined()),
            ("truediv", njit(parallel=True)(lambda x: 1 / x), 0.0),
            ("locals", njit(locals={"a": numba.int8})(lambda a: a), 1),
            ("random", lambda: np.random.random()),
            ("print", lambda: print(TOKEN, (TOKEN,))),
            ("gamma", lambda: math.gamma(0.0)),
            ("norm", lambda a: np.linalg.norm(a), x),
            ("iadd", adds_in_place, x),
            (r"add.array.bool", lambda a: (a > 0) + (a > 0), x),
            ("list", lambda: [1, 2.5]),
        ]:
            f = function if hasattr(function, "py_func") else njit(function)
            with pytest.raises(Obstacle, match=culprit) as caught:
                Translation(JitRequest(f, tuple(map(numba.typeof, args))))
            assert TOKEN not in str(caught.value)
        assert probe.passes.count == 0
    """)


@pytest.mark.slow
def test_waiting_failing_and_the_other_modes(project):
    done = project.write({"lib.py": LIBRARY}).script(SETTLE + """
    import lib, pytest
    jitwarm.enable(on_miss="interpret")
    calls = np.zeros(1, "i8")
    with jitwarm.watch() as seen: assert lib.counts_first(calls) == 1 == calls[0]
    (event,) = seen.events
    assert (event.outcome, event.miss, event.reasons[-1].name) == ("load", True, "not-interpretable")

    def ticks(): pass
    @numba.extending.overload(ticks)
    def _():
        now = time.time()
        return lambda: now
    @njit
    def fails(x): raise ValueError("its own")
    with pytest.raises(ValueError, match="its own"): fails(1)
    with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict(): fails(1.0)
    settle(fails, 1)
    with jitwarm.watch() as seen, pytest.raises(ValueError, match="its own"): fails(1)
    assert [event.outcome for event in seen.events] == ["load"] and probe.passes.count == 0
    with pytest.raises(numba.TypingError): njit(lambda x: x.bit_length())(4)
    assert probe.passes.count == 0
    unstorable = njit(lambda x: x + ticks())
    assert unstorable(1) > 0 and probe.passes.count > 0
    with jitwarm.allow(): assert probe.compiles(njit(lambda: 1))
    """)  # fmt: skip
    assert done.stderr.count("[worker-compile]") == 1 and "so it compiles here" in done.stderr


@pytest.mark.slow
def test_every_kind_of_compile_goes_to_a_worker(project):
    project.write({"lib.py": LIBRARY, "app.py": """
        import lib
        @njit("int64(int64)")
        def declared(x): return x
        callback = numba.cfunc("float64(float64)")(lambda x: x)
        finished = numba.vectorize(["float64(float64)"], target="parallel")(lambda x: x + 1)
        print(declared(1), callback.ctypes(2), finished(np.ones(1)), numba.stencil(lambda a: a[-1])(np.ones(2)))
        print(lib.Tally().n, len(numba.typed.List([1])), njit(lambda: lib.stub(1))())
    """})  # fmt: skip
    done = project.jitwarm("run", "--on-miss", "interpret", "app.py")
    assert (done.stdout, done.passes) == (project.python("app.py").stdout, 0), done.stderr


@pytest.mark.slow
def test_the_worker_builds_what_fits_this_process(project):
    """With no file to import, with a callee that already has other flags, with a literal, and in a forked child."""
    program = (
        SETTLE
        + """
    import os, probe, numba, numpy as np
    from numba import njit
    jitwarm.enable(on_miss="interpret")
    is_nan = njit(lambda x: x != x)
    fast = njit(fastmath=True)(lambda x: is_nan(x) or np.sum(np.ones(2)) < 0)
    exact = njit(lambda n: numba.literally(n))
    for f, x in ((is_nan, np.nan), (fast, np.nan)):
        f(x), settle(f, x)
        assert f(x)
    while not exact.signatures: exact(3), time.sleep(0.05)
    assert fast.signatures
    if not (child := os.fork()):
        is_nan(1), settle(is_nan, 1), is_nan(1)
        os._exit(probe.passes.count)
    assert os.waitpid(child, 0)[1] == 0 == probe.passes.count
    jitwarm.disable()
    assert probe.compiles(is_nan, 1j)
    """
    )
    assert "worker-compile" not in project.python("-c", textwrap.dedent(program)).stderr


@pytest.mark.slow
def test_a_callee_runs_its_machine_code_if_that_is_ready_or_stored(project):
    project.write({"lib.py": LIBRARY}).script("import jitwarm, lib; jitwarm.enable(); lib.through_intrinsic(1.5)")
    project.script("""
        import jitwarm, lib
        jitwarm.enable()
        narrow, ready = njit("int8(int8)")(lambda x: x), njit(lambda x, k=2, *rest: lib.stub(x) * k)
        njit(lambda x: ready(x))(1.5)
        jitwarm.enable(on_miss="interpret")
        before, f = probe.passes.count, njit(lambda x: (lib.through_intrinsic(x), narrow(300), ready(x)))
        with jitwarm.watch() as seen: assert f(1.5) == (1.5, 44, 5.0)
        assert [event.outcome for event in seen.events] == ["load", "interpreted"] and probe.passes.count == before
        jitwarm.disable()
    """)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends SIGINT")
@pytest.mark.parametrize("ending", ["time.sleep(600)", "threading._register_atexit(print, 'exit')"])
def test_ctrl_c_drops_the_queue_and_leaves_nothing_behind(project, tmp_path, ending):
    """While the program runs, and while it waits at its exit. The module keeps any worker from finishing."""
    project.write({"lib.py": """
        import collections, os, time
        if "JITWARM_WORKER" in os.environ: open("working", "w").close(), time.sleep(600)
        Pair = collections.namedtuple("Pair", "a b")
        f = njit(lambda x: Pair(x, x))
    """, "app.py": f"""
        import jitwarm, lib, os, threading, time
        jitwarm.enable(store=False, on_miss="interpret")
        for code in "bBhHiIlLfd": lib.f(np.dtype(code).type(1))
        while not os.path.exists("working"): time.sleep(0.05)
        print("ready")
        {ending}
    """})  # fmt: skip
    (temporary := tmp_path / "temporary").mkdir()
    with project.start("-u", "app.py", env={"TMPDIR": temporary}) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            assert "sleep" in ending or program.stdout.readline() == "exit\n"
            workers = psutil.Process(program.pid).children(recursive=True)
            assert workers and list(temporary.iterdir())
            time.sleep(0.5)
            program.send_signal(signal.SIGINT)
            said = program.communicate(timeout=120)[1]
        finally:
            program.kill()
    assert "worker-compile" not in said and not any(each.is_running() for each in workers)
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
def test_a_kernel_waits_for_a_worker(project, tmp_path):
    pytest.importorskip("numba_cuda")
    done = project.script("""
        from numba import cuda
        import gpu_probe, jitwarm
        jitwarm.enable(on_miss="interpret")
        @cuda.jit
        def kernel(x): x[0] += 1
        with jitwarm.watch() as seen: kernel[1, 1](cuda.device_array(1))
        assert [(event.outcome, event.miss) for event in seen.events] == [("load", True)]
        assert gpu_probe.work.passes == 0
    """, env=Driver(tmp_path).env())  # fmt: skip
    assert "a kernel cannot run as Python" in done.stderr


@pytest.mark.parametrize("options", [["--on-miss", "never"], ["--on-miss", "interpret", "--strict"]])
def test_a_bad_choice_is_refused(project, options):
    said = project.write({"app.py": ""}).jitwarm("run", *options, "app.py", status=2).stderr
    assert "interpret" in said and "Traceback" not in said


def test_a_manifest_and_the_variable(project):
    manifest = "functions: [{function: 'lib:f', signatures: ['(int64,)']}]"
    done = project.write({"lib.py": "f = njit(lambda x: x + 1)", "m.yaml": manifest}).script("""
        import jitwarm, lib
        jitwarm.warm("m.yaml", jobs=1, on_miss="interpret")
        with jitwarm.watch() as seen: assert (lib.f(1), lib.f(1.5)) == (2, 2.5)
        assert [(event.outcome, event.miss) for event in seen.events] == [("load", False), ("interpreted", True)]
    """)
    assert done.passes == 0 and "Add to m.yaml" in done.stderr
    done = project.script(
        "import jitwarm.auto, lib; lib.f(1.5), lib.f(True)", env={"JITWARM_ON_MISS": "raise"}, status=1
    )
    assert "would compile for (boolean,)" in done.stderr
