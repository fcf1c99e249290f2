"""Notice a module of the project that does the program's work as it is imported. Python's audit events show that."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from jitwarm.core.state import Part, process
from jitwarm.manifest.resolve import module_kinds
from jitwarm.recording.seen import Script
from jitwarm.signature.names import MAIN_MODULES

_EFFECTS = frozenset(
    """_thread.start_joinable_thread _thread.start_new_thread builtins.input open os.exec os.fork os.kill os.link
    os.posix_spawn os.remove os.rename os.rmdir os.spawn os.symlink os.system os.truncate socket.bind socket.connect
    socket.sendto sqlite3.connect subprocess.Popen""".split()  # noqa: SIM905
)
# What these do on a module's behalf is set-up: writing caches, opening a log, or asking the system about itself.
_SETTING_UP = frozenset({"importlib", "_frozen_importlib", "numba", "jitwarm", "logging", "ctypes", "platform", "uuid"})


class _Watchers(Part):
    def __init__(self) -> None:
        self.callbacks: list[Callable[[Script], None]] = []
        self.is_hooked = False  # Python cannot take an audit hook out again


_watchers = process.add(_Watchers())


def watch(callback: Callable[[Script], None]) -> None:
    """Call back just before each effect. If the callback raises, the effect does not happen."""
    _watchers.callbacks.append(callback)
    if not _watchers.is_hooked:
        _watchers.is_hooked = True
        sys.addaudithook(_hear)


def stop(callback: Callable[[Script], None]) -> None:
    _watchers.callbacks = [each for each in _watchers.callbacks if each != callback]


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if event in _EFFECTS and _watchers.callbacks and (event != "open" or _is_for_writing(*args)):
        body, callees = innermost_import()
        if body is not None and not any(map(_sets_up, callees)):
            for callback in _watchers.callbacks:
                callback(body)


def _is_for_writing(path: object, mode: object, flags: int) -> bool:
    return bool(flags & (os.O_WRONLY | os.O_RDWR)) and not isinstance(path, int) and path != os.devnull


def _sets_up(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    is_own = frame.f_globals is globals()
    return (package in _SETTING_UP and not is_own) or frame.f_code.co_name == "_get_default_tempdir"


def innermost_import() -> tuple[Script | None, list[FrameType]]:
    """The module whose body this thread is running, if it is one of the project, and the frames beneath that body."""
    callees: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not (frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__") is not None):
        callees.append(frame)
        frame = frame.f_back
    namespace = frame.f_globals if frame else {}
    if namespace.get("__name__") in MAIN_MODULES or not module_kinds.is_of_the_project(namespace):
        return None, callees
    return Script(namespace["__name__"], os.path.abspath(namespace["__file__"])), callees
