"""Read, write and list a remote's files through fsspec, within a time limit and without ever showing a credential."""

from __future__ import annotations

import base64
import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from jitwarm.core import faults, settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.core.settings import SettingError

_T = TypeVar("_T")


def require_secret(location: str) -> None:
    """Whoever is on the path of a plain connection could otherwise send machine code."""
    if (plain := re.search(r"(?:^|::)(http|ftp)://", location, re.IGNORECASE)) and not settings.secret():
        raise SettingError(
            f"{urls.shown(location)} is plain {plain[1]}, so its entries must be signed: "
            "set JITWARM_SECRET here and where they are pushed, or use an encrypted protocol"
        )


class RemoteFiles:
    """All calls together wait at most `timeout` seconds, if that is given. Every failure is a `StoreError`."""

    def __init__(self, location: str, timeout: float | None = None) -> None:
        self._location = location
        self._timeout = timeout
        self._waited = 0.0
        self._opened: dict[int, tuple[Any, str]] = {}  # by process, as a connection does not survive a fork
        self.is_http = location.lower().startswith(("http://", "https://"))

    def read(self, names: Sequence[str]) -> list[bytes | None]:
        """The contents of these files, fetched concurrently. None stands for a file that does not exist."""

        def read(system: Any, root: str) -> list[bytes | None]:
            # With a start, s3fs does not spend a request on asking for the size.
            starts, ends = [None if self.is_http else 0] * len(names), [None] * len(names)
            # An abandoned request must end too. Only fsspec's asynchronous file systems can cancel one.
            limit = {"timeout": self._timeout + 1} if self._timeout and system.async_impl else {}
            found = system.cat_ranges([f"{root}/{name}" for name in names], starts, ends, on_error="return", **limit)
            for each in found:
                if isinstance(each, BaseException) and not isinstance(each, FileNotFoundError):
                    raise each
            return [None if isinstance(each, FileNotFoundError) else bytes(each) for each in found]

        return self._call(read) if names else []

    def write(self, files: Mapping[str, bytes]) -> None:
        """A reader sees each file whole, or not at all."""

        def write(system: Any, root: str) -> None:
            if system.async_impl:  # an object store, where an upload is atomic
                system.pipe({f"{root}/{name}": data for name, data in files.items()})
                return
            for name, data in files.items():
                path, partial = f"{root}/{name}", f"{root}/{os.urandom(8).hex()}.partial"
                system.makedirs(path.rpartition("/")[0], exist_ok=True)
                system.pipe_file(partial, data)
                system.mv(partial, path)

        if files:
            self._call(write)

    def names(self, folder: str) -> set[str]:
        def names(system: Any, root: str) -> set[str]:
            system.invalidate_cache()
            return {f"{folder}/{path.rpartition('/')[2]}" for path in system.find(f"{root}/{folder}")}

        return self._call(names)

    def remove(self, name: str) -> None:
        self._call(lambda system, root: system.rm_file(f"{root}/{name}"))

    def _call(self, action: Callable[[Any, str], _T]) -> _T:
        """Run `action` in a thread that can be abandoned, since most file systems have no time limit of their own."""
        self._import()
        results: list[_T] = []
        errors: list[Exception] = []

        def run() -> None:
            try:
                if os.getpid() not in self._opened:
                    self._opened[os.getpid()] = self._open()
                results.append(action(*self._opened[os.getpid()]))
            except Exception as error:  # not logged: see `_cause`
                errors.append(error)

        thread = threading.Thread(target=run, name="jitwarm-remote", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:  # out of threads, or shutting down
            raise StoreError(str(error)) from None
        while thread.is_alive():
            if self._timeout is not None and self._waited >= self._timeout:
                raise StoreError(f"gave up after waiting {self._timeout:g} s (JITWARM_SOURCE_TIMEOUT sets the limit)")
            started = time.monotonic()
            thread.join(0.05)  # in slices, as Ctrl-C may be delivered to some other thread
            self._waited += time.monotonic() - started
        if errors and faults.must_raise(errors[0]):
            faults.raise_fault(errors[0])
        if errors:
            raise StoreError(_cause(errors[0]))
        return results[0]

    def _import(self) -> None:
        """Importing a client can take a second, which is not the remote's fault and does not count as waiting."""
        try:
            import fsspec
        except ModuleNotFoundError:
            raise StoreError("a remote needs fsspec: install jitwarm[remote]") from None
        if urls.is_url(self._location):
            try:
                fsspec.get_filesystem_class(self._location.partition(":")[0])
            except (ImportError, ValueError) as error:  # these name only the protocol, and what to install for it
                faults.expected(error)
                raise StoreError(str(error)) from None

    def _open(self) -> tuple[Any, str]:
        from urllib.parse import parse_qsl, unquote, urlsplit

        import fsspec

        if not self.is_http:
            system, root = fsspec.url_to_fs(self._location)
            return system, root.rstrip("/")
        # fsspec logs each URL, so the credentials go beside it. The query also has to follow each file's name.
        url = urlsplit(self._location)
        login, _, host = url.netloc.rpartition("@")
        pair = unquote(login if ":" in login else f"{login}:").encode()
        headers = {"Authorization": f"Basic {base64.b64encode(pair).decode()}"} if login else {}
        system = fsspec.filesystem(url.scheme, headers=headers, params=parse_qsl(url.query, keep_blank_values=True))
        return system, f"{url.scheme}://{host}{url.path.rstrip('/')}"


def _cause(error: Exception) -> str:
    """The class of an error and its code. Its text is left out, as clients put URLs and access keys there."""
    status, number = getattr(error, "status", None), getattr(error, "errno", None)
    code = f"HTTP {status}" if isinstance(status, int) else os.strerror(number) if isinstance(number, int) else ""
    return type(error).__name__ + (f" ({code})" if code else "")
