"""The variables, where jitwarm.pth runs too early or not at all."""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata

import howto
import pytest

PACKAGES = f"{howto.ROOT}{os.pathsep}{sysconfig.get_path('purelib')}"
FILES = {
    "lib.py": "f = njit(lambda x: x)",
    "m.yaml": "functions: [{function: 'lib:f', signatures: '(int64,)'}]",
    "lazy.py": "import lib; lib.f(1.0)",
    "eager.py": "njit('int64(int64)')(lambda x: np.ones(x).size); print('compiled'); import lib; lib.f(1.0)",
}
STRICT = {"JITWARM_MANIFEST": "m.yaml", "JITWARM_STRICT": "1"}


@pytest.fixture
def bare(project, monkeypatch):
    """The site folder of an empty environment, whose Python then runs the project's programs."""
    assert metadata.entry_points(group="numba_extensions", value="jitwarm.activation:from_numba"), "reinstall jitwarm"
    venv.create(project.root / "bare", symlinks=True)
    (project.root / "bare" / "bin" / "jitwarm").write_text('#!/bin/sh\nexec python -m jitwarm "$@"')
    (project.root / "bare" / "bin" / "jitwarm").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(project.root / "bare" / "bin" / "python"))
    return next(project.root.glob("bare/lib/*/site-packages"))


@pytest.fixture
def no_pth(project, bare):
    project.env["PYTHONPATH"] = f"{project.environment()['PYTHONPATH']}{os.pathsep}{PACKAGES}"
    return project


@pytest.mark.slow
def test_the_page_on_pythonpath_folders(no_pth):
    assert howto.follow(howto.copy_quickstart(no_pth), "packaging.md", "## Packages in a PYTHONPATH") == ""
    done = no_pth.script("import jitwarm.auto; njit('()')(lambda: 1)", env={"JITWARM_STRICT": 1}, status=1)
    assert "UnplannedCompileError" in done.stderr and "started-late" not in done.stderr


@pytest.mark.slow
def test_numbas_entry_point_starts_strict_mode_or_says_that_it_could_not(no_pth):
    done = no_pth.write(FILES).python("lazy.py", env=STRICT, status=1)
    assert "lib:<lambda> would compile for (float64,)" in done.stderr and "started-late" not in done.stderr
    done = no_pth.python("eager.py", env=STRICT, status=1)
    assert done.stdout == "compiled\n" and "[started-late]" in done.stderr and "for (float64,)" in done.stderr
    assert "[strict-unused]" in no_pth.python("lazy.py", env={"JITWARM_STRICT": 1}).stderr


@pytest.mark.slow
def test_the_entry_point_undoes_no_choice_and_costs_others_little(project):
    done = project.write(FILES).script("import jitwarm; jitwarm.disable(); import lazy", env=STRICT)
    assert done.stderr == ""
    project.script(
        "import sys, lazy; assert 'jitwarm.activation' in sys.modules and 'jitwarm.store' not in sys.modules"
    )
    done = project.script("import jitwarm; jitwarm.warm({}); import lazy", env={"JITWARM_STRICT": 1}, status=1)
    assert "UnplannedCompileError" in done.stderr and "strict-unused" not in done.stderr


def test_the_pth_file_waits_for_later_site_folders(project, bare):
    (bare / "a.pth").write_text(str(howto.ROOT))
    (bare / "jitwarm.pth").write_text((howto.ROOT / "jitwarm.pth").read_text())
    project.write(FILES)
    done = project.python("-c", "import jitwarm.runtime.session as s; print(s.state.guard.raises)", env=STRICT)
    assert done.stdout == "True\n" and "No module named 'yaml'" in done.stderr
    (bare / "later.pth").write_text(sysconfig.get_path("purelib"))
    done = project.python("eager.py", env=STRICT, status=1)
    assert done.stdout == "" and "UnplannedCompileError" in done.stderr and "yaml'" not in done.stderr


def test_an_application_frozen_without_the_hook_is_not_run_as_a_worker(project):
    done = project.write(FILES).script("""
        import sys, jitwarm, lib
        sys.frozen, sys.executable = True, "/no/such/application"
        report = jitwarm.warm(["m.yaml", {"workloads": ["lazy.py"]}], background=True)
        print(len(report.compiled), probe.compiles(lib.f, 1), report.failed[0].reason)
    """)
    assert done.stdout == "1 False it needs a worker process, and this application has no Python interpreter to start\n"


@pytest.mark.slow
def test_the_page_on_pyinstaller(project):
    pytest.importorskip("PyInstaller")
    # A wheel's user has jitwarm on the path. An editable install may have it behind a finder.
    path = f"{howto.ROOT}{os.pathsep}{project.folder / 'site'}"
    # The application has no SciPy, so the page says to build without it.
    project.write({"site/sitecustomize.py": "import sys; sys.modules['scipy'] = None"}, prelude="")
    project.env |= {"PYTHONPATH": path, "PYINSTALLER_CONFIG_DIR": project.root}
    howto.follow(howto.copy_quickstart(project), "packaging.md", "## PyInstaller")
    application = project.folder / "dist" / "desktop"
    next(application.rglob("app.bundle")).unlink()
    env = project.environment({"JITWARM_STORE": project.root / "empty"})
    done = subprocess.run(application / "desktop", env=env, capture_output=True, text=True)
    assert done.stdout == "0 loaded, 1 compiled: [1.41421356 1.41421356]\n", done.stderr
