"""Run whole processes in turns, and keep their times, peak memory and output."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Sample:
    seconds: float
    megabytes: float
    output: str


@dataclass(frozen=True)
class Row:
    """One comparison. `goal` is "faster" or "at most", and says how `target` applies to the two medians."""

    name: str
    peer: list[float]
    ours: list[float]
    goal: str
    target: float
    unit: str = "s"
    floor: float | None = None

    @property
    def ratio(self) -> float:
        peer, ours = statistics.median(self.peer), statistics.median(self.ours)
        return peer / ours if self.goal == "faster" else ours / peer

    @property
    def met(self) -> bool:
        return self.ratio >= self.target if self.goal == "faster" else self.ratio <= self.target


@dataclass(frozen=True)
class Bench:
    folder: Path
    repeat: int

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def python(
        self,
        *arguments: object,
        store: str = "store",
        executable: str = sys.executable,
        variables: dict[str, str] | None = None,
    ) -> Sample:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("JITWARM_")}
        environment |= variables or {}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        environment |= {"JITWARM_STORE": str(self.folder / store), "NUMBA_CACHE_DIR": str(self.folder / "numba-cache")}
        environment["PYTENSOR_FLAGS"] = f"base_compiledir={self.folder / 'pytensor'}"
        command = [executable, *map(str, arguments)]
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}:\n{errors.read()}")
            return Sample(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read())

    def jitwarm(self, *arguments: object, store: str = "store") -> Sample:
        return self.python("-m", "jitwarm", *arguments, store=store)

    def in_turns(self, *runs: Callable[[], Sample], times: int = 1) -> list[list[Sample]]:
        """So that a change in the machine's load falls on all alike."""
        rounds = [[run() for run in runs] for _ in range(self.repeat * times)]
        return [list(column) for column in zip(*rounds, strict=True)]


def seconds(samples: list[Sample]) -> list[float]:
    return [sample.seconds for sample in samples]


def printed(samples: list[Sample], position: int = 0) -> list[float]:
    """For programs that time a part of themselves."""
    return [float(sample.output.split()[position]) for sample in samples]


def check_equal(*groups: list[Sample]) -> None:
    if len(outputs := {sample.output for group in groups for sample in group}) != 1:
        raise RuntimeError(f"the programs disagree: {outputs}")
