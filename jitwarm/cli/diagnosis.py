"""Find what is wrong with an installation, and how to fix each problem."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from jitwarm.core import settings
from jitwarm.core.errors import StoreError
from jitwarm.store.disk import Store

# Run in a new Python, which shows what a program would get.
_TRIAL = """
import sys
print("_jitwarm_start" in sys.modules)
import jitwarm, numba
jitwarm.enable(store=False)
"""


class Problem(NamedTuple):
    name: str
    text: str
    cure: str


def problems() -> list[Problem]:
    return [*filter(None, [other_environment()]), *_of_the_store(), *_of_a_new_process()]


def other_environment() -> Problem | None:
    """`uv tool` and pipx give jitwarm an environment of its own, which has none of the program's packages."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not active or os.path.realpath(active) == os.path.realpath(sys.prefix):
        return None
    text = f"the active environment is {active}, but this jitwarm belongs to {sys.prefix} and uses only its packages"
    return Problem("other-environment", text, "install jitwarm in the active one, and run `python -m jitwarm`")


def _of_the_store() -> Iterator[Problem]:
    try:
        if (path := settings.locate(None)) is None:
            yield Problem("no-store", "there is no store, so nothing is kept", "set JITWARM_STORE to a folder")
        elif not Store(path).writable:
            yield Problem(
                "store-write",
                f"cannot write to the store {path}",
                "to keep new code, set JITWARM_STORE to another folder",
            )
    except StoreError as error:
        yield Problem("store-refused", str(error), "or set JITWARM_STORE to another folder")


def _of_a_new_process() -> Iterator[Problem]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("JITWARM_")}
    variables |= {"JITWARM_ENABLE": "1", "JITWARM_STORE": "off"}
    done = subprocess.run(
        [sys.executable, "-c", _TRIAL], env=variables, capture_output=True, text=True, errors="replace"
    )
    if "True" not in done.stdout.split():
        cure = "install jitwarm into site-packages, or put `import jitwarm.auto` first in each program"
        yield Problem("no-pth", "Python does not run jitwarm's .pth file, so a first compile may go unseen", cure)
    for line in done.stderr.splitlines():
        if line.endswith("[unsupported-python]"):
            yield Problem("unsupported-python", line.rpartition(";")[0], "upgrade jitwarm, or use one of those")
        elif line.endswith("[unsupported-numba]"):
            yield Problem("unsupported-numba", line.rpartition(" [")[0], "upgrade jitwarm, or install an earlier Numba")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        yield Problem(
            "no-numba", f"Numba does not import ({cause})", "install a Numba that suits this Python and NumPy"
        )
