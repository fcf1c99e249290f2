"""Tests write small programs into a temporary project, and run them with real Numba in real processes."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SUPPORT = Path(__file__).parent / "support"
PRELUDE = "import probe, numpy as np, numba; from numba import njit, prange\n"


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the programs that some tests interrupt.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    """No test reads the settings, or touches the store, of whoever runs the tests."""
    for name in [name for name in os.environ if name.startswith(("JITWARM_", "PYTEST_ADDOPTS"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("JITWARM_DEBUG", "raise")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


class Project:
    """A folder of programs with a store of its own. Each .py file starts with PRELUDE, on its first line."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "project"
        self.store = root / "store"
        self.folder.mkdir()
        self.env = {}

    def write(self, files, prelude=PRELUDE):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text((prelude if name.endswith(".py") else "") + textwrap.dedent(text).lstrip("\n"))
        return self

    def read(self, name):
        return (self.folder / name).read_text()

    def log(self, name="log.jsonl"):
        return [json.loads(line) for line in self.read(name).splitlines()]

    def environment(self, env=None):
        own = {
            "PYTHONPATH": os.pathsep.join(filter(None, (str(SUPPORT), os.environ.get("PYTHONPATH")))),
            "PYTHONDONTWRITEBYTECODE": "1",  # an edit within the same second must count
            "OPENBLAS_NUM_THREADS": "1",  # its idle threads would take a tenth of each program's time
            "JITWARM_DEBUG": "raise",
            "PROBE_OUT": str(self.root / "passes"),
            "JITWARM_STORE": str(self.store),
            "NUMBA_CACHE_DIR": str(self.root / "numba-cache"),
        }
        merged = {**os.environ, **own, **self.env, **(env or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def start(self, *arguments, env=None, **options):
        """Start `python ARGUMENTS`."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment(env), **streams | options)

    def python(self, *arguments, env=None, status=0, timeout=600):
        """The result also has `passes`: the compiler passes in the processes that imported `probe`, less workers."""
        (self.root / "passes").write_text("")
        process = self.start(*arguments, env=env)
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        done = subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
        assert status is None or done.returncode == status, f"exit {done.returncode}\n{stdout}\n{stderr}"
        counts = (self.root / "passes").read_text().split()
        done.passes = sum(map(int, counts)) if counts else None
        return done

    def jitwarm(self, *arguments, **options):
        return self.python("-m", "jitwarm", *arguments, **options)

    def script(self, text, **options):
        """Run a program that makes its own assertions."""
        return self.write({"main.py": text}).python("main.py", **options)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    """For tests that look at the same few processes from several sides."""
    return Project(tmp_path_factory.mktemp("shared"))
