"""How each kind of remote is read and written, and whether unsigned code is safe on its way from there."""

from __future__ import annotations

import asyncio
import ftplib
import io
import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from jitwarm.core import faults, settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.core.settings import SettingError
from jitwarm.store import folder, trust
from jitwarm.store.remote import catalog, failures

# fsspec's own caches would keep an index for good, and the local store already keeps what has been fetched.
_CACHE_LINK = re.compile(r"(?:^|(?<=::))(?:simplecache|filecache|blockcache|cached)(?:://)?::")
_DOWNLOADS_AT_ONCE = 32
# Where a rename cannot replace a file, that file is missing for a moment.
_REPLACING_SECONDS = 0.25
_REPLACING_ATTEMPTS = 5


def is_web(location: str) -> bool:
    return _CACHE_LINK.sub("", location).lower().startswith(("http://", "https://"))


def require_secret(location: str) -> None:
    """Refuse at once a URL whose very protocol has no TLS. `Client.check_protected` finds the other cases."""
    if (plain := re.search(r"(?:^|::)(http|ftp|webhdfs)://", location, re.IGNORECASE)) and not settings.secret():
        raise SettingError(
            f"{urls.shown(location)} is plain {plain[1]}, so its entries must be signed: "
            "set JITWARM_SECRET here and where they are pushed, or use an encrypted protocol"
        )


def choose(location: str) -> type[Client]:
    """The class of client for a URL or a path. This imports the packages that it needs, and connects to nothing."""
    try:
        import fsspec
        from fsspec.implementations.local import LocalFileSystem
    except ModuleNotFoundError:
        raise StoreError("a remote needs fsspec: install jitwarm[remote]") from None
    protocol = _CACHE_LINK.sub("", location).partition(":")[0] if urls.is_url(location) else "file"
    try:
        system = fsspec.get_filesystem_class("http" if is_web(location) else protocol)
    except (ImportError, ValueError) as error:  # these name only the protocol, and what to install for it
        faults.expected(error)
        raise StoreError(str(error)) from None
    if is_web(location):
        return _Web
    if re.search(r"::https?://", location, re.IGNORECASE):
        return _WebArchive
    if issubclass(system, LocalFileSystem):
        return _LocalFolder
    return _BUCKETS.get(protocol, _Bucket) if system.async_impl else Client


class Client:
    """Any of fsspec's file systems, used as a folder in which a file can be renamed."""

    def __init__(self, location: str, *, must_be_protected: bool) -> None:
        """With `must_be_protected`, a remote whose files anyone could alter, there or on their way here, is refused."""
        self._location, self._must_be_protected = _CACHE_LINK.sub("", location), must_be_protected
        self._limit = settings.download_limit()
        self._system, self._root = self._open()
        if must_be_protected:
            self.check_protected()

    def _open(self) -> tuple[Any, str]:
        import fsspec

        # By default an SMB reader would lock out every other.
        options = {"smb": {"share_access": "rwd"}} if "smb://" in self._location else {}
        system, root = fsspec.url_to_fs(self._location, skip_instance_cache=True, **options)
        return system, root.rstrip("/")

    def check_protected(self) -> None:
        from fsspec.implementations.memory import MemoryFileSystem

        if not isinstance(self._system, MemoryFileSystem):
            raise StoreError(f"jitwarm cannot tell that this protocol uses TLS, so {trust.SIGN_IT}")

    def read(self, names: Sequence[str], timeout: float | None) -> list[bytes | Exception]:
        """For each file, its contents or the error that reading it raised."""
        found = self._read(names)
        missing = [name for name, each in zip(names, found, strict=True) if isinstance(each, FileNotFoundError)]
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
        """Where `path` exists, SMB's rename raises, and WebHDFS's does nothing and says nothing."""
        for _ in range(_REPLACING_ATTEMPTS):  # another pusher may take the name between the two steps
            try:
                self._system.mv(partial, path)
            except (OSError, ftplib.error_perm) as error:
                if failures.patience(error) or not (self._system.exists(partial) and self._system.exists(path)):
                    raise
            else:
                if not self._system.exists(partial):
                    return
            self._remove(path)
        raise StoreError(f"cannot rename a file to {path.rpartition('/')[2]}")

    def names(self, subfolder: str) -> set[str]:
        """The files in a folder of the remote, or with "" at its top."""
        self._system.invalidate_cache()
        paths = self._system.find(f"{self._root}/{subfolder}".rstrip("/"), maxdepth=1)
        return {f"{subfolder}/{path.rpartition('/')[2]}".lstrip("/") for path in paths}

    def modified(self, name: str) -> float | None:
        """In seconds since the epoch. None if the file has gone, or if the file system does not say."""
        try:
            return float(self._system.modified(f"{self._root}/{name}").timestamp())
        except (NotImplementedError, FileNotFoundError):
            return None

    def remove(self, names: Sequence[str]) -> None:
        for name in names:
            self._remove(f"{self._root}/{name}")

    def _remove(self, path: str) -> None:
        try:
            self._system.rm_file(path)
        except OSError:
            if self._system.exists(path):  # otherwise another process has removed it
                raise


