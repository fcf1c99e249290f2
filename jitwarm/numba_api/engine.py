"""The digest of the source that decides what a key covers and an entry holds. It is a part of every key."""

from __future__ import annotations

import functools
import hashlib
import io
import os
from collections.abc import Iterator

from jitwarm.core.errors import Unstorable

PACKAGES = ("cache", "core", "fingerprint", "linking", "numba_api", "replay", "signature", "targets")
_ROOT = os.path.dirname(os.path.dirname(__file__))


@functools.cache
def source_digest() -> str:
    digest = hashlib.sha256()
    for package in PACKAGES:
        folder = os.path.join(_ROOT, package)
        if not os.path.isfile(os.path.join(folder, "__init__.py")):
            raise Unstorable("jitwarm is installed without its source files, whose digest is part of every key")
        for path in _source_files(folder):
            with io.open(path, "rb", buffering=0) as file:
                digest.update(file.readall())
    return digest.hexdigest()[:16]


def _source_files(folder: str) -> Iterator[str]:
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py"):
            yield folder + os.sep + name
        elif name.isidentifier() and name != "__pycache__" and os.path.isdir(path := folder + os.sep + name):
            yield from _source_files(path)
