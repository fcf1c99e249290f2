"""How a remote's files are read and written through fsspec, and whether unsigned code is safe in transit."""

from __future__ import annotations

import errno
import ftplib
import io
import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from jitwarm.core import settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.store import folder, trust
from jitwarm.store.remote import catalog, failures

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# Where a rename cannot overwrite a file, the file is removed first, and so is missing for a moment.
_REPLACING_SECONDS = 0.25
_REPLACING_ATTEMPTS = 20


class Client:
    """Any of fsspec's file systems, used as a folder in which a file can be renamed."""

    def __init__(self, location: str, *, must_be_protected: bool) -> None:
        """`must_be_protected` refuses a remote whose files anyone could alter, in place or in transit."""
        self._location, self._must_be_protected = location, must_be_protected
        self._limit = settings.download_limit()
        self._system, self._root = self._open()
        if must_be_protected:
            self.check_protected()

    def _open(self) -> tuple[AbstractFileSystem, str]:
        import fsspec

        system, root = fsspec.url_to_fs(self._location, skip_instance_cache=True, **self._options())
        return system, root.rstrip("/")

    def _options(self) -> dict[str, object]:
        # By default an SMB reader would lock out all other readers.
        return {"smb": {"share_access": "rwd"}} if "smb://" in self._location else {}

    def check_protected(self) -> None:
        from fsspec.implementations.memory import MemoryFileSystem

        if not isinstance(self._system, MemoryFileSystem):
            raise StoreError(f"jitwarm cannot tell that this protocol uses TLS, so {trust.SIGN_IT}")

    def read(self, names: Sequence[str], timeout: float | None) -> list[bytes | Exception]:
        """For each file, its contents or the error that reading it raised."""
        found = self._read(names)
        missing = [name for name, each in zip(names, found, strict=True) if failures.is_missing(each)]
        if missing:
            time.sleep(_REPLACING_SECONDS)
        again = dict(zip(missing, self._read(missing), strict=True))
        return [again.get(name, each) for name, each in zip(names, found, strict=True)]

    def _read(self, names: Sequence[str], **options: float) -> list[bytes | Exception]:
        paths, count = [f"{self._root}/{name}" for name in names], len(names)
        found = self._system.cat_ranges(paths, [0] * count, [self._limit + 1] * count, on_error="return", **options)
        return [self._too_large() if isinstance(each, bytes) and len(each) > self._limit else each for each in found]

    def _too_large(self) -> StoreError:
        return StoreError(f"it is larger than {self._limit:,} bytes (JITWARM_DOWNLOAD_LIMIT sets the limit)")

    def write(self, files: Mapping[str, bytes]) -> None:
        """A reader sees each file whole, or not at all."""
        for name, data in files.items():
            path, partial = f"{self._root}/{name}", f"{self._root}/{os.urandom(8).hex()}.partial"
            self._create(path.rpartition("/")[0], partial, data)
            self._replace(partial, path)

    def _create(self, destination: str, partial: str, data: bytes) -> None:
        self._system.makedirs(destination, exist_ok=True)
        self._system.pipe_file(partial, data)

    def _replace(self, partial: str, path: str) -> None:
        """Rename `partial` over `path`. If `path` exists, SMB's rename raises and WebHDFS's silently does nothing."""
        for _ in range(_REPLACING_ATTEMPTS):  # another pusher may take the name between the two steps
            try:
                self._system.mv(partial, path)
            except (OSError, ftplib.error_perm) as error:
                is_taken = getattr(error, "errno", None) == errno.EEXIST or self._system.exists(path)
                if failures.seconds_to_retry(error) or not is_taken or not self._system.exists(partial):
                    raise
            else:
                if not self._system.exists(partial):
                    return
            self._remove(path)
        raise StoreError(f"cannot rename a file to {path.rpartition('/')[2]}")

    def names(self, subfolder: str) -> set[str]:
        """List a folder of the remote, or with "" its top. fsspec's `find` would report an error as an empty folder."""
        self._system.invalidate_cache()
        try:
            paths = self._system.ls(f"{self._root}/{subfolder}".rstrip("/"), detail=False)
        except OSError as error:
            if not failures.is_missing(error):
                raise
            paths = []
        return {f"{subfolder}/{path.rstrip('/').rpartition('/')[2]}".lstrip("/") for path in paths}

    def modified(self, name: str) -> float | None:
        """In seconds since the epoch. None if the file has gone, or if the file system does not say."""
        try:
            return float(self._system.modified(f"{self._root}/{name}").timestamp())
        except (NotImplementedError, OSError) as error:
            if isinstance(error, NotImplementedError) or failures.is_missing(error):
                return None
            raise

    def remove(self, names: Sequence[str]) -> None:
        for name in names:
            self._remove(f"{self._root}/{name}")

    def _remove(self, path: str) -> None:
        try:
            self._system.rm_file(path)
        except OSError as error:
            if not failures.is_missing(error):  # another process may have removed it
                raise


class LocalFolder(Client):
    """A folder on this machine, whose files get the same permissions as a store's."""

    def _open(self) -> tuple[AbstractFileSystem, str]:
        import fsspec

        if urls.is_url(self._location):
            return super()._open()
        return fsspec.filesystem("file"), os.path.abspath(self._location)  # fsspec would split a path at "::"

    def check_protected(self) -> None:
        """Packs and catalogs are named after their digests, so only the index and the catalog folder need checking."""
        try:
            for name in () if settings.trusts_any_store() else (catalog.INDEX, catalog.CATALOGS):
                trust.check_folder(self._root, f"{self._root}/{name}")
        except trust.UntrustedError as error:
            raise StoreError(error.with_cures(self._root, trust.SIGN_IT)) from None

    def read(self, names: Sequence[str], timeout: float | None) -> list[bytes | Exception]:
        if self._must_be_protected:  # again, as the folder may have been created since this client was
            self.check_protected()
        return self._read(names)

    def _create(self, destination: str, partial: str, data: bytes) -> None:
        folder.make_folder(destination)
        with io.open(folder.create(partial), "wb") as file:
            file.write(data)


def with_proxies(protocol: str, option: str) -> dict[str, object]:
    """aiohttp ignores the proxy variables unless it is told to trust them. The user's fsspec configuration wins.

    `option` names the argument that the protocol's file system passes on to aiohttp's session.
    """
    import fsspec

    configured = fsspec.config.apply_config(fsspec.get_filesystem_class(protocol), {})
    return {option: {"trust_env": True, **configured.get(option, {})}}