class _LocalFolder(Client):
    """A folder on this machine, whose files get the same permissions as a store's."""

    def _open(self) -> tuple[Any, str]:
        import fsspec

        if urls.is_url(self._location):
            return super()._open()
        return fsspec.filesystem("file"), os.path.abspath(self._location)  # fsspec would split a path at "::"

    def check_protected(self) -> None:
        """A pack or a catalog is named after its digest, so only the files and folders that give names matter."""
        try:
            for name in () if settings.trusts_any_store() else (catalog.INDEX, catalog.CATALOGS):
                trust.check_folder(self._root, f"{self._root}/{name}")
        except trust.UntrustedError as error:
            raise StoreError(error.with_cures(self._root, trust.SIGN_IT)) from None

    def read(self, names: Sequence[str], timeout: float | None) -> list[bytes | Exception]:
        if self._must_be_protected:  # again, as the folder may be newer than this client
            self.check_protected()
        return self._read(names)

    def _create(self, destination: str, partial: str, data: bytes) -> None:
        folder.make_folder(destination)
        with io.open(folder.create(partial), "wb") as file:
            file.write(data)


class _Bucket(Client):
    """An object store, where an upload is atomic and requests run side by side."""

    def _open(self) -> tuple[Any, str]:
        system, root = super()._open()
        if re.match(r"[^/]*:.*@|.*\?", root):  # the client would send it as part of a name, and log it
            raise StoreError("this protocol takes no password or query in its URL; use its usual credentials")
        return system, root

    def _endpoint(self) -> str:
        """The URL that the client has chosen, from its options, variables and files."""
        return ""

    def _uncached(self) -> dict[str, object]:
        """The options for an upload that tell a CDN or a proxy to check its copy at every request."""
        return {}

    def check_protected(self) -> None:
        if not (endpoint := self._endpoint()):
            super().check_protected()
        elif not endpoint.lower().startswith("https://"):
            raise StoreError(f"its endpoint {urls.shown(endpoint)} has no TLS, so {trust.SIGN_IT}")

    def read(self, names: Sequence[str], timeout: float | None) -> list[bytes | Exception]:
        found = self._read(names, **{"timeout": timeout} if timeout else {})
        # An empty object has no byte 0, and so its range "cannot be satisfied".
        return [b"" if isinstance(each, Exception) and failures.status(each) == 416 else each for each in found]

    def write(self, files: Mapping[str, bytes]) -> None:
        options = self._uncached() if catalog.INDEX in files else {}
        self._system.pipe({f"{self._root}/{name}": data for name, data in files.items()}, **options)


class _S3(_Bucket):
    def _endpoint(self) -> str:
        return str(self._system.s3.meta.endpoint_url)

    def _uncached(self) -> dict[str, object]:
        return {"CacheControl": "no-cache"}


class _Google(_Bucket):
    def _endpoint(self) -> str:
        return str(self._system.base)

    def _uncached(self) -> dict[str, object]:
        return {"fixed_key_metadata": {"cache_control": "no-cache"}}


class _Azure(_Bucket):
    def _endpoint(self) -> str:
        return str(self._system.service_client.url)

    def _uncached(self) -> dict[str, object]:
        from azure.storage.blob import ContentSettings  # type: ignore[import-not-found, unused-ignore]

        return {"content_settings": ContentSettings(cache_control="no-cache")}


