"""The timings that a recording keeps, and the builds that guess from them."""

import functools
import json
import shutil
import signal
import threading
import time

import psutil
import pytest

from jitwarm.build import timings
from jitwarm.build.guesses import priorities
from jitwarm.build.scheduler import Scheduler
from jitwarm.build.timings import Compile, Timings
from jitwarm.manifest.model import Entry, Signature


def graph(**functions):
    """Each function is its seconds and its callees."""
    found = {}
    for function, (seconds, *callees) in functions.items():
        found[function] = Compile(function, "()", seconds, tuple(found[each].name for each in callees))
    return Timings({each.name: each for each in found.values()}, {})


def test_the_longest_chain_starts_first_and_no_caller_before_its_callees():
    known = graph(big=(5,), leaf=(1,), other=(2,), top=(6, "leaf", "other"), small=(1,))
    scheduler, started, tasks = Scheduler(1), [], {}
    gate = threading.Event()
    scheduler.add(gate.wait)
    for name, each in known.compiles.items():
        work, after = functools.partial(started.append, each.function), [tasks[callee] for callee in each.callees]
        tasks[name] = scheduler.add(work, priority=priorities(known)[name], after=after)
    gate.set()
    scheduler.wait(tasks.values())
    assert started == ["other", "leaf", "top", "big", "small"]


def test_a_task_that_waits_lends_its_slot_and_an_error_reaches_the_waiter():
    scheduler = Scheduler(1)
    with pytest.raises(ZeroDivisionError):
        scheduler.wait([scheduler.add(lambda: scheduler.wait([scheduler.add(lambda: 1 / 0)]))])


def test_timings_are_read_as_they_were_written(tmp_path):
    entry = Entry("__main__:f", (Signature("(int64,)"),), closure={"k": 1.0}, script=str(tmp_path / "app.py"))
    callee = Compile("lib:g", "()", 0.25, flags=(("fastmath", ("fast",)), ("nrt", True)), contested=True)
    caller = Compile("__main__:f", "(int64,)", 0.0, (callee.name,), entry, "lib")
    known = Timings({each.name: each for each in (callee, caller)}, {"routine": ("fast",)})
    (path := tmp_path / "m.timings.json").write_text(text := timings.text_of(known, str(tmp_path)))
    assert timings.read(str(path)) == known and str(tmp_path) not in text
    assert known.needed_by([], [entry]) == known.needed_by(["lib"], []) == known
    assert not known.needed_by(["other"], [Entry("__main__:f", entry.signatures, script=entry.script)]).compiles


LINE = {"function": "lib:f", "signature": "()", "seconds": 1}


@pytest.mark.parametrize(
    "data",
    [
        [],
        {"version": 2},
        {"compiles": 3},
        {"compiles": [LINE | {"callees": [0]}]},
        {"compiles": [LINE | {"seconds": "long"}]},
        {"compiles": [LINE | {"flags": {"nrt": []}}]},
        {"compiles": [LINE | {"entry": {"function": "lib:f", "signatures": []}}]},
        {"compiles": [LINE | {"entry": {"function": "lib:f", "signatures": ["()"], "closure": 3}}]},
    ],
)
def test_damaged_timings_count_as_none(tmp_path, data):
    good, path = {"version": 1, "routine_fastmath": {}, "compiles": [LINE]}, tmp_path / "m.timings.json"
    path.write_text(json.dumps(good))
    assert timings.read(str(path)).compiles
    for text in (json.dumps(good | data if data else data), json.dumps(good)[:-3], "[" * 100_000):
        path.write_text(text)
        assert not timings.read(str(path)).compiles


# Each process that imports it writes down what it saw, and whether it is one that guesses.
LIBRARY = """
    import logging, sys
    @njit
    def missing(x): return x != x
    @njit(["boolean(float64)", "boolean(float32)"], fastmath=True)
    def hot(x): return missing(x)
    @njit
    def careful(x): return missing(x), hot(x)
    DIVISOR = 3
    @njit("float32(float64)")
    def third(x): return x / DIVISOR
    DIVISOR = 4
    @njit("int64(int64)")
    def looked_at(x): return x
    @njit("int64(int64)")
    def count(n): return n and count(n - 1) + 1
    @numba.vectorize(["float64(float64)"])
    def double(x): return 2 * x
    @numba.guvectorize(["(float64[:], float64[:])"], "(n)->(n)")
    def copy(x, out): out[0] = x[0]
    def make(k): return njit(lambda x: x * k)
    seen = third(1), len(looked_at.signatures)
    log = logging.FileHandler("imports").stream  # to the recorder, this and the next line are no work
    _ = print("jitwarm.build.workers.guessing" in sys.modules, seen, file=log, flush=True)
"""
APP = "import lib; print(lib.careful(np.nan), lib.double(np.ones(1)), lib.copy(np.ones(1)), lib.make(3)(2))"
TIMINGS = "m.timings.json"
STRICTLY = "run", "--manifest", "m.yaml", "--strict", "--no-compile", "app.py"


