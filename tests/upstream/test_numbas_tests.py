"""Numba's own tests, run as a user's program: plainly, on an empty store, on the full store, and under --verify.

Each that passes plainly must pass in the other rounds, unless modules.yaml says why it cannot. They are copied from the
installed Numba into a scratch folder, because code inside the `numba` package is keyed by its version alone.
"""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest
import yaml

MODULES = yaml.safe_load((Path(__file__).parent / "modules.yaml").read_text())
ROUNDS = {"empty store": ["run"], "full store": ["run"], "verify": ["run", "--verify"]}


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numba")
    tests = Path(importlib.util.find_spec("numba").origin).parent / "tests"
    shutil.copytree(tests, folder / "copied", ignore=shutil.ignore_patterns("__pycache__"))
    for init in folder.rglob("__init__.py"):
        init.write_text("")
    return folder


def outcomes(project, module, name, launcher):
    rows, env = project.root / name, {"NUMBA_CACHE_DIR": project.root / f"{name} cache"}
    done = project.python(*launcher, "-m", "upstream_driver", module, rows, env=env, status=None, timeout=3600)
    return dict(map(json.loads, rows.read_text().splitlines())), done.stderr


@pytest.mark.slow
@pytest.mark.libraries
@pytest.mark.parametrize("module", MODULES)
def test_module(project, copied, module):
    if not (copied / "copied" / f"{module.replace('.', '/')}.py").exists():
        pytest.skip("this release of Numba has no such module")
    project.folder = copied
    passing = [test for test, fault in outcomes(project, module, "plain", [])[0].items() if not fault]
    excused, differing = MODULES[module] or {}, []
    for name, options in ROUNDS.items():
        found, stderr = outcomes(project, module, name, ["-m", "jitwarm", *options])
        for test in passing:
            if (fault := found.get(test, "not reached")) and test.removeprefix(f"{module}.") not in excused:
                differing.append(f"{name}: {test}: {fault}")
        if "[verify-mismatch]" in stderr:
            differing.append(stderr)
    print(f"{module}: {len(passing)} tests pass plainly")
    assert passing and not differing, "\n".join(differing)
