"""One package of tests/data/native/kinds.py, used without Numba and beside it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jitwarm.native import toolchain

pytestmark = pytest.mark.xdist_group("native kinds")

DATA = Path(__file__).parents[1] / "data" / "native"
ALONE = "import without_numba, sys, numpy as np, pytest; from fast import kinds as k\n"
BESIDE = "import sys, numpy as np, pytest; from fast import kinds as k\n"


@pytest.fixture(scope="module")
def built(module_project):
    project = module_project
    shutil.copytree(DATA, project.folder, dirs_exist_ok=True)
    project.env |= {"PYTHONHASHSEED": 1, "NUMBA_NUM_THREADS": 3}
    baseline = {"NUMBA_CPU_NAME": toolchain.baseline(), "NUMBA_CPU_FEATURES": ""}  # so that the build only loads
    project.jitwarm("record", "-o", "m.yaml", "calls.py", "kinds", env=baseline)
    nested = "functions:\n  - function: kinds:totals\n    signatures: ['(float64[:, ::1],)']"
    project.write({"nested.yaml": nested}).jitwarm("native", "m.yaml", "nested.yaml", "-o", "fast")
    project.env["PYTHONHASHSEED"] = 2
    return project


def run(project, text, start=ALONE, **options):
    return project.write({"check.py": text}, prelude=start).python("check.py", **options)


def test_every_call_gives_what_plain_numba_gives(built):
    expected = built.python("calls.py", "kinds").stdout
    done = built.python("-c", "import without_numba, calls", "fast.kinds")
    assert (done.stdout, done.stderr) == (expected, "")
    done = built.python("calls.py", "fast.kinds")
    assert done.stdout == expected


def test_without_numba_any_other_call_is_an_error_that_names_the_nearest_signature(built):
    run(
        built,
        r"""
        x = np.arange(4.0)
        for other in (x[::2], x.astype("f4"), x.astype(">f8"), np.ma.array(x), x.reshape(2, 2), [1.0], 1.0, object()):
            with pytest.raises(TypeError, match=r"nearest signature is \(float64\[::1\],\).*Numba is not installed"):
                k.total(other)
        with pytest.raises(TypeError, match=r"no code for \(float32,\)"):
            k.double(x.astype("f4"))
        for function, *args in ((k.of_length, 5), (k.apply, k.same, 1.5), (k.unlisted, 1), (k.power, 1, 2)):
            with pytest.raises(TypeError, match="has no code"):
                function(*args)
        assert not hasattr(k, "TABLE") and not hasattr(k.total, "py_func")
    """,
    )


def test_beside_numba_any_other_call_goes_to_the_original_and_says_so_once(built):
    done = run(
        built,
        """
        assert k.total(np.ones(4)) == 4 and k.draw(1) and "numba" not in sys.modules
        assert k.square(np.float32(2)) == k.square(np.float32(2)) == 4
        import kinds
        assert kinds.square.signatures and not kinds.total.signatures
        point, mode = k.move(kinds.Point(1.0), kinds.Mode.FAST)
        assert type(point) is kinds.Point and mode is kinds.Mode.EXACT and k.apply(kinds.square, 1.5) == 2.25
        with pytest.raises(kinds.BadInput):
            k.checked(-1, "")
    """,
        BESIDE,
    )
    assert done.stderr.count("[native-miss]") == 1 and "fast.kinds.square has no code for (float32,)" in done.stderr


def test_a_miss_of_a_lazy_ufunc_sees_the_loops_that_came_before(built):
    run(
        built,
        """
        assert k.double(np.arange(2)).dtype == "i8" and k.double(np.ones(1, "c8")).dtype == "c16"
        assert k.double(np.ones(1, "i2")).dtype == "i8" and k.double(np.ones(1, "f4")).dtype == "c16"
    """,
        BESIDE,
    )


def test_a_seed_and_the_number_of_threads_reach_both_runtimes(built):
    run(
        built,
        """
        k.seed(5)
        import numba
        assert numba.njit(lambda: np.random.normal())() == np.random.RandomState(5).normal()
        values = np.random.default_rng(0).random(10_001) ** 9
        with_three = k.total(values)
        assert set(k.thread_of(np.arange(9))) == {0, 1, 2}
        numba.set_num_threads(1)
        assert k.total(values) == np.cumsum(values)[-1] != with_three
        assert not k.thread_of(np.arange(9)).any()
    """,
        BESIDE,
    )


@pytest.mark.parametrize("source", ["", "sys.modules['kinds'] = None"], ids=["with the source", "without it"])
def test_jitted_code_calls_the_functions(built, source):
    run(
        built,
        f"""
        {source}
        add = k.add  # made before Numba is imported
        import numba
        @numba.njit
        def caller(x):
            return k.scale(x).sum(), k.scale(x, factor=3).sum(), k.explicit(1.0, 2.0), add(x, x).sum(), k.power(2.0, 2)
        assert caller(np.arange(4.0)) == (12, 18, 3, 12, 4)
        assert numba.njit(lambda f: f(3))(k.square) == 9
        with pytest.raises(KeyError, match="zero"):
            numba.njit(lambda: k.checked(0, str(1)))()
    """,
        BESIDE,
    )


def test_threads_may_nest_overlap_and_fork(built):
    run(
        built,
        """
        import concurrent.futures, os
        rows = np.ones((7, 1000))
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            assert all((each == 1000).all() for each in pool.map(k.totals, [rows] * 200))
        if (child := os.fork()) == 0:
            os._exit(int(k.total(rows[0]) + k.largest(rows, 0).sum() != 1007))
        assert os.waitpid(child, 0)[1] == 0
    """,
    )


def test_they_behave_as_python_objects(built):
    run(
        built,
        """
        import copy, pickle, pydoc, traceback
        assert all(type(each) is np.ufunc for each in (k.double, k.add, k.halve, k.running, k.largest, k.reverse))
        for each in (k.scale, k.add, k.double, k.power, k.unlisted, k.Point(1, 2), k.Mode.FAST, k.BadInput):
            assert pickle.loads(pickle.dumps(each)) == copy.deepcopy(each) == each
        assert "Multiply the values." in pydoc.render_doc(k) and "Add two numbers." in k.add.__doc__
        assert k.__doc__.startswith("Each kind") and k.total.signatures == ["(float64[::1],)"]
        with pytest.raises(KeyError) as caught:
            k.checked(0, "")
        assert traceback.extract_tb(caught.tb)[-1][::2] == ("kinds.py", "checked")
        x, counts = np.ones(3), set()
        for _ in range(5):
            k.scale(x), k.scale(x, factor=3), k.same(x)
            counts.add((sys.getrefcount(x), sys.getrefcount(x.dtype)))
        assert len(counts) == 1
    """,
    )


def test_pandas_hands_its_arrays_to_a_lazy_ufunc(built):
    pytest.importorskip("pandas")
    run(built, "import pandas; assert k.double(pandas.Series([1.5], index=['a']))['a'] == 3")


def test_the_stubs_type_check(built):
    pytest.importorskip("mypy")
    text = "import numpy as np, fast\nreveal_type(fast.kinds.total(np.ones(2)))\nfast.kinds.total('a')\n"
    done = built.write({"typed.py": text}, prelude="").python("-m", "mypy", "typed.py", status=1)
    assert 'float"' in done.stdout and "typed.py:3: error" in done.stdout and "Found 1 error" in done.stdout


def test_it_carries_numbas_licence_and_no_path_of_the_build(built):
    assert "Anaconda" in built.read("fast/_jitwarm/licenses/numba/LICENSE")
    files = [path for path in (built.folder / "fast").rglob("*") if path.is_file()]
    assert [path for path in files if str(built.folder).encode() in path.read_bytes()] == []


def test_another_python_gets_a_clear_error(built):
    other = "import importlib.machinery as m; m.EXTENSION_SUFFIXES[0] = '.cpython-399-x.so'; import fast"
    said = subprocess.run([sys.executable, "-c", other], cwd=built.folder, capture_output=True, text=True).stderr
    assert "ImportError: fast was built for cpython-3" in said and "this is cpython-399-x; build it again" in said
