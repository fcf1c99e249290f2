"""Where the store is, and the environment variables that tune it."""

from __future__ import annotations

import os
import sys

from jitwarm.errors import StoreError

_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def locate(argument: str | os.PathLike[str] | bool | None, manifest_store: str | None = None) -> str | None:
    """The store's absolute path, or None when it is off."""
    if argument is False:
        return None
    for choice in (None if argument is True else argument, os.environ.get("JITWARM_STORE"), manifest_store):
        if choice == "off":
            return None
        if choice:
            return os.path.abspath(os.path.expanduser(choice))
    return _default()


def _default() -> str | None:
    if sys.platform == "linux":  # platformdirs takes longer to import than a hit takes to load
        cache = os.environ.get("XDG_CACHE_HOME", "")
        path = os.path.join(cache if os.path.isabs(cache) else os.path.expanduser("~/.cache"), "jitwarm")
    else:
        import platformdirs

        path = platformdirs.user_cache_dir("jitwarm", appauthor=False)
    # A user with no home, as is common in containers, is left with a literal "~".
    return path if os.path.isabs(path) else None


def parse_size(text: str, place: str) -> int:
    """Bytes, from text such as "500MB". `place` names the text's origin in the error."""
    return int(_quantity(text, _BYTES, place, "a size such as 500MB or 2GiB"))


def parse_duration(text: str, place: str) -> float:
    """Seconds, from text such as "30d". `place` names the text's origin in the error."""
    return _quantity(text, _SECONDS, place, "a duration such as 90s, 12h or 30d")


def _quantity(text: str, units: dict[str, int], place: str, expected: str) -> float:
    lower = text.strip().lower()
    number = lower.rstrip("abcdefghijklmnopqrstuvwxyz")
    try:
        value = float(number) * units[lower[len(number) :]]
    except (ValueError, KeyError):
        value = -1
    if not 0 <= value < float("inf"):
        raise StoreError(f"{place}: {text!r} is not {expected}")
    return value


def size_limit() -> int:
    return parse_size(os.environ.get("JITWARM_STORE_LIMIT") or "2GB", "JITWARM_STORE_LIMIT")


def lock_timeout() -> float:
    return parse_duration(os.environ.get("JITWARM_LOCK_TIMEOUT") or "600", "JITWARM_LOCK_TIMEOUT")


def trusts_any_store() -> bool:
    # Windows reports every file as open to all, and keeps its real permissions elsewhere.
    return os.environ.get("JITWARM_TRUST_STORE") == "1" or os.name != "posix"
