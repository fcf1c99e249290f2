"""What `jitwarm native` builds, refuses and leaves alone."""

import json
import os
import platform
import shutil
import sys

import pytest

from jitwarm.native import toolchain
from jitwarm.native.errors import NativeError

ALONE = "import without_numba, sys, numpy as np, pytest\n"
SMALL = {
    "settings.py": "GAIN = 2",
    "geo.py": "from settings import GAIN\n@njit\ndef f(x): return x * GAIN",
    "other.py": "@njit\ndef g(x): return x + 1",
    "m.yaml": "functions: [{function: 'geo:f', signatures: [(int64)]}, {function: other.g, signatures: [(int64)]}]",
}


def alone(project, text, **options):
    return project.write({"check.py": text}, prelude=ALONE).python("check.py", **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_changed_source_is_never_run_and_a_failed_build_keeps_the_package(project):
    project.write(SMALL).jitwarm("native", "m.yaml", "-o", "fast")
    project.write({"settings.py": "GAIN = 3"})
    done = project.python("-c", "import fast; print(fast.geo.f(1), fast.other.g(1))")
    assert done.stdout == "3 2\n" and done.stderr.count("settings.py has changed; build fast again") == 1
    alone(
        project,
        """
        import fast
        with pytest.raises(RuntimeError, match="settings.py has changed"):
            fast.geo.f(1)
        assert fast.other.g(1) == 2
    """,
    )

    before, names = contents(project.folder / "fast"), set(os.listdir(project.folder))
    project.write({"geo.py": "@njit\ndef f(x): return x + 'a'"})
    assert "m.yaml:1: geo:f (int64)" in project.jitwarm("native", "m.yaml", "-o", "fast", status=1).stderr
    assert "could not build" in project.jitwarm("native", "m.yaml", "-o", "fast", env={"CC": "false"}, status=1).stderr
    assert contents(project.folder / "fast") == before and set(os.listdir(project.folder)) == names

    project.write({"geo.py": SMALL["geo.py"], "fast/mine.txt": "mine"})
    assert "holds mine.txt" in project.jitwarm("native", "m.yaml", "-o", "fast", status=1).stderr
    (project.folder / "fast" / "mine.txt").unlink()
    assert "compiled other" not in project.jitwarm("native", "m.yaml", "-o", "fast").stdout
    shutil.copytree(project.folder / "fast", project.root / "elsewhere" / "renamed")
    project.folder = project.root / "elsewhere"
    alone(project.write({"settings.py": "UNRELATED = 1"}, prelude=""), "from renamed.geo import f; assert f(1) == 3")


@pytest.mark.slow
def test_a_module_may_replace_its_functions_with_those_of_the_package(project):
    source = """
        TABLE = np.full(200_000, {0})
        f = njit(lambda x: TABLE[0] * x)
        def make(k={0}): return njit(lambda: k)
        try: from fast.geo import f
        except ImportError: pass
    """
    manifest = (
        "functions: [{function: 'geo:f', signatures: [(int64)]}, {factory: 'geo:make', args: [2], signatures: [()]}]"
    )
    project.write({"geo.py": source.format(2), "m.yaml": manifest}).jitwarm("native", "m.yaml", "-o", "fast")
    project.script("import geo; assert geo.f(1) == 2 and not probe.passes.count and geo.f(1.5) == 3")
    project.write({"geo.py": source.format(3)})
    project.script("import geo, fast; assert geo.f(1) == fast.geo.make()() == 3")
    project.write({"geo.py": source.format(2)})
    alone(
        project,
        """
        import fast, pathlib, subprocess
        f = fast.geo.f
        pathlib.Path("geo.py").write_text(pathlib.Path("geo.py").read_text().replace("2)", "3)"))
        subprocess.check_call([sys.executable, "-m", "jitwarm", "native", "m.yaml", "-o", "fast"])
        assert f(1) == 2
    """,
    )
    alone(project, "import fast; assert fast.geo.f(1) == 3")


@pytest.mark.parametrize(
    ("output", "env", "said"),
    [
        ("notes", {}, "notes holds a.txt, which `jitwarm native` did not write"),
        ("m.yaml/x", {}, "cannot write to"),
        ("geo", {}, "would hide the module geo"),
        ("my-package", {}, "must be a Python name"),
        ("fast", {"PATH": ""}, "needs a C compiler, and no cc, gcc or clang is on the path"),
        ("fast", {"CC": 'gcc "'}, "CC is not a command"),
        ("fast", {"CC": "no-such-cc -O1"}, "CC names no-such-cc"),
    ],
)
def test_what_is_refused_before_any_compile(project, output, env, said):
    before = contents(project.write(SMALL | {"notes/a.txt": "mine"}).folder)
    assert said in project.jitwarm("native", "m.yaml", "-o", output, env=env, status=1).stderr
    assert contents(project.folder) == before


def test_another_platform_is_named(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(NativeError, match=r"works on Linux .* this is Darwin"):
        toolchain.baseline()


@pytest.mark.slow
def test_what_cannot_work_is_refused_by_name_with_its_cause(project):
    causes = {
        "takes_list": ("(ListType(int64),)", "its argument items is ListType(int64), a typed container"),
        "gives_dict": ("()", "a part of its result is DictType"),
        "prints_dict": ("()", "prints or raises a typed container"),
        "objects": ("(int64,)", "object mode"),
        "block": ("()", "`objmode` block"),
        "gives_instance": ("()", "only Numba can make"),
        "Box": ("()", "only Numba can hand Python an instance"),
        "calls_back": ("()", "ctypes callback"),
        "reads_address": ("()", "holds an address of this process"),
        "make.<locals>.inner": ("()", "no name in the manifest's modules"),
        "smooth": ("(float64[::1],)", "stencil"),
    }
    entries = [{"function": f"bad:{name}", "signatures": [text]} for name, (text, _) in causes.items()]
    entries[-2]["options"] = {}
    entries.append({"function": "bad:either", "signatures": ["(ListType(int64),)", "(unicode_type,)"]})
    source = """
        import ctypes
        from numba.experimental import jitclass
        takes_list = njit(lambda items: 1)
        either = njit(lambda items: len(items))
        gives_dict = njit(lambda: (1, {1: 2}))
        prints_dict = njit(lambda: print({1: 2}))
        objects = numba.jit(forceobj=True)(lambda x: x)
        @njit
        def block():
            with numba.objmode(): repr(1)
        @jitclass([])
        class Box:
            def __init__(self): pass
        gives_instance = njit(lambda: Box())
        callback = ctypes.CFUNCTYPE(None)(lambda: None)
        calls_back = njit(lambda: callback())
        DATA = np.ones(100_000); ADDRESS = DATA.ctypes.data
        @numba.extending.intrinsic
        def pointer(context, address):
            kind = numba.types.CPointer(numba.float64)
            return kind(numba.int64), lambda c, builder, _, args: builder.inttoptr(args[0], c.get_value_type(kind))
        reads_address = njit(lambda: pointer(ADDRESS)[0])
        def make():
            def inner(): return 1
        smooth = numba.stencil(lambda a: a[-1] + a[1])
    """
    project.write({"bad.py": source, "m.yaml": json.dumps({"functions": entries})})
    done = project.jitwarm("native", "m.yaml", "-o", "fast", "--json", status=1)
    failed = {each["function"]: each["reason"] for each in json.loads(done.stdout)["failed"]}
    assert [
        (name, failed.get(f"bad:{name}"))
        for name, (_, cause) in causes.items()
        if cause not in failed.get(f"bad:{name}", "")
    ] == []
    assert not (project.folder / "fast").exists()

    assert "1 built, 12 skipped" in project.jitwarm("native", "m.yaml", "-o", "fast", "--ignore", "bad").stdout
    alone(project, "import fast; assert fast.bad.either('abc') == 3")
    project.script("import fast; assert fast.bad.gives_dict()[1][1] == fast.bad.either(numba.typed.List([1, 2])) == 2")


@pytest.mark.slow
def test_each_form_of_entry(project):
    files = {
        "pkg/__init__.py": "from pkg.zero import zero, zero as nothing\nfrom pkg.inner import ops as tools\n"
        "double, triple, thrice, fourfold = tools.times(2), tools.times(3), tools.times(3), tools.explicit(4)",
        "pkg/zero.py": "@njit\ndef zero(x): return 0",
        "pkg/inner/ops.py": """
            def make(n, dtype=np.float64):
                return njit(lambda x: np.full(n, x, dtype))
            def times(k): return njit(lambda x: k * x)
            def explicit(k): return numba.vectorize(["f8(f8)", "i8(i8)"])(lambda x: k * x)
            square = numba.vectorize(lambda x: x * x)
            squared = njit(lambda x: square(x))
            def plain(x): return x + 1
            bucket = njit(lambda key: np.uint64(key) % np.uint64(10))
            add = numba.vectorize(lambda x, y: x + y)
            uses_loop = njit(lambda a: add(a[0], a[0]))
            class Shapes:
                @staticmethod
                @njit
                def area(r): return 3 * r * r
            total = njit(lambda a: a.sum())
            @njit(parallel=True)
            def ids(n):
                seen = np.zeros(numba.config.NUMBA_NUM_THREADS)
                for _ in prange(n): seen[numba.get_thread_id()] += 1
                return seen
        """,
        "eager.py": """
            twice = njit("int64(int64)")(lambda x: 2 * x)
            halve, same = njit(lambda x: x / 2), numba.vectorize(lambda x: x)
            HALF, half_of = same(halve(1)), halve
        """,
        "my-app.py": "less = njit(lambda x: x - 1)\nstep = njit(lambda x: less(x))\nopen('ran', 'w')",
        "m.yaml": """
            imports: [eager, pkg]
            functions:
              - {function: 'pkg:nothing', signatures: [(int64)]}
              - {function: 'pkg.zero:zero', signatures: [(float64)]}
              - {factory: 'pkg.inner.ops:make', args: [2], signatures: [(float64)]}
              - {function: 'pkg.inner.ops:plain', options: {}, signatures: [(int64)]}
              - {function: 'pkg.inner.ops:bucket', signatures: [(int64), (uint64)]}
              - {function: 'pkg.inner.ops:Shapes.area', signatures: [(int64)]}
              - {function: 'pkg.inner.ops:total', signatures: ['(float64[::1])'], vary: [readonly, precision]}
              - {function: 'pkg.inner.ops:times.<locals>.<lambda>', closure: {k: 3}, signatures: [(int64)]}
              - {function: 'pkg.inner.ops:square', signatures: [(float64)]}
              - {function: 'pkg.inner.ops:squared', signatures: [(int64)]}
              - {function: 'pkg.inner.ops:uses_loop', signatures: ['(int64[::1])']}
              - {function: 'pkg.inner.ops:add', signatures: ['(float64, float64)']}
              - {function: 'pkg.inner.ops:ids', signatures: [(int64)]}
              - {function: '__main__:step', script: my-app.py, signatures: [(int64)]}
        """,
    }
    done = project.write(files).jitwarm(
        "native", "m.yaml", "-o", "out/fast", "--store", "off", env={"NUMBA_NUM_THREADS": 2}
    )
    assert "ops:ids may count on Numba's number of threads, so it runs on at most 2" in done.stderr
    alone(
        project,
        """
        sys.path.append("out")
        import fast, pickle
        ops, frozen = fast.pkg.inner.ops, np.ones(3)
        frozen.flags.writeable = False
        assert ops.make(2)(1.5).tolist() == [1.5, 1.5] and pickle.loads(pickle.dumps(ops.make(n=2))) is ops.make(2)
        with pytest.raises(TypeError, match=r"only for the arguments \\(2,\\)"):
            ops.make(2.0)
        assert ops.plain(1) == fast.eager.twice(1) == fast.my_app.step(3) == 2 and ops.Shapes().area(2) == 12
        with pytest.raises(TypeError, match="ops.Shapes is not jitted, so it has only area here"):
            ops.Shapes(2)
        assert [ops.bucket(key) for key in (2**63, 2**64 - 1, 3)] == [8, 5, 3]
        with pytest.raises(OverflowError):  # as in Numba, once it has the int64 signature
            ops.bucket(2**63)
        assert fast.my_app.less(1) == 0 and fast.eager.half_of(3) == 1.5 and fast.eager.same(1).dtype == "f8"  # implied
        assert fast.pkg.zero(1) == fast.pkg.nothing(1.0) == 0
        from fast.pkg.zero import zero
        assert zero is fast.pkg.zero
        assert ops.total(frozen) == ops.total(np.ones(3, "f4")) == 3
        assert fast.pkg.triple(2) == 6 and fast.pkg.tools is ops and pickle.loads(pickle.dumps(ops.add)) is ops.add
        assert fast.pkg.thrice(2) == 6 and repr(fast.pkg.fourfold(1)) == repr(np.float64(4))  # the first loop that fits
        assert ops.square(0.5) and ops.squared(2) == 4 and ops.square(2).dtype == "f8"
        open("square", "wb").write(pickle.dumps(ops.square))
        assert ops.uses_loop(odd := np.array([2**53 + 1])) and ops.add(0.5, 0.5) == 1 and ops.add(odd, 0).dtype == "i8"
        assert ops.ids(16).tolist() == [8, 8]
    """,
        env={"NUMBA_NUM_THREADS": 8},
    )
    project.script("""
        import sys, pytest; sys.path.append("out"); import fast
        assert __import__("pickle").load(open("square", "rb"))(2).dtype == "f8"
        assert fast.pkg.inner.ops.make(3)(1.0).size == 3
        with pytest.raises(TypeError, match="my_app cannot be imported"):
            fast.my_app.step(1.5)
        sys.modules["pkg"] = None
        zero = fast.pkg.zero
        assert njit(lambda x: zero(x))(1) == 0
    """)
    assert not (project.folder / "ran").exists()


@pytest.mark.slow
def test_scipy_is_needed_only_by_the_functions_that_call_it(project):
    pytest.importorskip("scipy")
    source = """
        import ctypes
        address = numba.extending.get_cython_function_address("scipy.special.cython_special", "j0")
        j0 = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int)(address)
        bessel = njit("(f8,)")(lambda x: j0(x, 0))
        dot, first = njit("(f8[::1],)")(lambda a: a @ a), njit("(f8[:],)")(lambda a: a[0])
    """
    done = project.write({"algebra.py": source, "m.yaml": "imports: [algebra]"}).jitwarm(
        "native", "m.yaml", "-o", "fast"
    )
    assert "needs numpy, scipy" in done.stdout
    alone(
        project,
        """
        from fast.algebra import bessel, dot, first
        sys.modules["scipy"] = None
        assert first(np.ones(2)) == 1
        with pytest.raises(ImportError, match="install SciPy"):
            dot(np.ones(2))
        del sys.modules["scipy"]
        assert dot(np.ones(2)) == 2 and bessel(0.0) == 1
    """,
    )


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64-static"), reason="it needs QEMU")
def test_each_cpu_takes_the_best_level_that_it_can_run(project):
    source = "@njit('(f8[::1],)')\ndef f(a): return (a * a + 1).max()"
    project.write({"geo.py": source, "m.yaml": "imports: [geo]\ncpu: [x86-64-v4]"})
    project.jitwarm("native", "m.yaml", "-o", "fast", "--cpu", "x86-64-v3")
    program = "import fast, numpy; print(fast.__cpu__, fast.geo.f(numpy.arange(100.0)))"
    for cpu, level in (("Nehalem", "x86-64"), ("Haswell", "x86-64-v3")):
        command = ["qemu-x86_64-static", "-cpu", cpu, sys.executable, "-c", program]
        assert project.python("-c", f"import os; os.execvp({command[0]!r}, {command})").stdout == f"{level} 9802.0\n"


@pytest.mark.slow
def test_the_store_notices_an_edit_behind_a_function_of_the_package(project):
    project.write(SMALL).jitwarm("native", "m.yaml", "-o", "fast")
    project.write({"main.py": "from fast.geo import f\nprint(njit(lambda: f(1))())"})
    assert project.jitwarm("run", "main.py").stdout == "2\n"
    assert project.write({"settings.py": "GAIN = 3"}).jitwarm("run", "main.py").stdout == "3\n"
