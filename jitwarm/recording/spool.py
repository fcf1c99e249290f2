"""Where the processes of a recorded program leave what they saw: one file each, written as they go."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jitwarm.core.faults import tolerate
from jitwarm.manifest.sighting import Sighting

if TYPE_CHECKING:
    pass


class Spool:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def add(self, sighting: Sighting) -> None:
        with open(os.path.join(self.folder, f"{os.getpid()}.seen"), "ab", buffering=0) as file:
            file.write(pickle.dumps(sighting))

    def keep(self, name: str, content: bytes) -> str:
        path = os.path.join(self.folder, name)
        if not os.path.exists(path):
            with open(partial := f"{path}.{os.getpid()}", "wb") as file:
                file.write(content)
            os.replace(partial, path)
        return path

    def read(self) -> Iterator[Sighting]:
        for name in sorted(os.listdir(self.folder)):
            if name.endswith(".seen"):
                # A process that was killed may have left half of its last one.
                with open(os.path.join(self.folder, name), "rb") as file, tolerate(EOFError, pickle.UnpicklingError):
                    while True:
                        yield pickle.load(file)
