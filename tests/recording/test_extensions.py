"""Libraries that extend Numba: record, empty the store, warm, and run strictly with no compiler pass.

They hook into every compile, so install tests/extensions/requirements.txt into an environment of its own.
"""

import importlib.util
import shutil
from pathlib import Path

import pytest

PROGRAMS = sorted((Path(__file__).parents[1] / "extensions").glob("*.py"))


@pytest.mark.slow
@pytest.mark.libraries
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_three_commands(project, program):
    if importlib.util.find_spec(library := program.stem.rpartition("_")[0]) is None:
        pytest.skip(f"{library} is not installed")
    # The programs stay as they are, so the passes are counted from outside.
    project.write({"site/sitecustomize.py": "import probe"}, prelude="")
    project.env["PYTHONPATH"] = f"{project.folder / 'site'}:{project.environment()['PYTHONPATH']}"
    project.env["PYTENSOR_FLAGS"] = f"base_compiledir={project.root / 'pytensor'}"
    name = Path(shutil.copy(program, project.folder)).name
    plain = project.python(name, env={"NUMBA_CACHE_DIR": project.root / "plain"}, timeout=1800)
    assert plain.passes
    project.jitwarm("record", "--require-all", "-o", "m.yaml", name, timeout=1800)
    shutil.rmtree(project.store)
    shutil.rmtree(project.root / "numba-cache", ignore_errors=True)
    assert "warning" not in project.jitwarm("warm", "m.yaml", timeout=1800).stderr
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", name)
    assert (done.stdout, done.passes) == (plain.stdout, 0)
