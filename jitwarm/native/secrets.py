"""Keep what may be a secret out of a package: a value from the environment, or text with words that no source has."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING

from jitwarm.core import source_text
from jitwarm.manifest.resolve.variables import Environment
from jitwarm.native.errors import Refused

if TYPE_CHECKING:
    from collections.abc import Iterable

_LONGEST_STATE = 10  # bytes in which a date or a time is pickled
_WORD = re.compile(r"(?!\d{1,4}\b)\w+")  # a short number tells nothing, and `auto()` makes those


class SecretCheck:
    def __init__(self, source_files: set[str]) -> None:
        self.source_files = source_files
        self._allowed: set[str | bytes] = set()
        self._environment = Environment()

    def allow(self, names_and_bytecode: Iterable[object]) -> None:
        """Pickle writes these as text too, but they are not the program's data."""
        self._allowed.update(each for each in names_and_bytecode if isinstance(each, str | bytes))

    def check(self, value: str | bytes | float) -> None:
        if value not in self._allowed and self._may_be_a_secret(value):
            raise Refused("it holds a value that is not from the source, and so may be a secret")

    def _may_be_a_secret(self, value: str | bytes | float) -> bool:
        if not isinstance(value, str | bytes):
            text = str(value)
            return bool(_WORD.search(text)) and self._environment.has(text) and not self._is_in_source(text)
        if isinstance(value, bytes):
            return (len(value) > _LONGEST_STATE or self._environment.has(value)) and not self._is_in_source(value)
        if self._is_in_source(value) or value in sys.modules:
            return False
        is_all_from_source = all(self._is_in_source(w) or self._is_in_source(w.lower()) for w in _WORD.findall(value))
        return not is_all_from_source or self._environment.has(value)

    def _is_in_source(self, text: str | bytes) -> bool:
        return source_text.has(text, self.source_files)
