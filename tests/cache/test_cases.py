"""Programs on which a compile cache goes wrong.

A case has `files` and `steps`. A step may `write` files, `move` the project, `damage` the store and set `env`. It then
runs main.py with `args`, which must print `prints`; with `warm`, no compiler pass may run.
"""

from pathlib import Path

import pytest
import yaml

CASES = yaml.safe_load((Path(__file__).parents[1] / "data" / "store-cases.yaml").read_text())


def damage(store, how):
    for path in filter(Path.is_file, store.rglob("*")):
        data = bytearray(path.read_bytes())
        if how == "truncate":
            del data[len(data) // 2 :]
        elif data:
            data[len(data) // 2] ^= 0xFF
        path.write_bytes(data)


@pytest.mark.parametrize("name", CASES)
def test_case(project, name):
    project.write(CASES[name]["files"])
    for number, step in enumerate(CASES[name]["steps"], 1):
        project.write(step.get("write", {}))
        if step.get("move"):
            project.folder = project.folder.rename(project.root / f"moved{number}")
        if "damage" in step:
            damage(project.store, step["damage"])
        done = project.jitwarm("run", "main.py", *step.get("args", "").split(), env=step.get("env"))
        assert (number, done.stdout.strip(), done.stderr) == (number, step["prints"], "")
        assert not step.get("warm") or done.passes == 0, f"step {number} compiled"
