"""The command that starts a worker. In a frozen application or an embedding server, `sys.executable` is not Python."""

from __future__ import annotations

import os
import shutil
import sys

from jitwarm.core.state import Part, process

FROZEN_FLAG = "--jitwarm-worker"

_START = """
import json, sys
parent, connection, sys.path[:] = json.loads(sys.argv.pop())
from jitwarm.build.workers.main import main
main(parent, connection)
"""


class _Frozen(Part):
    serves = False  # the application becomes a worker when it is started with FROZEN_FLAG


frozen_application = process.add(_Frozen())


def command() -> list[str] | None:
    """None if no worker can be started. An application that was frozen without the hook would run all over again."""
    if getattr(sys, "frozen", False):
        return [sys.executable, FROZEN_FLAG] if frozen_application.serves else None
    # The bytecode is part of every key, so the worker optimises as this process does.
    return [found, *["-O"] * sys.flags.optimize, "-c", _START] if (found := _python()) else None


def _python() -> str | None:
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        return sys.executable
    name = "python" if sys.platform == "win32" else "python{}.{}{}".format(*sys.version_info[:2], _abi())
    folders = (os.path.join(sys.exec_prefix, each) for each in ("bin", "Scripts", ""))
    # Failing that, only Python's own command line sets `orig_argv`, so the executable is Python under another name.
    return shutil.which(name, path=os.pathsep.join(folders)) or (sys.executable if sys.orig_argv else None)


def _abi() -> str:
    return "t" if "t" in getattr(sys, "abiflags", "") else ""
