"""`jitwarm.warm`, `jitwarm warm` and `jitwarm check`."""

import json
import os
import pty
import subprocess
import textwrap

import pytest

from jitwarm.build.workers.resources import default_jobs
from jitwarm.store.disk import Store

# No code that calls `zero` can be stored, as it puts the time into the code.
UNSTORABLE = """
    import time
    @numba.extending.intrinsic
    def zero(_):
        def emit(context, builder, *_):
            return builder.and_(context.get_constant(numba.int64, time.time_ns()), context.get_constant(numba.int64, 0))
        return numba.int64(), emit
"""
LIBRARY = (
    UNSTORABLE
    + """
    @njit
    def shared(x): return x + 1
    @njit
    def first(a, k=1): return shared(a[0]) * k
    @njit
    def second(a): return shared(a[0])
    @njit
    def timely(x): return x // 1 + zero()
    @njit
    def broken(x): return x.no_such_thing
    @njit("float64(float64)")
    def eager(x): return x
    def make(k): return njit(lambda x: x * k)
    def plain(x): return x
"""
)
GOOD = """
    functions:
      - function: lib:first
        signatures:
          - (T[:],)
        for: {T: [float32, float64]}
      - {function: lib.second, signatures: "float64(float64[::1])"}
      - {factory: "lib:make", args: [3], signatures: "(int64,)"}
      - {function: "lib:eager"}
"""
BAD = """
    imports: [no_such_module]
    functions:
      - {function: "lib:broken", signatures: "(int64,)"}
      - {function: "lib:frist", signatures: "(int64,)"}
      - {function: "lib:plain", signatures: "(int64,)"}
      - {function: "lib:shared", signatures: "float32(int64)"}
      - {function: "lib:shared", signatures: "(int64, int64)"}
      - {function: "lib:eager", signatures: "(int64,)"}
      - {function: "lib:timely", signatures: "(float64,)"}
      - {function: "lib:second", signatures: "(int64[::1],)"}
"""
CAUSES = {1: "no module no_such_module", 3: "no_such_thing", 4: "did you mean first?", 5: "is not jitted"}
CAUSES |= {6: "it returns int64, not float32", 7: "takes nothing after x", 8: "explicit signatures"}
APP = (
    "import lib; print(lib.first(np.ones(2)), lib.first(np.ones(4, 'f4')[::2]), lib.second(np.ones(1)), lib.make(3)(2))"
)
FILES = {"lib.py": LIBRARY, "good.yaml": GOOD, "bad.yaml": BAD, "app.py": APP}


def counts(done):
    report = json.loads(done.stdout)
    return [len(report[outcome]) for outcome in ("compiled", "loaded", "skipped", "failed")]


def test_warm_once_and_never_compile(project):
    project.write(FILES)
    assert "5 found" in project.jitwarm("check", "good.yaml").stdout
    assert "it is not in the store" in project.jitwarm("check", "--stored", "good.yaml", status=1).stderr
    assert not project.store.exists()
    assert counts(project.jitwarm("warm", "good.yaml", "--json", "-j", "2")) == [5, 0, 0, 0]
    assert counts(project.jitwarm("warm", "good.yaml", "--json")) == [0, 5, 0, 0]
    project.jitwarm("check", "--stored", "good.yaml")
    expected = project.python("app.py").stdout
    done = project.jitwarm("run", "--manifest", "good.yaml", "--strict", "--no-compile", "app.py")
    assert (done.stdout, done.stderr, done.passes) == (expected, "", 0)

    # As in an image: moved, read-only, and turned on by the environment alone.
    project.store = project.store.rename(project.root / "moved")
    subprocess.run(["chmod", "-R", "a-w", project.store], check=True)
    before = {path: path.stat().st_mtime_ns for path in project.store.rglob("*")}
    done = project.python("app.py", env={"JITWARM_MANIFEST": "good.yaml", "JITWARM_STRICT": "1"})
    assert (done.stdout, done.stderr, done.passes) == (expected, "", 0)
    assert before == {path: path.stat().st_mtime_ns for path in project.store.rglob("*")}
    subprocess.run(["chmod", "-R", "u+w", project.store], check=True)


