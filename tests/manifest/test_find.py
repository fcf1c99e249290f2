"""Finding and rebuilding the functions that entries name."""

import subprocess
import sys
import textwrap

import numba
import pytest

from jitwarm.core.errors import ResolveError
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.resolve.find import Finder, modules
from jitwarm.manifest.resolve.nested import nested_name
from jitwarm.manifest.resolve.script import script_module

LIBRARY = """
import functools
import numba
from numba.experimental import jitclass

calls = []
SIZE = 3

@numba.njit
def jitted(x):
    return x + 1

def plain(x, y=2):
    return x * y

class Tools:
    @staticmethod
    @numba.njit
    def static(x):
        return x

    @classmethod
    @numba.njit
    def bound(cls):
        return 1

    def method(self):
        return lambda: SIZE

@jitclass([("n", numba.int64)])
class Counter:
    def __init__(self):
        self.n = 0

    def step(self):
        self.n += 1

def hide(function):
    def wrapper(*args):
        return function(*args)
    return wrapper

@hide
@functools.lru_cache
def make(factor):
    calls.append(factor)
    if factor:
        def scale(x, shift=1):
            return x * factor + shift + SIZE
    else:
        def scale(x):
            return scale(x - 1) if x else -1
    return numba.njit(scale)
"""


@pytest.fixture
def finder(tmp_path, monkeypatch):
    package = tmp_path / "findable"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "ops.py").write_text(LIBRARY)
    (package / "exits.py").write_text("print('ran')\nraise SystemExit(3)\n")
    (package / "needy.py").write_text("import absent_dependency\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    finder = Finder([str(tmp_path)])
    finder.add_paths()
    yield finder
    for name in [name for name in sys.modules if name.startswith("findable")]:
        del sys.modules[name]


def test_names(finder):
    found = finder.find(Entry("findable.ops.jitted"))
    ops = sys.modules["findable.ops"]
    assert found is ops.jitted is finder.find(Entry("findable.ops:jitted"))
    assert finder.find(Entry("findable.ops:plain")) is ops.plain
    assert finder.find(Entry("findable.ops.Tools.static")) is ops.Tools.static
    assert finder.find(Entry("findable.ops:Tools.bound")) is vars(ops.Tools)["bound"].__func__
    assert finder.find(Entry("findable.ops:Counter.step")) == (ops.Counter, "step")
    assert finder.resolver(Entry("a:b"))("findable.ops:SIZE") == 3


def test_a_factory_is_called_once_for_each_argument(finder):
    one, again, other = (
        finder.find(Entry("findable.ops:make", factory=True, args=(factor,), line=line))
        for line, factor in enumerate([2, 2, 2.5])
    )
    assert one is again is not other
    assert sys.modules["findable.ops"].calls == [2, 2.5]


def test_a_closure_is_rebuilt_without_running_its_factory(finder):
    name = "findable.ops:make.<locals>.scale#1"
    options = {"nogil": True, "fastmath": ["nnan"], "locals": {"shift": "float32"}}
    rebuilt = finder.find(Entry(name, closure={"factor": 2.5}, defaults=(10,), options=options))
    ops = sys.modules["findable.ops"]
    assert (rebuilt(2), ops.calls) == (18, [])
    assert (rebuilt.targetoptions["nogil"], rebuilt.locals) == (True, {"shift": numba.float32})
    live = ops.make(1)
    assert nested_name(live) == name
    assert (rebuilt.__module__, rebuilt.__qualname__, rebuilt.__name__) == (live.__module__, live.__qualname__, "scale")
    assert nested_name(ops.make(0)) == "findable.ops:make.<locals>.scale#2"
    assert nested_name(ops.Tools().method()) == "findable.ops:Tools.method.<locals>.<lambda>"
    assert nested_name(ops.jitted) is None
    assert finder.find(Entry("findable.ops:make.<locals>.scale#2"))(3) == -1


def test_options_make_a_new_dispatcher(finder):
    assert finder.find(Entry("findable.ops:plain", options={}))(3) == 6
    again = finder.find(Entry("findable.ops:jitted", options={"forceobj": True}))
    assert again.py_func is sys.modules["findable.ops"].jitted.py_func
    assert again.targetoptions["forceobj"] and not again.targetoptions.get("nopython")


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (Entry("findable.ops:jited"), "findable.ops has no jited: did you mean jitted?"),
        (Entry("findable.opps:f"), "did you mean findable.ops?"),
        (Entry("findabel.ops.f"), "did you mean findable?"),
        (Entry("findable.needy:f"), "No module named 'absent_dependency'"),
        (Entry("findable.ops:SIZE"), "not a function"),
        (Entry("findable.ops:make", factory=True), "the factory findable.ops:make failed: TypeError"),
        (Entry("findable.ops:make.<locals>.scael"), "did you mean scale?"),
        (Entry("findable.ops:make.<locals>.scale"), "#2 on line"),
        (Entry("findable.ops:make.<locals>.scale#3"), "it defines 2"),
        (Entry("findable.ops:make.<locals>.scale#1"), "add closure: {factor: VALUE}"),
        (Entry("findable.ops:make.<locals>.scale#1", closure={"factr": 1}), "did you mean factor?"),
        (Entry("findable.ops:Counter", options={}), "need a plain or @jit function"),
        (Entry("__main__:f", script="/absent/app.py"), "cannot read the script"),
    ],
)
def test_failures_have_a_short_cause(finder, entry, words):
    with pytest.raises(ResolveError) as caught:
        finder.find(entry)
    assert words in str(caught.value)


