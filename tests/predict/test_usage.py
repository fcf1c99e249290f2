"""Which jitted functions `predict` finds in use, for the ways in which projects really write them."""

import pytest

from jitwarm.manifest.loader import load
from jitwarm.predict.findings import findings_for

# Each line that ends in `# uses NAME` is one that has to be reported, for that function. No other line may be.
PROJECT = {
    "geo/__init__.py": """
        from ._kernels import distance as metres, area
    """,
    "geo/compat.py": """
        import functools
        try:
            from numba import njit, guvectorize
        except ImportError:
            def njit(function): return function
        fast = functools.partial(njit, fastmath=True)
        cached = njit(cache=True)
        def kernel(function=None, **options):
            def apply(function): return njit(**options)(function)
            return apply(function) if function else apply
    """,
    "geo/_kernels.py": """
        import numba as nb
        from numba import cuda
        from numba.experimental import jitclass
        from numba.extending import overload, register_jitable
        from .compat import *
        @fast
        def distance(x): return only_jitted_code_calls(x)
        @cached
        def only_jitted_code_calls(x): return x
        @kernel(nogil=True)
        def area(x): return x
        @kernel
        def nobody_uses(x): return x
        def slow(x): return only_jitted_code_calls(x)
        quick = nb.jit(nopython=True)(slow)
        threaded = njit(parallel=True)(quick.py_func)
        def rolling(op): return njit(lambda x: op(x))
        lowest = rolling(only_jitted_code_calls)
        @nb.vectorize
        def total(a, b): return a + b
        @cuda.jit
        def fill(a): pass
        @njit
        def step(x): return x
        @njit
        def integrate(f, x): return f(x)
        @njit
        def from_object_mode(x): return x
        @njit
        def listed(x):
            with nb.objmode():
                from_object_mode(x)  # uses geo._kernels:from_object_mode
        @overload(len)
        def _(x): return lambda x: only_jitted_code_calls(x)
        @register_jitable
        def either(x): return only_jitted_code_calls(x)
        def make(n):
            @njit
            def inner(x): return x * n
            @njit
            def scaled(x): return inner(x)
            return scaled  # uses geo._kernels:make.<locals>.scaled
        @jitclass
        class Tree:
            def __init__(self): self.grow()
            def grow(self): pass
            def query(self): pass
            def __len__(self): return 1
            @property
            def depth(self): return 1
        class Model:
            def __init__(self): self.tree = Tree()  # uses geo._kernels:Tree
            @staticmethod
            @njit
            def score(x): return x
            def run(self):
                len(self.tree), self.tree.depth  # uses geo._kernels:Tree.__len__
                self.tree.query()  # uses geo._kernels:Tree.query
                return self.score(1)  # uses geo._kernels:Model.score
    """,
    "geo/eager.py": """
        from numba import njit
        @njit("int64(int64)")
        def at_import(x): return x  # uses geo.eager:at_import
        at_import(1)
    """,
    "app.py": """
        import geo
        import geo._kernels as k
        from geo import area as surface
        def handle(x, area):
            area(x)
            geo.metres(x)  # uses geo._kernels:distance
            surface(x)  # uses geo._kernels:area
            k.quick(x)  # uses geo._kernels:quick
            k.threaded(x)  # uses geo._kernels:threaded
            k.lowest(x)  # uses geo._kernels:lowest
            k.total.reduce(x)  # uses geo._kernels:total
            k.fill[1, 32](x)  # uses geo._kernels:fill
            k.integrate(k.step, x)  # uses geo._kernels:integrate
            k.nobody_uses.py_func(x), k.listed(x)
            triple = k.make(3)
            return triple(x)  # uses geo._kernels:make.<locals>.scaled
        def summarise(x, statistic=geo.area):  # uses geo._kernels:area
            return statistic(x)  # uses geo._kernels:area
        ROUTES = {"area": geo.area}  # uses geo._kernels:area
    """,
    "tests/test_geo.py": "import geo; geo._kernels.nobody_uses(1)",
    "env/pyvenv.cfg": "",
    "env/other.py": "import geo; geo._kernels.nobody_uses(1)",
    "m.yaml": "functions: [{function: 'geo._kernels:listed', signatures: ['(int64,)']}]",
}


@pytest.fixture
def geo(project, monkeypatch):
    monkeypatch.chdir(project.write(PROJECT, prelude="").folder)
    return project


def reported(*ignored):
    findings = findings_for(load("m.yaml"), [], ignored)
    return {(each.function, place) for each in findings.functions for place in each.uses}


def test_every_use_from_python_and_no_other(geo):
    lines = ((name, number, line) for name in PROJECT for number, line in enumerate(geo.read(name).splitlines(), 1))
    assert reported() == {(line.split("# uses ")[1], f"{name}:{n}") for name, n, line in lines if "# uses " in line}


@pytest.mark.parametrize(
    ("lines", "function"),
    [
        ("functions: [{function: geo.metres}]", "geo._kernels:distance"),
        ("functions: [{function: 'geo._kernels:quick'}]", "geo._kernels:quick"),
        ("functions: [{function: 'geo._kernels:lowest'}]", "geo._kernels:lowest"),
        ("functions: [{factory: 'geo._kernels:make', args: [3]}]", "geo._kernels:make.<locals>.scaled"),
        ("functions: [{function: '__main__:area', script: geo/_kernels.py}]", "geo._kernels:area"),
        (
            "functions: [{function: 'geo._kernels:total', made_at_run_time: true, signatures: ['()']}]",
            "geo._kernels:total",
        ),
        ("imports: [geo.eager]", "geo.eager:at_import"),
    ],
)
def test_any_name_that_leads_to_a_function_covers_it(geo, lines, function):
    geo.write({"m.yaml": "version: 1"})
    before = {name for name, _ in reported()}
    geo.write({"m.yaml": lines})
    assert before - {name for name, _ in reported()} == {function}


def test_ignoring_and_a_file_that_cannot_be_parsed(geo):
    geo.write({"old.py": "import numba\nprint 1"}, prelude="")
    assert {name for name, _ in reported("geo._kernels")} == {"geo.eager:at_import"}
    assert findings_for(load("m.yaml"), []).doubts[0].startswith("cannot read old.py: Missing parentheses")


def test_captures_with_one_label_are_counted(project, monkeypatch):
    source = """
        from numba import njit
        steps = [njit(lambda x: x + i) for i in range(2)]
        double = njit(lambda x: 2 * x)
        double(1)
    """
    first = "functions:\n  - {function: 'k:<listcomp>.<lambda>', capture: a.capture}\n"
    monkeypatch.chdir(project.write({"k.py": source, "m.yaml": first}, prelude="").folder)
    assert reported() == {("k:<lambda>", "k.py:2"), ("k:double", "k.py:4")}
    assert findings_for(load("m.yaml"), []).functions[0].cure.startswith("Entries cover only 1 of these 2")
    project.write({"m.yaml": first + "  - {function: 'k:<lambda>', capture: b.capture}"})
    assert reported() == set()
