"""`cover` with real compiles: what it reports, and that each way of recording plans them all."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FILES = {
    "lib.py": """
        import functools
        @functools.cache
        def kernel(dtype):
            kind = dtype.type
            @njit
            def store(x, out): out[0] = kind(x[0])
            return store
        def first(x, out):
            kernel(x.dtype)(x, out)
            return int(out[0])
        @njit
        def bit(n): return 1 << n
    """,
    "train.py": """
        import functools, jitwarm, lib
        def test_train():
            assert jitwarm.cover(lambda x: lib.first(x, np.ones(2)), np.ones(2)).raised == []
            assert jitwarm.cover(functools.partial(lib.first, np.ones(2)), np.ones(2, bool)).raised
            assert jitwarm.cover(lib.bit, 1).raised
        if __name__ == "__main__":
            test_train()
    """,
    "main.py": """
        import lib
        x, frozen = np.ones(4), np.frombuffer(b"11", bool)
        print([lib.first(each, np.ones(2)) for each in (x.astype("f4"), x[::2], x.astype(int))], lib.bit(np.int32(2)))
        for rejected in lambda: lib.first(x, frozen), lambda: lib.bit(1.0):
            try:
                rejected()
            except numba.TypingError:
                print("rejected")
    """,
}
RECORDINGS = {
    "record": ["jitwarm", "record", "--require-all", "-o", "m.yaml", "train.py"],
    "pytest": ["pytest", "-W", "error", "--jitwarm-record=m.yaml", "train.py"],
    "workload": ["jitwarm", "record", "--workload", "-o", "m.yaml", "train.py"],
}


@pytest.mark.parametrize("way", RECORDINGS)
def test_all_that_it_compiles_is_planned_and_a_rejected_variation_does_no_harm(project, way):
    project.write(FILES).python("-m", *RECORDINGS[way])
    shutil.rmtree(project.store)
    assert project.jitwarm("warm", "m.yaml", "-j", 1).stderr == ""
    strict = "run", "--manifest", "m.yaml", "--strict", "--no-compile"
    done = project.jitwarm(*strict, "main.py")
    assert (done.stdout, done.stderr, done.passes) == ("[1, 1, 1] 4\nrejected\nrejected\n", "", 0)
    assert project.jitwarm(*strict, "train.py").passes == 0


def test_the_report_says_what_compiled_and_strict_mode_is_obeyed(project):
    done = project.script("""
        import sys, jitwarm
        from numba.typed import List
        class Odd(Exception): pass
        @njit
        def half(n):
            if n > 1.2: raise Odd
            return n / 2
        report = jitwarm.cover(half, 1.125)
        print(report)
        assert [call.compiles[0].signature for call in report.compiled] == ["(float64,)", "(float32,)", "(int64,)"]
        assert not {"pandas", "xarray", "scipy.sparse", "rich"} & set(sys.modules)

        @njit
        def whole(n):
            if n != int(n): return
            raise Odd
        assert [type(call.error) for call in jitwarm.cover(whole, 1.5).raised] == [Odd]

        rows = List([np.ones(2)])
        jitwarm.cover(lambda rows: rows[0].fill(0), rows)
        assert rows[0].sum() == 2

        double = njit(lambda x: 2 * x)
        double(1.0)
        try:
            with jitwarm.strict():
                jitwarm.cover(double, 1.0)
        except jitwarm.UnplannedCompileError as error:
            print(error.signature, "caught it" in str(error))
    """)
    assert done.stdout.splitlines() == [
        "as given -> compiled __main__:half",
        "n: float32 -> compiled __main__:half",
        "n: int64 -> compiled __main__:half",
        "3 calls: 3 compiled, 0 loaded, 0 raised",
        "(float32,) False",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_the_programs_output_stays_its_own(project):
    project.write({"main.py": "import jitwarm\ndef show(bold): print(type(bold).__name__)\njitwarm.cover(show, 1.0)"})
    ours, theirs = os.openpty()
    process = project.start("main.py", stderr=theirs, env={"TERM": "xterm", "COLUMNS": 100})
    assert process.communicate(timeout=120)[0] == "float\nfloat32\nint\n"
    os.set_blocking(ours, False)
    shown = b""
    with pytest.raises(BlockingIOError):
        while True:
            shown += os.read(ours, 2**16)
    os.close(ours), os.close(theirs)
    assert re.search(r"cover show .*2/3.* bold: int64", shown.decode())


def test_the_examples_in_the_docs_run(project):
    page = (Path(__file__).parents[2] / "docs" / "cover.md").read_text()
    examples = "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    printed = project.write({"example.py": examples}, prelude="").python("example.py").stdout
    expected = re.findall(r"^# > (.*)", examples, re.MULTILINE)
    assert expected and all(line in printed for line in expected), printed