def test_each_failure_has_its_line_and_the_rest_is_warmed(project):
    done = project.write(FILES).jitwarm("warm", "bad.yaml", status=1)
    failures = [line for line in done.stderr.splitlines() if line.startswith("failed: ")]
    assert len(done.stderr.splitlines()) == len(failures) + 1 == len(CAUSES) + 1, done.stderr
    for failure, (line, cause) in zip(failures, CAUSES.items(), strict=True):
        assert failure.startswith(f"failed: bad.yaml:{line}: ") and cause in failure
    assert "lib:timely (float64,): cannot be stored: " in done.stderr and "time:time_ns" in done.stderr
    assert "compiled lib:second (int64[::1],)" in done.stdout


@pytest.mark.parametrize("store", [None, False])
@pytest.mark.slow
def test_warm_in_a_program(project, store):
    project.write(FILES).script(f"""
        import jitwarm, lib, pytest
        @njit
        def local(x): return x
        mapping = {{"functions": [{{"function": "__main__:local", "signatures": "(i8,)"}}]}}
        report = jitwarm.warm(["good.yaml", mapping], store={store})
        assert (report.ok, len(report.compiled), len(report.loaded), report.wait()) == (True, 5, 1, report)
        assert len(lib.first.signatures) == 4 and jitwarm.explain(lib.first, np.ones(2)).outcome == "ready"
        with pytest.raises(jitwarm.WarmError) as caught: jitwarm.warm("bad.yaml", strict=True, store={store})
        for result, (line, cause) in zip(caught.value.report.failed, {CAUSES}.items(), strict=True):
            assert result.where == f"bad.yaml:{{line}}" and cause in result.reason, result
        before = probe.passes.count
        assert (lib.first(np.ones(2)), lib.timely(2.5), lib.second(np.ones(1, "i8")), local(1)) == (2, 2, 2, 1)
        assert probe.passes.count == before
        with pytest.raises(jitwarm.UnplannedCompileError): lib.first(np.ones(2), 2)
        jitwarm.disable()
        assert lib.first(np.ones(2), 2) == 4 and lib.first(np.ones(2, "f4")) == 2
    """)
    assert project.store.exists() == (store is None)


def test_without_compiling(project):
    done = project.write(FILES).script("""
        import jitwarm
        report = jitwarm.warm({"functions": [{"function": "lib:shared", "signatures": "(f4,)"}]}, compile=False)
        assert not report.ok and report.failed[0].reason == "it is not in the store"
    """)
    assert "cannot warm" in done.stderr
    done = project.jitwarm("run", "--manifest", "good.yaml", "--no-compile", "--strict", "app.py", status=1)
    assert "not in the store" in done.stderr


INVISIBLE = {
    "lib.py": """
        double = numba.vectorize(lambda x: 2 * x)
        @njit
        def missing(x): return x != x
        @njit(fastmath=True)
        def hot(x): return missing(x)
        @njit(parallel=True)
        def total(n):
            s = 0
            for i in prange(n): s += i
            return s
    """,
    "m.yaml": """
        functions:
          - {function: "lib:double", signatures: ["(float64,)", "(int64,)"]}
          - {function: "lib:hot", signatures: "(float64,)"}
          - {function: "lib:missing", signatures: "(float64,)"}
          - {function: "lib:total", signatures: "(int64,)"}
    """,
    "app.py": """
        import os, sys, lib
        if sys.argv[2:]:
            import jitwarm
            assert jitwarm.warm("m.yaml", strict=True).ok
        print(numba.np.ufunc.parallel._is_initialized, lib.double(np.arange(2)).dtype, lib.double(np.ones(2)).dtype)
        print([f(np.nan) for f in (lib.missing, lib.hot)[:: int(sys.argv[1])]], flush=True)
        if not os.fork():
            print(lib.total(100), probe.passes.count == 0 or not sys.argv[2:], flush=True)
            os._exit(0)
        print(os.wait()[1], lib.total(10))
    """,
}


def test_warming_is_invisible(project):
    project.write(INVISIBLE)
    plain = {order: project.python("app.py", order).stdout for order in (1, -1)}
    assert plain[1] != plain[-1] and "False int64 float64" in plain[1]
    for order in (1, -1):
        done = project.python("app.py", order, "warm")
        assert (done.stdout, done.passes) == (plain[order], 0)


