"""Which client a remote's URL calls for."""

from __future__ import annotations

import re

from jitwarm.core import faults, settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.core.settings import SettingError
from jitwarm.store.remote import buckets
from jitwarm.store.remote.client import Client, LocalFolder
from jitwarm.store.remote.web import Web, WebArchive

# fsspec's own caches would keep an index for good, and the local store already keeps what has been fetched.
_CACHE_LINK = re.compile(r"(?:^|(?<=::))(?:simplecache|filecache|blockcache|cached)(?:://)?::")


def without_caches(location: str) -> str:
    return _CACHE_LINK.sub("", location) if urls.is_url(location) else location


def is_web(location: str) -> bool:
    return without_caches(location).lower().startswith(("http://", "https://"))


def require_secret(location: str) -> None:
    """Refuse a URL whose protocol never has TLS, unless there is a secret. See also `Client.check_protected`."""
    if (plain := re.search(r"(?:^|::)(http|ftp|webhdfs)://", location, re.IGNORECASE)) and not settings.secret():
        raise SettingError(
            f"{urls.shown(location)} is plain {plain[1]}, so its entries must be signed: "
            "set JITWARM_SECRET here and where they are pushed, or use an encrypted protocol"
        )


def choose(location: str) -> type[Client]:
    """The class of client for a URL or a path. Imports the packages that the client needs, but does not connect."""
    try:
        import fsspec
        from fsspec.implementations.local import LocalFileSystem
    except ModuleNotFoundError:
        raise StoreError("a remote needs fsspec: install jitwarm[remote]") from None
    protocol = without_caches(location).partition(":")[0] if urls.is_url(location) else "file"
    try:
        system = fsspec.get_filesystem_class("http" if is_web(location) else protocol)
    except (ImportError, ValueError) as error:  # these errors name only the protocol, and what to install
        faults.expected(error)
        raise StoreError(str(error)) from None
    if is_web(location):
        return Web
    if re.search(r"::https?://", location, re.IGNORECASE):
        return WebArchive
    if issubclass(system, LocalFileSystem):
        return LocalFolder
    return buckets.BY_PROTOCOL.get(protocol, buckets.Bucket) if system.async_impl else Client
