"""Whatever happens to the store or to a worker, the program gives the right answer."""

import random
import signal
import time

import psutil
import pytest

from jitwarm.store import upkeep
from jitwarm.store.disk import Store

APP = {
    "app.py": """
        @njit
        def inner(x): return x + 1
        @njit
        def outer(x): return inner(x) * 2
        def make(k): return njit(lambda x: outer(x) + k)
        print([make(k)(1) for k in range(3)])
    """
}
ANSWER = "[4, 5, 6]\n"


def walk(events):
    for event in events:
        yield event
        yield from walk(event["children"])


@pytest.mark.slow
def test_sixteen_cold_processes_compile_each_entry_once(project):
    project.write(APP)
    processes = [project.start("-m", "jitwarm", "run", "--log", "log.jsonl", "app.py") for _ in range(16)]
    assert [process.communicate(timeout=600) for process in processes] == [(ANSWER, "")] * 16
    assert sum(event["outcome"] == "compile" for event in walk(project.log())) == 5


@pytest.mark.slow
def test_a_kill_at_any_moment(project):
    """The process dies at its n-th step on the store's files, whichever that is."""
    project.write(APP | {"doomed.py": """
        import os, sys
        left = int(sys.argv[1])
        def count(event, arguments):
            global left
            if event == "fcntl.lockf" or any(str(each).startswith(os.environ["JITWARM_STORE"]) for each in arguments):
                left -= 1
                if not left: os.kill(os.getpid(), 9)
        sys.addaudithook(count)
        import app
    """})  # fmt: skip
    for step in sorted(random.Random(1).sample(range(1, 70), 5)):
        project.store = project.root / f"store{step}"
        project.jitwarm("run", "doomed.py", step, status=-signal.SIGKILL)
        done = project.jitwarm("run", "app.py", timeout=120)
        assert (done.stdout, done.stderr, upkeep.verify(Store(project.store)).problems) == (ANSWER, "", [])


@pytest.mark.slow
def test_the_loss_of_any_entry(project):
    project.write(APP).jitwarm("run", "app.py")
    store = Store(project.store)
    for file in [file for file in store.folder.files() if file.kind == "entry"][:4]:
        store.folder.remove(file)
        assert project.jitwarm("run", "app.py").stdout == ANSWER
    assert project.jitwarm("run", "app.py").passes == 0


def test_a_full_disk(project):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    done = project.write(APP | {"full.py": f"{limit}; import app"}).jitwarm("run", "full.py")
    assert done.stdout == ANSWER and done.stderr.count("cannot write to the store") == 1
    assert project.jitwarm("run", "app.py").stdout == ANSWER


def test_pruning_during_use(project):
    project.write(APP).jitwarm("run", "app.py")
    process = project.start("-m", "jitwarm", "run", "app.py")
    while process.poll() is None:
        upkeep.prune(Store(project.store), limit=30_000)
        time.sleep(0.01)
    assert process.communicate() == (ANSWER, "")


def test_cache_true_where_nothing_can_be_written(project):
    project.write({"app.py": "space = {}; exec('def f(): return 1', space); print(njit(cache=True)(space['f'])())"})
    assert "no locator available" in project.python("app.py", status=1).stderr
    project.store.mkdir(mode=0o555)
    assert project.jitwarm("run", "app.py").stdout == "1\n" and not list(project.store.iterdir())


def test_a_store_that_anyone_can_write_to(project):
    project.write(APP).store.mkdir()
    project.store.chmod(0o777)
    assert "anyone can write" in project.jitwarm("run", "app.py", status=1).stderr
    assert project.jitwarm("run", "app.py", env={"JITWARM_TRUST_STORE": 1}).stdout == ANSWER


TROUBLE = {
    "lib.py": """
        import os, pathlib, time
        def act(x): pass
        @numba.extending.overload(act)
        def _(x):
            if isinstance(x, numba.types.Float): os.abort()
            pathlib.Path("hanging").touch()
            time.sleep(600)
        crashes = hangs = njit(lambda x: act(x))
        fine = njit(lambda x: x)
    """,
    "fatal.py": "import os; os._exit(3)",
}


def manifest(*entries):
    return {
        "m.yaml": "functions:\n"
        + "".join(f"  - {{function: '{name}', signatures: {types}}}\n" for name, types in entries)
    }


@pytest.mark.slow
def test_a_worker_that_crashes_or_hangs_costs_its_own_entry(project):
    entries = ("lib:crashes", "[f8]"), ("fatal:f", "[i8]"), ("lib:hangs", "[i8]"), ("lib:fine", "[i8, f8]")
    done = project.write(TROUBLE | manifest(*entries)).jitwarm("warm", "m.yaml", "--timeout", 10, "-j", 2, status=1)
    crashed, fatal, hung = done.stderr.splitlines()
    assert "SIGABRT" in crashed and "cannot import fatal: its worker exited with 3" in fatal and "after 10 s" in hung
    assert "2 compiled" in done.stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_warm_keeps_its_work_and_leaves_no_process(project, ending):
    project.write(TROUBLE | manifest(("lib:fine", "[i8]"), ("lib:hangs", "[i8]")))
    process = project.start("-m", "jitwarm", "warm", "m.yaml", "-j", 1)
    while not (project.folder / "hanging").exists():
        assert process.poll() is None
        time.sleep(0.05)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(ending)
    _, stderr = process.communicate(timeout=60)
    assert workers and process.returncode == {signal.SIGINT: 130}.get(ending, -ending) and "Traceback" not in stderr
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(workers, timeout=5)[1])
    project.write(manifest(("lib:fine", "[i8]"))).jitwarm("check", "--stored", "m.yaml")
