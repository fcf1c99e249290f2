"""Exclusion between processes: one byte of one lock file for each key.

POSIX record locks die with their holder, are not inherited by a fork, and let the kernel detect a deadlock. Their
price is that they belong to the whole process, which loses them all by closing any descriptor of the file. So the
process opens each lock file once, and counts the claims on each byte.
"""

from __future__ import annotations

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jitwarm.core import faults
from jitwarm.core.faults import tolerate
from jitwarm.core.state import Part, process
from jitwarm.store.folder import NO_FOLLOW, OPEN_FLAGS, create, make_folder

try:
    import fcntl
except ImportError:
    AVAILABLE = False
else:
    AVAILABLE = True


class _LockFile:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.status = os.fstat(descriptor)
        self.pid = os.getpid()
        self.claims: list[int] = []


class _Locks(Part):
    def __init__(self) -> None:
        self.open_files: list[_LockFile] = []

    def after_fork(self) -> None:
        while self.open_files:
            with tolerate(OSError):
                os.close(self.open_files.pop().descriptor)


_open_files = process.add(_Locks()).open_files


@contextmanager
def hold(path: str, key: str, timeout: float) -> Iterator[bool]:
    """Hold `key` if that is possible within `timeout` seconds, and go on without it if not. Yield whether it waited."""
    offset = int(key[:15], 16)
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
    try:
        fcntl.lockf(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
    except OSError as error:
        faults.expected(error)
        if error.errno not in (errno.EACCES, errno.EAGAIN):  # a file system with no locks
            return False
        _wait(file, offset, timeout)
        return True
    return False


def _wait(file: _LockFile, offset: int, timeout: float) -> None:
    # Only a blocking request has its deadlocks detected, and it has no time limit. So a thread makes it, with a claim
    # of its own: if the lock arrives after the caller has given up and gone, the thread lets it go again.
    def block() -> None:
        try:
            with tolerate(OSError):  # EDEADLK: compiling twice is better than never
                fcntl.lockf(file.descriptor, fcntl.LOCK_EX, 1, offset)
        finally:
            _release(file, offset)

    waiter = threading.Thread(target=block, name="jitwarm-lock", daemon=True)
    with process.lock:
        file.claims.append(offset)
    try:
        waiter.start()
    except RuntimeError:  # out of threads, or shutting down
        _release(file, offset)
        return
    deadline = time.monotonic() + timeout
    while waiter.is_alive() and (left := deadline - time.monotonic()) > 0:
        waiter.join(min(left, 0.2))  # in slices, as Ctrl-C may be delivered to some other thread


def _release(file: _LockFile, offset: int) -> None:
    if file.pid != os.getpid():  # a forked child leaving its parent's `with`
        return
    with process.lock, tolerate(OSError):
        file.claims.remove(offset)
        if not file.claims:
            _open_files.remove(file)
            # Unlocked by the close, even where a forked child has a copy of the descriptor.
            os.close(file.descriptor)
        elif offset not in file.claims:
            fcntl.lockf(file.descriptor, fcntl.LOCK_UN, 1, offset)
