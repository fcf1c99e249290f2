"""Libraries that make functions at run time: record, empty the store, warm, and run strictly with no compiler pass.

First install tests/generating/requirements.txt.
"""

import shutil
from pathlib import Path

import pytest
from support.library_programs import run_plainly

PROGRAMS = sorted((Path(__file__).parents[1] / "generating").glob("*.py"))


@pytest.mark.slow
@pytest.mark.libraries
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_by_recipes_and_by_workload(project, program):
    name, plain = program.name, run_plainly(project, program)
    for manifest, route in {"recipes.yaml": "--require-all", "workload.yaml": "--workload"}.items():
        project.jitwarm("record", route, "-o", manifest, name, timeout=1800)
        shutil.rmtree(project.store)
        assert (
            "jitwarm" not in (said := project.jitwarm("warm", manifest, timeout=1800).stderr) and "stored" not in said
        )
        done = project.jitwarm("run", "--manifest", manifest, "--strict", "--no-compile", name)
        assert (done.stdout, done.passes) == (plain.stdout, 0)