_BUCKETS: dict[str, type[Client]] = {
    **dict.fromkeys(("s3", "s3a"), _S3),
    **dict.fromkeys(("gs", "gcs"), _Google),
    **dict.fromkeys(("az", "abfs", "abfss"), _Azure),
}


class _Web(Client):
    """A web server, which can only be read.

    fsspec's own reads have no size limit and do not tell where they were redirected, so this uses only its session.
    """

    def _open(self) -> tuple[Any, str]:
        import fsspec

        url = urlsplit(self._location)
        login, at, host = url.netloc.rpartition("@")
        # aiohttp encodes a login as Latin-1. Read as Latin-1, its UTF-8 bytes go out unchanged.
        login = quote(unquote(quote(login, safe="%:"), "latin-1"), safe=":")
        self._query = url.query and f"?{url.query}"
        # aiohttp ignores the proxy variables unless it is told to trust them. The user's fsspec configuration wins.
        configured = fsspec.config.apply_config(fsspec.get_filesystem_class("http"), {}).get("client_kwargs", {})
        system = fsspec.filesystem("http", client_kwargs={"trust_env": True, **configured})
        return system, f"{url.scheme}://{login}{at}{host}{url.path.rstrip('/')}"

    def check_protected(self) -> None:
        """Each download checks the connections that it went through."""

    def read(self, names: Sequence[str], timeout: float | None) -> list[bytes | Exception]:
        from fsspec.asyn import sync

        found: list[bytes | Exception] = sync(self._system.loop, self._download_all, names, timeout=timeout)
        return found

    async def _download_all(self, names: Sequence[str]) -> list[bytes | BaseException]:
        session, turns = await self._system.set_session(), asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        return await asyncio.gather(*(self._download(session, turns, name) for name in names), return_exceptions=True)

    async def _download(self, session: Any, turns: asyncio.Semaphore, name: str) -> bytes:
        import aiohttp

        options = dict(self._system.kwargs)
        if name == catalog.INDEX:
            options["headers"] = {**options.get("headers", {}), "Cache-Control": "no-cache"}
        try:
            async with turns, session.get(f"{self._root}/{name}{self._query}", **options) as response:
                return await self._body(response)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError):
            raise ConnectionResetError("the answer was cut short") from None

    async def _body(self, response: Any) -> bytes:
        plain = [each.url for each in (*response.history, response) if each.url.scheme != "https"]
        if plain and self._must_be_protected:
            raise StoreError(f"it is redirected to {plain[0].origin()}, which has no TLS, so {trust.SIGN_IT}")
        if response.status in (404, 410):
            raise FileNotFoundError(response.status)
        response.raise_for_status()
        body = bytearray()
        # aiohttp decompresses as it goes, so the limit holds for what a compressed answer unpacks to.
        while max(len(body), response.content_length or 0) <= self._limit:
            if not (chunk := await response.content.readany()):
                return bytes(body)
            body += chunk
        raise self._too_large()


class _WebArchive(Client):
    """A remote in an archive on a web server, as in zip://jit::https://host/jit.zip.

    The archive is downloaded whole by `_Web`, since fsspec would log its URL, and would follow any redirect.
    """

    def _open(self) -> tuple[Any, str]:
        import fsspec

        chain, address = re.split(r"::(?=https?://)", self._location, maxsplit=1, flags=re.IGNORECASE)
        url = urlsplit(address)
        parent, _, name = url.path.rpartition("/")
        server = _Web(url._replace(path=parent).geturl(), must_be_protected=self._must_be_protected)
        (data,) = server.read([name], None)
        if isinstance(data, Exception):
            raise data
        archive = io.BytesIO(data)
        archive.name = name  # its ending says how a tar file is compressed
        innermost = chain.rpartition("::")[2].partition(":")[0]
        link = chain if "://" in chain else f"{chain}://"
        system, root = fsspec.url_to_fs(link, skip_instance_cache=True, **{innermost: {"fo": archive}})
        return system, root.rstrip("/")

    def check_protected(self) -> None:
        """The download has checked the connections that it went through."""
