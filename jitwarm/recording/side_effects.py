"""Use audit events to detect a module that does the program's work at import, and a child that is not recorded."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from jitwarm.core import origins, registry, settings
from jitwarm.core.patches import Patches
from jitwarm.core.state import Part, process
from jitwarm.recording.seen import Remark, Script
from jitwarm.signature.names import MAIN_MODULES

_EFFECTS = frozenset(
    """builtins.input open os.exec os.fork os.kill os.link os.mkdir os.posix_spawn os.remove os.rename os.rmdir os.spawn
    os.symlink os.system os.truncate os.utime socket.bind socket.connect socket.sendto sqlite3.connect
    subprocess.Popen threading.Thread.start""".split()  # noqa: SIM905
)
_SAVING = frozenset({"open", "socket.connect", "socket.sendto", "sqlite3.connect", "subprocess.Popen"})
# What these packages do on a module's behalf is only set-up: writing caches, or querying the system.
_SETTING_UP = frozenset({"importlib", "_frozen_importlib", "numba", "jitwarm", "ctypes", "platform", "uuid"})


class _Watchers(Part):
    def __init__(self) -> None:
        self.callbacks: list[Callable[[Script | Remark], None]] = []
        self.patches = Patches()
        self.is_hooked = False  # Python cannot take an audit hook out again


_watchers = process.add(_Watchers())


def watch(callback: Callable[[Script | Remark], None]) -> None:
    """Call back just before each effect. If the callback raises, the effect does not happen."""
    if not _watchers.callbacks:
        plain = threading.Thread.start

        def start(thread: threading.Thread) -> None:  # Python has an audit event for this only since 3.12
            _hear("threading.Thread.start", ())
            plain(thread)

        _watchers.patches.set(threading.Thread, "start", start)
    _watchers.callbacks.append(callback)
    if not _watchers.is_hooked:
        _watchers.is_hooked = True
        sys.addaudithook(_hear)


def stop(callback: Callable[[Script | Remark], None]) -> None:
    _watchers.callbacks = [each for each in _watchers.callbacks if each != callback]
    if not _watchers.callbacks:
        _watchers.patches.restore()


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EFFECTS or not _watchers.callbacks or not _changes_something(event, args):
        return
    body, callees = innermost_import()
    is_saving = body is None and event in _SAVING and not settings.is_worker()
    script = None if any(map(_sets_up, callees)) else _exit_handler(callees[-1]) if is_saving else body
    for found in (script, _lost_child(*args) if event == "subprocess.Popen" else None):
        for callback in _watchers.callbacks:
            if found is not None:
                callback(found)


def _changes_something(event: str, args: tuple[Any, ...]) -> bool:
    if event == "open":
        path, _, flags = args
        if not flags & (os.O_WRONLY | os.O_RDWR) or path == os.devnull:
            return False
        caller = str(sys._getframe(2).f_globals.get("__name__"))
        if isinstance(path, int):  # a spawned process has no event of its own, but it gets its work through a pipe
            return caller.startswith("multiprocessing.popen")
        return not (flags & os.O_APPEND and caller.startswith("logging")) or _is_created_at_each_import(path)
    return event != "os.mkdir" or _is_created_at_each_import(args[0])


def _is_created_at_each_import(path: str | bytes | os.PathLike[str]) -> bool:
    """Whether a worker's import creates a new folder or log, although the program's import has already run.

    Creating one with a fixed name is only set-up, and a worker finds that the program has made it.
    """
    return settings.is_worker() and not os.path.exists(path)


def _exit_handler(outermost: FrameType) -> Script | Remark | None:
    """Report a module whose exit handler saves something, as every worker that imported the module would do so too.

    A module with no jitted code only gets a remark: as a script, it would turn all its importers into scripts.
    """
    is_exiting = threading.current_thread() is threading.main_thread() and outermost.f_code.co_name != "<module>"
    if not is_exiting or outermost.f_back or (module := _as_script(outermost.f_globals)) is None:
        return None
    if any(map(registry.backend_for, list(outermost.f_globals.values()))):
        return module
    text = f"{module.module} saves something at exit, and so would each worker that imports it"
    is_near = module.file.startswith(os.getcwd() + os.sep)
    return Remark(f"{text}; if that does harm, list it under scripts", is_problem=False) if is_near else None


def _lost_child(
    executable: object, command: object, folder: object, variables: Mapping[str, str] | Mapping[bytes, bytes] | None
) -> Remark | None:
    name = os.path.basename(str(executable))
    if variables is None or not name.startswith("python") or any("JITWARM_" in os.fsdecode(each) for each in variables):
        return None
    return Remark(f"a child process, {name}: it was started without the JITWARM_* variables; add those of os.environ")


def _sets_up(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    is_own = frame.f_globals is globals()
    return (package in _SETTING_UP and not is_own) or frame.f_code.co_name in ("_get_default_tempdir", "mkdtemp")


def innermost_import() -> tuple[Script | None, list[FrameType]]:
    """The project module whose body this thread is running, if any, and the frames that this body has called."""
    callees: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not (frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__") is not None):
        callees.append(frame)
        frame = frame.f_back
    return _as_script(frame.f_globals if frame else {}), callees


def _as_script(namespace: origins.Namespace) -> Script | None:
    if namespace.get("__name__") in MAIN_MODULES or not origins.is_of_the_project(namespace):
        return None
    return Script(namespace["__name__"], os.path.abspath(namespace["__file__"]))
