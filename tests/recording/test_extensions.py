"""Libraries that extend Numba: record, empty the store, warm, and run strictly with no compiler pass.

They hook into every compile, so install tests/extensions/requirements.txt into an environment of its own.
"""

import shutil
from pathlib import Path

import pytest
from support.library_programs import run_plainly

PROGRAMS = sorted((Path(__file__).parents[1] / "extensions").glob("*.py"))


@pytest.mark.slow
@pytest.mark.libraries
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_three_commands(project, program):
    project.env["PYTENSOR_FLAGS"] = f"base_compiledir={project.root / 'pytensor'}"
    name, plain = program.name, run_plainly(project, program)
    project.jitwarm("record", "--require-all", "-o", "m.yaml", name, timeout=1800)
    shutil.rmtree(project.store)
    shutil.rmtree(project.root / "numba-cache", ignore_errors=True)
    assert "warning" not in project.jitwarm("warm", "m.yaml", timeout=1800).stderr
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", name)
    assert (done.stdout, done.passes) == (plain.stdout, 0)
