"""Without the source, stand-ins for the user's classes answer as those would, or raise. They never answer otherwise."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("native classes")

SECRET = "hunter2-" + "c0ffee"
CHECKS = """
    import importlib, pickle, sys
    m = importlib.import_module(sys.argv[1])
    def raised(degrees):
        try:
            m.solve(m.Angle(degrees))
        except Exception as error:
            return error
    v, singular = m.Vector(0.0, 9.0), raised(180)
    print(v * 2, v < m.Vector(1.0, 1.0), v.ZERO, type(v.ZERO) is m.Vector, v.status(), v.status().name)
    print(m.Angle(), m.solve(m.Angle(90)), hasattr(m.Angle(), "__dict__"), pickle.loads(pickle.dumps(v)) == v)
    print(v.get("y"), len(v.seen), v.grid())
    print(m.Planet.EARTH.density, m.Planet((6.0, 2.0)), m.Unit(1).symbol, repr(m.Status(5)))
    print(singular, singular.status(), singular.limit, singular.description, type(singular) is m.Failure.usual)
    print([each.__name__ for each in type(singular).__mro__], repr(raised(-1)), raised(-1) == raised(-2))
"""


@pytest.fixture(scope="module")
def built(module_project):
    project = module_project.write({"checks.py": CHECKS, "units.py": "KM = 1000"}, prelude="")
    shutil.copy(Path(__file__).parents[1] / "data" / "native" / "own_classes.py", project.folder)
    project.expected = project.jitwarm("record", "-o", "m.yaml", "checks.py", "own_classes").stdout
    project.jitwarm("native", "m.yaml", "-o", "fast", env={"SERVICE_TOKEN": SECRET, "SERVICE_ACCOUNT": 493817265})
    for name in ("own_classes.py", "units.py"):
        (project.folder / name).unlink()
    return project


def test_they_answer_as_the_real_classes_do(built):
    assert built.python("-c", "import without_numba, checks", "fast.own_classes").stdout == built.expected


def test_what_cannot_be_copied_raises_and_no_secret_is_shipped(built):
    check = """
        import without_numba, pytest
        from fast.own_classes import Key, Private
        for read in (Private(1).token, Private(1).encoded, Private(1).account, lambda: Key.MAIN.text):
            with pytest.raises(RuntimeError, match="fast has no copy of own_classes.* may be a secret"):
                read()
        with pytest.raises(RuntimeError, match="own_classes.Private.compiler, as it"):
            Private(1).compiler
        with pytest.raises(RuntimeError, match="own_classes.Private.__eq__"):
            Private(1) == Private(2)
    """
    built.write({"check.py": check}, prelude="").python("check.py")
    files = [each for each in (built.folder / "fast").rglob("*") if each.is_file()]
    assert files and not any(SECRET.encode() in each.read_bytes() for each in files)


def test_a_module_that_imports_although_its_package_does_not_gives_all_its_classes(project):
    files = {
        "geo/__init__.py": "from geo import errors as failures\nfrom geo.kernels import check",
        "geo/errors.py": "class GeoError(Exception): pass\nclass Outside(GeoError): pass",
        "geo/kernels.py": "import numba\nfrom geo.errors import *\n@numba.njit\ndef check(): raise Outside()",
        "m.yaml": "functions: [{function: 'geo.kernels:check', signatures: ['()']}]",
        "check.py": """
            import without_numba, fast, pytest
            with pytest.raises(fast.geo.failures.GeoError):
                fast.geo.check()
        """,
    }
    project.write(files, prelude="").jitwarm("native", "m.yaml", "-o", "fast")
    project.python("check.py")


@pytest.mark.slow
def test_a_package_with_a_warm_up_call_keeps_its_exports_and_ships_no_unfilled_table(project):
    core = """
        import numba, numpy as np, typing
        MASS = np.zeros(2)
        def fill(): MASS[:] = 5
        fill()
        class Atom(typing.NamedTuple):
            kind: int
            def mass(self): return MASS[self.kind]
        @numba.njit
        def make(kind): return kind + 1
        make(1)
    """
    check = """
        import without_numba, fast, pytest
        assert fast.lib.new(1) == 2
        with pytest.raises(RuntimeError, match="lib.core.MASS, as core.py:3 uses MASS, and a build does not run"):
            fast.lib.Atom(1).mass()
    """
    files = {"lib/__init__.py": "from .core import make as new, Atom", "lib/core.py": core, "app.py": "import lib"}
    project.write(files | {"check.py": check}, prelude="").jitwarm("record", "-o", "m.yaml", "app.py")
    project.jitwarm("native", "m.yaml", "-o", "fast")
    project.python("check.py")


@pytest.mark.slow
def test_a_running_script_gets_its_own_classes_and_another_program_gets_stand_ins(project):
    script = """
        import collections, enum
        Result = collections.namedtuple("Pair", "a b")
        class Negative(Exception): "Less than nothing."
        class Sign(enum.Enum):
            PLUS, MINUS, NEITHER = enum.auto(), enum.auto(), enum.auto()
        @njit
        def f(x):
            if x < 0: raise Negative("below zero")
            return Result(x, Sign.NEITHER)
        if __name__ == "__main__":
            try: from fast.app import f
            except ImportError: pass
            try: print(type(f(1)) is Result, f(1)); f(-1)
            except Negative as error: print(error)
    """
    project.write({"app.py": script})
    expected = project.jitwarm("record", "-o", "m.yaml", "app.py").stdout
    project.jitwarm("native", "m.yaml", "-o", "fast", env={"RETRIES": 3})
    done = project.python("app.py")
    assert not done.passes and done.stdout == expected == "True Pair(a=1, b=<Sign.NEITHER: 3>)\nbelow zero\n"
    program = "import without_numba, fast; print(fast.app.f(1), fast.app.Negative.__doc__)"
    assert project.python("-c", program).stdout == "Pair(a=1, b=<Sign.NEITHER: 3>) Less than nothing.\n"
