"""Real libraries: record, empty the store, warm, and run with no compiler pass. Each skips unless it is installed."""

import importlib.metadata
import importlib.util
import shutil
from pathlib import Path

import pytest

from jitwarm.manifest import loader

ROOT = Path(__file__).parent.parent
SHIPPED = {path.stem.partition("_")[0]: path for path in sorted((ROOT / "benchmarks" / "workloads").glob("*.py"))}
PROGRAMS = SHIPPED | {path.stem.partition("_")[0]: path for path in sorted((ROOT / "tests" / "libraries").glob("*.py"))}


def cases(programs):
    marks = pytest.mark.slow, pytest.mark.libraries
    return [pytest.param(name, marks=() if name == "numbagg" else marks) for name in programs]


def prepare(project, name):
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"{name} is not installed")
    # The programs stay as they are, so the passes are counted from outside.
    project.write({"site/sitecustomize.py": "import probe"}, prelude="")
    project.env["PYTHONPATH"] = f"{project.folder / 'site'}:{project.environment()['PYTHONPATH']}"
    return shutil.copy(PROGRAMS[name], project.folder)


@pytest.mark.parametrize("name", cases(PROGRAMS))
def test_the_three_commands(project, name):
    program = prepare(project, name)
    plain = project.python(program, timeout=1800)
    assert plain.passes
    assert "not fully" not in project.jitwarm("record", "-o", "m.yaml", program, timeout=1800).stderr
    shutil.rmtree(project.store)
    assert project.jitwarm("warm", "m.yaml", timeout=1800).stderr == ""
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", program)
    assert (done.stdout, done.passes) == (plain.stdout, 0)


@pytest.mark.slow
@pytest.mark.libraries
@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_manifest_serves(project, name):
    program, manifest = prepare(project, name), ROOT / "signatures" / f"{name}.yaml"
    if any(importlib.metadata.version(each) != version for each, version in loader.load(manifest).libraries.items()):
        pytest.skip("it was recorded with another version")
    project.jitwarm("warm", manifest, timeout=1800)
    assert project.jitwarm("run", "--manifest", manifest, "--strict", program).passes == 0


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_manifest_states_its_versions(name):
    pinned = (ROOT / "benchmarks" / "workloads" / "requirements.txt").read_text().split()
    libraries = loader.load(ROOT / "signatures" / f"{name}.yaml").libraries
    assert libraries and all(f"{each}=={version}" in pinned for each, version in libraries.items())
