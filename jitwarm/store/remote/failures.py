"""What a client's exception means: whether to try again, and how to name it without showing a credential."""

from __future__ import annotations

import errno
import math
import os
import socket
import ssl

from jitwarm.core.errors import StoreError

_TRANSIENT_STATUSES = 408, 429, 500, 502, 503, 504
_TRANSIENT_ERRORS = errno.EBUSY, errno.ECONNRESET, errno.EPIPE, errno.ESTALE, errno.ETIMEDOUT
_UNREACHABLE = errno.ECONNREFUSED, errno.EHOSTUNREACH, socket.EAI_AGAIN
# Enough for a server to restart. A host that is down for good must not cost every start its whole time limit.
_UNREACHABLE_SECONDS = 2.0


class MissingError(StoreError):
    """The remote has no such file."""


def is_missing(error: object) -> bool:
    """Whether `error` means a missing file. Checks errno too, as smbclient has one OSError class for all codes."""
    return isinstance(error, FileNotFoundError) or (isinstance(error, OSError) and error.errno == errno.ENOENT)


def seconds_to_retry(error: Exception) -> float:
    """For how many seconds it is worth trying again after `error`."""
    if (code := status(error)) is not None:
        return math.inf if code in _TRANSIENT_STATUSES else 0
    number = getattr(error, "errno", None)
    if number in _UNREACHABLE:
        return _UNREACHABLE_SECONDS
    return math.inf if number in _TRANSIENT_ERRORS or isinstance(error, ConnectionError | TimeoutError) else 0


def retry_after(error: Exception) -> float:
    """The seconds that a busy web server has asked for, or 0."""
    text = (getattr(error, "headers", None) or {}).get("Retry-After", "")
    return float(text) if text.isdecimal() else 0


def status(error: BaseException) -> int | None:
    """The HTTP status, if any. aiohttp's errors hold it, and s3fs has it in the botocore error behind its OSError."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):
        code = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        code = getattr(error, "status", None)
    return code if isinstance(code, int) and code >= 100 else None


def translate(error: Exception) -> StoreError:
    """A `StoreError` with a client error's class and code. The text is left out, as it may hold a URL or a key."""
    if isinstance(error, StoreError):
        return type(error)(str(error))
    number = None if isinstance(error, ssl.SSLError) else getattr(error, "errno", None)
    cause = type(error).__name__
    if (code := status(error)) is not None:
        cause += f" (HTTP {code})"
    elif isinstance(number, int) and number in errno.errorcode:
        cause += f" ({os.strerror(number)})"
    return MissingError(cause) if is_missing(error) else StoreError(cause)
