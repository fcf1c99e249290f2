"""Programs that use a third party's library. Each is named after its library, as in `pandas_rolling.py`."""

import importlib.util
import shutil

import pytest


def run_plainly(project, program):
    """Copy `program` into the project and run it without jitwarm. Skips the test if its library is missing."""
    if importlib.util.find_spec(library := program.stem.rpartition("_")[0]) is None:
        pytest.skip(f"{library} is not installed")
    # The programs stay as they are, so the passes are counted from outside.
    project.write({"site/sitecustomize.py": "import probe"}, prelude="")
    project.env["PYTHONPATH"] = f"{project.folder / 'site'}:{project.environment()['PYTHONPATH']}"
    shutil.copy(program, project.folder)
    plain = project.python(program.name, env={"NUMBA_CACHE_DIR": project.root / "plain"}, timeout=1800)
    assert plain.passes
    return plain
