"""Locks between processes: each key locks one byte of the store's lock file.

On POSIX systems these are record locks. They end with their holder, a fork does not inherit them, and the kernel
detects deadlocks. But they belong to the whole process, which loses them all by closing any descriptor of the file. So
the process opens each lock file once, and counts how many of its threads have claimed each byte.

Windows' locks also end with their holder. They differ in that a byte cannot be locked twice, nothing waits for a lock,
and nothing detects a deadlock.
"""

from __future__ import annotations

import errno
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jitwarm.core import faults
from jitwarm.core.faults import tolerate
from jitwarm.core.state import Part, process
from jitwarm.store.folder import NO_FOLLOW, OPEN_FLAGS, create, make_folder

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_POLL_SECONDS = 0.05
_LONG_WAIT_SECONDS = 0.5  # about what it costs to give up a compile and begin it again
# On Windows, a process that holds one key waits only this long for another, whose holder may be waiting for the first.
_NESTED_SECONDS = 60.0


class _LockFile:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.status = os.fstat(descriptor)
        self.pid = os.getpid()
        self.claims: list[int] = []  # an offset for each thread that holds that byte or is waiting for it
        self.locked: set[int] = set()  # kept on Windows only


class _Locks(Part):
    def __init__(self) -> None:
        self.open_files: list[_LockFile] = []
        self.on_long_wait: Callable[[], None] | None = None  # a worker with other work to do raises from it

    def after_fork(self) -> None:
        while self.open_files:
            with tolerate(OSError):
                os.close(self.open_files.pop().descriptor)


waiting = process.add(_Locks())
_open_files = waiting.open_files


@contextmanager
def hold(path: str, key: str, timeout: float) -> Iterator[bool]:
    """Hold `key` if that is possible within `timeout` seconds, and go on without it if not. Yield whether it waited."""
    offset = int(key[:_OFFSET_DIGITS], 16)
    try:
        file = _claim(path, offset)
    except OSError as error:
        faults.expected(error)
        file = None
    try:
        yield file is not None and _acquire(file, offset, timeout)
    finally:
        if file is not None:
            _release(file, offset)


def _claim(path: str, offset: int) -> _LockFile:
    with process.lock:
        make_folder(os.path.dirname(path))
        with tolerate(FileExistsError):
            os.close(create(path))
        status = os.stat(path)
        file = next((file for file in _open_files if os.path.samestat(file.status, status)), None)
        if file is None:
            file = _LockFile(os.open(path, os.O_RDWR | OPEN_FLAGS | NO_FOLLOW))
            _open_files.append(file)
        file.claims.append(offset)
        return file


def _acquire(file: _LockFile, offset: int, timeout: float) -> bool:
    if not _is_taken(file, offset):
        return False
    if waiting.on_long_wait and timeout > _LONG_WAIT_SECONDS:
        _wait(file, offset, _LONG_WAIT_SECONDS)
        if not _is_taken(file, offset):
            return True
        waiting.on_long_wait()
    _wait(file, offset, timeout)
    return True


def _is_taken(file: _LockFile, offset: int) -> bool:
    """Try to lock a byte, and return whether another process has it. On a file system with no locks, none has."""
    try:
        _lock(file, offset)
    except OSError as error:
        faults.expected(error)
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False


def _release(file: _LockFile, offset: int) -> None:
    if file.pid != os.getpid():  # a forked child leaving its parent's `with`
        return
    with process.lock:
        file.claims.remove(offset)
        with tolerate(OSError):
            if offset not in file.claims:
                _unlock(file, offset)
        if not file.claims:
            _open_files.remove(file)
            with tolerate(OSError):
                os.close(file.descriptor)


if sys.platform == "win32":
    _OFFSET_DIGITS = 7  # a lock starts at the file's position, so the offset must be one that any file system allows

    def _lock(file: _LockFile, offset: int) -> None:
        with process.lock:
            if offset not in file.locked:
                os.lseek(file.descriptor, offset, os.SEEK_SET)
                msvcrt.locking(file.descriptor, msvcrt.LK_NBLCK, 1)
                file.locked.add(offset)

    def _unlock(file: _LockFile, offset: int) -> None:
        if offset in file.locked:
            file.locked.remove(offset)
            os.lseek(file.descriptor, offset, os.SEEK_SET)
            msvcrt.locking(file.descriptor, msvcrt.LK_UNLCK, 1)

    def _wait(file: _LockFile, offset: int, timeout: float) -> None:
        deadline = time.monotonic() + (min(timeout, _NESTED_SECONDS) if file.locked else timeout)
        while time.monotonic() < deadline and _is_taken(file, offset):
            time.sleep(_POLL_SECONDS)

else:
    _OFFSET_DIGITS = 15

    def _lock(file: _LockFile, offset: int) -> None:
        fcntl.lockf(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)

    def _unlock(file: _LockFile, offset: int) -> None:
        fcntl.lockf(file.descriptor, fcntl.LOCK_UN, 1, offset)

    def _wait(file: _LockFile, offset: int, timeout: float) -> None:
        # The kernel detects deadlocks only for a blocking request, which has no time limit. So a thread makes the
        # request, under a claim of its own: if the lock arrives after the caller has given up, the thread releases it.
        def block() -> None:
            try:
                with tolerate(OSError):  # EDEADLK: go on without the lock, and at worst compile twice
                    fcntl.lockf(file.descriptor, fcntl.LOCK_EX, 1, offset)
            finally:
                _release(file, offset)

        waiter = threading.Thread(target=block, name="jitwarm-lock", daemon=True)
        with process.lock:
            file.claims.append(offset)
        try:
            waiter.start()
        except RuntimeError as error:  # out of threads, or shutting down
            _release(file, offset)
            faults.expected(error)
            return
        deadline = time.monotonic() + timeout
        while waiter.is_alive() and (left := deadline - time.monotonic()) > 0:
            waiter.join(min(left, 0.2))  # in slices, as Ctrl-C may be delivered to some other thread
