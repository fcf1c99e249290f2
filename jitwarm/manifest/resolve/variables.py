"""Recognise text that has come from the environment, by its value."""

from __future__ import annotations

import functools
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from jitwarm.core import source_text

_SHORTEST_PART = 6  # a shorter text may occur inside another by chance
_URL_WITH_PASSWORD = re.compile(r"://[^/:@]*:([^/@]{6,})@")
_WORD = re.compile(r"[a-z_]{1,12}\d{0,3}")


class Environment:
    """The environment variables, both now and as they were when recording began: a program may remove a variable."""

    def __init__(self) -> None:
        variables = *source_text.start.environment.items(), *os.environ.items()
        self._values = {value.casefold() for _, value in variables if value}
        longest_first = sorted(set(variables), key=lambda each: (-len(each[1]), each))
        # The variables whose values would not turn up by chance, unlike a module's name or the working folder.
        self._distinctive = [each for each in longest_first if _is_distinctive(each[1])]
        texts = [value for _, value in self._distinctive if not _names_files(value)]  # a part of a path tells nothing
        self._parts = {form.casefold() for value in texts for form in (value, unquote(value))}  # URL-decoded too
        self._wholes = self._parts | {value.casefold() for _, value in self._distinctive}

    def has(self, text: str | bytes) -> bool:
        """Whether this text equals a variable's value, contains such a value, or is a part of one."""
        text = os.fsdecode(text).casefold()
        is_part = len(text) >= _SHORTEST_PART and any(text in value for value in self._parts)
        return is_part or text in self._values or any(value in text for value in self._wholes)

    def distinctive(self) -> Iterable[tuple[str, str]]:
        """The telling variables, minus paths and words like "float32" that any pickle or message may hold."""
        return (
            (name, value) for name, value in self._distinctive if not (_WORD.fullmatch(value) or _names_files(value))
        )

    def named_in(self, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
        """A command's arguments with `${NAME}` in place of each variable's value, and the names of those variables."""
        arguments, names = list(arguments), []
        for name, value in self._distinctive:
            if name.isidentifier() and any(value in each for each in arguments):
                arguments = [each.replace(value, f"${{{name}}}") for each in arguments]
                names.append(name)
        return arguments, names

    def url_with_password(self, text: str) -> str | None:
        """The name of a variable that holds a URL whose password is `text`."""
        urls = ((name, _URL_WITH_PASSWORD.search(value)) for name, value in self._distinctive)
        return next((name for name, url in urls if url and unquote(url[1]) == unquote(text)), None)

    def hidden_in(self, message: str) -> str:
        """The message, with the name of each variable in place of its value."""
        for name, value in self.distinctive():
            message = message.replace(value, f"${{{name}}}")
        return message


def _is_distinctive(value: str) -> bool:
    if len(value) < _SHORTEST_PART or value in sys.modules:
        return False
    usual = os.getcwd(), tempfile.gettempdir(), os.path.expanduser("~"), sys.executable, *sys.path
    return not _names_files(value) or not any(
        os.path.abspath(each).startswith(os.path.abspath(value)) for each in usual
    )


@functools.cache
def _names_files(value: str) -> bool:
    """Whether `value` is a path, or a list of paths such as PATH. A URL is neither."""
    parts = [part for part in value.split(os.pathsep) if part]
    is_list = "://" not in value and all(os.path.isabs(part) or os.path.exists(part) for part in parts)
    return is_list and any(map(os.path.exists, parts))
