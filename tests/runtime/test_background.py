"""`warm(background=True)`. A compile is held up on purpose wherever a test needs one to be unfinished."""

import re

import psutil
import pytest

FILES = {
    "lib.py": """
        import witness
        @njit
        def slow(x): return x + 1
        @njit
        def queued(x): return x + 2
        @njit
        def quick(x): return x + 3
        @njit
        def broken(x): return x.missing
    """,
    "good.yaml": """
        version: 1
        functions:
          - {function: "lib:slow", signatures: ["(int64,)"]}
          - {function: "lib:queued", signatures: ["(int64,)"]}
          - {function: "lib:quick", signatures: ["(int64,)"]}
    """,
    "bad.yaml": """
        version: 1
        functions:
          - {function: "lib:slow", signatures: ["(int64,)"]}
          - {function: "lib:broken", signatures: ["(int64,)"]}
    """,
}


@pytest.fixture
def project(project):
    # From 3.12 on, Python warns of any fork in a process with threads.
    project.env |= {"WITNESS": project.root, "PYTHONWARNINGS": "ignore:This process:DeprecationWarning"}
    return project.write(FILES)


@pytest.mark.slow
def test_a_call_waits_for_its_own_signature_alone(project):
    done = project.script("""
        import threading, jitwarm, lib, pytest, witness
        witness.hold("slow")
        report = jitwarm.warm("good.yaml", background=True, jobs=1, strict=True)
        witness.compiler_of("slow")
        answers = []
        waiting = threading.Thread(target=lambda: answers.append(lib.slow(1)))
        waiting.start()
        waiting.join(0.5)

        assert lib.quick(1) == 4  # past the queue, and past the thread that waits
        assert not answers and witness.compiles() == ["quick", "slow"]
        assert not report.wait(0.01).done and not report.ok
        assert [each.function for each in report.compiled] == ["lib:quick"]
        with pytest.raises(jitwarm.UnplannedCompileError):
            lib.quick(1.5)

        witness.release("slow")
        waiting.join()
        assert answers == [2] and report.wait().ok and len(report.compiled) == 3
        assert len(lib.queued.signatures) == 1 and lib.queued(1) == 3
        assert witness.compiles() == ["queued", "quick", "slow"]
    """)
    assert (done.passes, done.stderr) == (0, "refused: lib:quick would compile for (float64,)\n")


def test_forked_children_learn_how_it_ended(project):
    done = project.script("""
        import os, sys, jitwarm, lib, pytest, witness
        witness.hold("slow")
        report = jitwarm.warm("bad.yaml", background=True, jobs=1, strict=True)

        def check():
            assert not report.ok and [each.function for each in report.failed] == ["lib:broken"]
            with pytest.raises(jitwarm.WarmError, match="lib:broken"):
                report.wait()
            assert lib.slow(1) == 2 and [each.function for each in report.compiled] == ["lib:slow"]

        def fork(action):
            if not (child := os.fork()):
                action()
                sys.exit(0)  # with all its exit handlers, which must leave the parent's workers alone
            return child

        def succeeds(child):
            return os.waitpid(child, 0)[1] == 0

        def unfinished():
            assert not report.wait(0.01).done and not report.ok

        early = [fork(lambda: witness.until(lambda: report.done) and check())]
        witness.compiler_of("slow")
        assert succeeds(fork(unfinished))
        early.append(fork(lambda: pytest.raises(jitwarm.WarmError, report.wait)))
        witness.release("slow")
        witness.until(lambda: report.done)
        assert all(map(succeeds, [*early, fork(check)]))
        check()
    """)
    assert done.passes == 0
    assert done.stderr.count("[warm-failed]") == 1 and "bad.yaml:4: lib:broken" in done.stderr


def test_stopping_leaves_no_process_and_no_false_success(project):
    done = project.script(
        """
        import os, jitwarm, lib, psutil, witness
        witness.hold("slow")
        report = jitwarm.warm("good.yaml", background=True, jobs=1)
        compiler = psutil.Process(witness.compiler_of("slow"))
        jitwarm.disable()
        assert report.wait().done and not report.ok and "ended before" in report.failed[0].reason
        witness.until(lambda: not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE)
        assert not psutil.Process().children()

        witness.forget()
        jitwarm.warm("good.yaml", background=True, jobs=1, store=False)
        witness.compiler_of("slow")
        print(*(child.pid for child in psutil.Process().children(recursive=True)))
        """,
        env={"TMPDIR": project.folder},
    )
    workers = list(map(int, done.stdout.split()))
    assert workers and not done.stderr
    assert_all_end(workers)
    assert not list(project.folder.glob("jitwarm-*"))


def assert_all_end(pids):
    for pid in pids:
        try:
            process = psutil.Process(pid)
            for _ in range(300):
                if process.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([process], 0.1)[1]:
                    break
            else:
                pytest.fail(f"{process.cmdline()} lives on")
        except psutil.NoSuchProcess:
            continue


@pytest.mark.slow
def test_a_child_finishes_what_its_dead_parent_began(project):
    done = project.script(
        """
        import os, signal, jitwarm, lib, psutil, witness
        witness.hold("slow")
        report = jitwarm.warm("good.yaml", background=True, jobs=1)
        compiler = psutil.Process(witness.compiler_of("slow"))
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        witness.until(lambda: report.done)
        assert not report.ok
        witness.until(lambda: not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE)
        witness.release("slow")
        print(report.wait().ok, lib.slow(1))
        """,
        status=-9,
    )
    assert done.stdout == "True 2\n", done.stderr


@pytest.mark.slow
def test_forking_at_any_moment(project):
    done = project.script("""
        import os, sys, time, jitwarm, lib
        report = jitwarm.warm("good.yaml", background=True, strict=True)
        children = []
        while len(children) < 3 or not report.done:
            if not (child := os.fork()):
                if len(children) % 8 == 0:
                    assert lib.quick(1) == 4
                assert report.wait().ok
                os._exit(0 if (lib.slow(1), lib.queued(1)) == (2, 3) else 1)
            children.append(child)
            time.sleep(0.005 * len(children))
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
        assert report.wait().ok
    """)
    # A child that gets to `quick` before any worker compiles it, and says so.
    assert re.fullmatch(r"(lib:quick compiled for [^[]*\[not-warmed]\n)*", done.stderr), done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["None", "ThreadPoolExecutor(1)"])
def test_parallel_code_ufuncs_and_workloads(project, executor):
    files = {
        "more.py": """
            import lib
            @njit(parallel=True)
            def total(x): return x.sum()
            @numba.vectorize
            def double(x): return 2 * x
            def exercise(): lib.queued(1.5)
        """,
        "more.yaml": """
            version: 1
            workloads: ["more:exercise"]
            functions:
              - {function: "more:total", signatures: ["(float64[::1],)"]}
              - {function: "more:double", signatures: ["(float64,)"]}
        """,
    }
    done = project.write(files).script(f"""
        import os, jitwarm, more, pytest
        from concurrent.futures import ThreadPoolExecutor
        report = jitwarm.warm("more.yaml", background=True, strict=True, jobs=1, executor={executor})
        assert more.double(2.0) == 4
        assert report.wait().ok
        with pytest.raises(ValueError, match="not initialized"):  # a fork would lose the pool's threads
            numba.threading_layer()
        if not (child := os.fork()):
            more.exercise()
            os._exit(0 if more.total(np.ones(3)) == 3 and not probe.passes.count else 1)
        assert os.waitpid(child, 0)[1] == 0
    """)
    assert (done.passes, done.stderr) == (0, "")
