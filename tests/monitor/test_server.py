"""Strict mode and warnings, as a server meets them."""

import re


def test_no_refusal_waits_for_the_compiler_lock(project):
    project.write({"lib.py": "stored = njit(lambda x: x)\nmake = lambda: njit(lambda x: -x)"}).script("""
        import logging, threading, jitwarm, lib, pytest
        from numba.core.compiler_lock import global_compiler_lock
        jitwarm.enable()
        lib.stored(1), lib.make()(1)
        records = []
        handler = logging.Handler()
        handler.emit = records.append
        logging.getLogger("jitwarm").addHandler(handler)
        def kernel(x, out): out[0] = 0
        x, lazy, dynamic = np.ones(2), numba.vectorize(lambda x: x), numba.guvectorize("(n)->(n)")(kernel)
        calls = [
            lambda: lib.stored(1.5),
            lambda: njit("int64(int64)")(lambda x: x + 1),
            lambda: lazy(x),
            lambda: dynamic(x, x),
            lambda: numba.typed.List([1]),
        ]
        held, release, stalled = threading.Event(), threading.Event(), []
        def long_compile():
            with global_compiler_lock:
                held.set()
                stalled.append(not release.wait(30))
        thread = threading.Thread(target=long_compile)
        thread.start(), held.wait()
        for call in calls:
            with pytest.raises(jitwarm.UnplannedCompileError, match="would compile"), jitwarm.strict(): call()
        with pytest.raises(jitwarm.UnplannedCompileError, match="is not in the manifest"), jitwarm.strict({}):
            lib.make()(1)
        threading.Timer(0.3, release.set).start()
        with jitwarm.strict(): assert lib.make()(1) == -1  # a load waits, and is not refused
        thread.join()
        assert stalled == [False]
        assert [(each.levelname, each.jitwarm_event.outcome) for each in records] == [("WARNING", "refused")] * 6
        assert "x: float64" in records[0].getMessage()
    """)


def test_a_refused_recompile_changes_nothing(project):
    text = """
        import jitwarm, pytest
        GAIN = 2
        @njit
        def scaled(x): return x * GAIN
        assert (scaled(1), scaled(1.5)) == (2, 3)
        GAIN = 3
        with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict(): scaled.recompile()
        with jitwarm.strict(): assert (scaled(1), scaled(1.5), len(scaled.signatures)) == (2, 3, 2)
        assert njit(lambda x: scaled(x))(2) == 4
        scaled.recompile()
        assert scaled(1) == 3
    """
    project.script(text)
    project.script(text, env={"JITWARM_ENABLE": 1})


def test_what_cannot_be_stored_has_one_warning_for_each_cause(project):
    project.write({"app.py": """
        import time
        from numba.extending import intrinsic
        def clocked(name):
            def typing(context):
                def codegen(context, builder, signature, args):
                    return context.get_constant(numba.int64, time.time_ns())
                return numba.int64(), codegen
            typing.__name__ = typing.__qualname__ = name
            return intrinsic(typing)
        stamp = clocked("stamp")
        @njit
        def inner(x): return stamp()
        @njit
        def outer(x): return inner(x)
        outer(1), outer(1.5), inner(True), njit(lambda: 1)()
    """}).jitwarm("run", "app.py")  # fmt: skip
    done = project.jitwarm("run", "app.py")  # only a load can find that the code differs each time
    (warning,) = done.stderr.splitlines()
    assert "time" in warning and warning.endswith("[not-stored]")

    # Its way out works, and what rests on it is marked wherever it is shown.
    project.env["JITWARM_ASSUME_STABLE"] = re.search(r"list (\S+) under assume_stable", warning)[1]
    shown = "import jitwarm; print(jitwarm.explain(inner, 1)); print(jitwarm.stats(outer))"
    project.write({"app.py": project.read("app.py") + shown}, prelude="")
    for passes in (True, False):
        done = project.jitwarm("run", "--log", "log.jsonl", "app.py")
        assert (done.stderr, bool(done.passes), done.stdout.count("assumed stable: ")) == ("", passes, 3)
    assert [bool(event["assumed"]) for event in project.log()] == [True, True, True, False] * 2
    assert "Assumed stable" in project.jitwarm("report", "log.jsonl").stdout