@pytest.mark.slow
def test_warming_what_cannot_be_stored_is_invisible_too(project):
    text = INVISIBLE["lib.py"].replace("x != x", "x != x or zero() > 0").replace("2 * x", "2 * x + zero()")
    project.write(
        INVISIBLE | {"lib.py": textwrap.indent(UNSTORABLE, "    ") + text.replace("s += i", "s += i + zero()")}
    )
    project.write({"app.py": INVISIBLE["app.py"].replace(", probe.passes.count == 0 or not sys.argv[2:]", "")})
    for order in (1, -1):
        assert project.python("app.py", order, "warm").stdout == project.python("app.py", order).stdout


@pytest.mark.slow
def test_every_kind_of_callable_by_hand(project):
    project.write({
        "lib.py": """
            from numba.experimental import jitclass, structref
            @jitclass([("n", numba.int64)])
            class Tally:
                def __init__(self, n): self.n = n
                def add(self, k): return self.n + k
            @structref.register
            class CellType(numba.types.StructRef): pass
            class Cell(structref.StructRefProxy): pass
            structref.define_proxy(Cell, CellType, ["n"])
            @numba.guvectorize("(n)->(n)")
            def copy(x, out): out[0] = x[0]
            smooth = numba.stencil(lambda a: a[-1])
            callback = numba.cfunc("f8(f8)")(lambda x: x)
            size = njit(lambda items, table: len(items) + len(table))
            exact = njit(lambda n: numba.literally(n))
        """,
        "m.yaml": """
            functions:
              - {function: "lib:Tally", signatures: "(int64,)"}
              - {function: "lib:Tally.add", signatures: "(float64,)"}
              - {function: "lib:Tally.n", signatures: "(int64,)"}
              - {function: "lib:Cell", signatures: "(int64,)"}
              - {function: "lib:copy", signatures: "(float64[:], float64[:])"}
              - {function: "lib:smooth", signatures: "(float64[::1],)"}
              - {function: "lib:callback"}
              - {function: "lib:size", signatures: "(ListType(float64), DictType(int64, float64))"}
              - {function: "lib:exact", signatures: "(literal(3),)"}
        """,
        "app.py": """
            import lib
            tally, table, x = lib.Tally(1), numba.typed.Dict(), np.ones(2)
            tally.n, table[1] = 2, 2.0
            print(tally.add(0.5), tally.n, type(lib.Cell(1)), lib.copy(x, np.zeros(2)), lib.smooth(x))
            print(lib.callback.ctypes(1))
            print(lib.size(numba.typed.List([1.0]), table), lib.exact(3), lib.exact(3))
        """,
    })  # fmt: skip
    assert project.jitwarm("warm", "m.yaml").stderr == ""
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "app.py")
    assert (done.stdout, done.passes) == (project.python("app.py").stdout, 0)


@pytest.mark.slow
def test_workloads_run_in_workers_and_their_compiles_are_planned(project):
    project.write(FILES | {
        "exercise.py": "import lib\ndef run(): print('exercise'); lib.shared(1); lib.make(7)(1)",
        "script.py": "import lib; assert __name__ == '__main__'; lib.shared(1.0)",
        "m.yaml": "workloads: ['exercise:run', script.py]",
        "app.py": "import lib; print(lib.shared(1), lib.shared(1.0), lib.make(7)(1))",
    })  # fmt: skip
    assert "exercise" not in project.jitwarm("warm", "-q", "m.yaml").stdout
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "--no-compile", "app.py")
    assert (done.stdout, done.passes) == ("2 2.0 7\n", 0)
    done = project.script("import jitwarm, lib; jitwarm.warm('m.yaml', strict=True); print(lib.shared.signatures)")
    assert done.stdout == "[(int64,), (float64,)]\n"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the levels are those of x86-64")
@pytest.mark.slow
def test_code_for_another_cpu(project):
    project.write(FILES)
    project.jitwarm("warm", "good.yaml", "--cpu", "x86-64-v2")
    store, machines = Store(project.store), set()
    for file in [file for file in store.folder.files() if file.kind == "entry"]:
        machines.add(machine := store.peek(file.name, file.variant).meta["machine"])
        if machine != "x86-64-v2":
            store.folder.remove(file)  # as if it had been built on some other host
    assert len(machines) == 2
    assert project.jitwarm("run", "--manifest", "good.yaml", "--strict", "--no-compile", "app.py").passes == 0
    assert "x86-64-v3" in project.jitwarm("warm", "good.yaml", "--cpu", "pentium", status=2).stderr


