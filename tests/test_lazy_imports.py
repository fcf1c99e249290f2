"""Python 3.15 with PYTHON_LAZY_IMPORTS=all. Run these with `nox -s 'tests(newest-3.15)' -- -m slow -k lazy_imports`."""

import os
import shutil
import sys
import sysconfig
import venv

import howto
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")]

# Plain Numba cannot compile `ramp` in this mode: its own `np.arange` names a module that it has imported lazily.
LIBRARY = """
    import numpy as np
    from numba import njit

    np.arange
    add = njit(lambda x: x + 1)
    ramp = njit(lambda n: np.arange(n).sum())
"""
PROGRAM = """
    import sys, types
    import no_such_module
    import jitwarm, lib, probe
    assert type(globals()["no_such_module"]) is types.LazyImportType
    try:
        print(probe.compiles(lib.add, 1))
    except jitwarm.UnplannedCompileError:
        print("refused")
"""
STRICT = {"JITWARM_STRICT": 1}


@pytest.fixture
def lazy(project):
    project.env["PYTHON_LAZY_IMPORTS"] = "all"
    return project.write({"lib.py": LIBRARY, "main.py": PROGRAM}, prelude="")


def run(project, first="", *command, env=None):
    """Runs PROGRAM after the line `first`. It prints whether it compiled, and nothing may warn."""
    project.write({"app.py": f"{first}\n{project.read('main.py')}"}, prelude="")
    done = project.python(*command, "app.py", env=env)
    assert not [line for line in done.stderr.splitlines() if not line.startswith(("refused: ", "  "))], done.stderr
    return done.stdout.strip()


def test_every_way_in_has_the_store_and_strict_mode(lazy):
    command = "-m", "jitwarm", "run"
    assert run(lazy, "import jitwarm.auto", env=STRICT) == run(lazy, env=STRICT | {"JITWARM_ENABLE": 1}) == "refused"
    assert lazy.python(*command, "--strict", "main.py", status=1).stdout == "refused\n"
    done = lazy.python("-c", "import jitwarm.auto, numba; numba.njit('()')(lambda: 1)", env=STRICT, status=1)
    assert "UnplannedCompileError" in done.stderr  # Numba's entry point would come too late for this compile
    assert run(lazy, env={"JITWARM_ENABLE": 1}) == "True"
    assert run(lazy, env={"JITWARM_ENABLE": 1}) == run(lazy, "", *command) == "False"
    assert run(lazy, "import jitwarm; jitwarm.enable()") == "False"
    assert run(lazy, "import jitwarm, lib; lib.add; jitwarm.enable()") == "False"


def test_jitwarms_imports_leave_numbas_names_as_they_are(lazy):
    program = "import numba.experimental, lib; lib.add(1); print(type(numba.experimental.jitclass).__name__)"
    assert lazy.jitwarm("run", "-c", program).stdout == lazy.python("-c", program).stdout == "function\n"


def test_the_programs_filter_still_decides_on_its_own_imports(lazy):
    program = """
        import sys
        asked = []
        sys.set_lazy_imports_filter(lambda importer, name, names: asked.append(name) or name != "colorsys")
        import jitwarm
        jitwarm.enable()
        import colorsys, wave, lib
        assert lib.add(1) == 2 and "colorsys" in sys.modules and "wave" in asked and "wave" not in sys.modules
        assert len(jitwarm.stats(lib.add).signatures) == 1
    """
    for env in ({}, {"JITWARM_ENABLE": 1}):  # the program's filter comes before jitwarm's, and then replaces it
        assert lazy.write({"app.py": program}, prelude="").python("app.py", env=env).stderr == ""


def test_with_no_pth_file_a_delayed_import_of_auto_still_counts(lazy, monkeypatch):
    venv.create(lazy.root / "bare", symlinks=True)
    monkeypatch.setattr(sys, "executable", str(lazy.root / "bare" / "bin" / "python"))
    folders = lazy.environment()["PYTHONPATH"], str(howto.ROOT), sysconfig.get_path("purelib")
    lazy.env["PYTHONPATH"] = os.pathsep.join(folders)
    assert run(lazy, "import jitwarm.auto", env=STRICT) == "refused"
    eager = "from numba import njit; njit('()')(lambda: 1)"
    done = lazy.python("-c", f"import jitwarm.auto; {eager}", env=STRICT)
    assert '`__import__("jitwarm.auto")` first in the program [started-late]' in done.stderr
    done = lazy.python("-c", f"__import__('jitwarm.auto'); {eager}", env=STRICT, status=1)
    assert "UnplannedCompileError" in done.stderr


def test_a_recorded_program_warms_and_runs_strictly(lazy):
    lazy.jitwarm("record", "-o", "m.yaml", "main.py")
    shutil.rmtree(lazy.store)
    lazy.jitwarm("warm", "m.yaml", "-j", 1)
    assert run(lazy, "", "-m", "jitwarm", "run", "--manifest", "m.yaml", "--strict", "--no-compile") == "False"
    assert run(lazy, env=STRICT | {"JITWARM_MANIFEST": "m.yaml", "JITWARM_NO_COMPILE": 1}) == "False"


def test_what_numba_makes_of_lazy_imports_never_reaches_an_ordinary_process(lazy):
    program = "import lib, probe; print(probe.compiles(lib.add, 1), lib.ramp(4))"
    assert "lazy_import" in lazy.jitwarm("run", "-c", program, status=1).stderr
    assert lazy.jitwarm("run", "-c", program, env={"PYTHON_LAZY_IMPORTS": None}).stdout == "True 6\n"
    assert lazy.jitwarm("run", "-c", program).stdout == "False 6\n"
