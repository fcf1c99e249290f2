"""A temporary folder in which each process of a program appends its reports to a file of its own."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Iterator
from typing import Generic, TypeVar

from jitwarm.core.faults import tolerate

_Report = TypeVar("_Report")
_SUFFIX = ".reports"


class Spool(Generic[_Report]):
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def add(self, report: _Report) -> None:
        path = os.path.join(self.folder, f"{os.getpid()}{_SUFFIX}")
        # A child process may outlive the folder.
        with tolerate(FileNotFoundError), io.open(path, "ab", buffering=0) as file:
            file.write(pickle.dumps(report))

    def read(self) -> Iterator[_Report]:
        for name in sorted(os.listdir(self.folder)):
            if name.endswith(_SUFFIX):
                # The last report is cut short if the process was killed as it wrote.
                with io.open(os.path.join(self.folder, name), "rb") as file, tolerate(EOFError, pickle.UnpicklingError):
                    while True:
                        yield pickle.load(file)
