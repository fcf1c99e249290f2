"""docs/native.md, followed as its reader would. The wheels need a package index."""

import importlib.metadata
import re
import shutil
import zipfile

import howto
import pytest


def copy_example(project):
    shutil.copytree(howto.ROOT / "examples" / "library", project.folder, dirs_exist_ok=True)
    return project


def test_the_first_example(project):
    howto.follow(howto.copy_quickstart(project), "native.md")


@pytest.mark.slow
def test_a_hatchling_wheel_runs_with_numpy_alone_and_with_the_oldest_numpy(project):
    pytest.importorskip("auditwheel")
    copy_example(project).env["PYTHONPATH"] = None
    project.jitwarm("native", "windowstats/jitwarm.yaml", "-o", "windowstats/_native")  # as a developer would have
    howto.follow(project, "native.md", "## Put it in a wheel")

    needs = " ".join(importlib.metadata.requires("numba"))
    oldest = re.search(r"numpy[^ ]*>=(\d+\.\d+)", needs)[1]
    pip = "-m", "pip", "--python", "../alone/bin/python", "install", "--only-binary=:all:"
    for release in (f"=={oldest}.*", "==1.23.*", "<2"):  # the oldest that has a wheel for this Python
        if not project.python(*pip, f"numpy{release}", status=None).returncode:
            break
    else:
        pytest.skip("this Python has no NumPy 1")
    program = "import numpy, windowstats; print(numpy.__version__[0], windowstats.moving_max([1, 3, 2], 2))"
    run = f"import os; os.chdir('..'); os.execv('alone/bin/python', ['alone/bin/python', '-c', {program!r}])"
    assert project.python("-c", run).stdout == "1 [3. 3.]\n"


@pytest.mark.slow
def test_a_setuptools_wheel(project):
    pytest.importorskip("wheel")
    (copy_example(project).folder / "pyproject.toml").unlink()
    howto.follow(project, "native.md", "## With setuptools")
    (wheel,) = (project.folder / "dist").glob("*-linux_*.whl")
    zipfile.ZipFile(wheel).extractall(project.root / "site")
    project.folder = project.root / "site"
    program = "import without_numba, windowstats; print(windowstats.moving_max([1, 3, 2], 2))"
    assert project.python("-c", program).stdout == "[3. 3.]\n"
