"""The name patterns of `strict(ignore=...)` and `record(only=...)`."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase


def checked(given: Iterable[str] | None, argument: str) -> tuple[str, ...]:
    """The patterns as a tuple. A single string is one pattern."""
    patterns = () if given is None else tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(each, str) for each in patterns):
        raise TypeError(f'{argument} takes patterns as text, such as "geo.*" or "geo.distance:pairwise"')
    return (given,) if isinstance(given, str) else patterns


def matches(function: str, patterns: Iterable[str]) -> bool:
    """A package, a module or a class stands for all that is in it. "!PATTERN" takes back the matches before it."""
    names, found = (function, function.replace(":", "."), function.partition(":")[2]), False
    for each in patterns:
        pattern = each.removeprefix("!")
        if any(fnmatchcase(name, form) for form in (pattern, f"{pattern}.*") for name in names):
            found = pattern == each
    return found