@pytest.fixture(scope="module")
def recorded(module_project):
    module_project.write({"lib.py": LIBRARY, "app.py": APP})
    return module_project.folder, module_project.jitwarm("record", "-o", "m.yaml", "app.py").stdout


@pytest.fixture
def moved(recorded, project):
    """The recorded project in another folder, with an empty store."""
    shutil.copytree(recorded[0], project.folder, dirs_exist_ok=True)
    return project


def importers(project, *arguments):
    """Run a command. Gives its report, and for each process that imported the library whether that was guessing."""
    seen = project.read("imports").splitlines()[0].partition(" ")[2]
    project.write({"imports": f"False {seen}\n"})
    report = json.loads(project.jitwarm(*arguments, "m.yaml", "-j", "2", "--json").stdout)
    lines = [line.split(" ", 1) for line in project.read("imports").splitlines()[1:]]
    assert {its for _, its in lines} == {seen}
    return report, sorted(guesses == "True" for guesses, _ in lines)


@pytest.mark.xdist_group("guesses")
def test_guesses_build_everything_and_one_process_proves_it(moved, recorded):
    compiles = timings.read(str(moved.folder / TIMINGS)).compiles.values()
    inherited = [each for each in compiles if each.function == "lib:missing" and dict(each.flags)["fastmath"]]
    assert [each.contested for each in inherited] == [True, False]

    report, guessing = importers(moved, "warm")
    assert (len(report["compiled"]), report["loaded"], guessing) == (9, [], [False, True])
    done = moved.jitwarm(*STRICTLY)
    assert (done.stdout, done.passes) == (recorded[1], 0) and "(False, False)" in done.stdout
    for command in (["warm"], ["check", "--stored"]):
        report, guessing = importers(moved, *command)
        assert (len(report["loaded"]), report["compiled"], guessing) == (9, [], [False])


@pytest.mark.slow
def test_only_what_an_edit_has_changed_is_guessed_again(moved):
    moved.jitwarm("warm", "m.yaml")
    moved.write({"lib.py": LIBRARY.replace("x * k", "k * x")})
    report, guessing = importers(moved, "warm")
    assert (len(report["compiled"]), len(report["loaded"]), guessing) == (1, 8, [False, True])


@pytest.mark.slow
@pytest.mark.parametrize("background", [False, True])
def test_a_program_that_warms_itself_guesses_too(moved, recorded, background):
    done = moved.script(f"""
        import jitwarm
        report = jitwarm.warm("m.yaml", jobs=2, strict=True, background={background}).wait()
        assert len({{each[:2] for each in report.compiled}}) == 9
        before = probe.passes.count
        import app
        assert probe.passes.count == before
    """)
    assert (done.stdout, done.stderr) == (recorded[1], "") and "True (" in moved.read("imports")


@pytest.mark.slow
def test_ctrl_c_ends_the_workers_that_guess(project):
    library = """
        import os, time
        def trap(): pass
        @numba.extending.overload(trap)
        def _():
            while os.path.exists("armed"): open("trapped", "w").close(), time.sleep(0.1)
            return lambda: 1
        f, g = njit(lambda: trap()), njit(lambda: 2)
    """
    project.write({"lib.py": library})
    project.jitwarm("record", "--store", "other", "-o", "m.yaml", "-c", "import lib; lib.f(), lib.g()")
    process = project.write({"armed": ""}).start("-m", "jitwarm", "warm", "m.yaml", "-j", "2")
    while not (project.folder / "trapped").exists():
        assert process.poll() is None
        time.sleep(0.1)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "jitwarm: interrupted; what had finished is in the store\n"
    assert process.returncode == 130 and len(workers) >= 3
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(workers, 5)[1])


@pytest.mark.slow
def test_wrong_guesses_cost_only_a_miss(moved, recorded):
    text = moved.read(TIMINGS)
    moved.write({TIMINGS: text.replace('["fast"]', "[]").replace("lib:double", "lib:gone")})
    report, guessing = importers(moved, "warm")
    assert len(report["compiled"]) == 9 and guessing.count(False) > 1
    assert moved.jitwarm(*STRICTLY).stdout == moved.python("app.py").stdout == recorded[1]


@pytest.mark.slow
def test_a_guess_is_no_proof(project):
    project.write({"lib.py": "SEED = 0.5; f = njit(lambda: SEED)", "app.py": "import lib; lib.f()"})
    project.jitwarm("record", "--store", "other", "-o", "m.yaml", "app.py")
    project.write({"lib.py": "SEED = np.random.rand(); f = njit(lambda: SEED)"})
    errors = project.jitwarm("warm", "m.yaml", "-j", "2").stderr
    assert "a new process cannot use what was stored: global SEED was" in errors


