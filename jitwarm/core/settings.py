"""Every JITWARM_* variable, and where the store is. Each is read when it is needed, so a program may set it late."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from jitwarm.core import urls
from jitwarm.core.errors import StoreError

_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}

home_at_start: dict[str, str] = {}
"""Set where jitwarm starts later than Python. A program that moves its own caches must not move the default store."""

StoreChoice = str | os.PathLike[str] | bool | None
"""A folder, False for no store, or None for the default."""


class SettingError(StoreError):
    """A bad value in a variable, an option or an argument. A command counts it as bad usage."""


def text(name: str) -> str:
    """The value of JITWARM_`name`, which is empty if it is not set."""
    return os.environ.get(f"JITWARM_{name}", "")


def flag(name: str) -> bool:
    return text(name).lower() not in ("", "0", "false", "no", "off")


def put(name: str, value: str) -> None:
    """Set JITWARM_`name` for this process and its children. An empty value removes it."""
    if value:
        os.environ[f"JITWARM_{name}"] = value
    else:
        os.environ.pop(f"JITWARM_{name}", None)


def patterns(name: str) -> tuple[str, ...]:
    """A variable that holds name patterns, separated by commas."""
    return tuple(filter(None, map(str.strip, text(name).split(","))))


def add_patterns(name: str, more: Iterable[str]) -> None:
    put(name, ",".join(dict.fromkeys((*patterns(name), *more))))


def raises_own_faults() -> bool:
    return text("DEBUG").lower() == "raise"


def is_worker() -> bool:
    """In a worker, a module that calls `warm` as it is imported must not start workers of its own."""
    return flag("WORKER")


def worker_environment() -> dict[str, str]:
    """This process's variables, less those that are meant for a program. A worker reads sources through its parent."""
    names = "ENABLE", "MANIFEST", "STRICT", "ON_MISS", "NO_COMPILE", "LOG", "RECORD", "VERIFY", "SOURCES", "WORKLOAD"
    dropped = {f"JITWARM_{name}" for name in names}
    return {name: value for name, value in os.environ.items() if name not in dropped} | {"JITWARM_WORKER": "1"}


def worker_timeout() -> float:
    return parse_timeout(text("TIMEOUT") or "30m", "JITWARM_TIMEOUT")


def spools() -> list[str]:
    """The folders in which the processes of a recorded program write their reports."""
    return list(filter(None, text("RECORD").split(os.pathsep)))


def locate(argument: StoreChoice, manifest_store: str | None = None) -> str | None:
    """The store's absolute path, or None when it is off."""
    if argument is False:
        return None
    for choice in (None if argument is True else argument, text("STORE"), manifest_store):
        if path := os.fspath(choice or ""):
            if urls.is_url(path):
                raise SettingError(
                    f"the store is a folder, not a URL such as {urls.shown(path)}. "
                    "Read from a URL with --from or JITWARM_SOURCES, and write to it with --push"
                )
            return None if is_off(path) else _absolute(path)
    return default_store()


def is_off(store: str) -> bool:
    return store.strip().lower() == "off"


def sources(first: Iterable[str] = (), last: Iterable[str] = ()) -> list[str]:
    """The URLs and absolute paths in `first`, JITWARM_SOURCES and `last`, up to the word "off"."""
    found = []
    for each in filter(None, (*first, *_rejoined(urls.split(text("SOURCES")), ","), *last)):
        if is_off(each):
            break
        found.append(_absolute(each))
    return list(dict.fromkeys(found))


def manifests() -> list[str]:
    if "://" in (value := text("MANIFEST")):  # no manifest can be read from a URL, and the error will repeat its name
        return [urls.hidden_in(value, [value])]
    return [path for path in _rejoined(text("MANIFEST").split(os.pathsep), os.pathsep) if path]


def _rejoined(parts: list[str], separator: str) -> list[str]:
    """Undo the splitting of a list of paths wherever the separator belongs to the name of a file that exists."""
    found = []
    while parts:
        count = next((n for n in range(len(parts), 1, -1) if os.path.exists(separator.join(parts[:n]))), 1)
        found.append(separator.join(parts[:count]))
        parts = parts[count:]
    return found


def pin_paths() -> None:
    """Make the paths in the variables absolute, so that child processes find the same files from any folder."""
    put("MANIFEST", os.pathsep.join(map(_absolute, manifests())))
    put("SOURCES", ",".join(map(_absolute, _rejoined(urls.split(text("SOURCES")), ","))))
    for name in ("LOG", "STORE"):
        put(name, _absolute(text(name)))


def _absolute(path: str) -> str:
    return path if not path or is_off(path) or urls.is_url(path) else os.path.abspath(os.path.expanduser(path))


def secret() -> bytes:
    """The key with which sources must be signed, or nothing if none is set.

    A CI system sets the variable to an empty value when it lacks the secret. That must not turn the checks off.
    """
    if not (key := signing_key()) and "JITWARM_SECRET" in os.environ:
        raise SettingError("JITWARM_SECRET is set but empty; give it the secret, or unset it to use unsigned entries")
    return key


def signing_key() -> bytes:
    """Like `secret`, but never raises: the local store needs none. A secret from a file often ends in a line break."""
    return os.fsencode(text("SECRET").strip())


def download_limit() -> int:
    return parse_size(text("DOWNLOAD_LIMIT") or "256MB", "JITWARM_DOWNLOAD_LIMIT")


def source_timeout() -> float:
    return parse_timeout(text("SOURCE_TIMEOUT") or "10s", "JITWARM_SOURCE_TIMEOUT")


def default_store() -> str | None:
    if sys.platform == "linux":  # platformdirs takes longer to import than a hit takes to load
        variables = home_at_start or os.environ
        cache, home = variables.get("XDG_CACHE_HOME", ""), variables.get("HOME") or os.path.expanduser("~")
        path = os.path.join(cache if os.path.isabs(cache) else os.path.join(home, ".cache"), "jitwarm")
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


def parse_timeout(text: str, place: str) -> float:
    """A duration above zero. It is capped at a month, as the system cannot wait for arbitrarily long."""
    if not (seconds := parse_duration(text, place)):
        raise SettingError(f"{place}: {text!r} leaves no time at all; give a duration such as 90s")
    return min(seconds, 30.0 * _SECONDS["d"])


def _quantity(text: str, units: dict[str, int], place: str, expected: str) -> float:
    lower = text.strip().lower()
    number = lower.rstrip("abcdefghijklmnopqrstuvwxyz")
    try:
        value = float(number) * units[lower[len(number) :]]
    except (ValueError, KeyError):
        value = -1
    if not 0 <= value < float("inf"):
        raise SettingError(f"{place}: {text!r} is not {expected}")
    return value


def size_limit() -> int:
    return parse_size(text("STORE_LIMIT") or "2GB", "JITWARM_STORE_LIMIT")


def lock_timeout() -> float:
    return parse_duration(text("LOCK_TIMEOUT") or "600", "JITWARM_LOCK_TIMEOUT")


def trusts_any_store() -> bool:
    # Windows reports every file as open to all, and keeps its real permissions elsewhere.
    return text("TRUST_STORE") == "1" or os.name != "posix"
