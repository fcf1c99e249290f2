"""Notes each compile in any process that imports it, independently of jitwarm, and holds one up on request.

Processes meet in the folder WITNESS. A compile of `f` waits for as long as the file `hold-f` is there.
"""

import os
import time
from pathlib import Path

from numba.core import event

FOLDER = Path(os.environ["WITNESS"])


class _Listener(event.Listener):
    def on_start(self, started):
        function = started.data["dispatcher"].py_func
        if not function.__module__.startswith("numba"):
            place = "warmer" if "JITWARM_WORKER" in os.environ else "program"
            with open(FOLDER / "compiles", "a") as file:
                print(function.__name__, place, os.getpid(), file=file)
            until(lambda: not (FOLDER / f"hold-{function.__name__}").exists())

    def on_end(self, ended):
        pass


event.register("numba:compile", _Listener())


def compiles(place=None):
    """The names of the functions that have begun to compile, in any "warmer" or "program" or both."""
    return sorted(name for name, where, _ in _lines() if place in (None, where))


def compiler_of(name):
    """Wait for a compile of `name` to begin, and give the process."""
    return until(lambda: [int(pid) for each, _, pid in _lines() if each == name])[-1]


def _lines():
    path = FOLDER / "compiles"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def forget():
    (FOLDER / "compiles").unlink(missing_ok=True)


def hold(name):
    (FOLDER / f"hold-{name}").touch()


def release(name):
    (FOLDER / f"hold-{name}").unlink()


def until(condition):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
