"""After an edit, a package gives what the source now gives, or raises. It never gives the old answer."""

import pytest


def refusal(project, expression):
    return project.python("-c", f"import without_numba, fast; {expression}", status=1).stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "imports"),
    [
        (["tools/app.py"], "from helpers import shift\nfrom settings import GAIN"),
        (["-m", "tools.app"], "from .helpers import shift\nfrom .settings import GAIN"),
    ],
    ids=["a file", "a module"],
)
def test_what_a_recorded_script_imports_counts(project, command, imports):
    files = {
        "tools/helpers.py": "@njit\ndef shift(x): return x + 1",
        "tools/settings.py": "GAIN = 2",
        "tools/app.py": f"{imports}\n@njit\ndef f(x): return shift(x) * GAIN\nif __name__ == '__main__': f(1)",
    }
    project.write(files | ({"tools/__init__.py": ""} if "-m" in command else {}))
    project.jitwarm("record", "-o", "m.yaml", *command)
    project.jitwarm("native", "m.yaml", "-o", "fast")
    for name, text in files.items():
        assert project.python("-c", "import without_numba, fast; print(fast.app.f(1))").stdout == "4\n"
        project.write({name: f"{text}\nEDITED = True"})
        assert f"{name} has changed" in refusal(project, "fast.app.f(1)")
        project.write({name: text})


@pytest.mark.slow
def test_a_package_may_rebind_its_names_and_the_globals_of_its_modules(project):
    exports = "from .ops import {} as scale\nfrom .kinds import {} as Kind"
    files = {
        "pkg/__init__.py": exports.format("double", "Small"),
        "pkg/ops.py": "K = 2\n@njit\ndef double(x): return K * x\n@njit\ndef triple(x): return 3 * x",
        "pkg/kinds.py": "import enum\nclass Small(enum.Enum): A = 1\nclass Large(enum.Enum): A = 9",
        "m.yaml": "functions: [{function: 'pkg.ops:double', signatures: [(int64)]}]",
    }
    project.write(files).jitwarm("native", "m.yaml", "-o", "fast")
    program = "-c", "import fast; print(fast.pkg.scale(1), fast.pkg.ops.double(1), fast.pkg.Kind.A.value)"
    assert project.python(*program).stdout == "2 2 1\n"

    project.write({"pkg/__init__.py": exports.format("triple", "Large") + "\nfrom . import ops; ops.K = 5"})
    assert project.python(*program).stdout == "3 5 9\n"
    for expression in ("fast.pkg.scale(1)", "fast.pkg.ops.double(1)", "fast.pkg.Kind"):
        assert "pkg/__init__.py has changed" in refusal(project, expression)

    project.write({"pkg/__init__.py": "from fast.pkg import scale, Kind"})
    assert project.python("-c", "import pkg; print(pkg.scale(1), pkg.Kind.A.value)").stdout == "2 1\n"


@pytest.mark.slow
def test_two_scripts_each_have_their_own_settings_and_the_package_lies_in_another_folder(project):
    script = "from settings import K\n@njit\ndef f(x): return K * x"
    entry = "- {{function: '__main__:f', script: {0}/run_{0}.py, signatures: [(int64)]}}\n"
    files = {"a/run_a.py": script, "a/settings.py": "K = 2", "b/run_b.py": script, "b/settings.py": "K = 3"}
    files["src/late.py"] = "tuning = __import__('tuning')\n@njit\ndef f(x): return tuning.K * x"
    files["../common/tuning.py"] = "K = 4"
    files["m.yaml"] = "paths: [src, ../common]\nfunctions:\n- {function: 'late:f', signatures: [(int64)]}\n"
    files["m.yaml"] += entry.format("a") + entry.format("b")
    project.write(files).jitwarm("native", "m.yaml", "-o", "build/fast")
    check = """
        import sys; sys.path.append("build"); import without_numba, fast
        for module in (fast.run_a, fast.run_b, fast.late):
            try: print(module.f(1), end=" ")
            except RuntimeError: print("changed", end=" ")
    """
    project.write({"check.py": check}, prelude="")
    assert project.python("check.py").stdout == "2 3 4 "
    assert project.write({"b/settings.py": "K = 9"}).python("check.py").stdout == "2 changed 4 "
    assert project.write({"../common/tuning.py": "K = 9"}).python("check.py").stdout == "2 changed changed "


@pytest.mark.slow
def test_a_capture_counts_only_where_the_source_confirms_it(project):
    source = """
        STEP = 1
        @njit
        def advance(x): return x + STEP
        def look_up_in(table): return njit(lambda n: table[n])
        small, large = look_up_in(np.arange(5.0)), look_up_in(np.arange(500_000.0))
    """
    project.write({"lib.py": source, "app.py": "import lib; lib.STEP = 2; lib.advance(1); lib.small(1); lib.large(1)"})
    project.jitwarm("record", "-o", "m.yaml", "app.py")
    assert "values of one recorded run" in project.jitwarm("native", "m.yaml", "-o", "fast", status=1).stderr
    project.jitwarm("native", "m.yaml", "-o", "fast", "--ignore", "lib:advance")
    program = "import without_numba, fast; print(fast.lib.small(3), fast.lib.large(7))"
    assert project.python("-c", program).stdout == "3.0 7.0\n"


@pytest.mark.slow
def test_a_function_that_a_pool_called_has_the_options_of_its_source(project):
    source = "@njit(fastmath={})\ndef is_nan(x): return x != x"
    program = """
        import multiprocessing, geo
        if __name__ == "__main__":
            with multiprocessing.get_context("fork").Pool(1) as pool: pool.map(geo.is_nan, [1.5]), geo.is_nan(1)
    """
    project.write({"geo.py": source.format(True), "app.py": program}).jitwarm("record", "-o", "m.yaml", "app.py")
    assert "fastmath" in project.read("m.yaml")
    project.write({"geo.py": source.format(False)}).jitwarm("native", "m.yaml", "-o", "fast")
    program = "import without_numba, fast; print(fast.geo.is_nan(float('nan')), fast.geo.is_nan(1))"
    assert project.python("-c", program).stdout == "True False\n"