@pytest.mark.slow
def test_a_guess_that_crashes_is_left_to_the_build(project):
    library = """
        import os
        def trap(): pass
        @numba.extending.overload(trap)
        def _(): return os._exit(9) if os.path.exists("armed") else lambda: 1
        f, g = njit(lambda: trap()), njit(lambda: 2)
    """
    project.write({"lib.py": library, "app.py": "import lib; lib.f(), lib.g()"})
    project.jitwarm("record", "--store", "other", "-o", "m.yaml", "app.py")
    done = project.write({"armed": ""}).jitwarm("warm", "m.yaml", "-j", "2", status=1)
    assert "lib:f (): its worker exited with 9" in done.stderr and "1 compiled, 0 loaded" in done.stdout


@pytest.mark.slow
def test_a_guess_imports_nothing_that_the_manifest_does_not_name(project):
    project.write({
        "side.py": "open('imported', 'w').close(); callee = njit(lambda: 1)",
        "lib.py": "from side import callee; f = njit(lambda: callee())",
    })  # fmt: skip
    project.jitwarm("record", "--store", "other", "-o", "m.yaml", "-c", "import lib; lib.f()")
    assert '"entry": {"function": "side:callee"' in project.write({"lib.py": "f = njit(lambda: 1)"}).read(TIMINGS)
    (project.folder / "imported").unlink()
    assert "1 compiled" in project.jitwarm("warm", "m.yaml", "-j", "2").stdout
    assert not (project.folder / "imported").exists()


@pytest.mark.slow
def test_an_item_that_loads_only_in_the_wrong_company_is_built(project):
    """One store has `careful` only as it is after `hot`, and the other only as it is when it comes first."""
    library = """
        missing = njit(lambda x: x != x)
        hot, careful = njit(fastmath=True)(lambda x: missing(x)), njit(lambda x: not missing(x))
    """
    entries = "functions:\n- {function: 'lib:hot', signatures: f8}\n- {function: 'lib:careful', signatures: f8%s}"
    project.write({"lib.py": library, "m.yaml": entries % "", "after.yaml": entries % ", after: ['lib:hot']"})
    project.jitwarm("run", "-c", "import lib; lib.hot(1.0), lib.careful(1.0)")
    assert "1 stored, 0 skipped, 1 failed" in project.jitwarm("check", "--stored", "m.yaml", status=1).stdout
    assert "compiled lib:careful" in project.jitwarm("warm", "m.yaml").stdout
    project.jitwarm("run", "--strict", "-c", "import lib; lib.careful(1.0)")

    project.store = project.root / "other"
    project.jitwarm("run", "-c", "import lib; lib.careful(1.0)")
    assert "2 compiled" in project.jitwarm("warm", "after.yaml").stdout


@pytest.mark.slow
def test_timings_are_written_again_only_when_the_manifest_changes(moved):
    def functions():
        return {each.function for each in timings.read(str(moved.folder / TIMINGS)).compiles.values()}

    before = moved.read(TIMINGS)
    moved.jitwarm("record", "-o", "m.yaml", "app.py")
    assert moved.read(TIMINGS) == before
    moved.write({"more.py": "import lib; lib.missing(1)", "main.py": "njit(lambda: 1)()"})
    moved.jitwarm("record", "-o", "m.yaml", "more.py")
    assert "lib:careful" in functions() and moved.read(TIMINGS).count("\n") == before.count("\n") + 1
    moved.jitwarm("record", "--replace", "-o", "m.yaml", "main.py")
    assert functions() == {"__main__:<lambda>"}


def test_a_worker_that_meets_a_locked_key_takes_other_work(project):
    """The callee that the first two jobs share does not finish until the third job has begun."""
    project.write({
        "lib.py": """
            import os, time
            def wait(): pass
            def begin(): pass
            @numba.extending.overload(wait)
            def _():
                deadline = time.time() + 60
                while not os.path.exists("begun"):
                    assert time.time() < deadline
                    time.sleep(0.05)
                return lambda: 1
            @numba.extending.overload(begin)
            def _(): return open("begun", "w").close() or (lambda: 1)
            shared = njit(lambda: wait())
            a, b, c = njit(lambda: shared() + 1), njit(lambda: shared() + 2), njit(lambda: begin())
        """,
        "m.yaml": "functions:\n" + "".join(f"- {{function: 'lib:{name}', signatures: '()'}}\n" for name in "abc"),
    })  # fmt: skip
    assert "3 compiled, 0 loaded, 0 skipped, 0 failed" in project.jitwarm("warm", "m.yaml", "-j", "2").stdout
