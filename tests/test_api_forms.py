"""The forms that the Python API takes, and what it says to those that it does not."""

import pytest

import jitwarm

LIB = {
    "lib.py": """
        @njit
        def f(x): return x
        @numba.vectorize
        def v(x): return x
    """,
    "manifest.yaml": """
        functions:
          - {function: "lib:f", signatures: (f8)}
          - {function: "lib:v", signatures: (f8)}
    """,
}


class Cases:
    pass


async def stream():
    yield


def items():
    yield


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jitwarm.strict()(Cases), "decorate its methods"),
        (lambda: jitwarm.strict(stream), "async generator"),
        (lambda: jitwarm.allow()(items), "cannot decorate a generator"),
        (lambda: jitwarm.strict(ignore=[items]), "ignore takes patterns as text"),
        (lambda: jitwarm.strict(ignore=items), "ignore takes patterns as text"),
        (lambda: jitwarm.record("m.yaml", only=[3]).__enter__(), "only takes patterns as text"),
        (lambda: jitwarm.enable(3), "store is a folder"),
        (lambda: jitwarm.warm({}, executor=4), "executor is a concurrent.futures.Executor"),
        (lambda: jitwarm.stats("lib:f"), "a value of type str is not jitted"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_scopes_across_threads_and_tasks(project):
    project.write(LIB).script("""
        import asyncio, threading, jitwarm, lib, pytest
        @jitwarm.strict()
        def guarded(): yield
        def held():
            with jitwarm.strict(): yield
        for generator in (guarded(), held()):
            next(generator)
            with pytest.raises(jitwarm.UnplannedCompileError): lib.f(1)
            thread = threading.Thread(target=list, args=[generator]); thread.start(); thread.join()
        assert lib.f(1) == 1
        @jitwarm.allow()
        async def allowed(): return lib.f(1.5)
        with jitwarm.strict(): assert asyncio.run(allowed()) == 1.5
        with jitwarm.strict(ignore="lib"): assert lib.f(True)
        with jitwarm.watch() as seen:
            with seen: lib.f(1j)
            lib.f(np.int8(1))
        assert [event.signature for event in seen.events] == ["(complex128,)", "(int8,)"]
    """)


def test_stats_count_what_was_warmed_and_events_can_be_pickled(project):
    project.write(LIB).script("""
        import logging.handlers, pathlib, pickle, queue, jitwarm, lib
        assert len(jitwarm.warm(pathlib.Path().glob("*.yaml"), jobs=np.int64(1)).compiled) == 2
        for _ in range(2):
            for function in (lib.f, lib.v):
                found = jitwarm.stats(function)
                assert (found.hits, found.misses, found.signatures["(float64,)"].source) == (1, 0, "store"), found
                function(1.0)
        assert jitwarm.stats().hits == 2
        records = queue.Queue()
        logging.getLogger("jitwarm").addHandler(logging.handlers.QueueHandler(records))
        lib.f(1)
        event = pickle.loads(pickle.dumps(records.get_nowait())).jitwarm_event
        assert (event.function, event.miss, event.reasons[0].name) == ("lib:f", True, "dtype")
    """)


def test_what_another_process_compiled_meanwhile_was_loaded(project):
    hook = """
        import os, subprocess, sys
        if "JITWARM_WORKER" in os.environ:
            env = {name: value for name, value in os.environ.items() if name != "JITWARM_WORKER"}
            subprocess.run([sys.executable, "-m", "jitwarm", "run", "-c", "import lib; lib.f(1.0)"], env=env)
    """
    project.write(LIB | {"hook.py": hook}).script("""
        import jitwarm
        report = jitwarm.warm({"imports": "hook", "functions": {"function": "lib:f", "signatures": "(f8,)"}})
        assert (len(report.compiled), len(report.loaded)) == (0, 1), report
    """)


def test_threads_that_warm_at_once_leave_nothing_behind(project):
    project.write(LIB).script("""
        import sys, threading, jitwarm, lib
        sys.setswitchinterval(1e-6)
        threads = [threading.Thread(target=jitwarm.warm, args=[{}], kwargs={"strict": True}) for _ in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        jitwarm.disable()
        assert lib.f(1) == 1
    """)
