"""Programs on which a compile cache goes wrong, from the files in tests/data/cases.

A case has `files` and `steps`, and may say what it `needs` and that it is `slow`. A step may `write` files, `move` the
project, `damage` the store and set `env`. It then runs main.py, or its `script`, with `args`. That must print
`prints`; with `warm`, no compiler pass may run. With `cycle` it first records a manifest, empties the store and warms,
and then runs strictly. A `shell` step runs that line instead, with this repository as $PROJECT. It may give the exit
`status`, and words that its output `says` or `never_says`. A case that `sees_compiles` cannot run under --verify.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "tests" / "data" / "cases").glob("*.yaml"))
CASES = {f"{file.stem}-{name}": case for file in FILES for name, case in yaml.safe_load(file.read_text()).items()}
SLOW_FILES = "extension-forms", "kinds-of-value", "recipes", "failures", "fleet"
SLOW = [name for name, case in CASES.items() if "slow" in case or name.startswith(SLOW_FILES)]
PRELUDE = "import probe\nimport numpy as np\nimport numba\nfrom numba import njit, prange\n"


def damage(store, how):
    for path in filter(Path.is_file, store.rglob("*")):
        data = bytearray(path.read_bytes())
        if how == "truncate":
            del data[len(data) // 2 :]
        elif data:
            data[len(data) // 2] ^= 0xFF
        path.write_bytes(data)


def run_step(project, step, env):
    if "shell" in step:
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        # Some of these break Numba on purpose, and look at what a user would get.
        env = project.environment(env | {"PATH": path, "JITWARM_DEBUG": None, "PROJECT": ROOT})
        (passes := project.root / "passes").write_text("")
        done = subprocess.run(["sh", "-c", step["shell"]], cwd=project.folder, env=env, capture_output=True, text=True)
        done.passes = sum(map(int, passes.read_text().split()))
        return done
    program, options = [step.get("script", "main.py"), *shlex.split(step.get("args", ""))], []
    if step.get("cycle"):
        project.jitwarm("record", "-o", "m.yaml", *program, env=env)
        shutil.rmtree(project.store)
        project.jitwarm("warm", "m.yaml", "-j", 1, env=env)
        options = ["--manifest", "m.yaml", "--strict"]
    return project.jitwarm("run", *options, *program, env=env, status=None)


def play(project, case, *, verify):
    for module, _, version in (each.partition(">=") for each in case.get("needs", ())):
        pytest.importorskip(module, version or None)
    project.write(case["files"], PRELUDE)
    for number, step in enumerate(case["steps"], 1):
        project.write(step.get("write", {}), PRELUDE)
        if step.get("move"):
            project.folder = project.folder.rename(project.root / f"moved{number}")
        if "damage" in step:
            damage(project.store, step["damage"])
        done = run_step(project, step, step.get("env", {}) | {"JITWARM_VERIFY": int(verify)})
        said = done.stdout + done.stderr
        assert done.returncode == step.get("status", 0), f"step {number}: {said}"
        assert done.stdout.strip() == step.get("prints", done.stdout.strip()), f"step {number}: {said}"
        assert all(word in said for word in step.get("says", ())), f"step {number}: {said}"
        assert not any(word in said for word in step.get("never_says", ())), f"step {number}: {said}"
        if (step.get("warm") or step.get("cycle")) and not verify:
            assert (done.passes, done.stderr) == (0, ""), f"step {number}"


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES])
def test_case(project, name):
    play(project, CASES[name], verify=False)


@pytest.mark.slow
@pytest.mark.bulk
@pytest.mark.parametrize(
    "name", [name for name in CASES if not name.startswith("gates") and "sees_compiles" not in CASES[name]]
)
def test_case_under_verify(project, name):
    play(project, CASES[name], verify=True)