def test_a_failing_import_runs_once(finder, capsys):
    for name in "fg":
        with pytest.raises(ResolveError, match=r"exit\(3\)"):
            finder.find(Entry(f"findable.exits:{name}"))
    assert capsys.readouterr().out == "ran\n"


def test_modules():
    signatures = (Signature("(ref(c.d:P, ref(captured:0)), ref(__mp_main__:f))"),)
    entry = Entry("a.b.Class.method", signatures, closure={"x": [{"module": "e"}, {"ref": "f:g"}]})
    assert modules(entry) == ["a.b", "e", "f", "c.d", "__main__"]


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(source):
        path = tmp_path / "app.py"
        path.write_text(textwrap.dedent(source))
        return str(path)

    return write


def test_only_the_needed_definitions_of_a_script_run(script, capsys):
    path = script("""
        from __future__ import annotations
        import collections, functools, sys
        import numpy as np
        import numba as nb
        from numba.extending import overload
        try:
            import absent_dependency
            FAST = True
        except ImportError:
            FAST = False
        print("the program")
        fast = functools.partial(nb.njit, fastmath=FAST)
        Point = collections.namedtuple("Point", "x y")
        TABLE = np.zeros(3)
        for i in range(3):
            TABLE[i] = i
        data = np.load(sys.argv[1])

        def helper(x): ...

        @overload(helper)
        def implement(x):
            return lambda x: x + 1

        def make(k):
            def times(x):
                return k * x
            return fast(times)

        triple = make(3)

        if __name__ == "__main__":
            @fast
            def kernel(data: Undefined):
                return triple(helper(data)) + np.sum(TABLE)

            print(kernel(data))
            sys.exit(1)
    """)
    kernel = Finder().find(Entry("__main__:kernel", script=path))
    assert (kernel(1), kernel.__module__, kernel.targetoptions["fastmath"]) == (9, "__main__", False)
    assert not hasattr(script_module(path, []), "Point")
    module = script_module(path, ["Point", "triple"])
    assert (module.kernel, module.Point.__module__) == (kernel, "__main__")
    assert capsys.readouterr().out == ""


def test_rebuilt_code_is_what_python_compiles(script):
    source = "import numpy as np\ndef f(x):\n    return np.sum(x)\n"
    path, namespace = script(source), {}
    exec(compile(source, path, "exec"), namespace)
    assert script_module(path, ["f"]).f.__code__ == namespace["f"].__code__


def test_classes_and_their_registrations(script):
    path = script("""
        import dataclasses, enum
        from numba import int64, njit, types
        from numba.experimental import jitclass, structref

        @structref.register
        class BoxType(types.StructRef): ...

        class Box(structref.StructRefProxy): ...

        structref.define_proxy(Box, BoxType, ["size"])

        @dataclasses.dataclass
        class Settings:
            size: int = 2

        SIZE = Settings().size

        @jitclass([("n", int64)])
        class Counter:
            def __init__(self):
                self.n = SIZE

        counter_type = Counter.class_type.instance_type
        SPEC = [("counter", counter_type)]
        class Plain:
            def __init__(self): pass
        Holder = jitclass(SPEC)(Plain)
        shifted = njit("int64(int64)")(lambda x: x + SIZE)
    """)
    module = script_module(path, ["BoxType", "Holder", "shifted"])
    assert hasattr(module, "Box")
    assert (module.shifted(1), module.Holder.class_type.struct["counter"]) == (3, module.counter_type)


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("X = work()", "calls the script's own work"),
        ("X = [kernel(n) for n in range(2)]", "calls the script's own kernel"),
        ("alias = kernel\nX = alias(1)", "calls the script's own alias"),
        ("X = njit(work)()", "calls the script's own work"),
        ("X = list(map(kernel, [1]))", "passes the script's own kernel to map"),
        ("X = noisy()", "calls noisy, which calls print"),
        ("X = App().size", "which calls print"),
        ("X = np.loadtxt('absent.txt')", "calls numpy.loadtxt"),
        ("X = open('absent.txt').readline()", "calls open"),
        ("with open('absent.txt') as X: pass", "with statement"),
        ("X = int(sys.argv[1])", "reads sys.argv"),
        ("if len(sys.argv) > 1:\n    X = 1", "reads sys.argv"),
        ("X = np.random.default_rng().random()", "without a seed"),
        ("X = np.zeros(1)\nX[0] = work()", "calls the script's own work"),
        ("X = 0\ndef main():\n    global X\n    X = 1", "set by a function"),
        ("X = web.post('order')", "calls web.post, which is not known to be harmless"),
        ("from web import client\nX = client.post('order')", "calls web.client.post"),
        ("from web import *\nX = post('order')", "calls web.post"),
        ("send = web.post\nX = send('order')", "calls send"),
        ("X = getattr(web, 'post')('order')", "calls getattr(web, 'post')"),
        ("X = [send(1) for send in [web.post]]", "calls send"),
        ("X = list(map(web.post, [1]))", "calls web.post"),
        ("X = sorted([1], key=web.post)", "calls web.post"),
        ("X = np.vectorize(web.post)(1)", "calls np.vectorize(web.post)"),
        ("import functools\nsend = functools.partial(web.post, 1)\nX = send()", "calls send"),
        ("ways = {}\nways['a'] = web.post\nX = ways['a'](1)", "calls ways['a']"),
        ("@web.post\ndef X(): pass", "calls web.post"),
        ("class Mine(web.Client): pass\nX = Mine()", "calls web.Client"),
        ("def make(c):\n    c.post(1)\n    return lambda: 1\nX = make(web.client)", "calls make, which calls c.post"),
        ("X = np.ones(1).tofile('absent.bin')", "tofile"),
        ("keep = np.save\nX = keep('absent', 1)", "calls keep"),
        ("from pathlib import Path\nX = Path('absent').replace('other')", "replace"),
        ("import ctypes\nX = ctypes.CDLL(None).puts(b'ran')", "puts"),
        ("X = 1 / 0", "ZeroDivisionError"),
    ],
)
def test_the_program_is_never_run(script, capsys, statements, words):
    definitions = """
        import sys, web
        import numpy as np
        from numba import njit
        def work():
            print("ran")
        @njit
        def kernel(n):
            print("ran")
        def noisy():
            print("ran")
            return lambda: 1
        class App:
            def __init__(self):
                print("ran")
        def f():
            return X
    """
    with pytest.raises(ResolveError) as caught:
        script_module(script(textwrap.dedent(definitions) + statements), ["f"])
    assert words in str(caught.value)
    assert capsys.readouterr().out == ""


