"""Run generated programs, change one thing in each, and compare what they do with the store on to plain Numba."""

import json

import pytest
from programs import Program

BATCH = 100

# Runs many programs in one process. Prints for each its answers, and whether it took a compiler pass.
DRIVER = """
import gc, importlib, json, os, sys, traceback, warnings
warnings.simplefilter("ignore")
gc.freeze(); gc.disable()  # it would take a fifth of the time
found = {}
for name in sys.argv[1:]:
    print("\\n## " + name, file=sys.stderr, flush=True)
    before = probe.passes.count
    try:
        answers = repr(importlib.import_module(name).answers)
    except Exception as error:
        answers = "failed with " + type(error).__name__
        traceback.print_exc()
    found[name] = answers, probe.passes.count > before
    gc.freeze()  # so that the next program collects only its own objects
    os.environ.pop("NUMBA_BOUNDSCHECK", None)
    numba.config.reload_config()
    numba.config.BOUNDSCHECK = None
print(json.dumps(found))
"""


def run(project, programs, *command, env=None):
    """For each program: its answers, whether it compiled, and what it wrote to stderr."""
    project.write({"driver.py": DRIVER} | {f"{each.name}.py": each.text for each in programs})
    done = project.python(*command, "driver.py", *(each.name for each in programs), env=env, status=None, timeout=3600)
    assert done.stdout, f"exit {done.returncode}\n{done.stderr[-3000:]}"
    said = dict(part.partition("\n")[::2] for part in done.stderr.split("\n## ")[1:])
    return [(*found, said[name]) for name, found in json.loads(done.stdout).items()]


def faults(project, seeds, *, verify):
    """What went wrong, by program, and in how many programs the change made a difference."""
    stored = "-m", "jitwarm", "run"
    originals = [Program(seed) for seed in seeds]
    programs = [each.with_one_change() for each in originals]
    before = run(project, originals, *stored)
    plain = run(project, programs, env={"NUMBA_CACHE_DIR": project.root / "empty"})
    runs = {"after the change": run(project, programs, *stored), "again": run(project, programs, *stored)}
    if verify:
        runs["under --verify"] = run(project, programs, *stored, "--verify")
    found = {}
    for number, program in enumerate(programs):
        expected, _, plain_said = plain[number]
        wrong = [f"plain Numba {expected}\n{plain_said}"] if expected.startswith("failed") else []
        for step, results in runs.items():
            answers, compiled, said = results[number]
            if answers != expected:
                wrong.append(f"{step}: {answers}, not {expected}\n{said}")
            elif "[verify-mismatch]" in said:
                wrong.append(f"{step}: {said}")
            elif step == "again" and compiled and not program.may_be_refused:
                wrong.append(f"{step}: it compiled\n{said}")
        if wrong:
            found[program.name] = f"changed {program.changed} of {program.choices}\n" + "\n".join(wrong)
    return found, sum(old[0] != new[0] for old, new in zip(before, plain, strict=True))


def check(project, seeds, *, verify):
    found, mattered = faults(project, seeds, verify=verify)
    assert not found, "\n\n".join(f"{project.folder / name}.py: {text}" for name, text in found.items())
    assert mattered > len(seeds) / 3


def test_a_few_programs(project):
    check(project, range(25), verify=True)


@pytest.mark.slow
@pytest.mark.bulk
@pytest.mark.parametrize("first", range(0, 5000, BATCH))
def test_many_programs(project, first):
    check(project, range(first, first + BATCH), verify=first % 1000 == 0)
