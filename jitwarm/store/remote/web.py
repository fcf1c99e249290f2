"""Remotes on web servers."""

from __future__ import annotations

import asyncio
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from jitwarm.core.errors import StoreError
from jitwarm.store import trust
from jitwarm.store.remote import catalog
from jitwarm.store.remote.client import Client, with_proxies

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession
    from fsspec import AbstractFileSystem

_DOWNLOADS_AT_ONCE = 32


class Web(Client):
    """A web server, which can only be read.

    fsspec's reads have no size limit and do not report redirects, so this class uses only fsspec's aiohttp session.
    """

    def _open(self) -> tuple[AbstractFileSystem, str]:
        import fsspec

        url = urlsplit(self._location)
        login, at, host = url.netloc.rpartition("@")
        # aiohttp encodes a login as Latin-1. Read as Latin-1, its UTF-8 bytes go out unchanged.
        login = quote(unquote(quote(login, safe="%:"), "latin-1"), safe=":")
        self._query = url.query and f"?{url.query}"
        system = fsspec.filesystem("http", **with_proxies("http", "client_kwargs"))
        return system, f"{url.scheme}://{login}{at}{host}{url.path.rstrip('/')}"

    def check_protected(self) -> None:
        """Nothing to check here: each download checks its own redirects for TLS."""

    def read(self, names: Sequence[str], timeout: float | None) -> list[bytes | Exception]:
        from fsspec.asyn import sync

        found: list[bytes | Exception] = sync(self._system.loop, self._download_all, names, timeout=timeout)
        return found

    async def _download_all(self, names: Sequence[str]) -> list[bytes | BaseException]:
        session, turns = await self._system.set_session(), asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        return await asyncio.gather(*(self._download(session, turns, name) for name in names), return_exceptions=True)

    async def _download(self, session: ClientSession, turns: asyncio.Semaphore, name: str) -> bytes:
        import aiohttp

        options = dict(self._system.kwargs)
        if name == catalog.INDEX:
            options["headers"] = {**options.get("headers", {}), "Cache-Control": "no-cache"}
        try:
            async with turns, session.get(f"{self._root}/{name}{self._query}", **options) as response:
                return await self._body(response)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError):
            raise ConnectionResetError("the answer was cut short") from None

    async def _body(self, response: ClientResponse) -> bytes:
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


class WebArchive(Client):
    """A remote in an archive on a web server, as in zip://jit::https://host/jit.zip.

    The archive is downloaded whole by `Web`, since fsspec would log its URL, and would follow any redirect.
    """

    def _open(self) -> tuple[AbstractFileSystem, str]:
        import fsspec

        chain, address = re.split(r"::(?=https?://)", self._location, maxsplit=1, flags=re.IGNORECASE)
        url = urlsplit(address)
        parent, _, name = url.path.rpartition("/")
        server = Web(url._replace(path=parent).geturl(), must_be_protected=self._must_be_protected)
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
        """Nothing to check here: the download has checked its redirects for TLS."""
