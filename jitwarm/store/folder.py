"""The store's files: their names, and how they are read, published, found and removed.

Only files named exactly as here are ever listed or removed, so pruning the wrong folder deletes nothing.
"""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from jitwarm.core import faults, settings
from jitwarm.core.faults import tolerate
from jitwarm.store import trust
from jitwarm.store.codec import is_name

Kind = Literal["entry", "hint", "partial"]

# O_NONBLOCK keeps a stray named pipe from hanging the program.
OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


class File(NamedTuple):
    """A file of the store. `name` is an entry's key; `variant` is empty for other kinds."""

    kind: Kind
    name: str
    variant: str
    path: str
    size: int
    used: float


class Folder:
    def __init__(self, root: str, trusted: bool) -> None:
        self.root = root
        self.trusted = trusted
        self.entries = os.path.join(root, "entries")
        self.hints = os.path.join(root, "hints")
        self.partials = os.path.join(root, "partial")
        self.counts = os.path.join(root, "counts")
        self.lock = os.path.join(root, "jitwarm.lock")
        self.usage = os.path.join(root, "jitwarm.usage")

    def entry(self, key: str, variant: str) -> str:
        return os.path.join(self.entries, key, variant + ".entry")

    def hint(self, name: str) -> str:
        return os.path.join(self.hints, name + ".hint")

    def writable(self) -> bool:
        path = self.root
        while not os.path.lexists(path) and path != os.path.dirname(path):
            path = os.path.dirname(path)
        try:
            mode = os.stat(path).st_mode
        except OSError as error:
            faults.expected(error)
            return False
        # Root passes every access check, so respect `chmod -R a-w` on a store by looking at its mode.
        frozen = path == self.root and not mode & 0o222
        return stat.S_ISDIR(mode) and not frozen and os.access(path, os.W_OK | os.X_OK)

    def check_trust(self, path: str) -> None:
        """Raise if anyone can write to `path`, or to a folder of the store that holds it."""
        if not self.trusted:
            trust.check_folder(self.root, path)

    def read(self, path: str) -> bytes:
        with io.open(os.open(path, os.O_RDONLY | OPEN_FLAGS), "rb", buffering=0) as file:
            self.check_trust(path)
            return file.read() or b""

    def publish(self, path: str, data: bytes) -> None:
        """Put a whole file in place, or nothing. There is no fsync: a half-written file fails its checksum."""
        self.check_trust(self.partials)
        self.check_trust(os.path.dirname(path))
        # A prune or a clear may take a folder away between any two steps.
        for _ in range(4):
            with tolerate(FileNotFoundError):
                return self._publish(path, data)
        self._publish(path, data)

    def _publish(self, path: str, data: bytes) -> None:
        parent = os.path.dirname(path)
        if parent != self.root and (os.path.islink(parent) or os.path.islink(self.partials)):
            raise OSError(errno.ELOOP, "a symbolic link leads out of the store", parent)
        make_folder(self.partials)
        _keep_private(self.root)
        partial = os.path.join(self.partials, os.urandom(16).hex() + ".partial")
        try:
            with io.open(create(partial), "wb") as file:
                file.write(data)
            make_folder(parent)
            os.replace(partial, path)
        except BaseException:
            with tolerate(OSError):
                os.unlink(partial)
            raise

    def files(self) -> Iterator[File]:
        for child in _children(self.entries):
            if is_name(child.name) and not child.is_symlink():
                yield from self.variants(child.name)
        yield from self.hint_files()
        yield from _files(self.partials, "partial")

    def hint_files(self) -> Iterator[File]:
        return _files(self.hints, "hint")

    def variants(self, key: str) -> Iterator[File]:
        for file in _files(os.path.join(self.entries, key), "entry"):
            yield file._replace(name=key, variant=file.name)

    def variant_names(self, key: str) -> list[str]:
        """Like `variants`, without the cost of asking for sizes and times."""
        children = _children(os.path.join(self.entries, key))
        names = (child.name[:-6] for child in children if child.name.endswith(".entry") and child.is_file())
        return list(filter(is_name, names))

    def named(self, name: str) -> Iterator[File]:
        """The entries that have `name` as their key, or the hint that has it as its name."""
        yield from self.variants(name)
        with tolerate(FileNotFoundError):
            status = os.stat(self.hint(name))
            yield File("hint", name, "", self.hint(name), status.st_size, status.st_mtime)

    def remove(self, file: File) -> None:
        with tolerate(FileNotFoundError):
            os.unlink(file.path)
        if file.kind == "entry":
            with tolerate(OSError):  # the key has other variants
                os.rmdir(os.path.dirname(file.path))


def create(path: str) -> int:
    """Open a new file, with the permissions that `make_folder` describes."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | OPEN_FLAGS, 0o664)
    _share(path, 0o666)
    return descriptor


def _keep_private(root: str) -> None:
    """The default store holds code from all of the user's programs, so only that user may read it."""
    if sys.platform != "win32" and root == settings.default_store():
        with tolerate(OSError):  # the store is another user's, or the file system has no modes
            os.chmod(root, stat.S_IRWXU)


def make_folder(path: str) -> None:
    """Make a folder and its parents. They obey the umask, but are never world-writable, which jitwarm would refuse.

    Inside a group-writable folder, they get that folder's group and mode instead.
    """
    if os.path.isdir(path) or path == os.path.dirname(path):
        return
    make_folder(os.path.dirname(path))
    with tolerate(FileExistsError):
        os.mkdir(path, 0o775)
        _share(path, stat.S_ISGID | 0o777)
        _keep_private(path)


def _share(path: str, bits: int) -> None:
    """If a group can write to the folder that holds `path`, copy that folder's group, and these `bits` of its mode."""
    folder = os.stat(os.path.dirname(path))
    if folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH) != stat.S_IWGRP:
        return
    with tolerate(OSError):  # this user is not in that group, or the file system has no modes
        if os.stat(path).st_gid != folder.st_gid:  # the folder lacks the setgid bit
            os.chown(path, -1, folder.st_gid)
        os.chmod(path, (folder.st_mode | stat.S_IRWXU) & bits)


def _children(path: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(path) as children:
            return list(children)
    except OSError as error:
        faults.expected(error)
        return []


def _files(path: str, kind: Kind) -> Iterator[File]:
    for child in _children(path):
        name, _, suffix = child.name.partition(".")
        if suffix != kind or not is_name(name):
            continue
        try:
            status = child.stat()
        except OSError as error:
            faults.expected(error)
            continue
        if stat.S_ISREG(status.st_mode):
            yield File(kind, name, "", child.path, status.st_size, status.st_mtime)
