"""What no key can cover is stored only on the author's word, and --verify finds a word that is wrong."""

import pytest

from jitwarm.numba_api.compiler_state import LEFT_OUT_OF_THE_KEY

CLOCK = {
    "clock.py": """
        import time
        @numba.extending.intrinsic
        def started(context):
            return numba.int64(), lambda c, b, s, a: c.get_constant(numba.int64, time.time_ns() % 10**9)
    """,
    "main.py": """
        import sys, clock
        print(njit(cache="cache" in sys.argv)(lambda: clock.started())())
    """,
}


def test_assume_stable(project):
    word = {"JITWARM_ASSUME_STABLE": "clock"}
    _, refused = (project.write(CLOCK).jitwarm("run", "main.py").stderr for _ in range(2))
    assert "uses time:time_ns" in refused and "list clock under assume_stable" in refused
    first, second = (project.jitwarm("run", "--log", "log.jsonl", "main.py", env=word) for _ in range(2))
    assert (second.stdout, second.passes, first.stderr) == (first.stdout, 0, "")
    assert all(event["assumed"][0].startswith("clock:started") for event in project.log())
    assert project.jitwarm("run", "main.py").passes, "the word must be given where the entry is loaded"

    caught = project.jitwarm("run", "--verify", "main.py", env=word, status=1)
    assert caught.stdout != first.stdout and "[verify-mismatch]" in caught.stderr
    assert first.stdout.strip() in caught.stderr and caught.stdout.strip() in caught.stderr

    project.write({"clock.py": CLOCK["clock.py"] + "    # edited"})
    assert project.jitwarm("run", "main.py", env=word).passes, "the culprit's source is in the key"


def test_cache_true_vouches_for_nothing(project):
    runs = [project.write(CLOCK).jitwarm("run", "main.py", "cache") for _ in range(3)]
    assert len({each.stdout for each in runs}) == 3 and "[not-stored]" in runs[-1].stderr
    assert not list((project.root / "numba-cache").rglob("*.nb[ic]"))


OTHER_VALUES = {
    "CACHE_DIR": "elsewhere",
    "CACHE_LOCATOR_CLASSES": "InTreeCacheLocator",
    "CHROME_TRACE": "trace.json",
    "COLOR_SCHEME": "dark_bg",
    "DEBUG_CACHE": 1,
    "DISABLE_CUDA": 1,
    "ENABLE_CUDASIM": 1,
    "ENABLE_SYS_MONITORING": 1,
    "FORCE_CUDA_CC": "8.0",
    "FUNCTION_CACHE_SIZE": 7,
    "NUMBA_NUM_THREADS": 3,
    "SHOW_HELP": 1,
    "THREADING_LAYER": "workqueue",
    "THREADING_LAYER_PRIORITY": "workqueue omp tbb",
}


@pytest.mark.slow
def test_the_settings_that_are_left_out_of_the_key_leave_the_code_alone(project):
    assert {*OTHER_VALUES, "NUMBA_DEFAULT_NUM_THREADS"} == LEFT_OUT_OF_THE_KEY
    project.write({"main.py": """
        import sys
        numba.config.NUMBA_DEFAULT_NUM_THREADS += len(sys.argv)
        @njit(parallel=True, boundscheck=True)
        def f(a):
            if a[0] < 0: raise ValueError("negative")
            total = 0.0
            for i in prange(len(a)): total += a[i]
            return total + numba.get_num_threads() * 0
        print(f(np.ones(5)))
    """})  # fmt: skip
    project.jitwarm("run", "main.py")
    env = {f"NUMBA_{name.removeprefix('NUMBA_')}": value for name, value in OTHER_VALUES.items()}
    assert project.jitwarm("run", "main.py", "more", env=env).passes == 0
    verified = project.jitwarm("run", "--verify", "main.py", "more", env=env)
    assert verified.passes and (verified.stdout, verified.stderr) == ("5.0\n", "")


@pytest.mark.parametrize("setting", ["NUMBA_JIT_COVERAGE", "NUMBA_DUMP_ASSEMBLY"])
def test_a_setting_that_needs_the_compiler_loads_nothing(project, setting):
    pytest.importorskip("numba.misc.coverage_support")
    project.write({"main.py": "njit(lambda: 1)()"})
    assert all(project.jitwarm("run", "main.py", env={setting: 1}).passes for _ in range(2))


def test_verify_lets_identical_callees_share_their_code_as_they_did_in_the_stored_caller(project):
    main = """
        def make(): return njit(lambda x: x + 1)
        first, second = make(), make()
        njit(lambda x: first(x) + second(x))(1)
        print(*{each.fndesc.mangled_name for f in (first, second) for each in f.overloads.values()})
    """
    (stored,) = project.write({"main.py": main}).jitwarm("run", "main.py").stdout.split()
    (fresh,) = project.jitwarm("run", "--verify", "main.py").stdout.split()
    assert fresh != stored
