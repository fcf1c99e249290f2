"""Recognise text that has come from the environment, by its value."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterable
from urllib.parse import unquote

from jitwarm.manifest.resolve import module_kinds

_SHORTEST_PART = 6  # a shorter text may be a part of another by chance
_WORD = re.compile(r"[a-z_]{1,12}\d{0,3}")


class Environment:
    """Its variables as they are now, and as they were when the recording began: a program may remove one."""

    def __init__(self) -> None:
        variables = *module_kinds.start.environment.items(), *os.environ.items()
        self._values = {value.casefold() for _, value in variables if value}
        # Those whose values would not turn up by chance, as a path or a module's name might. The longest come first.
        self.telling = sorted(
            (each for each in set(variables) if _is_telling(each[1])), key=lambda each: (-len(each[1]), each)
        )
        self._parts = {form.casefold() for _, value in self.telling for form in (value, unquote(value))}  # as in a URL

    def has(self, text: str | bytes) -> bool:
        """Whether this text is a variable's value, holds one, or is a part of one."""
        text = os.fsdecode(text).casefold()
        is_long = len(text) >= _SHORTEST_PART
        return text in self._values or (is_long and any(text in value or value in text for value in self._parts))

    def distinctive(self) -> Iterable[tuple[str, str]]:
        """Without the likes of "float32" and "default", which any pickle or message may hold."""
        return ((name, value) for name, value in self.telling if not _WORD.fullmatch(value))

    def hidden_in(self, message: str) -> str:
        """The message, with the name of each variable in place of its value."""
        for name, value in self.distinctive():
            message = message.replace(value, f"${{{name}}}")
        return message


def _is_telling(value: str) -> bool:
    return len(value) >= _SHORTEST_PART and value not in sys.modules and not _names_files(value)


@functools.cache
def _names_files(value: str) -> bool:
    """True of a path, and of a list of them such as PATH. Never of a URL."""
    parts = [part for part in value.split(os.pathsep) if part]
    is_list = "://" not in value and all(os.path.isabs(part) or os.path.exists(part) for part in parts)
    return is_list and any(map(os.path.exists, parts))
