"""The store's cases and the generated programs: each call that a package has code for gives what plain Numba gave.

With `-rP`, each test prints how many calls were the same, and why the others had no code.
"""

import collections
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from programs import Program

from jitwarm.native import toolchain

DATA = Path(__file__).parents[1] / "data"
WAYS = yaml.safe_load((DATA / "ways-in.yaml").read_text())
PRELUDE = "import probe\nimport numpy as np\nimport numba\nfrom numba import njit, prange\n"
CASES = {
    f"{file}-{name}": case
    for file in ("answers", "loads", "store", "storable", "kinds-of-value", "extension-forms", "lifetimes")
    for name, case in yaml.safe_load((DATA / "cases" / f"{file}.yaml").read_text()).items()
    if "shell" not in case["steps"][0] and "needs" not in case
}
# These change a global, a function or a setting as they run. A package has those of its build.
CHANGES_AS_IT_RUNS = {
    "answers-overload-keeps-its-first-reading",
    "extension-forms-reload-of-an-extension-module",
    "kinds-of-value-big-matrix-stays-live",
    "kinds-of-value-lazy-callee-has-a-declared-return-type",
    "lifetimes-notebook-redefines-a-function-that-is-returned",
    "loads-boundscheck-turned-on-mid-process",
    "loads-function-type-signature",
    "storable-getattr-of-a-module-after-a-write-is-said-to-be-unstorable",
}


def compare(project, *program):
    """The number of calls that were the same."""
    project.env |= {"NUMBA_CPU_NAME": toolchain.baseline(), "NUMBA_CPU_FEATURES": ""}
    project.python("-m", "call_log", "note", *program, status=None)
    if not json.loads(project.read("m.yaml"))["functions"]:
        pytest.skip("it calls no function that has a name")
    done = project.jitwarm("native", "m.yaml", "-o", "fast", "--ignore", "*", "--json", status=None, timeout=3600)
    if "other than those that are ignored" in done.stderr:
        pytest.skip(project.jitwarm("native", "m.yaml", "-o", "fast", status=1).stderr)
    assert done.returncode == 0, done.stdout + done.stderr
    reasons = [each["reason"].removeprefix("it is ignored; ") for each in json.loads(done.stdout)["skipped"]]
    assert [each for each in reasons if "its worker" in each] == []
    project.python("-m", "call_log", "repeat")
    found = json.loads(project.read("found.json"))
    print("calls:", json.dumps([collections.Counter(verdict for _, verdict in found), collections.Counter(reasons)]))
    assert [(name, verdict) for name, verdict in found if verdict not in ("same", "not built")] == []
    return sum(verdict == "same" for _, verdict in found)


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.bulk) for n in range(40, 1000, 120))])
def test_generated_programs(project, first):
    programs = [Program(seed) for seed in range(first, first + (120 if first else 40))]
    run = "def run():\n    for f in ({},): call(f, 0.0); call(f, 1e-3)\n"
    project.write({f"{each.name}.py": each.definitions + run.format(", ".join(each.functions)) for each in programs})
    assert compare(project, *(each.name for each in programs)) > 1.5 * len(programs)


@pytest.mark.slow
@pytest.mark.bulk
def test_each_way_in_which_a_value_reaches_the_code(project):
    fixed = [text for text in WAYS.values() if "    global K" not in text]  # a package has the globals of its build
    modules = {f"way_{number}": re.sub(r"@([^@\n|]*)\|[^@\n]*@", r"\1", text) for number, text in enumerate(fixed)}
    project.write({f"{name}.py": text for name, text in modules.items()})
    assert compare(project, *modules) > len(modules) / 2


@pytest.mark.slow
@pytest.mark.bulk
@pytest.mark.parametrize("name", sorted(CASES.keys() - CHANGES_AS_IT_RUNS))
def test_case(project, name):
    step = CASES[name]["steps"][0]
    project.write(CASES[name]["files"] | step.get("write", {}), PRELUDE).env |= step.get("env", {})
    compare(project, step.get("script", "main.py"), *shlex.split(step.get("args", "")))


@pytest.mark.slow
@pytest.mark.libraries
@pytest.mark.parametrize("workload", ["sparse_algebra", "quantecon_markov", "stumpy_profile"])
def test_a_real_librarys_kernels(project, workload):
    pytest.importorskip(workload.partition("_")[0])
    shutil.copy(DATA.parents[1] / "benchmarks" / "workloads" / f"{workload}.py", project.folder)
    assert compare(project, f"{workload}.py") >= 2
