"""Read, write and list a remote's files, with a time limit, retries for transient faults, and no credential shown."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from jitwarm.core import faults, settings
from jitwarm.core.errors import StoreError
from jitwarm.store.remote import failures, protocols
from jitwarm.store.remote.client import Client

_T = TypeVar("_T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
# Retries may use only this share of the time left, so that a file that keeps failing leaves time for the others.
_SHARE_FOR_RETRIES = 0.8


class RemoteFiles:
    """All calls together wait at most `timeout` seconds, if that is given. Every failure is a `StoreError`."""

    def __init__(self, location: str, timeout: float | None = None, *, must_be_protected: bool = False) -> None:
        """`must_be_protected` is for a reader that will load unsigned code. See `Client`."""
        self.location = location
        self._timeout, self._must_be_protected = timeout, must_be_protected
        self._waited = 0.0
        self._clients: dict[int, Client] = {}  # by process, as a connection does not survive a fork

    def read(self, names: Sequence[str]) -> list[bytes | StoreError]:
        """For each file, its contents or why it cannot be read. Raises only if the remote answers for no file."""
        found: dict[str, bytes | Exception] = {}

        def is_due(name: str) -> bool:
            return name not in found or (
                isinstance(each := found[name], Exception) and failures.seconds_to_retry(each) > 0
            )

        def read(client: Client) -> None:
            # An abandoned request must end too, so the client gets a limit of its own.
            due, limit = list(filter(is_due, names)), self._timeout and self._timeout + 1
            found.update(dict(zip(due, client.read(due, limit), strict=True)))
            if errors := [each for each in found.values() if isinstance(each, Exception)]:
                raise max(errors, key=failures.seconds_to_retry)

        if not names:
            return []
        try:
            self._call(read)
        except StoreError:
            if not found:
                raise
        results = [found[name] for name in names]
        return [failures.translate(each) if isinstance(each, Exception) else each for each in results]

    def write(self, files: Mapping[str, bytes]) -> None:
        """A reader sees each file whole, or not at all."""
        if files:
            self._call(lambda client: client.write(files))

    def names(self, folder: str) -> set[str]:
        return self._call(lambda client: client.names(folder))

    def ages(self, folder: str, is_wanted: Callable[[str], object]) -> dict[str, float | None]:
        """The seconds since each wanted file of a folder was written, or None where the remote does not say."""

        def times(client: Client) -> dict[str, float | None]:
            # After a listing, a bucket's client knows the times without a request for each.
            return {name: client.modified(name) for name in client.names(folder) if is_wanted(name)}

        return {name: None if at is None else time.time() - at for name, at in self._call(times).items()}

    def remove(self, names: Sequence[str]) -> None:
        if names:
            self._call(lambda client: client.remove(names))

    def _call(self, action: Callable[[Client], _T]) -> _T:
        """Run `action`, and retry it after transient faults."""
        kind = protocols.choose(self.location)  # importing can take a second, which does not count as waiting
        left = settings.source_timeout() if self._timeout is None else self._timeout - self._waited
        first_fault, pause = None, _FIRST_PAUSE
        started = time.monotonic()
        while True:
            results, errors = self._attempt(kind, action)
            if not errors:
                return results[0]
            if faults.must_raise(errors[0]):
                faults.raise_fault(errors[0])
            now = time.monotonic()
            first_fault = first_fault or now
            # A push has no time limit, so its retries are counted from the fault and not from the start of an upload.
            end = (first_fault if self._timeout is None else started) + left * _SHARE_FOR_RETRIES
            # Jitter keeps a fleet from retrying in step. Using `random` would change the program's random state.
            seconds = max(pause * (0.5 + os.urandom(1)[0] / 256), failures.retry_after(errors[0]))
            if now + seconds > min(end, first_fault + failures.seconds_to_retry(errors[0])):
                raise failures.translate(errors[0])
            time.sleep(seconds)
            self._waited += seconds
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _attempt(self, kind: type[Client], action: Callable[[Client], _T]) -> tuple[list[_T], list[Exception]]:
        """Run `action` in a thread that can be abandoned, since most file systems have no time limit of their own."""
        results: list[_T] = []
        errors: list[Exception] = []

        def run() -> None:
            try:
                if os.getpid() not in self._clients:
                    location = protocols.without_caches(self.location)
                    self._clients[os.getpid()] = kind(location, must_be_protected=self._must_be_protected)
                results.append(action(self._clients[os.getpid()]))
            except Exception as error:  # not logged: see `failures.translate`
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
        return results, errors
