"""Where the processes of a recorded program leave what they saw, and their captures."""

from __future__ import annotations

import io
import os
import sys
import threading
from pathlib import Path

from jitwarm.core import spool
from jitwarm.recording.seen import Remark, Script, Seen


class Spool(spool.Spool[Seen | Script | Remark]):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        # The environment and `sys.path` before the program changed them. A warm-up will not see those changes either.
        self.environment = dict(os.environ)
        self.sys_path = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
        self._start = Path(folder, "start")

    def start(self, *, for_workload: bool) -> None:
        self._start.write_text("workload" if for_workload else "")

    @property
    def started(self) -> float:
        """When the recording began, by the clock of the file system."""
        return self._start.stat().st_mtime

    @property
    def is_for_workload(self) -> bool:
        """Whether this is `record --workload`, which needs only names and signatures."""
        return self._start.stat().st_size > 0

    def keep(self, name: str, content: bytes) -> str:
        """Save a capture, and return its path."""
        path = os.path.join(self.folder, name)
        if not os.path.exists(path):
            with io.open(partial := f"{path}.{os.getpid()}.{threading.get_ident()}", "wb") as file:
                file.write(content)
            os.replace(partial, path)
        return path