@pytest.mark.slow
def test_the_limit_spares_the_manifest_being_warmed(project):
    project.write(FILES | {"other.py": "njit(lambda: 1)()"}).jitwarm("run", "other.py")
    project.jitwarm("warm", "good.yaml", env={"JITWARM_STORE_LIMIT": "1kB"})
    project.jitwarm("check", "--stored", "good.yaml")
    assert project.jitwarm("run", "other.py").passes


def test_a_store_that_takes_no_entry_fails_the_warm_up(project):
    project.write(FILES | {"m.yaml": "functions: [{function: 'lib:shared', signatures: '(i8,)'}]"}).store.mkdir()
    (project.store / "partial").touch()  # in the place of a folder
    done = project.jitwarm("warm", "m.yaml", "--timeout", "1e300", status=1)
    assert "lib:shared (i8,): cannot write to the store: " in done.stderr


def test_a_manifests_assumptions_hold_in_the_program_and_in_its_workers(project):
    project.write({
        "lib.py": "import os; print(os.environ['JITWARM_ASSUME_STABLE'], file=open('seen', 'a'), flush=True)",
        "work.py": "import lib",
        "m.yaml": "{assume_stable: [geo], imports: [lib], workloads: [work.py]}",
    }, prelude="")  # fmt: skip
    project.env["JITWARM_ASSUME_STABLE"] = "mine"
    project.jitwarm("check", "m.yaml")
    project.jitwarm("run", "--manifest", "m.yaml", "work.py")
    code = "import os, jitwarm; jitwarm.warm('m.yaml'); jitwarm.disable(); print(os.environ['JITWARM_ASSUME_STABLE'])"
    assert project.python("-c", code).stdout == "mine\n" and set(project.read("seen").split()) == {"mine,geo"}


def test_a_key_that_no_process_repeats_is_reported(project):
    project.write(
        {
            "lib.py": "SEED = np.random.rand(); f = njit(lambda: SEED)",
            "m.yaml": "functions: [{function: 'lib:f', signatures: '()'}]",
        }
    )
    assert "a new process cannot use what was stored: global SEED was" in project.jitwarm("warm", "m.yaml").stderr


def test_a_module_that_warms_itself_with_no_main_guard(project):
    project.write({
        "lib.py": "import jitwarm\nf = njit(lambda x: x)\nreport = jitwarm.warm('m.yaml', strict=True)\nprint('ran')",
        "m.yaml": "functions: [{function: 'lib:f', signatures: '(i8,)'}]",
    })  # fmt: skip
    done = project.script("import lib; print(len(lib.report.compiled), lib.f(1))")
    assert (done.stdout, done.passes) == ("ran\n1 1\n", 0)


def test_a_terminal_gets_a_progress_bar(project):
    near, far = pty.openpty()
    process = project.write(FILES).start("-m", "jitwarm", "warm", "good.yaml", stdout=far, env={"TERM": "xterm"})
    os.close(far)
    shown = b""
    with pytest.raises(OSError), open(near, "rb", buffering=0) as terminal:
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0 and b"warming" in shown and "━".encode() in shown and b"5 compiled" in shown


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "100000 100000"}, 1),
        ({"a/memory.max": str(2**30), "a/memory.current": "0"}, 1),
        ({"cpu.max": "max 100000", "memory.max": "max", "memory.current": "5"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_container_limits_bound_the_jobs(tmp_path, files, expected):
    unlimited = default_jobs(str(tmp_path))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": "0::/a/b\n3:cpu:/"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert default_jobs(str(tmp_path)) == (expected or unlimited)


@pytest.mark.slow
def test_callees_that_were_compiled_before_warming_began(project):
    project.write({
        "lib.py": """
            import os
            K = int(os.environ["K"])
            @njit("float64(float64[::1])")
            def eager(a): return (a * K).sum() / a[0]
            K = 1
            @njit
            def lazy(a): return a[0]
            @njit
            def caller(a): return eager(a) + lazy(a)
        """,
        "main.py": """
            import os, jitwarm, lib
            lib.lazy(np.ones(2))
            os.environ["K"] = "2"
            before = probe.passes.count
            assert jitwarm.warm({"functions": [{"function": "lib:caller", "signatures": "(f8[::1],)"}]}).ok
            print(lib.caller(np.ones(2)), probe.passes.count > before)
        """,
    })  # fmt: skip
    assert project.python("main.py", env={"K": 2}).stdout == "5.0 False\n"
    assert project.python("main.py", env={"K": 3}).stdout == "7.0 True\n"
