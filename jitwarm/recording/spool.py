"""A temporary folder in which each process of a recorded program appends what it saw to a file of its own."""

from __future__ import annotations

import io
import os
import pickle
import sys
import threading
from collections.abc import Iterator

from jitwarm.core.faults import tolerate
from jitwarm.recording.seen import Seen


class Spool:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        # How things stood before the program changed them. A warm-up will not see those changes either.
        self.environment = dict(os.environ)
        self.sys_path = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]

    def add(self, seen: Seen) -> None:
        with io.open(os.path.join(self.folder, f"{os.getpid()}.seen"), "ab", buffering=0) as file:
            file.write(pickle.dumps(seen))

    def keep(self, name: str, content: bytes) -> str:
        """Save a capture, and return its path."""
        path = os.path.join(self.folder, name)
        if not os.path.exists(path):
            with io.open(partial := f"{path}.{os.getpid()}.{threading.get_ident()}", "wb") as file:
                file.write(content)
            os.replace(partial, path)
        return path

    def read(self) -> Iterator[Seen]:
        for name in sorted(os.listdir(self.folder)):
            if name.endswith(".seen"):
                # The last record is cut short if the process was killed as it wrote.
                with io.open(os.path.join(self.folder, name), "rb") as file, tolerate(EOFError, pickle.UnpicklingError):
                    while True:
                        yield pickle.load(file)
