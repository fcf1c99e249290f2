"""The package's folder. A build works beside it, and replaces it only once the new package is whole."""

from __future__ import annotations

import json
import keyword
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jitwarm.core import faults
from jitwarm.native.errors import NativeError

if TYPE_CHECKING:
    from collections.abc import Iterator

RECORD = Path("_jitwarm", "build.json")
"""It says how the package was built, and lists its files: the only ones that a later build may delete."""
VERSION = 1


def _files(folder: Path) -> set[str]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.as_posix() for path in found if not (path.suffix == ".pyc" and path.parent.name == "__pycache__")}


def check(folder: Path) -> None:
    """Raise unless the folder is missing, empty, or a package that an earlier build has written."""
    if not folder.name.isidentifier() or keyword.iskeyword(folder.name):
        raise NativeError(f"{folder} could not be imported: the folder's name must be a Python name, such as compiled")
    if folder.exists() and not folder.is_dir():
        raise NativeError(f"{folder} is a file; name a new folder")
    written: set[str] = set()
    with faults.tolerate(OSError, ValueError, KeyError, TypeError):
        written = {RECORD.as_posix(), *json.loads((folder / RECORD).read_bytes())["files"]}
    if foreign := sorted(_files(folder) - written):
        cure = "move that away, or name a new folder" if written else "name a new folder"
        raise NativeError(f"{folder} holds {foreign[0]}, which `jitwarm native` did not write; {cure}")


def write_record(folder: Path, facts: dict[str, object]) -> None:
    (folder / RECORD).write_text(json.dumps({"version": VERSION, **facts, "files": sorted(_files(folder))}, indent=1))


@contextmanager
def workshop(folder: Path) -> Iterator[Path]:
    """A temporary folder on the same file system."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        path = tempfile.mkdtemp(prefix=f".{folder.name}-building-", dir=folder.parent)
    except OSError as error:
        faults.expected(error)
        raise NativeError(f"cannot write to {folder.parent}: {error.strerror}") from error
    try:
        yield Path(path)
    finally:
        shutil.rmtree(path, ignore_errors=True)


def replace(folder: Path, new: Path, old: Path) -> None:
    """Move `new` into place, and any earlier package to `old`."""
    check(folder)  # again, as a build may take minutes
    try:
        if folder.exists():
            os.rename(folder, old)
        os.rename(new, folder)
    finally:
        if old.exists() and not folder.exists():
            os.rename(old, folder)
