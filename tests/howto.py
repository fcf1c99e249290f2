"""Run the examples of a how-to page as its reader would."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def copy_quickstart(project):
    shutil.copytree(ROOT / "examples" / "quickstart", project.folder, dirs_exist_ok=True)
    manifest = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)[1]
    return project.write({"manifest.yaml": manifest})


def follow(project, page, heading="# ", shell="sh"):
    """Run the part of a page from `heading` to the next one, and return what its commands said on standard error.

    A Python block that starts with "# NAME.py" is saved as that file. In an expected line, "..." stands for anything.
    """
    text = (ROOT / "docs" / page).read_text()
    section = text[text.index(heading) :].split("\n## ")[0]
    cwd = project.folder
    env = project.environment({"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]})
    for source, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", section, re.DOTALL):
        (cwd / name).write_text(source)
    console = "".join(re.findall(r"```console\n(.*?)```", section, re.DOTALL))
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", console, re.MULTILINE)
    assert commands, f"{page} has no commands under {heading}"
    errors = ""
    for command, expected in commands:
        if command.startswith("export "):
            env |= dict(word.split("=") for word in command.split()[1:])
            continue
        done = subprocess.run(
            [*shlex.split(shell), "-c", command], cwd=cwd, env=env, capture_output=True, text=True, timeout=1200
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        for line in expected.splitlines():
            assert re.search(re.escape(line).replace(r"\.\.\.", ".*"), done.stdout), (command, done.stdout, done.stderr)
        errors += done.stderr
    return errors
