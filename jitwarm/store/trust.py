"""The one rule for code from a folder, a bundle or a remote.

With JITWARM_SECRET set, everything from a source must be signed with it, whatever kind the source appears to be.
With no secret, code must come from a place that not everyone can write to, and any connection must use TLS.
This file checks places. Signatures are in `codec` and `remote.catalog`, and connections in `remote.client`.
"""

from __future__ import annotations

import os
import stat

from jitwarm.core import settings
from jitwarm.core.faults import tolerate

SIGN_IT = "have the entries signed, by setting JITWARM_SECRET here and where they are written"


class UntrustedError(OSError):
    """Anyone can write to `path`. If `path` is a folder, `foreign` may name an item in it that another user owns."""

    def __init__(self, path: str, foreign: str = "") -> None:
        super().__init__(f"anyone can write to {path}" + (foreign and f", where {foreign} belongs to another user"))
        self.path, self._foreign = path, foreign

    def with_cures(self, root: str, *others: str) -> str:
        """The message that refuses the store or source at `root`, with the possible cures."""
        close = f"run `chmod -R o-w {self.path}`"
        if self._foreign:
            cures = ["use a path of your own"]
        elif len(self.path) > len(root) or not os.path.isdir(self.path):
            cures = [close]
        else:  # the user cannot be expected to chmod a folder such as /tmp or a Kubernetes emptyDir
            subfolder = f"use a folder inside it, such as {os.path.join(self.path, 'jitwarm')}"
            cures = [subfolder] if os.stat(self.path).st_mode & stat.S_ISVTX else [subfolder, close]
        return f"{self}. Entries are machine code: {', or '.join((*cures, *others))}, or set JITWARM_TRUST_STORE=1"


def check_folder(root: str, path: str) -> None:
    """Raise if anyone can write to `path`, or to a folder that holds it, up to and including `root`."""
    if len(path) <= len(root):
        with tolerate(FileNotFoundError):
            _check_owner(root, _check_mode(root))
        return
    check_folder(root, os.path.dirname(path))
    with tolerate(FileNotFoundError):
        _check_mode(path)


def check_file(path: str) -> None:
    """Raise if anyone can write to or replace a single file, such as a bundle."""
    if settings.trusts_any_store():
        return
    status = _check_mode(path)
    for name in (os.path.abspath(path), os.path.realpath(path)):
        _check_owner(name, status)
        folder = os.path.dirname(name)
        if not os.stat(folder).st_mode & stat.S_ISVTX:  # the sticky bit, as on /tmp, lets only its owner replace a file
            _check_mode(folder)


def _check_mode(path: str) -> os.stat_result:
    if (status := os.stat(path)).st_mode & stat.S_IWOTH:
        raise UntrustedError(path)
    return status


def _check_owner(path: str, status: os.stat_result) -> None:
    """In a world-writable folder, another user may have created `path` first."""
    if status.st_uid not in (0, os.geteuid()) and status.st_gid not in (os.getegid(), *os.getgroups()):
        folder = os.path.dirname(path)
        if os.stat(folder).st_mode & stat.S_IWOTH:
            raise UntrustedError(folder, os.path.basename(path))