def test_harmless_calls_are_made(script, tmp_path):
    (tmp_path / "tuning.py").write_text("SIZE = 4")
    path = script("""
        import collections, ctypes, ctypes.util, math, os, sys
        from pathlib import Path
        from numpy import *
        import tuning
        sys.path.insert(0, str(Path(__file__).resolve().parent / "vendor"))
        size = int(os.environ.get("ABSENT", str(tuning.SIZE).strip()))
        grid = arange(size).reshape(2, -1)
        floor = ctypes.CDLL(ctypes.util.find_library("m")).floor
        floor.argtypes, floor.restype = [ctypes.c_double], ctypes.c_double
        Pair = collections.namedtuple("Pair", "a b".split())
        X = Pair(grid.sum() + math.sqrt(size), floor)
    """)
    found = script_module(path, ["X"]).X
    assert (found.a, found.b(2.5)) == (8, 2) and str(tmp_path / "vendor") in sys.path


def test_a_script_in_a_package_does_not_hide_other_modules(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (package := tmp_path / "holds_script").mkdir()
    for name, text in {"__init__": "", "sizes": "N = 3", "app": "from .sizes import N\nX = N + 1"}.items():
        (package / f"{name}.py").write_text(text)
    assert script_module(str(package / "app.py"), ["X"]).X == 4 and str(package) not in sys.path


def test_a_running_script_is_not_rebuilt(script):
    path = script("""
        from jitwarm.manifest.resolve.find import Finder
        from jitwarm.manifest.model import Entry
        def f(): ...
        print([Finder().find(Entry("__main__:f", script=script)) is f for script in (__file__, None)])
    """)
    assert subprocess.check_output([sys.executable, path], text=True) == "[True, True]\n"


@pytest.mark.parametrize(
    "expression",
    ["box.size", "box + 1", "box[0]", "f'{box}'", "[*box]", "box.short", "len(store.box)", "store.box.size"],
)
def test_no_property_or_operator_is_run(script, tmp_path, capsys, expression):
    box = """
        def run(*args):
            print("ran")
        class Box:
            @property
            def size(self): print("ran")
            short = property(lambda self: print("ran"))
            def __add__(self, other): print("ran")
            __getitem__ = __len__ = __format__ = __iter__ = run
        box = Box()
    """
    (tmp_path / "store.py").write_text(textwrap.dedent(box))
    with pytest.raises(ResolveError, match="would call"):
        script_module(script(f"import store\n{textwrap.dedent(box)}\nX = {expression}"), ["X"])
    sys.modules.pop("store", None)
    assert capsys.readouterr().out == ""


def test_explicit_signatures_see_the_values_of_their_time(script):
    path = script("""
        from numba import njit
        K = 2
        @njit("int64(int64)")
        def early(x): return x * K
        K = 3
        @njit("int64(int64)")
        def late(x): return x * K
    """)
    assert (script_module(path, ["late"]).late(1), script_module(path, ["early"]).early(1)) == (3, 2)
