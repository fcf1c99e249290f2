"""Remotes in object stores."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from jitwarm.core import urls
from jitwarm.core.errors import StoreError
from jitwarm.store import trust
from jitwarm.store.remote import catalog, failures
from jitwarm.store.remote.client import Client, with_proxies

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class Bucket(Client):
    """An object store, where an upload is atomic and requests run side by side."""

    def _open(self) -> tuple[AbstractFileSystem, str]:
        system, root = super()._open()
        if re.match(r"[^/]*:.*@|.*\?", root):  # the client would send it as part of a name, and log it
            raise StoreError("this protocol takes no password or query in its URL; use its usual credentials")
        return system, root

    def _endpoint(self) -> str:
        """The server URL that the fsspec client has chosen from its options, variables and files, or "" if unknown."""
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


class _S3(Bucket):
    def _endpoint(self) -> str:
        return str(self._system.s3.meta.endpoint_url)

    def _uncached(self) -> dict[str, object]:
        return {"CacheControl": "no-cache"}


class _Google(Bucket):
    def _options(self) -> dict[str, object]:
        return with_proxies("gcs", "session_kwargs")

    def _endpoint(self) -> str:
        return str(self._system.base)

    def _uncached(self) -> dict[str, object]:
        return {"fixed_key_metadata": {"cache_control": "no-cache"}}


class _Azure(Bucket):
    def _endpoint(self) -> str:
        return str(self._system.service_client.url)

    def _uncached(self) -> dict[str, object]:
        from azure.storage.blob import ContentSettings  # type: ignore[import-not-found, unused-ignore]

        return {"content_settings": ContentSettings(cache_control="no-cache")}


BY_PROTOCOL: dict[str, type[Client]] = {
    **dict.fromkeys(("s3", "s3a"), _S3),
    **dict.fromkeys(("gs", "gcs"), _Google),
    **dict.fromkeys(("az", "abfs", "abfss"), _Azure),
}
