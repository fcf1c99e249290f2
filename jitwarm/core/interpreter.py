"""Run a function of jitwarm's in a new process. In a frozen application or a server, `sys.executable` is not Python."""

from __future__ import annotations

import os
import shutil
import sys

from jitwarm.core.state import Part, process

_FROZEN_FLAG = "--jitwarm-worker"

_START = """
import importlib, json, sys
*arguments, sys.path[:] = json.loads(sys.argv.pop())
importlib.import_module(sys.argv.pop()).main(*arguments)
"""


class _Frozen(Part):
    has_hook = False  # the application calls `serve_if_asked` before its own script


_frozen = process.add(_Frozen())


def command(module: str = "jitwarm.build.workers.main") -> list[str] | None:
    """A command that calls `main` of `module`. Append a JSON list of its arguments, with the child's `sys.path` last.

    None if there is no Python to start. An application that was frozen without the hook would run all over again.
    """
    if getattr(sys, "frozen", False):
        return [sys.executable, _FROZEN_FLAG, module] if _frozen.has_hook else None
    # The bytecode is part of every key, so the child optimises as this process does.
    return [found, *["-O"] * sys.flags.optimize, "-c", _START, module] if (found := _python()) else None


def serve_if_asked() -> None:
    """For the hook in a frozen application. If `command` has started this process, run the module's `main` and exit."""
    _frozen.has_hook = True
    if sys.argv[1:2] == [_FROZEN_FLAG]:
        exec(_START, {})
        sys.exit()


def _python() -> str | None:
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        return sys.executable
    name = "python" if sys.platform == "win32" else "python{}.{}{}".format(*sys.version_info[:2], _abi())
    folders = (os.path.join(sys.exec_prefix, each) for each in ("bin", "Scripts", ""))
    # Failing that, only Python's own command line sets `orig_argv`, so the executable is Python under another name.
    return shutil.which(name, path=os.pathsep.join(folders)) or (sys.executable if sys.orig_argv else None)


def _abi() -> str:
    return "t" if "t" in getattr(sys, "abiflags", "") else ""
